//! A store that is slow, loses replies or dies, and a clock that follows tokio's paused one.
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, ThreadId};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use fastrand::Rng;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use lakereflex_core::store::{Body, Condition, Entry, Opened, Store, Version};
use lakereflex_core::{Clock, Error, Kind, Location, Result};
use tokio::time::Instant;

/// Those of `LAKEREFLEX_SEEDS`, which is a number of seeds or a range such as `7..8`.
pub fn seeds(default: u64) -> Range<u64> {
    let Ok(text) = std::env::var("LAKEREFLEX_SEEDS") else { return 0..default };
    let (first, end) = text.split_once("..").unwrap_or(("0", &text));
    let seeds = first.parse().unwrap_or(0)..end.parse().unwrap_or(0);
    assert!(!seeds.is_empty(), "LAKEREFLEX_SEEDS names no seed");
    seeds
}

pub struct TestClock(pub Instant, pub Mutex<Rng>);

impl Clock for TestClock {
    fn now(&self) -> Duration {
        Duration::from_secs(1_800_000_000) + self.0.elapsed()
    }

    fn random(&self) -> u64 {
        self.1.lock().unwrap_or_else(PoisonError::into_inner).u64(..)
    }
}

pub struct Faulty {
    pub inner: Arc<dyn Store>,
    pub rng: Mutex<Rng>,
    /// This request and all later ones fail, as if the process had died.
    pub dies_at: usize,
    pub lost_replies: f32,
    pub requests: AtomicUsize,
    pub writes: AtomicUsize,
    pub longest_range: AtomicUsize,
    /// The keys of the objects that were opened, and of the uploads with the times at which they ended, in order.
    pub opened: Mutex<Vec<String>>,
    pub uploaded: Mutex<Vec<(String, Instant)>>,
    /// How long the upload of a key takes on top of its request, or `None` if it fails.
    pub upload_time: fn(&str) -> Option<Duration>,
    pub has_delays: bool,
    /// The test's own thread. The paused clock stands still while any other works, so those cannot sleep.
    pub sleeper: ThreadId,
}

impl Faulty {
    pub fn new(inner: &Arc<dyn Store>, seed: u64) -> Self {
        let rng = Mutex::new(Rng::with_seed(seed));
        Self {
            inner: inner.clone(),
            rng,
            dies_at: usize::MAX,
            lost_replies: 0.0,
            requests: 0.into(),
            writes: 0.into(),
            longest_range: 0.into(),
            opened: Mutex::default(),
            uploaded: Mutex::default(),
            upload_time: |_| Some(Duration::ZERO),
            has_delays: true,
            sleeper: thread::current().id(),
        }
    }

    async fn request<T>(&self, is_write: bool, call: impl Future<Output = Result<T>>) -> Result<T> {
        let (delay, luck) = {
            let rng = &mut self.rng.lock().unwrap_or_else(PoisonError::into_inner);
            (if rng.u8(..15) == 0 { 8_000 } else { rng.u64(..50) }, rng.f32())
        };
        if self.has_delays && thread::current().id() == self.sleeper {
            tokio::time::sleep(Duration::from_millis(delay)).await;
        }
        if self.requests.fetch_add(1, Ordering::Relaxed) >= self.dies_at {
            return Err(Error::other("died"));
        }
        self.writes.fetch_add(usize::from(is_write), Ordering::Relaxed);
        let reply = call.await;
        if luck < self.lost_replies { Err(Error::new(Kind::Unavailable, "the reply was lost")) } else { reply }
    }
}

#[async_trait]
impl Store for Faulty {
    async fn get(&self, at: &Location) -> Result<Option<(Bytes, Version)>> {
        self.request(false, self.inner.get(at)).await
    }

    async fn open(&self, at: &Location, known: Option<&Version>) -> Result<Opened> {
        self.opened.lock().unwrap_or_else(PoisonError::into_inner).push(at.key().to_owned());
        self.request(false, self.inner.open(at, known)).await
    }

    async fn head(&self, at: &Location) -> Result<Option<Entry>> {
        self.request(false, self.inner.head(at)).await
    }

    async fn range(&self, at: &Location, range: Range<u64>) -> Result<Option<Bytes>> {
        self.longest_range.fetch_max((range.end - range.start) as usize, Ordering::Relaxed);
        self.request(false, self.inner.range(at, range)).await
    }

    fn list_after<'a>(&'a self, folder: &'a Location, after: &'a str) -> BoxStream<'a, Result<Entry>> {
        stream::once(self.request(false, async move { Ok(self.inner.list_after(folder, after)) })).try_flatten().boxed()
    }

    async fn folders(&self, folder: &Location) -> Result<Vec<Location>> {
        self.request(false, self.inner.folders(folder)).await
    }

    async fn put(&self, at: &Location, body: Bytes, when: Condition) -> Result<Option<Version>> {
        self.request(true, self.inner.put(at, body, when)).await
    }

    async fn upload(&self, at: &Location, body: Body) -> Result<()> {
        let time = (self.upload_time)(at.key()).ok_or_else(|| Error::new(Kind::Denied, "the upload was refused"))?;
        if !time.is_zero() {
            tokio::time::sleep(time).await;
        }
        self.request(true, self.inner.upload(at, body)).await?;
        self.uploaded.lock().unwrap_or_else(PoisonError::into_inner).push((at.key().to_owned(), Instant::now()));
        Ok(())
    }

    async fn delete(&self, at: &Location) -> Result<()> {
        self.request(true, self.inner.delete(at)).await
    }
}

//! A store that counts its requests.
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{BoxStream, StreamExt};
use lakereflex_core::store::{Body, Condition, Entry, IsOurs, Opened, Store, Version};
use lakereflex_core::{Location, Result};

pub const PAGE: u64 = 1_000;

/// An upload in parts counts as one.
pub struct Meter {
    inner: Arc<dyn Store>,
    requests: AtomicU64,
    listings: AtomicU64,
}

impl Meter {
    pub fn new(inner: Arc<dyn Store>) -> Self {
        Self { inner, requests: 0.into(), listings: 0.into() }
    }

    pub fn requests(&self) -> u64 {
        self.requests.load(Relaxed)
    }

    /// Of the requests, the pages of listings.
    pub fn listings(&self) -> u64 {
        self.listings.load(Relaxed)
    }

    fn counted(&self) -> &dyn Store {
        self.requests.fetch_add(1, Relaxed);
        &*self.inner
    }

    fn listing(&self) -> &dyn Store {
        self.listings.fetch_add(1, Relaxed);
        self.counted()
    }
}

#[async_trait]
impl Store for Meter {
    async fn get(&self, at: &Location) -> Result<Option<(Bytes, Version)>> {
        self.counted().get(at).await
    }

    async fn open(&self, at: &Location, known: Option<&Version>) -> Result<Opened> {
        self.counted().open(at, known).await
    }

    async fn range(&self, at: &Location, range: Range<u64>) -> Result<Option<Bytes>> {
        self.counted().range(at, range).await
    }

    async fn head(&self, at: &Location) -> Result<Option<Entry>> {
        self.counted().head(at).await
    }

    fn list_after<'a>(&'a self, folder: &'a Location, after: &'a str) -> BoxStream<'a, Result<Entry>> {
        let mut count = 0u64;
        let note = move |_: &Result<Entry>| {
            count += 1;
            if count.is_multiple_of(PAGE) {
                self.listing();
            }
        };
        self.listing().list_after(folder, after).inspect(note).boxed()
    }

    async fn folders(&self, folder: &Location) -> Result<Vec<Location>> {
        self.listing().folders(folder).await
    }

    async fn put(&self, at: &Location, body: Bytes, when: Condition) -> Result<Option<Version>> {
        self.counted().put(at, body, when).await
    }

    async fn upload(&self, at: &Location, body: Body) -> Result<()> {
        self.counted().upload(at, body).await
    }

    async fn delete(&self, at: &Location) -> Result<()> {
        self.counted().delete(at).await
    }

    async fn abandon_uploads(&self, folder: &Location, before: Duration, ours: IsOurs) -> Result<u64> {
        self.counted().abandon_uploads(folder, before, ours).await
    }
}

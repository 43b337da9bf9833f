//! Object storage. Every implementation passes the suite in `shared/aws/tests/contract.rs`.
pub mod listing;
mod local;
mod memory;

use std::io::Read;
use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
pub use local::LocalStore;
pub use memory::MemoryStore;
use serde::{Deserialize, Serialize};

use crate::{Kind, Location, Result, Services, blocking};

/// Changes whenever an object's content does: on S3, the ETag.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version(pub String);

#[derive(Clone, Debug)]
pub enum Condition {
    Absent,
    Matches(Version),
    /// For objects that are never written conditionally.
    Always,
}

impl Condition {
    fn holds(&self, present: Option<&Version>) -> bool {
        match self {
            Self::Absent => present.is_none(),
            Self::Matches(version) => present == Some(version),
            Self::Always => true,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub location: Location,
    pub size: u64,
    pub version: Version,
    /// Since the Unix epoch.
    pub modified: Duration,
    /// Whether it must be restored before it can be read.
    pub is_archived: bool,
}

pub struct Object {
    pub size: u64,
    pub version: Version,
    /// Blocks, so it must be read off the async threads.
    pub reader: Box<dyn Read + Send>,
}

pub enum Opened {
    Missing,
    Unchanged,
    Object(Object),
}

/// The bytes of an upload, in runs of any size, made as they are needed.
pub type Body = BoxStream<'static, Result<Vec<Bytes>>>;

#[async_trait]
pub trait Store: Send + Sync {
    /// A small object, whole.
    async fn get(&self, at: &Location) -> Result<Option<(Bytes, Version)>>;

    /// An object of any size, unless it still has the version `known`.
    async fn open(&self, at: &Location, known: Option<&Version>) -> Result<Opened>;

    /// As much of a range as the object holds. The range is not empty.
    async fn range(&self, at: &Location, range: Range<u64>) -> Result<Option<Bytes>>;

    async fn head(&self, at: &Location) -> Result<Option<Entry>>;

    /// Every object under a folder, at any depth, in key order.
    fn list<'a>(&'a self, folder: &'a Location) -> BoxStream<'a, Result<Entry>> {
        self.list_after(folder, "")
    }

    /// The part of the listing whose paths in the folder sort after `after`.
    fn list_after<'a>(&'a self, folder: &'a Location, after: &'a str) -> BoxStream<'a, Result<Entry>>;

    /// The folders directly in a folder, in key order.
    async fn folders(&self, folder: &Location) -> Result<Vec<Location>>;

    /// Writes atomically, or gives `None` if `when` does not hold. After an `Err` the write may have landed.
    async fn put(&self, at: &Location, body: Bytes, when: Condition) -> Result<Option<Version>>;

    /// Creates an object of any size atomically. One that is already there stays as it is.
    async fn upload(&self, at: &Location, body: Body) -> Result<()>;

    /// Succeeds also when there is nothing to delete.
    async fn delete(&self, at: &Location) -> Result<()>;

    /// Discards and counts the unfinished uploads under a folder that began before a time. Where other writers'
    /// cannot be told from ours, only those whose keys are `ours` go.
    async fn abandon_uploads(&self, _folder: &Location, _before: Duration, _ours: IsOurs) -> Result<u64> {
        Ok(0)
    }
}

pub type IsOurs = fn(&str) -> bool;

/// No writer takes this long.
pub const ABANDONED_AFTER: Duration = Duration::from_hours(24);

/// Discards and counts our uploads that crashes left. Without the right to list them, a lifecycle rule must do it.
pub async fn abandon_uploads(services: &Services, folder: &Location, ours: IsOurs) -> Result<u64> {
    match services.store.abandon_uploads(folder, services.clock.now().saturating_sub(ABANDONED_AFTER), ours).await {
        Err(error) if error.kind() == Kind::Denied => Ok(0),
        done => done,
    }
}

/// Streams an object to a place that has none yet. Gives `false` if it is missing.
pub async fn copy(store: &dyn Store, from: &Location, to: &Location) -> Result<bool> {
    let Opened::Object(object) = store.open(from, None).await? else { return Ok(false) };
    store.upload(to, body(object.reader)).await.map(|()| true)
}

pub fn body(reader: impl Read + Send + 'static) -> Body {
    const PIECE: u64 = 4 << 20;
    let pieces = stream::try_unfold(reader, |mut reader| {
        blocking(move || {
            let mut piece = Vec::with_capacity(PIECE as usize);
            let length = reader.by_ref().take(PIECE).read_to_end(&mut piece)?;
            Ok((length > 0).then(|| (vec![piece.into()], reader)))
        })
    });
    pieces.boxed()
}

/// Sends each call to local disk or to S3, by its location.
pub struct Routed<S> {
    pub s3: S,
}

impl<S: Store> Routed<S> {
    fn pick(&self, at: &Location) -> &dyn Store {
        if at.bucket().is_some() { &self.s3 } else { &LocalStore }
    }
}

#[async_trait]
impl<S: Store> Store for Routed<S> {
    async fn get(&self, at: &Location) -> Result<Option<(Bytes, Version)>> {
        self.pick(at).get(at).await
    }

    async fn open(&self, at: &Location, known: Option<&Version>) -> Result<Opened> {
        self.pick(at).open(at, known).await
    }

    async fn head(&self, at: &Location) -> Result<Option<Entry>> {
        self.pick(at).head(at).await
    }

    async fn range(&self, at: &Location, range: Range<u64>) -> Result<Option<Bytes>> {
        self.pick(at).range(at, range).await
    }

    fn list_after<'a>(&'a self, folder: &'a Location, after: &'a str) -> BoxStream<'a, Result<Entry>> {
        self.pick(folder).list_after(folder, after)
    }

    async fn folders(&self, folder: &Location) -> Result<Vec<Location>> {
        self.pick(folder).folders(folder).await
    }

    async fn put(&self, at: &Location, body: Bytes, when: Condition) -> Result<Option<Version>> {
        self.pick(at).put(at, body, when).await
    }

    async fn upload(&self, at: &Location, body: Body) -> Result<()> {
        self.pick(at).upload(at, body).await
    }

    async fn delete(&self, at: &Location) -> Result<()> {
        self.pick(at).delete(at).await
    }

    async fn abandon_uploads(&self, folder: &Location, before: Duration, ours: IsOurs) -> Result<u64> {
        self.pick(folder).abandon_uploads(folder, before, ours).await
    }
}

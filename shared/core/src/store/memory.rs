use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Cursor;
use std::ops::{Bound, Range};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use parking_lot::{Mutex, MutexGuard};

use super::{Body, Condition, Entry, Object, Opened, Store, Version};
use crate::{Clock, Location, Result};

type Objects = BTreeMap<Location, (Bytes, Version, Duration)>;

/// Like S3, it derives a version from the content alone. Without a clock, every object is from the epoch.
#[derive(Default)]
pub struct MemoryStore {
    objects: Mutex<Objects>,
    clock: Option<Arc<dyn Clock>>,
}

impl MemoryStore {
    pub fn with_clock(clock: Arc<dyn Clock>) -> Self {
        Self { clock: Some(clock), ..Self::default() }
    }

    fn objects(&self) -> MutexGuard<'_, Objects> {
        self.objects.lock()
    }
}

fn entry(location: &Location, (body, version, modified): &(Bytes, Version, Duration)) -> Entry {
    Entry {
        location: location.clone(),
        size: body.len() as u64,
        version: version.clone(),
        modified: *modified,
        is_archived: false,
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn get(&self, at: &Location) -> Result<Option<(Bytes, Version)>> {
        Ok(self.objects().get(at).map(|(body, version, _)| (body.clone(), version.clone())))
    }

    async fn open(&self, at: &Location, known: Option<&Version>) -> Result<Opened> {
        Ok(match self.get(at).await? {
            None => Opened::Missing,
            Some((_, version)) if known == Some(&version) => Opened::Unchanged,
            Some((body, version)) => {
                Opened::Object(Object { size: body.len() as u64, version, reader: Box::new(Cursor::new(body)) })
            }
        })
    }

    async fn head(&self, at: &Location) -> Result<Option<Entry>> {
        Ok(self.objects().get(at).map(|object| entry(at, object)))
    }

    async fn range(&self, at: &Location, range: Range<u64>) -> Result<Option<Bytes>> {
        let part = |body: &Bytes| body.slice(body.len().min(range.start as usize)..body.len().min(range.end as usize));
        Ok(self.objects().get(at).map(|(body, ..)| part(body)))
    }

    async fn folders(&self, folder: &Location) -> Result<Vec<Location>> {
        let inner =
            |entry: Entry| Some(folder.join(entry.location.relative_to(folder)?.split_once('/')?.0).as_folder());
        let mut folders: Vec<_> =
            self.list(folder).try_collect::<Vec<_>>().await?.into_iter().filter_map(inner).collect();
        folders.dedup();
        Ok(folders)
    }

    fn list_after<'a>(&'a self, folder: &'a Location, after: &'a str) -> BoxStream<'a, Result<Entry>> {
        let objects = self.objects();
        let later = objects.range((Bound::Excluded(folder.join(after)), Bound::Unbounded));
        let inside = later.take_while(|(at, _)| at.relative_to(folder).is_some());
        stream::iter(inside.map(|(at, object)| Ok(entry(at, object))).collect::<Vec<_>>()).boxed()
    }

    async fn put(&self, at: &Location, body: Bytes, when: Condition) -> Result<Option<Version>> {
        let mut objects = self.objects();
        let holds = when.holds(objects.get(at).map(|(_, version, _)| version));
        Ok(holds.then(|| {
            let mut hasher = DefaultHasher::new();
            body.hash(&mut hasher);
            let version = Version(format!("{:016x}", hasher.finish()));
            let now = self.clock.as_ref().map(|clock| clock.now()).unwrap_or_default();
            objects.insert(at.clone(), (body, version.clone(), now));
            version
        }))
    }

    async fn upload(&self, at: &Location, body: Body) -> Result<()> {
        let pieces = body.try_concat().await?;
        self.put(at, pieces.concat().into(), Condition::Absent).await.map(drop)
    }

    async fn delete(&self, at: &Location) -> Result<()> {
        self.objects().remove(at);
        Ok(())
    }
}

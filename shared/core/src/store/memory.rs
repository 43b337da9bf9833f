use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Cursor;
use std::sync::{Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};

use super::{Body, Condition, Entry, Object, Opened, Store, Version};
use crate::{Location, Result};

type Objects = BTreeMap<Location, (Bytes, Version)>;

/// Like S3, it derives a version from the content alone.
#[derive(Default)]
pub struct MemoryStore {
    objects: Mutex<Objects>,
}

impl MemoryStore {
    fn objects(&self) -> MutexGuard<'_, Objects> {
        self.objects.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn entry(location: &Location, (body, version): &(Bytes, Version)) -> Entry {
    Entry { location: location.clone(), size: body.len() as u64, version: version.clone() }
}

#[async_trait]
impl Store for MemoryStore {
    async fn get(&self, at: &Location) -> Result<Option<(Bytes, Version)>> {
        Ok(self.objects().get(at).cloned())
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

    fn list<'a>(&'a self, folder: &'a Location) -> BoxStream<'a, Result<Entry>> {
        let objects = self.objects();
        let inside = objects.range(folder.as_folder()..).take_while(|(at, _)| at.relative_to(folder).is_some());
        stream::iter(inside.map(|(at, object)| Ok(entry(at, object))).collect::<Vec<_>>()).boxed()
    }

    async fn put(&self, at: &Location, body: Bytes, when: Condition) -> Result<Option<Version>> {
        let mut objects = self.objects();
        let present = objects.get(at).map(|(_, version)| version);
        let holds = match &when {
            Condition::Absent => present.is_none(),
            Condition::Matches(version) => present == Some(version),
        };
        Ok(holds.then(|| {
            let mut hasher = DefaultHasher::new();
            body.hash(&mut hasher);
            let version = Version(format!("{:016x}", hasher.finish()));
            objects.insert(at.clone(), (body, version.clone()));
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

//! What earlier crawls found each object to be. It only saves reading, so it can be lost or replaced at any time.
use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexSet;
use lakereflex_core::config::CrawlJob;
use lakereflex_core::store::{Store, Version};
use lakereflex_core::{Location, Result, state};
use serde::{Deserialize, Serialize};

use crate::objects::{Object, Shapes};
use crate::shape::Shape;

/// Rises whenever an object would be classified otherwise than before.
const CLASSIFIER: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Document<S> {
    settings: String,
    shapes: Vec<S>,
    /// In Base64, for each object its id in 8 bytes and its shape's position in 4, big-endian and sorted.
    objects: String,
}

pub struct Seen {
    at: Location,
    settings: String,
    version: Option<Version>,
    count: usize,
}

impl Seen {
    /// Gives the objects that were seen their shapes.
    pub async fn recall(
        store: &dyn Store,
        at: Location,
        job: &CrawlJob,
        objects: &mut [Object],
        shapes: &mut Shapes,
    ) -> Result<Self> {
        let settings = serde_json::json!([CLASSIFIER, job.text.delimiter, job.text.header]).to_string();
        let (document, version) = store
            .get(&at)
            .await?
            .map(|(body, version)| (state::parse::<Document<Shape>>(&body, &at).ok(), version))
            .unzip();
        let Some(Document { shapes: known, objects: packed, .. }) =
            document.flatten().filter(|document| document.settings == settings)
        else {
            return Ok(Self { at, settings, version, count: 0 });
        };
        let (numbers, packed): (Vec<_>, _) = (
            known.into_iter().map(|shape| shapes.number(shape)).collect(),
            BASE64_STANDARD.decode(packed).unwrap_or_default(),
        );
        let (entries, _) = packed.as_chunks::<12>();
        for object in objects {
            let found = entries.binary_search_by(|entry| entry[..8].cmp(&object.id.to_be_bytes())).ok();
            let position = found.and_then(|found| entries[found].last_chunk()).map(|bytes| u32::from_be_bytes(*bytes));
            object.shape = position.and_then(|position| numbers.get(position as usize)).copied();
        }
        Ok(Self { at, settings, version, count: entries.len() })
    }

    /// Of two crawls at once, the first to write stands.
    pub async fn save(self, store: &dyn Store, objects: Vec<Object>, shapes: &Shapes, has_read: bool) -> Result<()> {
        let mut used = IndexSet::new();
        let entry = |object: Object| {
            let mut entry = [0; 12];
            entry[..8].copy_from_slice(&object.id.to_be_bytes());
            entry[8..].copy_from_slice(&(used.insert_full(object.shape?).0 as u32).to_be_bytes());
            Some(entry)
        };
        // Each key is freed as it is passed, which leaves room for the document.
        let mut entries: Vec<_> = objects.into_iter().filter_map(entry).collect();
        if !has_read && entries.len() == self.count {
            return Ok(());
        }
        entries.sort_unstable();
        let objects = BASE64_STANDARD.encode(entries.into_flattened());
        let document = Document {
            settings: self.settings,
            shapes: used.into_iter().map(|number| shapes.get(number)).collect(),
            objects,
        };
        state::write(store, &self.at, &document, self.version.as_ref()).await.map(drop)
    }
}

//! Each partition's live files, as published. Partitions are spread over shards by a digest of their values,
//! so that a commit reads and writes one small file, and a whole table few.
use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use lakereflex_core::store::{Store, Version};
use lakereflex_core::{Error, Kind, Location, Result, digest, state};
use serde::{Deserialize, Serialize};

use crate::iceberg::DeleteFile;
use crate::{DataFile, Values};

const FILES_IN_SHARD: u64 = 2_000;
/// How far a table may outgrow its shards before it gets more.
const GROWTH: usize = 8;
pub const SHARDS_AT_ONCE: usize = 8;

/// A partition.
#[derive(Debug, Serialize, Deserialize)]
pub struct Listed {
    pub values: Values,
    pub files: Vec<DataFile>,
    /// Iceberg's delete files that may apply to any of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deletes: Vec<Arc<DeleteFile>>,
    /// The name of its manifest for Spectrum.
    pub spectrum: Option<String>,
    /// How many columns it has in the catalog.
    pub columns: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Shard<P = Listed> {
    /// The digest of the layout for which it was decided how to serve the files.
    pub layout: String,
    pub partitions: Vec<P>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    pub partitions: u64,
    pub files: u64,
    pub copies: u64,
}

impl Counts {
    pub fn of<'a>(partitions: impl IntoIterator<Item = &'a Listed>) -> Self {
        Self::total(partitions.into_iter().map(|partition| Self {
            partitions: u64::from(!partition.values.is_empty()),
            files: partition.files.len() as u64,
            copies: partition.files.iter().filter_map(|file| file.served.copy()).count() as u64,
        }))
    }

    pub fn total(parts: impl IntoIterator<Item = Self>) -> Self {
        parts.into_iter().fold(Self::default(), |sum, part| Self {
            partitions: sum.partitions + part.partitions,
            files: sum.files + part.files,
            copies: sum.copies + part.copies,
        })
    }

    pub fn shards_wanted(self) -> usize {
        self.files.div_ceil(FILES_IN_SHARD).min(self.partitions).max(1) as usize
    }
}

pub fn is_outgrown(shards: &[Counts]) -> bool {
    Counts::total(shards.iter().copied()).shards_wanted() > shards.len() * GROWTH || shards.is_empty()
}

/// A name for a partition that is the same in every release.
pub fn partition_digest(values: &Values) -> String {
    let mut name = digest(serde_json::Value::from(values.as_slice()).to_string().as_bytes());
    name.truncate(16);
    name
}

pub fn shard_of(values: &Values, shards: usize) -> usize {
    (u64::from_str_radix(&partition_digest(values), 16).unwrap_or_default() % shards as u64) as usize
}

pub struct Index<'a> {
    pub store: &'a dyn Store,
    pub folder: &'a Location,
}

impl Index<'_> {
    fn at(&self, number: usize) -> Location {
        self.folder.join(&format!("{number}.json"))
    }

    /// A damaged shard counts as missing, since the log can make it again.
    pub async fn read(&self, number: usize) -> Result<Option<state::Stored<Shard>>> {
        match state::read(self.store, &self.at(number)).await {
            Err(error) if error.kind() == Kind::BadData => Ok(None),
            read => read,
        }
    }

    /// The shards that exist.
    pub async fn versions(&self) -> Result<BTreeMap<usize, Version>> {
        let number = |at: &Location| at.relative_to(self.folder)?.strip_suffix(".json")?.parse().ok();
        let listed = self.store.list(self.folder);
        listed
            .try_filter_map(async |file| Ok(number(&file.location).map(|number| (number, file.version))))
            .try_collect()
            .await
    }

    /// Writes `shards` over the versions that were read, so that a write which arrives late cannot land.
    /// A shard that was read and is not among them is deleted.
    pub async fn write(
        &self,
        layout: &str,
        shards: BTreeMap<usize, Vec<&Listed>>,
        read: &BTreeMap<usize, Version>,
    ) -> Result<()> {
        for number in read.keys().filter(|number| !shards.contains_key(number)) {
            self.store.delete(&self.at(*number)).await?;
        }
        let write = async |(number, partitions)| {
            let (at, shard) = (self.at(number), Shard { layout: layout.to_owned(), partitions });
            let written = state::write(self.store, &at, &shard, read.get(&number)).await?;
            written.map(drop).ok_or_else(|| Error::new(Kind::Conflict, format!("another run changed {at}")))
        };
        stream::iter(shards).map(write).buffer_unordered(SHARDS_AT_ONCE).try_collect().await
    }
}

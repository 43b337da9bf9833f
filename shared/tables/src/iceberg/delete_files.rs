//! Delete files as manifests list them.
use std::sync::Arc;

use lakereflex_core::{Error, Result, digest};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deleting {
    Positions,
    /// The start and end of its blob.
    Vector(u64, u64),
    /// Rows that equal one of its own in the fields with these ids.
    Equal(Vec<i64>),
}

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DeleteFile {
    pub path: String,
    pub size: u64,
    pub sequence: i64,
    /// That of its partition. `None` is every partition.
    pub scope: Option<String>,
    /// The one data file that it deletes from, where the manifest tells.
    pub only_from: Option<String>,
    pub deleting: Deleting,
}

impl DeleteFile {
    /// The highest sequence number of a data file that it applies to. An equality delete spares the rows of its
    /// own commit, which is how an upsert is written.
    pub fn reach(&self) -> i64 {
        self.sequence.saturating_sub(matches!(self.deleting, Deleting::Equal(_)).into())
    }
}

/// The delete files for one data file, one partition or the whole table. Many data files share them, since a
/// stream of upserts leaves as many delete files as data files.
#[derive(Debug)]
pub struct DeleteGroup {
    /// Those that reach furthest come first.
    pub files: Vec<Arc<DeleteFile>>,
    /// For each file, of it and all before it.
    digests: Vec<String>,
}

impl DeleteGroup {
    /// Without those that apply to no data file from the sequence number `oldest` on.
    pub fn new(mut files: Vec<Arc<DeleteFile>>, oldest: i64) -> Result<Self> {
        files.retain(|file| file.reach() >= oldest);
        files.sort_unstable_by(|a, b| (b.reach(), a).cmp(&(a.reach(), b)));
        let mut digests = Vec::<String>::new();
        for file in &files {
            digests.push(digest(&serde_json::to_vec(&(digests.last(), file)).map_err(Error::other)?));
        }
        Ok(Self { files, digests })
    }

    /// Names the files that apply to a data file with this sequence number, if there are any.
    pub fn digest_for(&self, sequence: i64) -> Option<&str> {
        let count = self.files.partition_point(|file| file.reach() >= sequence);
        self.digests[..count].last().map(String::as_str)
    }
}

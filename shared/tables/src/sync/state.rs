use lakereflex_core::catalog::TableName;
use serde::{Deserialize, Serialize};

use super::entries::Engine;
use super::index::Counts;
use crate::head::Mark;

/// What runs on one table know of each other. It shares a file with their lease.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct State {
    /// The table's location.
    pub table: String,
    /// Every catalog table that may read the manifests.
    pub readers: Vec<(Engine, TableName)>,
    pub published: Option<Published>,
    /// A run began and did not end, so the index and the manifests may be ahead of `published`.
    pub unfinished: bool,
    /// When a run last made or unlisted files, in seconds since the Unix epoch.
    pub changed_at: u64,
    /// No copy or manifest was unlisted before this and is still there.
    pub unlisted_since: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Published {
    pub mark: Mark,
    /// A digest of the settings that decide what the manifests hold.
    pub settings: String,
    /// One for each shard of the index.
    pub shards: Vec<Counts>,
}

impl State {
    pub fn changed(self, now: u64) -> Self {
        Self { changed_at: now, unlisted_since: self.unlisted_since.or(Some(now)), ..self }
    }
}

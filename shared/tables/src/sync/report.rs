use lakereflex_core::{Error, Failure};
use serde::Serialize;

use crate::Format;

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Eq, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// The newest version was published already.
    #[default]
    Unchanged,
    Incremental,
    Full,
}

/// What a run did for one table.
#[derive(Debug, Default, Serialize)]
pub struct Synced {
    pub location: String,
    /// Its names in the catalog.
    pub names: Vec<String>,
    pub format: Format,
    /// For Iceberg, the snapshot's id, or 0 if there is none.
    pub version: u64,
    pub mode: Mode,
    /// Of the whole table.
    pub files: u64,
    pub partitions: u64,
    /// Partitions whose manifests were compared with the log or, when not full, that the commits touched.
    pub partitions_checked: u64,
    pub manifests_written: u64,
    pub copies_made: u64,
    /// Copies and manifests that had outlived their grace period.
    pub tidied: u64,
    pub warnings: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub tables: Vec<Synced>,
    /// Those with no table at or under them.
    pub empty_locations: Vec<String>,
    /// Iceberg tables in a folder of tables whose versions only a metastore knows.
    pub passed_over: Vec<String>,
    /// Objects of an event that are no commit of a table that is published at each commit.
    pub skipped: u64,
    pub failures: Vec<Failure>,
}

impl Report {
    pub fn errors(&self) -> Vec<Error> {
        self.failures.iter().map(|failure| failure.error.clone()).collect()
    }
}

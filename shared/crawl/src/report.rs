use std::collections::BTreeSet;

use lakereflex_core::{Error, Failure, Location, shell_word};
use serde::Serialize;

/// Problems past this many are only counted.
const MAX_LISTED: usize = 1_000;

#[derive(Debug, Default, Serialize)]
pub struct TableReport {
    pub table: String,
    pub location: String,
    /// How its folders came to be one table.
    pub why: String,
    pub classification: String,
    pub is_new: bool,
    /// Columns that were added, or that gained fields.
    pub changed_columns: Vec<String>,
    pub partition_keys: Vec<String>,
    /// Those of this run that the table reads, and their partitions.
    pub objects: u64,
    pub partitions: u64,
    pub partitions_added: u64,
    pub partitions_updated: u64,
    pub partitions_dropped: u64,
    pub notes: BTreeSet<String>,
}

impl TableReport {
    pub fn has_changed(&self) -> bool {
        self.is_new
            || !self.changed_columns.is_empty()
            || self.partitions_added + self.partitions_updated + self.partitions_dropped > 0
    }
}

/// An object or folder that is in no table.
#[derive(Debug, Serialize)]
pub struct Problem {
    pub location: String,
    pub cause: String,
    pub hint: Option<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub objects: u64,
    /// Of those, the ones that had to be read.
    pub read: u64,
    /// Markers, hidden and excluded objects, and those of no job.
    pub skipped: u64,
    pub tables: Vec<TableReport>,
    /// Folders that hold a table of another kind, each with what it is.
    pub other_tables: Vec<(String, String)>,
    pub problem_count: u64,
    pub problems: Vec<Problem>,
    pub failures: Vec<Failure>,
}

impl Report {
    pub(crate) fn problem(&mut self, location: &Location, cause: &str, hint: impl FnOnce() -> Option<String>) {
        self.problem_count += 1;
        if self.problems.len() < MAX_LISTED {
            self.problems.push(Problem { location: location.to_string(), cause: cause.to_owned(), hint: hint() });
        }
    }

    pub(crate) fn fail(&mut self, location: &Location, error: Error) {
        self.failures.push(Failure { location: location.clone(), error });
    }

    pub fn errors(&self) -> Vec<Error> {
        self.failures.iter().map(|failure| failure.error.clone()).collect()
    }

    /// The failure of an object, or of a folder that it lies in.
    pub(crate) fn result_for<'a>(&self, mut spellings: impl Iterator<Item = &'a Location>) -> Result<(), Error> {
        let about = |object: &Location| {
            self.failures
                .iter()
                .find(|failure| *object == failure.location || object.relative_to(&failure.location).is_some())
        };
        spellings.find_map(about).map_or(Ok(()), |failure| Err(failure.error.clone()))
    }
}

/// The command that makes a table of a folder whose files no engine reads in place.
pub(crate) fn convert_hint(folder: &Location, options: &str) -> String {
    let folder = folder.to_string();
    let to = match folder.trim_end_matches('/') {
        bucket if bucket.strip_prefix("s3://").is_some_and(|rest| !rest.contains('/')) => format!("{bucket}/parquet/"),
        folder => format!("{folder}_parquet/"),
    };
    format!("lakereflex convert {} --to {}{options}", shell_word(&folder), shell_word(&to))
}

use lakereflex_core::state::STATE_FOLDER;
use lakereflex_core::store::Version;
use lakereflex_core::{Location, digest, hive};
use serde::{Deserialize, Serialize};

/// What one source object has in one table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub source: String,
    /// Rises with each claim, and is in every file's name, so no two writers ever plan the same file.
    pub generation: u64,
    /// Present until all files are in place.
    pub claim: Option<Claim>,
    pub output: Output,
    /// Oldest first.
    pub superseded: Vec<Superseded>,
}

/// What one generation made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Output {
    pub source_version: Version,
    /// Of the ledger whose columns the files have.
    pub revision: u64,
    pub records: u64,
    pub rejected: u64,
    /// Relative to the table.
    pub files: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim {
    /// Lets a writer whose reply was lost know its own claim.
    pub writer: String,
    /// In seconds since the epoch. The writer starts no request near it.
    pub deadline: u64,
}

/// Files of an earlier generation. They stay listed until they have been deleted after their writer's deadline.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Superseded {
    pub output: Output,
    pub deadline: u64,
}

pub fn source_id(source: &str) -> String {
    digest(source.as_bytes())
}

impl Receipt {
    pub fn folder(table: &Location) -> Location {
        table.join(&format!("{STATE_FOLDER}receipts/"))
    }

    pub fn location(table: &Location, source: &str) -> Location {
        Self::folder(table).join(&format!("{}.json", source_id(source)))
    }

    pub fn done_version(&self) -> Option<&Version> {
        self.claim.is_none().then_some(&self.output.source_version)
    }

    /// Everything that a next generation must delete.
    pub fn all_superseded(&self) -> Vec<Superseded> {
        let own =
            Superseded { output: self.output.clone(), deadline: self.claim.as_ref().map_or(0, |claim| claim.deadline) };
        self.superseded.iter().cloned().chain([own]).collect()
    }

    /// The values of the partition of each data file.
    pub fn partitions(&self) -> impl Iterator<Item = Vec<String>> {
        self.output.files.iter().filter(|file| !file.starts_with(STATE_FOLDER)).map(|file| hive::values(file))
    }
}

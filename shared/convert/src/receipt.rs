use std::fmt::Write;

use lakereflex_core::Location;
use lakereflex_core::state::STATE_FOLDER;
use lakereflex_core::store::Version;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// What one source object has in one table. File names are relative to the table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub source: String,
    pub version: Version,
    /// Rises with each claim, and is in every file's name, so no two writers ever plan the same file.
    pub generation: u64,
    /// Present until all files are in place.
    pub claim: Option<Claim>,
    pub records: u64,
    pub rejected: u64,
    pub files: Vec<String>,
    pub superseded: Vec<Superseded>,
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
    pub files: Vec<String>,
    pub deadline: u64,
}

pub fn source_id(source: &Location) -> String {
    Sha256::digest(source.to_string())[..16].iter().fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}

impl Receipt {
    pub fn location(table: &Location, source: &Location) -> Location {
        table.join(&format!("{STATE_FOLDER}receipts/{}.json", source_id(source)))
    }

    pub fn done_version(&self) -> Option<&Version> {
        self.claim.is_none().then_some(&self.version)
    }

    /// Everything that a next generation must delete.
    pub fn all_superseded(&self) -> Vec<Superseded> {
        let own =
            Superseded { files: self.files.clone(), deadline: self.claim.as_ref().map_or(0, |claim| claim.deadline) };
        self.superseded.iter().cloned().chain([own]).filter(|earlier| !earlier.files.is_empty()).collect()
    }

    pub fn data_files(&self) -> impl Iterator<Item = &String> {
        self.files.iter().filter(|file| !file.starts_with(STATE_FOLDER))
    }
}

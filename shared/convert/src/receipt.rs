use std::collections::{BTreeMap, HashSet};

use lakereflex_core::state::STATE_FOLDER;
use lakereflex_core::store::Version;
use lakereflex_core::{Location, digest, hive};
use lakereflex_tables::rewrite::Tag;
use serde::{Deserialize, Serialize};

pub const REJECTS: &str = "_lakereflex/rejects/";
const BESIDE: &str = "../";

/// What one source object has in one table, and in the child tables of that.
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
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Output {
    pub source_version: Version,
    /// Of the ledger whose columns the files have.
    pub revision: u64,
    pub records: u64,
    pub rejected: u64,
    #[serde(default)]
    pub filtered: u64,
    /// Relative to the table. Those of a child table start with `../` and its folder.
    pub files: Vec<String>,
    /// A digest of the settings by which the records were found, unless those are the defaults.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reading: Option<String>,
    /// A digest of the settings that chose its rows and fields, unless there were none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selection: Option<String>,
    /// A digest of the `where` among those.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    /// If its records came from a table that was rebuilt, that table's id and its generation of the source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub carried_from: Option<(String, u64)>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_delimited: bool,
    /// Whether its rejects hold no text.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_redacted: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub logged: Option<Logged>,
    /// By each table's prefix, the epoch of the ledger whose columns its new files have, unless that is zero.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub epochs: BTreeMap<String, u64>,
    /// Whether this version of the source is never read again, since the table is not to have all that it holds.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_pinned: bool,
    /// Whether all that the source had is erased, so that its earlier files must go at once.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_forgotten: bool,
}

/// What it takes to tell whether a generation is in a Delta table's log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Logged {
    pub generation: u64,
    /// By each table's prefix, the first version that may have it.
    pub first_versions: BTreeMap<String, u64>,
}

impl Logged {
    pub fn tag(&self, source: &str) -> Tag {
        Tag(source_id(source), self.generation)
    }
}

impl Output {
    pub fn rejects_file(&self) -> Option<&String> {
        self.files.iter().find(|file| file.starts_with(REJECTS))
    }

    pub fn epoch(&self, prefix: &str) -> u64 {
        self.epochs.get(prefix).copied().unwrap_or(0)
    }

    /// For a replay, which keeps the rows of the generation before it.
    pub fn go_on_from(&mut self, earlier: &Self) {
        self.records += earlier.records;
        self.filtered += earlier.filtered;
        self.reading.clone_from(&earlier.reading);
        self.selection.clone_from(&earlier.selection);
        self.filter.clone_from(&earlier.filter);
        self.is_pinned = earlier.is_pinned;
        self.files.extend(earlier.files.iter().filter(|file| !file.starts_with(REJECTS)).cloned());
    }

    /// Its files that `other` does not list too, as a replay does.
    fn files_not_in<'a>(&'a self, other: &Self) -> Vec<&'a String> {
        let others: HashSet<_> = other.files.iter().collect();
        self.files.iter().filter(|file| !others.contains(file)).collect()
    }

    pub fn data_files_not_in<'a>(&'a self, other: &Self) -> impl Iterator<Item = &'a String> + use<'a> {
        self.files_not_in(other).into_iter().filter(|file| !file.starts_with(REJECTS))
    }

    /// Those to delete once `other` has taken its place. A Delta table keeps its data files for earlier versions.
    pub fn files_replaced_by(&self, other: &Self) -> Vec<String> {
        let replaced = self.files_not_in(other).into_iter();
        replaced.filter(|file| self.logged.is_none() || file.starts_with(REJECTS)).cloned().collect()
    }

    /// Of a Delta table, without those that a replay took over, which may have been merged into others since.
    pub fn new_data_files(&self) -> impl Iterator<Item = &String> {
        let generation = self.logged.as_ref().map(|logged| logged.generation);
        self.files.iter().filter(move |file| Tag::of_file(file).is_some_and(|Tag(_, own)| Some(own) == generation))
    }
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

/// Where a file that a receipt lists lies.
pub fn locate(table: &Location, file: &str) -> Location {
    file.strip_prefix(BESIDE)
        .zip(table.ancestors().next())
        .map_or_else(|| table.join(file), |(file, above)| above.join(file))
}

/// What the names of a child table's files start with.
pub fn prefix_of(child: &Location) -> String {
    format!("{BESIDE}{}/", child.name())
}

/// A listed file's prefix, and its path in its own table.
pub fn split_prefix(file: &str) -> (&str, &str) {
    let end = file.strip_prefix(BESIDE).and_then(|rest| rest.find('/')).map_or(0, |slash| BESIDE.len() + slash + 1);
    file.split_at(end)
}

pub fn source_id(source: &str) -> String {
    digest(source.as_bytes())
}

impl Receipt {
    pub fn folder(table: &Location) -> Location {
        table.join(&format!("{STATE_FOLDER}receipts/"))
    }

    pub fn location(table: &Location, source: &str) -> Location {
        Self::of_id(table, &source_id(source))
    }

    pub fn of_id(table: &Location, id: &str) -> Location {
        Self::folder(table).join(&format!("{id}.json"))
    }

    pub fn done_version(&self, reading: Option<&str>) -> Option<&Version> {
        let is_done = self.claim.is_none() && self.output.reading.as_deref() == reading;
        (is_done || self.output.is_pinned).then_some(&self.output.source_version)
    }

    /// The data files of earlier generations, whose rows must go wherever they are now.
    pub fn replaced_data_files(&self) -> impl Iterator<Item = &String> {
        self.superseded.iter().flat_map(|earlier| earlier.output.data_files_not_in(&self.output))
    }

    /// Everything that a next generation must delete.
    pub fn all_superseded(&self) -> Vec<Superseded> {
        let own =
            Superseded { output: self.output.clone(), deadline: self.claim.as_ref().map_or(0, |claim| claim.deadline) };
        self.superseded.iter().cloned().chain([own]).collect()
    }

    /// The values of the partition of each data file of the table whose files start with `prefix`.
    pub fn partitions(&self, prefix: &str) -> impl Iterator<Item = Vec<String>> {
        let own = self.output.files.iter().filter_map(move |file| file.strip_prefix(prefix));
        own.filter(|file| !file.starts_with(STATE_FOLDER) && !file.starts_with(BESIDE)).map(hive::values)
    }
}

use std::collections::{BTreeMap, BTreeSet, HashSet};

use lakereflex_core::{Error, Kind, Location, as_text};
use lakereflex_tables::rewrite::Compacted;
use serde::Serialize;

use crate::{Forgotten, Retyped};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Counts {
    /// Objects converted.
    pub objects: u64,
    /// Of those, the ones whose earlier rows were replaced.
    pub replaced: u64,
    /// Objects that were already converted.
    pub unchanged: u64,
    /// Of those, the ones that were converted with another `where`, `select` or `drop`.
    pub outdated: u64,
    /// Objects that an event named, and that are gone.
    pub missing: u64,
    /// Objects with no records, for a table that does not exist yet.
    pub empty: u64,
    pub records: u64,
    pub rejected: u64,
    /// Records for which the target's `where` does not hold.
    pub filtered: u64,
    /// Converted records that some lookup found nothing for.
    pub unmatched: u64,
    /// Values that did not fit the type that they were given, and went to `_rescued`.
    pub misfits: u64,
    /// Values that are in no column and not in `_rescued`, other than dropped fields.
    pub discarded: u64,
    /// Records with no usable value for some partition key.
    pub null_partition: u64,
    pub files: u64,
    /// New columns for another type of a field that has a column already.
    pub new_siblings: u64,
}

impl Counts {
    pub fn add(&mut self, more: &Self) {
        self.objects += more.objects;
        self.unchanged += more.unchanged;
        self.replaced += more.replaced;
        self.missing += more.missing;
        self.empty += more.empty;
        self.records += more.records;
        self.rejected += more.rejected;
        self.filtered += more.filtered;
        self.outdated += more.outdated;
        self.unmatched += more.unmatched;
        self.misfits += more.misfits;
        self.discarded += more.discarded;
        self.null_partition += more.null_partition;
        self.files += more.files;
        self.new_siblings += more.new_siblings;
    }

    /// By their names in CloudWatch.
    pub fn metrics(&self) -> [(&'static str, u64); 4] {
        [
            ("Objects", self.objects),
            ("Records", self.records),
            ("Rejected", self.rejected),
            ("NewSiblingColumns", self.new_siblings),
        ]
    }
}

#[derive(Debug, Default, Serialize)]
pub struct TableReport {
    pub table: String,
    pub location: String,
    #[serde(flatten)]
    pub counts: Counts,
    /// Top-level columns that were added or that gained fields.
    pub changed_columns: Vec<String>,
    pub set_aside: Vec<SetAside>,
    /// Keys of the sources' `key=value` folders that the table is not partitioned by.
    pub unused_folder_keys: Vec<String>,
    /// Those of the target's tables that have all the columns that engines allow. Further fields are rescued.
    pub full_tables: BTreeSet<String>,
    /// The new rows of each child table.
    pub children: BTreeMap<String, u64>,
    #[serde(skip)]
    pub converted: Vec<Location>,
    #[serde(skip)]
    pub(crate) record_path: Option<String>,
    #[serde(skip)]
    pub(crate) last_failure: Option<Error>,
}

impl TableReport {
    pub fn has_failed(&self) -> bool {
        self.last_failure.is_some()
    }

    pub(crate) fn add(&mut self, more: Self) {
        self.counts.add(&more.counts);
        self.record_path = self.record_path.take().or(more.record_path);
        self.full_tables.extend(more.full_tables);
        self.set_aside.extend(more.set_aside);
        self.converted.extend(more.converted);
        more.children.into_iter().for_each(|(table, rows)| *self.children.entry(table).or_default() += rows);
    }
}

/// What one source has set aside.
#[derive(Debug, Serialize)]
pub struct SetAside {
    pub source: String,
    pub records: u64,
    /// The place and cause of the first.
    pub first: String,
    /// Holds them all. A dry run writes none.
    pub file: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Failure {
    #[serde(serialize_with = "as_text")]
    pub source: Location,
    #[serde(serialize_with = "as_text")]
    pub error: Error,
}

impl Failure {
    pub fn named_error(&self) -> Error {
        self.error.clone().context(format!("cannot convert {}", self.source))
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub counts: Counts,
    /// Markers, excluded objects, those that fit no source, and our own output.
    pub skipped: u64,
    pub first_skipped: Option<String>,
    /// Sources with no objects at all.
    pub empty_sources: Vec<String>,
    /// Where the records probably are, if some object was one document that is mostly one array.
    pub record_path: Option<String>,
    /// Fields that the config names, and that none of these records had.
    pub unseen_fields: Vec<String>,
    pub tables: Vec<TableReport>,
    pub failures: Vec<Failure>,
    /// Tables whose files a sweep merged or deleted.
    pub compacted: Vec<Compacted>,
    /// Tables whose whole numbers and fractions it folded into one column.
    pub folded: Vec<Retyped>,
    /// Those that are too large for that, and wait for `retype`.
    pub waiting_to_fold: Vec<Retyped>,
    /// Tables that lost the rows of deleted objects.
    pub forgotten: Vec<Forgotten>,
    /// Tables that it could not fold, compact, publish or tidy.
    pub upkeep_failures: Vec<Failure>,
}

impl Report {
    pub fn errors(&self) -> Vec<Error> {
        let of_upkeep = self.upkeep_failures.iter().map(|failure| failure.error.clone());
        self.failures.iter().map(Failure::named_error).chain(of_upkeep).collect()
    }

    /// Those that cannot be converted as they are.
    pub(crate) fn bad_sources(&self) -> HashSet<Location> {
        let bad = self.failures.iter().filter(|failure| failure.error.kind() == Kind::BadData);
        bad.map(|failure| failure.source.clone()).collect()
    }

    pub(crate) fn skip(&mut self, object: &Location) {
        self.skipped += 1;
        self.first_skipped.get_or_insert_with(|| object.to_string());
    }
}

//! What reading an object gives for one target.
use std::collections::BTreeMap;

use indexmap::IndexMap;
use lakereflex_core::{Error, Result};
use lakereflex_schema::Observed;

use crate::batch::Batch;
use crate::{Blob, Dimension, MAX_CHILD_TABLES, MAX_PARTITIONS_PER_OBJECT, SetAside};

/// Some rows of one partition.
pub struct Piece {
    pub(crate) batch: Blob,
    /// The encoded values of a sealed piece, which is a row group by itself. Others are merged first.
    pub(crate) pages: Option<Blob>,
    pub(crate) text_size: usize,
    pub rows: u32,
}

impl Piece {
    pub(crate) fn load(&self) -> Result<Batch> {
        postcard::from_bytes(&self.batch.load()?).map_err(Error::other)
    }
}

#[derive(Default)]
pub struct StagedTable {
    /// Of its rows, if those are not the records as they are.
    pub flat: Option<Observed>,
    /// By the values of the row keys, in the order of the input.
    pub partitions: BTreeMap<Vec<String>, Vec<Piece>>,
}

#[derive(Default)]
pub struct Staged {
    /// Of the shaped records, before any are flattened.
    pub observed: Observed,
    pub is_delimited: bool,
    pub records: u64,
    /// Records for which the target's condition does not hold.
    pub filtered: u64,
    /// Of the records, those that some lookup found nothing for.
    pub unmatched: u64,
    /// Values that did not fit their type, and were rescued.
    pub misfits: u64,
    pub discarded: u64,
    pub set_aside: SetAside,
    /// The target's own table under the empty path, and its child tables under theirs.
    pub tables: IndexMap<String, StagedTable>,
    /// If the object is one document that is mostly one array, the path of that.
    pub record_path: Option<String>,
}

pub enum Outcome {
    Staged(Box<Staged>),
    /// What was seen before reading stopped. It goes through only once some of its objects are read as maps.
    TooManyPaths(Box<Observed>),
    /// For this target alone.
    Failed(Error),
    /// The target needs a reading of its own.
    Unread,
}

impl Outcome {
    pub fn observed(&self) -> Option<&Observed> {
        match self {
            Self::Staged(staged) => Some(&staged.observed),
            Self::TooManyPaths(observed) => Some(observed),
            Self::Failed(_) | Self::Unread => None,
        }
    }

    /// About the memory that its rows take as a dimension.
    pub(super) fn dimension_size(&self) -> u64 {
        let Self::Staged(staged) = self else { return 0 };
        staged.tables.values().flat_map(|table| table.partitions.values().flatten()).map(Dimension::size_of).sum()
    }

    pub(super) fn add_broken(&mut self, broken: &SetAside) {
        if let Self::Staged(staged) = self {
            staged.set_aside.add(broken.clone());
        }
    }

    /// Adds what the next chunk gave.
    pub(super) fn add(&mut self, next: Self) {
        let Self::Staged(all) = self else { return };
        let more = match next {
            Self::Staged(more) => *more,
            Self::TooManyPaths(mut observed) => {
                all.observed.merge(std::mem::take(&mut observed));
                return *self = Self::TooManyPaths(Box::new(std::mem::take(&mut all.observed)));
            }
            Self::Failed(_) | Self::Unread => return *self = next,
        };
        all.observed.merge(more.observed);
        all.records += more.records;
        all.filtered += more.filtered;
        all.unmatched += more.unmatched;
        all.misfits += more.misfits;
        all.discarded += more.discarded;
        all.set_aside.add(more.set_aside);
        for (path, more) in more.tables {
            let table = all.tables.entry(path).or_default();
            more.flat.into_iter().for_each(|flat| table.flat.get_or_insert_default().merge(flat));
            more.partitions
                .into_iter()
                .for_each(|(values, pieces)| table.partitions.entry(values).or_default().extend(pieces));
        }
        let partitions = all.tables.values().map(|table| table.partitions.len()).max().unwrap_or(0);
        if all.observed.is_overfull() {
            *self = Self::TooManyPaths(Box::new(std::mem::take(&mut all.observed)));
        } else if let Err(error) = check_partition_count(partitions).and(check_table_count(all.tables.len())) {
            *self = Self::Failed(error);
        }
    }
}

pub(super) fn check_partition_count(count: usize) -> Result<()> {
    if count <= MAX_PARTITIONS_PER_OBJECT {
        return Ok(());
    }
    Err(Error::bad_data(format!("its records fall into more than the limit of {MAX_PARTITIONS_PER_OBJECT} partitions"))
        .with_hint("partition by something coarser, such as day(ts) in place of ts"))
}

/// `count` has the root table too.
pub fn check_table_count(count: usize) -> Result<()> {
    if count <= MAX_CHILD_TABLES + 1 {
        return Ok(());
    }
    Err(Error::bad_data(format!("its arrays would make more than the limit of {MAX_CHILD_TABLES} child tables"))
        .with_hint("under `resolve`, keep the parts that vary as \"json\" or \"map\""))
}

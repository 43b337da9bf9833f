//! Which small files are merged.
use serde::Serialize;

use super::Swap;
use crate::paths::is_inside;
use crate::{DataFile, Partitions};

const STEP: u64 = 1 << 30;
/// The least that a file and a partition count as in a step, since their requests take time too.
const FILE_WEIGHT: u64 = STEP / 20_000;
const PARTITION_WEIGHT: u64 = STEP / 500;
/// Unasked, a file is not rewritten to take in others that have less than this share of its size.
const WORTH_SHARE: u64 = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Eagerness {
    /// Every small file.
    Asked,
    /// So that a row is rewritten a few times in all, however often this runs.
    Unasked,
}

#[derive(Debug, Default, Serialize)]
pub struct Compacted {
    pub location: String,
    /// That of the commit, if there was one.
    pub version: Option<u64>,
    pub partitions: u64,
    pub files_merged: u64,
    pub files_written: u64,
    /// Partitions whose files another writer changed meanwhile. The next run takes them.
    pub partitions_left: u64,
    /// Partitions of plain Parquet that engines read from a staging folder, until a later run puts their files in place.
    pub partitions_staged: u64,
    /// Data and log files that had outlived their retention, and abandoned uploads.
    pub files_deleted: u64,
    /// Where they were compacted with it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<Self>,
}

impl Compacted {
    /// `done` are those of `planned` swaps that were made.
    pub fn count(&mut self, done: &[Swap], planned: usize) {
        self.partitions += done.len() as u64;
        self.partitions_left += (planned - done.len()) as u64;
        self.files_merged += done.iter().map(|swap| swap.removed.len() as u64).sum::<u64>();
        self.files_written += done.iter().map(|swap| swap.added.len() as u64).sum::<u64>();
    }
}

/// In path order.
pub fn worth_merging(mut files: Vec<DataFile>, file_size: u64, eagerness: Eagerness) -> Vec<DataFile> {
    // A shallow clone's files stay where they are, since their rows may not be for this table's readers.
    files.retain(|file| file.size < file_size / 2 && is_inside(&file.path));
    files.sort_by_key(|file| file.size);
    let mut total: u64 = files.iter().map(|file| file.size).sum();
    let is_outsized =
        |file: &DataFile, total| eagerness == Eagerness::Unasked && file.size > (total - file.size) * WORTH_SHARE;
    while let Some(largest) = files.pop_if(|largest| is_outsized(largest, total)) {
        total -= largest.size;
    }
    files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    if files.len() > 1 { files } else { Vec::new() }
}

/// Cuts the partitions to merge into steps of about 1 GiB, so that a run that is stopped keeps what it has done.
/// Unasked, a partition gives only so much in one run.
pub fn in_steps(planned: Partitions, eagerness: Eagerness) -> Vec<Partitions> {
    let (mut steps, mut room) = (Vec::<Partitions>::new(), 0u64);
    for (values, mut files) in planned.into_iter().filter(|(_, files)| !files.is_empty()) {
        let mut size = 0;
        let taken = files.iter().enumerate().take_while(|(index, file)| {
            let has_room = eagerness == Eagerness::Asked || size < STEP || *index < 2;
            size += if has_room { file.size.max(FILE_WEIGHT) } else { 0 };
            has_room
        });
        files.truncate(taken.count());
        let size = size.max(PARTITION_WEIGHT);
        match steps.last_mut().filter(|_| size <= room) {
            Some(open) => drop(open.insert(values, files)),
            None => {
                steps.push([(values, files)].into());
                room = STEP;
            }
        }
        room = room.saturating_sub(size);
    }
    steps
}

//! The records that go through the steps together.
use std::ops::Range;
use std::sync::Arc;

use crate::batch::{Batch, Pick};
use crate::rejects::Cause;

/// Which records of a batch go on, and why the others do not.
pub struct Verdicts {
    pub is_kept: Vec<bool>,
    pub failed: Vec<(usize, Arc<Cause>)>,
}

impl Verdicts {
    pub fn new(is_kept: Vec<bool>) -> Self {
        Self { is_kept, failed: Vec::new() }
    }

    /// A record keeps its first cause.
    pub fn set_aside(&mut self, rows: impl Iterator<Item = usize>, cause: Cause) {
        let cause = Arc::new(cause);
        self.failed.extend(rows.filter(|row| std::mem::take(&mut self.is_kept[*row])).map(|row| (row, cause.clone())));
    }
}

/// Some consecutive records of a chunk. A chunk is one slice, unless shaping would make it many times as large.
pub struct Slice {
    pub batch: Batch,
    /// In the chunk.
    pub rows: Range<usize>,
    pub verdicts: Verdicts,
    /// Which records some lookup found nothing for.
    pub is_unmatched: Vec<bool>,
    /// About the bytes that shaping adds.
    pub growth: usize,
}

impl Slice {
    pub fn new(batch: Batch, is_wanted: Vec<bool>, growth: usize) -> Self {
        let (rows, is_unmatched) = (0..is_wanted.len(), vec![false; is_wanted.len()]);
        Self { batch, rows, verdicts: Verdicts::new(is_wanted), is_unmatched, growth }
    }

    /// Into parts whose records' `sizes` come to about `budget` each.
    pub fn cut(self, sizes: impl Iterator<Item = usize>, budget: usize) -> impl Iterator<Item = Self> {
        let mut total = 0;
        let is_last = |(_, size): &(usize, usize)| {
            total += size;
            total >= budget && std::mem::take(&mut total) > 0
        };
        let mut ends = vec![0];
        ends.extend(sizes.enumerate().filter(is_last).map(|(row, _)| row + 1).chain([self.rows.len()]));
        ends.dedup();
        (1..ends.len()).map(move |part| self.part(ends[part - 1]..ends[part]))
    }

    fn part(&self, own: Range<usize>) -> Self {
        let picks: Vec<_> = own.clone().zip(0..).map(|(from, to)| Pick { from: from as u32, to }).collect();
        let failed = self.verdicts.failed.iter().filter(|(row, _)| own.contains(row));
        Self {
            batch: Batch { rows: own.len() as u32, root: self.batch.root.gather(&picks) },
            rows: self.rows.start + own.start..self.rows.start + own.end,
            verdicts: Verdicts {
                is_kept: self.verdicts.is_kept[own.clone()].to_vec(),
                failed: failed.map(|(row, cause)| (row - own.start, cause.clone())).collect(),
            },
            is_unmatched: self.is_unmatched[own.clone()].to_vec(),
            growth: self.growth * own.len() / self.rows.len(),
        }
    }
}

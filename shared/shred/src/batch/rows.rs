use serde::{Deserialize, Serialize};

use super::{Pick, Values};

/// Rising positions. The run from zero, which is all of them for a field that every record has, takes no memory.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rows {
    dense: u32,
    #[serde(with = "super::values::as_bytes")]
    rest: Vec<u32>,
}

impl Rows {
    pub fn all(count: usize) -> Self {
        Self { dense: count as u32, rest: Vec::new() }
    }

    #[inline(always)]
    pub fn push(&mut self, position: u32) {
        if position == self.dense {
            self.dense += 1;
        } else {
            self.rest.push(position);
        }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.dense as usize + self.rest.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn get(&self, index: usize) -> u32 {
        index.checked_sub(self.dense as usize).map_or(index as u32, |index| self.rest[index])
    }

    #[inline]
    pub fn index_of(&self, position: u32) -> Option<usize> {
        if position < self.dense {
            return Some(position as usize);
        }
        self.rest.binary_search(&position).ok().map(|index| self.dense as usize + index)
    }

    /// Each pick whose position is here, with its index. It is quickest if they rise.
    #[inline(always)]
    pub fn find_all<'a>(&'a self, picks: &'a [Pick]) -> impl Iterator<Item = (Pick, usize)> {
        let (dense, mut at) = (self.dense, 0);
        picks.iter().filter_map(move |&pick| match pick.from < dense {
            true => Some((pick, pick.from as usize)),
            false => self.seek(pick.from, &mut at).then_some((pick, dense as usize + at)),
        })
    }

    /// Moves `at` to where the position would be in `rest`, and says whether it is there.
    fn seek(&self, position: u32, at: &mut usize) -> bool {
        let rest = &self.rest[..];
        if *at > 0 && rest[*at - 1] >= position || rest.get(*at + 8).is_some_and(|ahead| *ahead < position) {
            *at = rest.partition_point(|own| *own < position);
        }
        *at += rest[*at..].iter().take_while(|own| **own < position).count();
        rest.get(*at) == Some(&position)
    }

    /// Adds the positions of `other`, which count from `start`.
    pub fn append(&mut self, other: &Self, start: u32) {
        match self.dense == start {
            true => self.dense += other.dense,
            false => self.rest.extend(start..start + other.dense),
        }
        self.rest.extend(other.rest.iter().map(|position| start + position));
    }

    /// Whether these are the first positions, with no gap.
    pub fn is_dense(&self) -> bool {
        self.rest.is_empty()
    }

    /// The position after the last.
    pub fn end(&self) -> u32 {
        self.rest.last().map_or(self.dense, |last| last + 1)
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        (0..self.dense).chain(self.rest.iter().copied()).map(|position| position as usize)
    }

    pub fn reserve_times(&mut self, factor: usize) {
        self.rest.reserve_times(factor);
    }

    /// Drops the positions from `end` on, and says whether there were any.
    pub fn cut_at(&mut self, end: u32) -> bool {
        let before = self.len();
        if self.rest.last() >= Some(&end) {
            self.rest.truncate(self.rest.partition_point(|&position| position < end));
        }
        self.dense = self.dense.min(end);
        self.len() < before
    }
}

impl FromIterator<u32> for Rows {
    fn from_iter<I: IntoIterator<Item = u32>>(positions: I) -> Self {
        let mut rows = Self::default();
        positions.into_iter().for_each(|position| rows.push(position));
        rows
    }
}

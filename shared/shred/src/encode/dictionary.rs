use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

const MAX_ENTRIES: usize = 1 << 16;
const FIRST_CHECK: usize = 256;

/// Gives the distinct values, and puts each value's number in `numbers`; or `None` if a dictionary would not pay.
///
/// A dictionary pays when values come twice on average. Among `n` values drawn from `k`, about `n² / 2k`
/// are repeats, so a small sample tells early that `k` is over half of all, and most hashing is saved.
#[inline]
pub fn build<T: Copy + Eq + Hash>(values: impl ExactSizeIterator<Item = T>, numbers: &mut Vec<u16>) -> Option<Vec<T>> {
    let (total, hasher) = (values.len(), RandomState::default());
    let (mut distinct, mut table) = (Vec::<T>::new(), HashTable::<u16>::with_capacity(total.min(FIRST_CHECK * 2)));
    let mut next_check = FIRST_CHECK;
    numbers.clear();
    numbers.resize(total, 0);
    for (seen, (value, number)) in values.zip(numbers).enumerate() {
        let hash = hasher.hash_one(value);
        if let Some(known) = table.find(hash, |&known| distinct[usize::from(known)] == value) {
            *number = *known;
            continue;
        }
        if distinct.len() >= next_check {
            let repeats = seen - distinct.len();
            if (repeats + 1) * total < seen * distinct.len() || distinct.len() >= MAX_ENTRIES {
                return None;
            }
            if next_check == FIRST_CHECK * 2 {
                table.reserve(total.min(MAX_ENTRIES) / 2, |&known| hasher.hash_one(distinct[usize::from(known)]));
            }
            next_check *= 2;
        }
        *number = distinct.len() as u16;
        table.insert_unique(hash, *number, |&known| hasher.hash_one(distinct[usize::from(known)]));
        distinct.push(value);
    }
    (distinct.len() * 4 <= total * 3 && total > 0).then_some(distinct)
}

/// A string that carries its first bytes as a number, which is all that a short one needs for hashing and comparing.
#[derive(Clone, Copy, Eq)]
pub struct Text<'a> {
    start: u128,
    pub bytes: &'a [u8],
}

impl<'a> Text<'a> {
    const SHORT: usize = size_of::<u128>();

    /// `longer` begins with `bytes`, and lets the start be read in one piece.
    #[inline(always)]
    pub fn new(bytes: &'a [u8], longer: &[u8]) -> Self {
        let start = match longer.first_chunk() {
            Some(start) => {
                u128::from_le_bytes(*start) & !u128::MAX.unbounded_shl(8 * bytes.len().min(Self::SHORT) as u32)
            }
            None => bytes.iter().rev().fold(0, |start, &byte| start << 8 | u128::from(byte)),
        };
        Self { start, bytes }
    }
}

impl PartialEq for Text<'_> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.start == other.start
            && self.bytes.len() == other.bytes.len()
            && (self.bytes.len() <= Self::SHORT || self.bytes == other.bytes)
    }
}

impl Hash for Text<'_> {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        if self.bytes.len() <= Self::SHORT {
            hasher.write_u128(self.start ^ self.bytes.len() as u128);
        } else {
            hasher.write(self.bytes);
        }
    }
}

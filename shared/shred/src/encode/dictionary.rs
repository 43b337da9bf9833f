use std::hash::{BuildHasher, Hash};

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
    let (mut distinct, mut table) = (Vec::new(), HashTable::<(T, u16)>::with_capacity(total.min(FIRST_CHECK * 2)));
    let mut next_check = FIRST_CHECK;
    numbers.clear();
    numbers.resize(total, 0);
    for (seen, (value, number)) in values.zip(numbers).enumerate() {
        let hash = hasher.hash_one(value);
        if let Some((_, known)) = table.find(hash, |(known, _)| *known == value) {
            *number = *known;
            continue;
        }
        if distinct.len() >= next_check {
            let repeats = seen - distinct.len();
            if (repeats + 1) * total < seen * distinct.len() || distinct.len() >= MAX_ENTRIES {
                return None;
            }
            next_check *= 2;
        }
        *number = distinct.len() as u16;
        table.insert_unique(hash, (value, *number), |(value, _)| hasher.hash_one(value));
        distinct.push(value);
    }
    (distinct.len() * 4 <= total * 3 && total > 0).then_some(distinct)
}

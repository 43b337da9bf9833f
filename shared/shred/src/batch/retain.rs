//! Takes records out of a batch, in the memory that it has.
use std::ops::Range;

use super::{Batch, Items, Leaf, Pick, Rows, Slot, Values};

/// Rising stretches of positions or indexes.
type Runs = [Range<u32>];

fn extend(runs: &mut Vec<Range<u32>>, more: Range<u32>) {
    match runs.last_mut().filter(|last| last.end == more.start) {
        Some(last) => last.end = more.end,
        None => runs.extend((!more.is_empty()).then_some(more)),
    }
}

impl Batch {
    pub fn retain(&mut self, is_kept: &[bool]) {
        let mut runs = Vec::new();
        (0..self.rows).filter(|row| is_kept[*row as usize]).for_each(|row| extend(&mut runs, row..row + 1));
        self.rows = runs.iter().map(|run| run.end - run.start).sum();
        retain_slot(&mut self.root, &runs);
    }

    /// A copy of the records for which `is_kept` holds.
    pub fn filtered(&self, is_kept: &[bool]) -> Self {
        let kept = (0..self.rows).filter(|row| is_kept[*row as usize]);
        let picks: Vec<_> = kept.zip(0..).map(|(from, to)| Pick { from, to }).collect();
        if picks.len() * 2 < is_kept.len() {
            return Self { rows: picks.len() as u32, root: self.root.gather(&picks) };
        }
        // Whole columns copy faster than single values do.
        let mut all = self.clone();
        all.retain(is_kept);
        all
    }
}

/// Gives the indexes that the kept positions had.
fn retain_rows(rows: &mut Rows, runs: &Runs) -> Vec<Range<u32>> {
    if rows.is_dense() && runs.last().is_none_or(|last| last.end <= rows.end()) {
        *rows = Rows::all(runs.iter().map(ExactSizeIterator::len).sum());
        return runs.to_vec();
    }
    let (mut kept, mut indexes, mut runs, mut before) = (Rows::default(), Vec::new(), runs.iter().peekable(), 0);
    rows.iter().zip(0..).for_each(|(position, index)| {
        while let Some(passed) = runs.next_if(|run| run.end as usize <= position) {
            before += passed.end - passed.start;
        }
        if let Some(place) = runs.peek().and_then(|run| (position as u32).checked_sub(run.start)) {
            kept.push(before + place);
            extend(&mut indexes, index..index + 1);
        }
    });
    *rows = kept;
    indexes
}

fn retain_leaf<V: Values>(leaf: &mut Leaf<V>, runs: &Runs) -> bool {
    leaf.values.retain_runs(&retain_rows(&mut leaf.rows, runs));
    !leaf.rows.is_empty()
}

fn retain_boxed<V: Values>(leaf: &mut Option<Box<Leaf<V>>>, runs: &Runs) {
    leaf.take_if(|leaf| !retain_leaf(leaf, runs));
}

fn retain_items(items: &mut Items, owners: &Runs) {
    let (mut runs, mut ends) = (Vec::new(), Vec::with_capacity(items.ends.len()));
    for owners in owners {
        let (start, before) = (items.range(owners.start as usize).start as u32, ends.last().copied().unwrap_or(0));
        ends.extend(items.ends[owners.start as usize..owners.end as usize].iter().map(|end| end - start + before));
        extend(&mut runs, start..items.ends[owners.end as usize - 1]);
    }
    items.ends = ends;
    if items.keys.len() > 0 {
        items.keys.retain_runs(&runs);
    }
    retain_slot(&mut items.values, &runs);
}

fn retain_slot(slot: &mut Slot, runs: &Runs) {
    for leaf in [&mut slot.strings, &mut slot.exact, &mut slot.text] {
        retain_boxed(leaf, runs);
    }
    retain_boxed(&mut slot.integers, runs);
    retain_boxed(&mut slot.doubles, runs);
    retain_boxed(&mut slot.booleans, runs);
    slot.typed.retain_mut(|(_, leaf)| retain_leaf(leaf, runs));
    retain_rows(&mut slot.nulls, runs);
    slot.list.take_if(|list| {
        retain_items(&mut list.items, &retain_rows(&mut list.rows, runs));
        list.rows.is_empty()
    });
    slot.object.take_if(|object| {
        let owners = retain_rows(&mut object.rows, runs);
        for (key, mut field) in object.take_fields() {
            retain_slot(&mut field, &owners);
            if !field.is_empty() {
                *object.field(&key) = field;
            }
        }
        object.entries.iter_mut().for_each(|entries| retain_items(entries, &owners));
        object.rows.is_empty()
    });
}

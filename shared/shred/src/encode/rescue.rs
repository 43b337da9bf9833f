//! Collects, by record and JSON Pointer, the text of what the columns cannot give back.
use std::fmt::NumBuffer;

use crate::batch::{Items, Object, Rows, Slot, Strings, Values};

/// Pointers can be many times the size of their values. Past this, a row group's records are rescued whole instead.
const MAX_BYTES: usize = 16 << 20;

/// The way from a path back to its record.
#[derive(Clone, Copy)]
pub enum Trail<'a> {
    Record,
    Field { above: &'a Trail<'a>, objects: &'a Rows, key: &'a str },
    Item { above: &'a Trail<'a>, owners: &'a Rows, items: &'a Items },
}

impl Trail<'_> {
    /// The trail above, and the position there of the object or list that holds `position`, with its own index.
    fn owner(&self, position: usize) -> Option<(&Self, usize, usize)> {
        let (above, rows, index) = match *self {
            Self::Record => return None,
            Self::Field { above, objects, .. } => (above, objects, position),
            Self::Item { above, owners, items } => {
                (above, owners, items.ends.partition_point(|&end| end as usize <= position))
            }
        };
        Some((above, rows.get(index) as usize, index))
    }

    pub fn row(&self, position: usize) -> usize {
        self.owner(position).map_or(position, |(above, position, _)| above.row(position))
    }

    fn write_pointer(&self, position: usize, pointer: &mut Vec<u8>) {
        let Some((above, above_position, owner)) = self.owner(position) else { return };
        let mut index = NumBuffer::new();
        let step = match *self {
            Self::Item { items, .. } if items.keys.len() > 0 => items.keys.get(position),
            Self::Item { items, .. } => (position - items.range(owner).start).format_into(&mut index).as_bytes(),
            Self::Field { key, .. } => key.as_bytes(),
            Self::Record => b"",
        };
        above.write_pointer(above_position, pointer);
        push_step(pointer, step);
    }
}

/// Takes a JSON Pointer one key or index further.
pub fn push_step(pointer: &mut Vec<u8>, step: &[u8]) {
    pointer.push(b'/');
    for &byte in step {
        match byte {
            b'~' => pointer.extend_from_slice(b"~0"),
            b'/' => pointer.extend_from_slice(b"~1"),
            _ => pointer.push(byte),
        }
    }
}

struct Entry {
    row: u32,
    /// Into `pointers` and `texts`.
    index: u32,
}

#[derive(Default)]
pub struct Rescued {
    entries: Vec<Entry>,
    pointers: Strings,
    texts: Strings,
    scratch: Vec<u8>,
    has_entries: Vec<bool>,
    limit: usize,
}

impl Rescued {
    pub fn new(rows: u32) -> Self {
        Self { has_entries: vec![false; rows as usize], limit: MAX_BYTES, ..Self::default() }
    }

    fn is_overgrown(&self) -> bool {
        self.pointers.plain().len() + self.entries.len() * size_of::<Entry>() > self.limit
    }

    /// If entries had to be left out, forgets them all and gives the records that had any.
    pub fn restart_if_overgrown(&mut self) -> Option<impl Iterator<Item = usize> + use<>> {
        self.is_overgrown().then(|| {
            let rows = self.has_entries.len() as u32;
            let old = std::mem::replace(self, Self { limit: usize::MAX, ..Self::new(rows) });
            old.has_entries.into_iter().enumerate().filter_map(|(row, has_entries)| has_entries.then_some(row))
        })
    }

    /// The first text for a pointer stands for everything at and below it.
    pub fn add(&mut self, trail: &Trail, position: usize, text: impl FnOnce(&mut Vec<u8>)) {
        let row = trail.row(position);
        self.has_entries[row] = true;
        if self.is_overgrown() {
            return;
        }
        self.entries.push(Entry { row: row as u32, index: self.pointers.len() as u32 });
        self.scratch.clear();
        trail.write_pointer(position, &mut self.scratch);
        self.pointers.push(&self.scratch);
        self.scratch.clear();
        text(&mut self.scratch);
        self.texts.push(&self.scratch);
    }

    /// As a map for each record that has entries.
    pub fn into_slot(mut self) -> Slot {
        let pointer = |entry: &Entry| self.pointers.get(entry.index as usize);
        self.entries.sort_by(|a, b| a.row.cmp(&b.row).then_with(|| pointer(a).cmp(pointer(b))));
        let (mut object, mut items, mut texts) = (Object::default(), Items::default(), Strings::default());
        for entries in self.entries.chunk_by(|a, b| a.row == b.row) {
            let mut kept: Vec<&[u8]> = Vec::new();
            for entry in entries {
                let pointer = pointer(entry);
                kept.retain(|outer| pointer.starts_with(outer));
                if kept.iter().any(|outer| matches!(pointer.get(outer.len()), None | Some(b'/'))) {
                    continue;
                }
                kept.push(pointer);
                items.keys.push(pointer);
                texts.push_from(&self.texts, entry.index as usize);
            }
            object.rows.push(entries[0].row);
            items.ends.push(texts.len() as u32);
        }
        items.values = Slot::of_strings(Rows::all(texts.len()), texts);
        object.entries = Some(Box::new(items));
        Slot { object: Some(Box::new(object)), ..Slot::default() }
    }
}

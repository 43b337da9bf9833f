//! Collects, by record and JSON Pointer, the text of what the columns cannot give back.
use crate::batch::{Items, Leaf, Object, Rows, Slot, Strings, Values};

/// The way from a path back to its record.
#[derive(Clone, Copy)]
pub enum Trail<'a> {
    Record,
    Field { above: &'a Trail<'a>, objects: &'a Rows, key: &'a str },
    Item { above: &'a Trail<'a>, owners: &'a Rows, items: &'a Items },
}

impl Trail<'_> {
    /// Writes the pointer to a position, and gives its record.
    fn locate(&self, position: usize, pointer: &mut Vec<u8>) -> u32 {
        let mut index = itoa::Buffer::new();
        let (above, owner, step) = match *self {
            Self::Record => return position as u32,
            Self::Field { above, objects, key } => (above, objects.get(position), key.as_bytes()),
            Self::Item { above, owners, items } => {
                let owner = items.ends.partition_point(|&end| end as usize <= position);
                let step = match items.keys.len() {
                    0 => index.format(position - items.range(owner).start).as_bytes(),
                    _ => items.keys.get(position),
                };
                (above, owners.get(owner), step)
            }
        };
        let row = above.locate(owner as usize, pointer);
        pointer.push(b'/');
        for &byte in step {
            match byte {
                b'~' => pointer.extend_from_slice(b"~0"),
                b'/' => pointer.extend_from_slice(b"~1"),
                _ => pointer.push(byte),
            }
        }
        row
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
}

impl Rescued {
    /// The first text for a pointer stands for everything at and below it.
    pub fn add(&mut self, trail: &Trail, position: usize, text: impl FnOnce(&mut Vec<u8>)) {
        self.scratch.clear();
        let row = trail.locate(position, &mut self.scratch);
        self.entries.push(Entry { row, index: self.pointers.len() as u32 });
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
        items.values.strings = Some(Box::new(Leaf { rows: Rows::all(texts.len()), values: texts, sealed: None }));
        object.entries = Some(Box::new(items));
        Slot { object: Some(Box::new(object)), ..Slot::default() }
    }
}

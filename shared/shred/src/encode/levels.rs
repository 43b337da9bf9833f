//! Parquet's definition and repetition levels, worked out once for each path and shared by its columns.
use std::rc::Rc;

use super::rle;
use crate::batch::{Items, Rows};

/// The levels of a path at which every value is null. A column is this, with its own positions one level higher.
pub struct Frame {
    pub definitions: Vec<u8>,
    pub repetitions: Rc<Repetitions>,
    /// For each position, its index among the levels.
    pub indexes: Vec<u32>,
    /// The definition level of a position that exists and is null.
    pub level: u8,
    position: Position,
}

#[derive(Clone, Copy, PartialEq)]
enum Position {
    Record,
    Member,
    /// A list or map here needs a wrapping struct.
    Element,
}

#[derive(Default)]
pub struct Repetitions {
    levels: Vec<u8>,
    pub max: u8,
    /// As a page holds them.
    pub encoded: Vec<u8>,
}

/// Writes what `body` writes after its four-byte length.
fn with_length(out: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len() + 4;
    out.resize(start, 0);
    body(out);
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_le_bytes());
}

impl Frame {
    pub fn root(rows: u32) -> Self {
        Self {
            definitions: vec![0; rows as usize],
            repetitions: Rc::default(),
            indexes: (0..rows).collect(),
            level: 0,
            position: Position::Record,
        }
    }

    /// The frame of the fields of the objects at `rows`. A record's own fields are columns, and take no level.
    pub fn of_fields(&self, rows: &Rows) -> Self {
        let level = self.level + u8::from(self.position != Position::Record);
        let mut indexes = Vec::with_capacity(rows.len());
        rows.iter().for_each(|position| indexes.push(self.indexes[position]));
        let mut definitions = self.definitions.clone();
        indexes.iter().for_each(|&index| definitions[index as usize] = level);
        Self { definitions, repetitions: self.repetitions.clone(), indexes, level, position: Position::Member }
    }

    /// The frame of the elements of the lists at `rows`, or of the values of the maps there.
    pub fn of_items(&self, rows: &Rows, items: &Items, is_list: bool) -> Self {
        let empty = self.level + 1 + u8::from(self.position == Position::Element);
        let (level, repeated) = (empty + 1, self.repetitions.max + 1);
        let most = self.definitions.len() + items.len() as usize;
        let (mut definitions, mut repetitions) = (vec![level; most], vec![repeated; most]);
        // The levels of this frame that open a list, with its length; the others stay as they are.
        const NO_LIST: u32 = u32::MAX;
        let mut lengths = vec![NO_LIST; self.definitions.len()];
        rows.iter()
            .enumerate()
            .for_each(|(owner, position)| lengths[self.indexes[position] as usize] = items.range(owner).len() as u32);
        // An item's index is its position, plus the levels before it that hold no item. No branch depends on a length.
        let mut indexes = vec![0; items.len() as usize + 1];
        let (mut at, mut position) = (0, 0);
        for (index, (&definition, &length)) in self.definitions.iter().zip(&lengths).enumerate() {
            let count = if length == NO_LIST { 0 } else { length as usize };
            repetitions[at] = self.repetitions.levels.get(index).copied().unwrap_or(0);
            definitions[at] = if length == NO_LIST { definition } else { empty + u8::from(count > 0) };
            indexes[position] += u32::from(count == 0);
            (at, position) = (at + count.max(1), position + count);
        }
        indexes.pop();
        let mut gaps = 0;
        for (position, index) in indexes.iter_mut().enumerate() {
            gaps += *index;
            *index = position as u32 + gaps;
        }
        definitions.truncate(at);
        repetitions.truncate(at);
        let mut encoded = Vec::new();
        with_length(&mut encoded, |out| rle::write(&repetitions, repeated.bit_width(), out));
        let repetitions = Rc::new(Repetitions { levels: repetitions, max: repeated, encoded });
        Self {
            definitions,
            repetitions,
            indexes,
            level,
            position: if is_list { Position::Element } else { Position::Member },
        }
    }

    /// Writes the levels of a column with values at `rows`, or of a map's keys, which are never null.
    pub fn write_levels(&self, rows: Option<&Rows>, scratch: &mut Vec<u8>, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.repetitions.encoded);
        let present = self.level + u8::from(rows.is_some());
        let (width, count) = (present.bit_width(), self.definitions.len());
        with_length(out, |out| match rows {
            Some(rows) if rows.len() == count => rle::write_run(present.into(), count, width, out),
            Some(rows) if !rows.is_empty() => {
                scratch.clone_from(&self.definitions);
                rows.iter().for_each(|position| scratch[self.indexes[position] as usize] = present);
                rle::write(scratch, width, out);
            }
            _ => rle::write(&self.definitions, width, out),
        });
    }
}

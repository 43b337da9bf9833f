//! Writes a part of a batch back as JSON text.
use std::borrow::Cow;

use lakereflex_core::Result;
use lakereflex_core::config::Compression;

use super::levels::Frame;
use super::scalar::Scalars;
use super::seal::SealedPages;
use crate::batch::{Items, Leaf, List, Object, Rows, Slot, Strings};
use crate::records::write_string;

/// Finds positions that are asked for in rising order.
#[derive(Default)]
struct Cursor(usize);

impl Cursor {
    fn find(&mut self, rows: &Rows, position: usize) -> Option<usize> {
        while self.0 < rows.len() && (rows.get(self.0) as usize) < position {
            self.0 += 1;
        }
        (self.0 < rows.len() && rows.get(self.0) as usize == position).then_some(self.0)
    }
}

struct LeafText<'a, V: Scalars>(Option<Cow<'a, Leaf<V>>>, Cursor);

impl<'a, V: Scalars> LeafText<'a, V> {
    fn new(leaf: &'a Option<Box<Leaf<V>>>, frame: &Frame, pages: &SealedPages) -> Result<Self> {
        Ok(Self(leaf.as_ref().map(|leaf| pages.unseal(leaf, frame)).transpose()?, Cursor::default()))
    }

    fn unsealed_rows(&self) -> Option<&Rows> {
        if let Some(Cow::Owned(leaf)) = &self.0 { Some(&leaf.rows) } else { None }
    }

    fn find(&mut self, position: usize) -> Option<(&V, usize)> {
        let leaf = self.0.as_ref()?;
        Some((&leaf.values, self.1.find(&leaf.rows, position)?))
    }

    fn write(&mut self, position: usize, out: &mut Vec<u8>) -> bool {
        self.find(position).map(|(values, index)| values.write_json(index, out)).is_some()
    }
}

pub struct SlotText<'a> {
    slot: &'a Slot,
    exact: LeafText<'a, Strings>,
    strings: LeafText<'a, Strings>,
    integers: LeafText<'a, Vec<i64>>,
    doubles: LeafText<'a, Vec<f64>>,
    booleans: LeafText<'a, Vec<bool>>,
    list: Option<(Box<ListText<'a>>, Cursor)>,
    object: Option<(Box<ObjectText<'a>>, Cursor)>,
}

impl<'a> SlotText<'a> {
    /// Of a slot that is not sealed.
    pub fn of(slot: &'a Slot) -> Result<Self> {
        let no_pages = SealedPages { bytes: bytes::Bytes::new(), compression: Compression::default() };
        Self::new(slot, &Frame::root(slot.variants().map(Rows::end).max().unwrap_or(0)), &no_pages)
    }

    pub(super) fn new(slot: &'a Slot, frame: &Frame, pages: &SealedPages) -> Result<Self> {
        let list = slot.list.as_ref().map(|list| ListText::new(list, frame, pages)).transpose()?;
        let object = slot.object.as_ref().map(|object| ObjectText::new(object, frame, pages)).transpose()?;
        Ok(Self {
            slot,
            exact: LeafText::new(&slot.exact, frame, pages)?,
            strings: LeafText::new(&slot.strings, frame, pages)?,
            integers: LeafText::new(&slot.integers, frame, pages)?,
            doubles: LeafText::new(&slot.doubles, frame, pages)?,
            booleans: LeafText::new(&slot.booleans, frame, pages)?,
            list: list.map(|list| (Box::new(list), Cursor::default())),
            object: object.map(|object| (Box::new(object), Cursor::default())),
        })
    }

    /// The positions of each type, also of those that were sealed.
    fn all_rows(&self) -> impl Iterator<Item = &Rows> {
        let unsealed = [
            self.strings.unsealed_rows(),
            self.integers.unsealed_rows(),
            self.doubles.unsealed_rows(),
            self.booleans.unsealed_rows(),
        ];
        self.slot.variants().chain([&self.slot.nulls]).chain(unsealed.into_iter().flatten())
    }

    /// Writes the value at `position`, or says that there is none.
    pub fn write(&mut self, position: usize, out: &mut Vec<u8>) -> bool {
        let at = |rows: &Rows| rows.index_of(position as u32);
        if let Some(leaf) = &self.slot.text
            && let Some(index) = at(&leaf.rows)
        {
            out.extend_from_slice(leaf.values.get(index));
        } else if let Some((texts, index)) = self.exact.find(position) {
            out.extend_from_slice(texts.get(index));
        } else if let Some((kind, value)) =
            self.slot.typed.iter().find_map(|(kind, leaf)| Some((*kind, leaf.values[at(&leaf.rows)?])))
        {
            crate::typed::write_json(kind, value, out);
        } else if at(&self.slot.nulls).is_some() {
            out.extend_from_slice(b"null");
        } else if let Some((list, cursor)) = &mut self.list
            && let Some(index) = cursor.find(&list.list.rows, position)
        {
            list.write(index, out);
        } else if let Some((object, cursor)) = &mut self.object
            && let Some(index) = cursor.find(&object.object.rows, position)
        {
            object.write(index, out);
        } else {
            return self.strings.write(position, out)
                || self.integers.write(position, out)
                || self.doubles.write(position, out)
                || self.booleans.write(position, out);
        }
        true
    }
}

pub struct ListText<'a> {
    list: &'a List,
    elements: SlotText<'a>,
}

impl<'a> ListText<'a> {
    pub fn new(list: &'a List, frame: &Frame, pages: &SealedPages) -> Result<Self> {
        Ok(Self {
            list,
            elements: SlotText::new(&list.items.values, &frame.of_items(&list.rows, &list.items, true), pages)?,
        })
    }

    /// Lists must be asked for in order.
    pub fn write(&mut self, index: usize, out: &mut Vec<u8>) {
        out.push(b'[');
        for position in self.list.items.range(index) {
            if !self.elements.write(position, out) {
                out.extend_from_slice(b"null");
            }
            out.push(b',');
        }
        close(b']', out);
    }
}

pub struct ObjectText<'a> {
    object: &'a Object,
    fields: Vec<SlotText<'a>>,
    /// The index of each object with that of each field that it has, in order, since it may have few of many.
    members: Vec<(u32, u32)>,
    entries: Option<(&'a Items, SlotText<'a>)>,
}

impl<'a> ObjectText<'a> {
    pub fn new(object: &'a Object, frame: &Frame, pages: &SealedPages) -> Result<Self> {
        let inner = frame.of_fields(&object.rows);
        let entries = |items: &'a Items| {
            SlotText::new(&items.values, &frame.of_items(&object.rows, items, false), pages)
                .map(|values| (items, values))
        };
        let fields: Vec<_> =
            object.fields.iter().map(|field| SlotText::new(&field.slot, &inner, pages)).collect::<Result<_>>()?;
        let mut members = Vec::new();
        for (field, text) in (0..).zip(&fields) {
            members.extend(text.all_rows().flat_map(Rows::iter).map(|index| (index as u32, field)));
        }
        members.sort();
        members.dedup();
        Ok(Self { object, fields, members, entries: object.entries.as_deref().map(entries).transpose()? })
    }

    /// Objects must be asked for in order.
    pub fn write(&mut self, index: usize, out: &mut Vec<u8>) {
        out.push(b'{');
        let own = &self.members[self.members.partition_point(|(own, _)| (*own as usize) < index)..];
        for &(_, field) in own.iter().take_while(|(own, _)| *own as usize == index) {
            write_member(&self.object.fields[field as usize].key, &mut self.fields[field as usize], index, out);
        }
        if let Some((items, values)) = &mut self.entries {
            items.range(index).for_each(|position| {
                write_member(&String::from_utf8_lossy(items.keys.get(position)), values, position, out)
            });
        }
        close(b'}', out);
    }
}

fn write_member(key: &str, values: &mut SlotText, position: usize, out: &mut Vec<u8>) {
    let start = out.len();
    write_string(key, out);
    out.push(b':');
    if values.write(position, out) { out.push(b',') } else { out.truncate(start) }
}

fn close(bracket: u8, out: &mut Vec<u8>) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}

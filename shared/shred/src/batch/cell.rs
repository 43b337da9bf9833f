use std::borrow::Cow;
use std::fmt::NumBuffer;

use lakereflex_schema::Kind;

use super::{Leaf, Slot, Strings};
use crate::records::{write_boolean, write_double};
use crate::typed;

/// One value by itself, as expressions and casts see it.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Cell<'a> {
    #[default]
    Null,
    Boolean(bool),
    Integer(i64),
    Double(f64),
    Text(Cow<'a, [u8]>),
    /// A number as it was written, where no double holds it or its column is text.
    Digits(&'a [u8]),
    /// In microseconds. Only conditions make these, and decimals.
    Time(i64),
    /// Without its point, and its scale.
    Decimal(i128, u8),
    /// An object, or an array of so many elements.
    Nested(Option<usize>),
}

impl Cell<'_> {
    /// A scalar as text, without quotes.
    pub fn text(&self) -> Option<Cow<'_, [u8]>> {
        match self {
            Self::Text(text) => Some(Cow::Borrowed(text)),
            Self::Digits(text) => Some(Cow::Borrowed(text)),
            _ => {
                let mut text = Vec::new();
                self.write(&mut text).then_some(text.into())
            }
        }
    }

    /// Appends a scalar's text, or says that it is none.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) -> bool {
        match self {
            Self::Null | Self::Nested(_) => return false,
            Self::Boolean(value) => write_boolean(*value, out),
            Self::Integer(value) => out.extend_from_slice(value.format_into(&mut NumBuffer::new()).as_bytes()),
            Self::Double(value) => write_double(*value, out),
            Self::Text(text) => out.extend_from_slice(text),
            Self::Digits(text) => out.extend_from_slice(text),
            Self::Decimal(value, scale) => typed::write(Kind::Decimal(38, *scale), *value, out),
            Self::Time(micros) => typed::write(Kind::Timestamp, (*micros).into(), out),
        }
        true
    }
}

impl Slot {
    /// Gives each value with its position, type by type. A position that comes again has a more exact value.
    #[inline]
    pub fn each_cell<'a>(&'a self, mut take: impl FnMut(usize, Cell<'a>)) {
        let texts = |leaf: &'a Leaf<Strings>| leaf.rows.iter().zip(leaf.values.iter());
        let exact = || self.exact.iter().chain(&self.text).flat_map(|leaf| texts(leaf));
        exact().filter(|(_, text)| matches!(text, [b'{' | b'[', ..])).for_each(|(at, _)| take(at, Cell::Nested(None)));
        if let Some(object) = &self.object {
            object.rows.iter().for_each(|at| take(at, Cell::Nested(None)));
        }
        if let Some(list) = &self.list {
            let length = |index| Cell::Nested(Some(list.items.range(index).len()));
            list.rows.iter().enumerate().for_each(|(index, at)| take(at, length(index)));
        }
        if let Some(leaf) = &self.strings {
            leaf.rows.iter().enumerate().for_each(|(index, at)| take(at, Cell::Text(leaf.values.get(index).into())));
        }
        if let Some(leaf) = &self.integers {
            leaf.rows.iter().enumerate().for_each(|(index, at)| take(at, Cell::Integer(leaf.values[index])));
        }
        if let Some(leaf) = &self.doubles {
            leaf.rows.iter().enumerate().for_each(|(index, at)| take(at, Cell::Double(leaf.values[index])));
        }
        if let Some(leaf) = &self.booleans {
            leaf.rows.iter().enumerate().for_each(|(index, at)| take(at, Cell::Boolean(leaf.values[index])));
        }
        for (kind, leaf) in &self.typed {
            for (at, value) in leaf.rows.iter().zip(&leaf.values) {
                let mut text = Vec::new();
                typed::write(*kind, *value, &mut text);
                take(at, Cell::Text(text.into()));
            }
        }
        let numbers = exact().filter(|(_, text)| matches!(text, [b'-' | b'0'..=b'9', ..]));
        numbers.for_each(|(at, text)| take(at, Cell::Digits(text)));
    }

    /// One for each position that has a value, in order.
    pub fn cells(&self) -> Vec<(u32, Cell<'_>)> {
        let mut cells = Vec::with_capacity(self.variants().map(super::Rows::len).sum());
        self.each_cell(|position, cell| cells.push((position as u32, cell)));
        if self.variants().nth(1).is_some() {
            cells.reverse();
            cells.sort_by_key(|(position, _)| *position);
            cells.dedup_by_key(|(position, _)| *position);
        }
        cells
    }
}

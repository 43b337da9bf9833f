//! Puts the columns of a choice back together, path by path.
use std::collections::HashSet;
use std::fmt::NumBuffer;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float32Type, Int8Type, Int16Type, Int32Type,
    TimestampMicrosecondType,
};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Float64Array, Int64Array, ListArray, MapArray, StringArray, StructArray, UInt32Array,
};
use indexmap::IndexMap;
use lakereflex_core::{Error, Result};
use lakereflex_schema::{Column, Kind, Nest, Origin};

use super::patch::Patch;
use super::{write_boolean, write_double, write_integer, write_string};

/// The arrays of every type at one path. Lists and maps that run in parallel are given the offsets of the first.
#[derive(Default)]
pub struct View<'a> {
    booleans: Option<BooleanArray>,
    integers: Option<Int64Array>,
    doubles: Option<Float64Array>,
    strings: Option<StringArray>,
    typed: Vec<(Kind, Vec<Option<i128>>)>,
    structs: Option<StructArray>,
    fields: IndexMap<&'a str, View<'a>>,
    map: Option<(MapArray, StringArray, Box<View<'a>>)>,
    list: Option<(ListArray, Box<View<'a>>)>,
}

pub struct Records<'a> {
    record: View<'a>,
    rescued: View<'a>,
}

impl<'a> Records<'a> {
    pub fn new(batch: &StructArray, columns: &'a [Column]) -> Result<Self> {
        let (mut record, mut rescued) = (View::default(), View::default());
        for (column, array) in present(batch, columns) {
            let added = match &column.origin {
                Origin::Key(key) => record.fields.entry(key).or_default().add(column, 0, array),
                Origin::Record => record.add(column, 0, array),
                Origin::Rescued => rescued.add(column, 0, array),
                Origin::Source => Some(()),
            };
            added.ok_or_else(|| {
                Error::bad_data(format!("its column `{}` has another type or shape than the ledger says", column.name))
            })?;
        }
        Ok(Self { record, rescued })
    }

    /// Pointers and their texts.
    pub fn rescued(&self, row: usize) -> impl Iterator<Item = (&str, &str)> {
        let texts = self.rescued.map.as_ref().and_then(|(_, _, values)| values.strings.as_ref());
        self.rescued.entries(row).filter_map(move |(pointer, _, index)| Some((pointer, texts?.value(index))))
    }

    pub fn write(&self, row: usize, patch: &Patch, out: &mut Vec<u8>) {
        if !self.record.write(row, Some(patch), out) {
            self.record.write_object(row, Some(patch), out);
        }
    }
}

/// A file lacks the columns that came after it.
fn present<'a, 'b>(
    arrays: &'b StructArray,
    columns: &'a [Column],
) -> impl Iterator<Item = (&'a Column, &'b dyn Array)> {
    let by_name: IndexMap<_, _> = arrays.column_names().into_iter().zip(arrays.columns()).collect();
    columns.iter().filter_map(move |column| Some((column, by_name.get(column.name.as_str()).copied()?.as_ref())))
}

/// As `crate::typed` holds them.
fn typed_values(array: &dyn Array) -> Option<Vec<Option<i128>>> {
    fn widen<T: ArrowPrimitiveType<Native: Into<i128>>>(array: &dyn Array) -> Option<Vec<Option<i128>>> {
        Some(array.as_primitive_opt::<T>()?.iter().map(|value| value.map(Into::into)).collect())
    }
    if let Some(floats) = array.as_primitive_opt::<Float32Type>() {
        return Some(floats.iter().map(|value| value.map(|value| value.to_bits().into())).collect());
    }
    [
        widen::<TimestampMicrosecondType>,
        widen::<Date32Type>,
        widen::<Decimal128Type>,
        widen::<Int32Type>,
        widen::<Int16Type>,
        widen::<Int8Type>,
    ]
    .iter()
    .find_map(|widen| widen(array))
}

pub fn span(offsets: &[i32], index: usize) -> Range<usize> {
    offsets[index] as usize..offsets[index + 1] as usize
}

/// The elements of lists, at the places of those of the `first` lists. Rows from before a column was added have no
/// list in it, so in a file that was merged from several the offsets differ. `None` if a list is the longer one.
fn aligned(elements: &ArrayRef, offsets: &[i32], first: &[i32]) -> Option<ArrayRef> {
    if offsets == first {
        return Some(elements.clone());
    }
    let mut picks = vec![None; *first.first()? as usize];
    for row in 0..first.len() - 1 {
        let (own, end) = (span(offsets, row), span(first, row).end);
        picks.extend(own.map(|index| Some(index as u32)));
        (picks.len() <= end).then(|| picks.resize(end, None))?;
    }
    arrow_select::take::take(elements, &UInt32Array::from(picks), None).ok()
}

impl<'a> View<'a> {
    pub fn add(&mut self, column: &'a Column, level: usize, mut array: &dyn Array) -> Option<()> {
        if column.is_wrapped(level) {
            array = array.as_struct_opt()?.columns().first()?.as_ref();
        }
        match (column.nesting.get(level), column.kind) {
            (Some(Nest::Array), _) => {
                let list = array.as_list_opt::<i32>()?;
                let (first, elements) = self.list.get_or_insert_with(|| (list.clone(), Box::default()));
                elements.add(
                    column,
                    level + 1,
                    &aligned(list.values(), list.value_offsets(), first.value_offsets())?,
                )?;
            }
            (Some(Nest::Map), _) => {
                let map = array.as_map_opt()?;
                let keys = map.keys().as_string_opt()?;
                let (first, _, values) = self.map.get_or_insert_with(|| (map.clone(), keys.clone(), Box::default()));
                values.add(column, level + 1, &aligned(map.values(), map.value_offsets(), first.value_offsets())?)?;
            }
            (None, Kind::Boolean) => self.booleans = Some(array.as_boolean_opt()?.clone()),
            (None, Kind::Bigint) => self.integers = Some(array.as_primitive_opt()?.clone()),
            (None, Kind::Double) => self.doubles = Some(array.as_primitive_opt()?.clone()),
            (None, Kind::String) => self.strings = Some(array.as_string_opt()?.clone()),
            (None, Kind::Struct) => {
                for (field, array) in present(self.structs.insert(array.as_struct_opt()?.clone()), &column.fields) {
                    if let Origin::Key(key) = &field.origin {
                        self.fields.entry(key).or_default().add(field, 0, array)?;
                    }
                }
            }
            (None, kind) => self.typed.push((kind, typed_values(array)?)),
        }
        Some(())
    }

    /// The elements of its arrays, or the values of its maps.
    pub fn inside(&self, nest: Nest) -> Option<&Self> {
        match nest {
            Nest::Array => self.list.as_ref().map(|(_, elements)| &**elements),
            Nest::Map => self.map.as_ref().map(|(.., values)| &**values),
        }
    }

    fn typed(&self, index: usize) -> Option<(Kind, i128)> {
        self.typed.iter().find_map(|(kind, values)| Some((*kind, values[index]?)))
    }

    fn entries(&self, index: usize) -> impl Iterator<Item = (&str, &View<'a>, usize)> {
        let entries = self.map.iter().filter(move |(map, ..)| map.is_valid(index));
        entries.flat_map(move |(map, keys, values)| {
            span(map.value_offsets(), index).map(|at| (keys.value(at), &**values, at))
        })
    }

    /// Writes the value at `index`, or says that there is none.
    pub fn write(&self, index: usize, patch: Option<&Patch>, out: &mut Vec<u8>) -> bool {
        if let Some(text) = patch.and_then(|patch| patch.text) {
            // Line breaks in JSON text are only ever white space.
            out.extend(text.bytes().filter(|byte| !matches!(byte, b'\n' | b'\r')));
        } else if let Some(strings) = self.strings.as_ref().filter(|array| array.is_valid(index)) {
            write_string(strings.value(index), out);
        } else if let Some(integers) = self.integers.as_ref().filter(|array| array.is_valid(index)) {
            write_integer(integers.value(index), out);
        } else if let Some(doubles) = self.doubles.as_ref().filter(|array| array.is_valid(index)) {
            write_double(doubles.value(index), out);
        } else if let Some(booleans) = self.booleans.as_ref().filter(|array| array.is_valid(index)) {
            write_boolean(booleans.value(index), out);
        } else if let Some((kind, value)) = self.typed(index) {
            crate::typed::write_json(kind, value, out);
        } else if let Some((list, elements)) = self.list.as_ref().filter(|(list, _)| list.is_valid(index)) {
            elements.write_list(span(list.value_offsets(), index), patch, out);
        } else if self.structs.as_ref().is_some_and(|array| array.is_valid(index))
            || self.map.as_ref().is_some_and(|(map, ..)| map.is_valid(index))
        {
            self.write_object(index, patch, out);
        } else {
            return false;
        }
        true
    }

    fn write_list(&self, elements: Range<usize>, patch: Option<&Patch>, out: &mut Vec<u8>) {
        out.push(b'[');
        for (place, index) in elements.enumerate() {
            if place > 0 {
                out.push(b',');
            }
            if !self.write(index, patch.and_then(|patch| patch.child(place.format_into(&mut NumBuffer::new()))), out) {
                out.extend_from_slice(b"null");
            }
        }
        out.push(b']');
    }

    fn write_object(&self, index: usize, patch: Option<&Patch>, out: &mut Vec<u8>) {
        out.push(b'{');
        let first = out.len();
        let mut write_member = |key: &str, view: &View, index, patch: Option<&Patch>| {
            if patch.is_some() || view.has_value(index) {
                if out.len() > first {
                    out.push(b',');
                }
                write_string(key, out);
                out.push(b':');
                if !view.write(index, patch, out) {
                    out.extend_from_slice(b"null");
                }
            }
        };
        let mut patched = HashSet::new();
        for (key, view, index) in self.fields.iter().map(|(key, view)| (*key, view, index)).chain(self.entries(index)) {
            let patch = patch.and_then(|patch| patch.child(key));
            patched.extend(patch.map(|_| key));
            write_member(key, view, index, patch);
        }
        for (key, patch) in patch.iter().flat_map(|patch| &patch.children).filter(|(key, _)| !patched.contains(&***key))
        {
            write_member(key, &View::default(), index, Some(patch));
        }
        out.push(b'}');
    }

    fn has_value(&self, index: usize) -> bool {
        self.strings.as_ref().is_some_and(|array| array.is_valid(index))
            || self.integers.as_ref().is_some_and(|array| array.is_valid(index))
            || self.doubles.as_ref().is_some_and(|array| array.is_valid(index))
            || self.booleans.as_ref().is_some_and(|array| array.is_valid(index))
            || self.typed(index).is_some()
            || self.structs.as_ref().is_some_and(|array| array.is_valid(index))
            || self.list.as_ref().is_some_and(|(list, _)| list.is_valid(index))
            || self.map.as_ref().is_some_and(|(map, ..)| map.is_valid(index))
    }
}

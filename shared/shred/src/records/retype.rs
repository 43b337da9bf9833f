//! Gives a column of stored rows another type, by the casts that records get. All other columns stay as they are.
use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::{MapBuilder, MapFieldNames, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Int8Type, Int16Type, Int32Type, TimestampMicrosecondType,
};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Float32Array, Float64Array, Int64Array, ListArray, MapArray, PrimitiveArray,
    RecordBatch, StringArray, StructArray,
};
use lakereflex_core::{Error, Result};
use lakereflex_schema::{Action, Column, Kind, Nest, Origin, RESCUED_COLUMN, Retype};

use super::patch::Patch;
use super::view::{Records, View, span};
use crate::Shape;
use crate::batch::{Leaf, Rows, Slot, Strings};
use crate::encode::push_step;
use crate::json::parse_strings;

/// The row and the JSON Pointer of each position of an array, or `None` where no row has it.
type Places = Vec<Option<(usize, String)>>;
type Inner<'a> = &'a mut dyn FnMut(&ArrayRef, Places) -> Option<ArrayRef>;

struct Retyping<'a> {
    retype: &'a Retype,
    members: Vec<&'a Column>,
    result: Column,
    /// Each row's pointers and texts.
    rescued: Vec<Vec<(String, String)>>,
    misfits: u64,
    failure: Option<Error>,
}

/// `rows` have all of `columns`, and may have more. Also gives the number of values that did not fit.
pub fn retyped(rows: RecordBatch, columns: &[Column], retype: &Retype) -> Result<(RecordBatch, u64)> {
    let Some(result) = retype.result(columns) else { return Ok((rows, 0)) };
    let (rows, own) = (StructArray::from(rows), Column::own());
    let records = Records::new(&rows, &own)?;
    let entries = |row| records.rescued(row).map(|(pointer, text)| (pointer.to_owned(), text.to_owned())).collect();
    let rescued = (0..rows.len()).map(entries).collect();
    let mut work = Retyping { retype, members: retype.members(columns), result, rescued, misfits: 0, failure: None };
    let places = (0..rows.len()).map(|row| Some((row, String::new()))).collect();
    let done = work.in_struct(&rows, columns, &retype.within, places);
    let done = done.and_then(|rows| replaced(&rows, &[RESCUED_COLUMN], RESCUED_COLUMN, rescued_column(&work.rescued)?));
    let misshapen = || Error::bad_data("its columns have other types or shapes than the ledger says");
    done.map(|rows| (rows.into(), work.misfits)).ok_or_else(|| work.failure.unwrap_or_else(misshapen))
}

/// With `new` in the place of the first of the `old` columns, and without the others.
fn replaced(parent: &StructArray, old: &[&str], name: &str, new: ArrayRef) -> Option<StructArray> {
    let (mut new, mut fields, mut arrays) = (Some(new), Vec::new(), Vec::new());
    for (field, array) in parent.fields().iter().zip(parent.columns()) {
        if !old.contains(&field.name().as_str()) {
            fields.push(field.clone());
            arrays.push(array.clone());
        } else if let Some(new) = new.take() {
            fields.push(Arc::new(field.as_ref().clone().with_name(name).with_data_type(new.data_type().clone())));
            arrays.push(new);
        }
    }
    StructArray::try_new(fields.into(), arrays, parent.nulls().cloned()).ok()
}

fn below(pointer: &str, step: &str) -> String {
    let mut pointer = pointer.as_bytes().to_vec();
    push_step(&mut pointer, step.as_bytes());
    String::from_utf8_lossy(&pointer).into_owned()
}

fn of_member(mut places: Places, origin: &Origin) -> Places {
    let step = origin.key().map(|key| below("", key)).unwrap_or_default();
    places.iter_mut().flatten().for_each(|(_, pointer)| pointer.push_str(&step));
    places
}

/// A column's array, with what `inner` makes of the values that lie inside these `levels` of its nesting.
fn through(array: &ArrayRef, column: &Column, levels: Range<usize>, places: Places, inner: Inner) -> Option<ArrayRef> {
    if levels.is_empty() {
        return inner(array, places);
    }
    let wrapper = if column.is_wrapped(levels.start) { Some(array.as_struct_opt()?) } else { None };
    let array = wrapper.map_or(Some(array), |wrapper| wrapper.columns().first())?;
    let mut rest = |values: &ArrayRef, offsets: &[i32], step: &dyn Fn(usize, usize) -> String| {
        let mut inside = vec![None; values.len()];
        for (owner, place) in places.iter().enumerate() {
            let Some((row, pointer)) = place else { continue };
            for (index, at) in span(offsets, owner).enumerate() {
                inside[at] = Some((*row, below(pointer, &step(index, at))));
            }
        }
        through(values, column, levels.start + 1..levels.end, inside, inner)
    };
    let made: ArrayRef = if column.nesting[levels.start] == Nest::Array {
        let (field, offsets, elements, nulls) = array.as_list_opt::<i32>()?.clone().into_parts();
        let elements = rest(&elements, &offsets, &|index, _| index.to_string())?;
        let field = field.as_ref().clone().with_data_type(elements.data_type().clone());
        Arc::new(ListArray::try_new(field.into(), offsets, elements, nulls).ok()?)
    } else {
        let (field, offsets, entries, nulls, is_sorted) = array.as_map_opt()?.clone().into_parts();
        let (keys, name) = (entries.column(0).as_string_opt::<i32>()?, entries.column_names()[1]);
        let entries =
            replaced(&entries, &[name], name, rest(entries.column(1), &offsets, &|_, at| keys.value(at).to_owned())?)?;
        let field = field.as_ref().clone().with_data_type(entries.data_type().clone());
        Arc::new(MapArray::try_new(field.into(), offsets, entries, nulls, is_sorted).ok()?)
    };
    let Some(wrapper) = wrapper else { return Some(made) };
    Some(Arc::new(replaced(wrapper, &[Nest::WRAPPER_FIELD], Nest::WRAPPER_FIELD, made)?))
}

impl Retyping<'_> {
    fn in_struct(
        &mut self,
        parent: &StructArray,
        level: &[Column],
        within: &[String],
        places: Places,
    ) -> Option<StructArray> {
        if let Some((name, within)) = within.split_first() {
            let outer = level.iter().find(|column| column.name == *name)?;
            let mut inner = |array: &ArrayRef, places| {
                Some(Arc::new(self.in_struct(array.as_struct_opt()?, &outer.fields, within, places)?) as ArrayRef)
            };
            let places = of_member(places, &outer.origin);
            let made = through(parent.column_by_name(name)?, outer, 0..outer.nesting.len(), places, &mut inner)?;
            return replaced(parent, &[name], name, made);
        }
        let (members, nesting, mut all) = (self.members.clone(), &self.retype.nesting, View::default());
        members.iter().try_for_each(|member| all.add(member, 0, parent.column_by_name(&member.name)?))?;
        let values = nesting.iter().try_fold(&all, |view, nest| view.inside(*nest))?;
        let (first, places) = (members.first()?, of_member(places, &self.retype.origin));
        let mut cast =
            |_: &ArrayRef, places| self.cast(values, &places).map_err(|error| self.failure = Some(error)).ok();
        let made = through(parent.column_by_name(&first.name)?, first, 0..nesting.len(), places, &mut cast)?;
        let names: Vec<_> = members.iter().map(|member| member.name.as_str()).collect();
        replaced(parent, &names, &self.result.name, made)
    }

    fn cast(&mut self, values: &View, places: &Places) -> Result<ArrayRef> {
        let (mut texts, mut positions, mut text) = (Strings::default(), Vec::new(), Vec::new());
        for (position, place) in places.iter().enumerate() {
            let Some((row, pointer)) = place else { continue };
            // What was rescued is cast again. Beside a fold's numbers it may be another sibling's, and stays.
            let is_own = |(at, _): &mut (String, _)| {
                !self.retype.is_fold
                    && at.strip_prefix(pointer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            };
            let (own, mut patch) = (self.rescued[*row].extract_if(.., is_own).collect::<Vec<_>>(), Patch::default());
            own.iter().for_each(|(at, text)| patch.insert(&at[pointer.len()..], text));
            // In brackets, `NaN` is a number.
            text.clear();
            text.push(b'[');
            if values.write(position, Some(&patch), &mut text) {
                // A `double` column gives every whole number a fraction, which is no part of its text.
                if self.retype.kind == Kind::String && text.ends_with(b".0") && text != b"[-0.0" {
                    text.truncate(text.len() - 2);
                }
                text.push(b']');
                texts.push(&text);
                positions.push(position);
            }
        }
        let lists = parse_strings(&Leaf { rows: Rows::all(texts.len()), values: texts, sealed: None }, 0)?.list;
        let lists = lists.unwrap_or_default();
        if lists.items.len() as usize != positions.len() {
            return Err(Error::bad_data(format!("a value of `{}` cannot be read back", self.result.name)));
        }
        let mut slot = lists.items.values;
        Shape::default().resolver().apply(&mut slot, &Action::Cast(self.retype.kind, self.retype.format.clone()))?;
        for (index, text) in slot.exact.iter().flat_map(|leaf| leaf.rows.iter().zip(leaf.values.iter())) {
            let Some((row, pointer)) = &places[positions[index]] else { continue };
            if self.rescued[*row].iter().all(|(known, _)| known != pointer) {
                self.misfits += 1;
                self.rescued[*row].push((pointer.clone(), String::from_utf8_lossy(text).into_owned()));
            }
        }
        as_array(&slot, self.retype.kind, &positions, places.len())
    }
}

/// `positions` has the place in the array of each of the slot's.
fn as_array(slot: &Slot, kind: Kind, positions: &[usize], length: usize) -> Result<ArrayRef> {
    fn spread<T: Clone>(
        found: impl Iterator<Item = (usize, T)>,
        (positions, length): (&[usize], usize),
    ) -> Vec<Option<T>> {
        let mut all = vec![None; length];
        found.for_each(|(index, value)| all[positions[index]] = Some(value));
        all
    }
    fn pairs<T: Copy>(leaf: Option<&Leaf<Vec<T>>>) -> impl Iterator<Item = (usize, T)> {
        leaf.into_iter().flat_map(|leaf| leaf.rows.iter().zip(leaf.values.iter().copied()))
    }
    fn narrowed<T: ArrowPrimitiveType<Native: TryFrom<i128>>>(values: Vec<Option<i128>>) -> PrimitiveArray<T> {
        values.into_iter().map(|value| T::Native::try_from(value?).ok()).collect()
    }
    let layout = (positions, length);
    let typed = || spread(pairs(slot.typed.iter().find(|(own, _)| *own == kind).map(|(_, leaf)| leaf)), layout);
    Ok(match kind {
        Kind::Boolean => Arc::new(BooleanArray::from(spread(pairs(slot.booleans.as_deref()), layout))),
        Kind::Bigint => Arc::new(Int64Array::from(spread(pairs(slot.integers.as_deref()), layout))),
        Kind::Double => Arc::new(Float64Array::from(spread(pairs(slot.doubles.as_deref()), layout))),
        Kind::String | Kind::Struct => {
            let texts = slot
                .strings
                .iter()
                .flat_map(|leaf| leaf.rows.iter().zip(leaf.values.iter().map(String::from_utf8_lossy)));
            Arc::new(spread(texts, layout).into_iter().collect::<StringArray>())
        }
        Kind::Tinyint => Arc::new(narrowed::<Int8Type>(typed())),
        Kind::Smallint => Arc::new(narrowed::<Int16Type>(typed())),
        Kind::Int => Arc::new(narrowed::<Int32Type>(typed())),
        Kind::Date => Arc::new(narrowed::<Date32Type>(typed())),
        Kind::Timestamp => Arc::new(narrowed::<TimestampMicrosecondType>(typed()).with_timezone("+00:00")),
        Kind::Float => {
            Arc::new(typed().into_iter().map(|bits| Some(f32::from_bits(bits? as u32))).collect::<Float32Array>())
        }
        Kind::Decimal(precision, scale) => Arc::new(
            narrowed::<Decimal128Type>(typed())
                .with_precision_and_scale(precision, scale as i8)
                .map_err(Error::other)?,
        ),
    })
}

fn rescued_column(rows: &[Vec<(String, String)>]) -> Option<ArrayRef> {
    let names = MapFieldNames { entry: "key_value".into(), key: "key".into(), value: "value".into() };
    let mut maps = MapBuilder::new(Some(names), StringBuilder::new(), StringBuilder::new());
    for entries in rows {
        for (pointer, text) in entries {
            maps.keys().append_value(pointer);
            maps.values().append_value(text);
        }
        maps.append(!entries.is_empty()).ok()?;
    }
    Some(Arc::new(maps.finish()))
}

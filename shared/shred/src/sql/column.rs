use std::borrow::Cow;

use lakereflex_schema::Step;

use crate::batch::{Batch, Cell, List, Rows, Slot, Strings};
use crate::delimited::CellKind;

/// A value for each record. A field that all have, with one type, is used where it lies.
pub enum Column<'a> {
    Constant(&'a Cell<'a>),
    Integers(&'a [i64]),
    Doubles(&'a [f64]),
    Strings(&'a Strings),
    Cells(Cow<'a, [Cell<'a>]>),
}

impl<'a> Column<'a> {
    pub fn at(batch: &'a Batch, path: &[Step]) -> Self {
        Self::in_place(batch, path).unwrap_or_else(|| Self::Cells(cells(&batch.root, path, batch.rows as usize).into()))
    }

    /// A cell of delimited text is a number by how it looks, whatever the other cells of its column made of that.
    pub fn with_numbers_as_spelled(self, count: usize) -> Self {
        let as_spelled = |row| match self.get(row) {
            Cell::Text(Cow::Borrowed(text)) if matches!(CellKind::of(text), CellKind::Integer | CellKind::Double) => {
                Cell::Digits(text)
            }
            cell => cell,
        };
        if matches!(self, Self::Strings(_) | Self::Cells(_)) {
            Self::Cells((0..count).map(as_spelled).collect())
        } else {
            self
        }
    }

    fn in_place(batch: &'a Batch, path: &[Step]) -> Option<Self> {
        let (mut slot, is_full) = (&batch.root, |rows: &Rows| rows.len() == batch.rows as usize);
        for step in path {
            let object = slot.object.as_ref().filter(|object| is_full(&object.rows))?;
            let mut fields = object.fields.iter().filter(|field| step.matches(field.key.as_bytes()));
            slot = &fields.next().filter(|_| fields.next().is_none())?.slot;
        }
        slot.variants().all(is_full).then_some(slot).filter(|slot| slot.variants().count() == 1)?;
        let integers = slot.integers.as_ref().map(|leaf| Self::Integers(&leaf.values));
        let doubles = slot.doubles.as_ref().map(|leaf| Self::Doubles(&leaf.values));
        integers.or(doubles).or(slot.strings.as_ref().map(|leaf| Self::Strings(&leaf.values)))
    }

    /// The same values, with no copy.
    pub fn borrowed(&self) -> Column<'_> {
        match *self {
            Self::Constant(cell) => Column::Constant(cell),
            Self::Integers(values) => Column::Integers(values),
            Self::Doubles(values) => Column::Doubles(values),
            Self::Strings(values) => Column::Strings(values),
            Self::Cells(ref cells) => Column::Cells(Cow::Borrowed(cells)),
        }
    }

    /// Inlined, so that `take` is compiled for each type.
    #[inline(always)]
    pub fn with<T>(&self, row: usize, take: impl FnOnce(&Cell) -> T) -> T {
        match self {
            Self::Constant(cell) => take(cell),
            Self::Integers(values) => take(&Cell::Integer(values[row])),
            Self::Doubles(values) => take(&Cell::Double(values[row])),
            Self::Strings(values) => take(&Cell::Text(values.get(row).into())),
            Self::Cells(cells) => take(&cells[row]),
        }
    }

    pub fn get(&self, row: usize) -> Cell<'a> {
        match self {
            Self::Constant(cell) => (*cell).clone(),
            Self::Integers(values) => Cell::Integer(values[row]),
            Self::Doubles(values) => Cell::Double(values[row]),
            Self::Strings(values) => Cell::Text(values.get(row).into()),
            Self::Cells(cells) => cells[row].clone(),
        }
    }
}

/// The record of each of a slot's positions that a path reaches, unless those are the same.
type Records<'a> = Option<&'a [Option<u32>]>;

fn record_of(records: Records, position: usize) -> Option<usize> {
    records.map_or(Some(position), |records| records[position].map(|row| row as usize))
}

/// Visits the slot after each number of steps, with those that are left. Of keys that differ only in case, the
/// one as it was typed comes last.
fn follow<'a>(slot: &'a Slot, steps: &[Step], records: Records, visit: &mut dyn FnMut(&'a Slot, &[Step], Records)) {
    visit(slot, steps, records);
    let of_owners = |owners: &'a Rows| owners.iter().map(|position| record_of(records, position).map(|row| row as u32));
    match (steps, &slot.list, &slot.object) {
        ([Step::Element(place), rest @ ..], Some(list), _) => {
            let mut inner = vec![None; list.items.len() as usize];
            for (owner, row) in of_owners(&list.rows).enumerate() {
                list.items.range(owner).nth(*place).into_iter().for_each(|position| inner[position] = row);
            }
            follow(&list.items.values, rest, Some(&inner), visit);
        }
        ([step, rest @ ..], _, Some(object)) => {
            let mut fields: Vec<_> = object.fields.iter().filter(|field| step.matches(field.key.as_bytes())).collect();
            fields.sort_by_key(|field| (step.key() == Some(&field.key), &field.key));
            let inner = (!object.rows.is_dense()).then(|| of_owners(&object.rows).collect::<Vec<_>>());
            fields.iter().for_each(|field| follow(&field.slot, rest, inner.as_deref().or(records), visit));
        }
        _ => {}
    }
}

/// Whether the path leads somewhere without going through whole arrays.
pub fn reaches(slot: &Slot, path: &[Step]) -> bool {
    let mut is_reached = false;
    follow(slot, path, None, &mut |_, left, _| is_reached |= left.is_empty());
    is_reached
}

/// The value at `path` for each of the slot's `count` positions.
fn cells<'a>(slot: &'a Slot, path: &[Step], count: usize) -> Vec<Cell<'a>> {
    let mut cells = vec![Cell::Null; count];
    follow(slot, path, None, &mut |slot, left, records| {
        if left.is_empty() {
            slot.each_cell(|position, cell| {
                record_of(records, position).into_iter().zip([cell]).for_each(|(row, cell)| cells[row] = cell)
            });
        }
    });
    cells
}

/// For each record that has an array on the path, the value of each element at the rest of the path.
/// A value with no array around it is an array of one.
pub fn each_array(batch: &Batch, path: &[Step], mut visit: impl FnMut(usize, &[Cell])) {
    follow(&batch.root, path, None, &mut |slot, left, records| {
        if left.is_empty() {
            slot.each_cell(|position, cell| {
                record_of(records, position).into_iter().for_each(|row| visit(row, std::slice::from_ref(&cell)))
            });
        }
        let Some(List { rows, items }) = slot.list.as_deref().filter(|_| !left.first().is_some_and(Step::is_in_array))
        else {
            return;
        };
        let cells = cells(&items.values, left, items.len() as usize);
        for (owner, position) in rows.iter().enumerate() {
            record_of(records, position).into_iter().for_each(|row| visit(row, &cells[items.range(owner)]));
        }
    });
}

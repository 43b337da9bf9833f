use std::borrow::Cow;

use lakereflex_schema::{Path, Step};

use crate::batch::{Batch, Cell, Rows, Slot, Strings};

/// A value for each record. A field that all have, with one type, is used where it lies.
pub enum Column<'a> {
    Constant(&'a Cell<'a>),
    Integers(&'a [i64]),
    Doubles(&'a [f64]),
    Strings(&'a Strings),
    Cells(Cow<'a, [Cell<'a>]>),
}

impl<'a> Column<'a> {
    pub fn at(batch: &'a Batch, path: &Path) -> Self {
        Self::in_place(batch, path).unwrap_or_else(|| {
            let mut cells = vec![Cell::Null; batch.rows as usize];
            fill(&batch.root, &path.0, None, &mut cells);
            Self::Cells(cells.into())
        })
    }

    fn in_place(batch: &'a Batch, path: &Path) -> Option<Self> {
        let (mut slot, is_full) = (&batch.root, |rows: &Rows| rows.len() == batch.rows as usize);
        for step in &path.0 {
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

/// `rows` has the record of each of the slot's positions that the path reaches, unless those are the same.
fn fill<'a>(slot: &'a Slot, steps: &[Step], rows: Option<&[Option<u32>]>, cells: &mut [Cell<'a>]) {
    let row_of = |position: usize| rows.map_or(Some(position as u32), |rows| rows[position]);
    match (steps, &slot.list, &slot.object) {
        ([], ..) => slot.each_cell(|position, cell| {
            if let Some(row) = row_of(position) {
                cells[row as usize] = cell;
            }
        }),
        ([Step::Element(place), rest @ ..], Some(list), _) => {
            let mut inner = vec![None; list.items.len() as usize];
            for (owner, row) in list.rows.iter().map(row_of).enumerate() {
                list.items.range(owner).nth(*place).into_iter().for_each(|position| inner[position] = row);
            }
            fill(&list.items.values, rest, Some(&inner), cells);
        }
        ([step, rest @ ..], _, Some(object)) => {
            let mut fields: Vec<_> = object.fields.iter().filter(|field| step.matches(field.key.as_bytes())).collect();
            // The key as it was typed comes last, and so wins over the same in another case.
            fields.sort_by_key(|field| (step.key() == Some(&field.key), &field.key));
            let inner = (!object.rows.is_dense()).then(|| object.rows.iter().map(row_of).collect::<Vec<_>>());
            fields.iter().for_each(|field| fill(&field.slot, rest, inner.as_deref().or(rows), cells));
        }
        _ => {}
    }
}

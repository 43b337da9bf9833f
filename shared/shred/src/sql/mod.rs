//! SQL conditions over records. A value's type is its own, and not its column's, so what would be a type error is null.
mod evaluate;
mod parse;

use lakereflex_schema::{Kind, Path, Step};
use regex_lite::Regex;

use crate::batch::{Batch, Cell, Slot};

#[derive(Debug)]
pub struct Condition {
    root: Node,
    pub fields: Vec<Path>,
}

#[derive(Debug)]
enum Node {
    Literal(Cell<'static>),
    /// By its place in `fields`.
    Field(usize),
    And(Box<[Node; 2]>),
    Or(Box<[Node; 2]>),
    Not(Box<Node>),
    IsNull(Box<Node>),
    IsSame(Box<[Node; 2]>),
    /// True for less, equal and greater.
    Compare([bool; 3], Box<[Node; 2]>),
    In(Box<Node>, Vec<Node>),
    Arithmetic(Operator, Box<[Node; 2]>),
    Matches(Box<Node>, Regex),
    Cast(Box<Node>, Kind),
    /// Conditions with their results, and the result for none.
    Case(Vec<[Node; 2]>, Box<Node>),
    Call(Function, Vec<Node>),
}

#[derive(Clone, Copy, Debug)]
enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[derive(Clone, Copy, Debug)]
enum Function {
    Lower,
    Upper,
    Trim,
    Length,
    Cardinality,
    Abs,
    StartsWith,
    Concat,
    Coalesce,
    NullIf,
}

impl Condition {
    /// For each record, whether the condition is true, and not false or null.
    pub fn holds(&self, batch: &Batch) -> Vec<bool> {
        let columns: Vec<_> = self.fields.iter().map(|field| column(batch, field)).collect();
        (0..batch.rows as usize)
            .map(|row| evaluate::Row { columns: &columns, row }.truth(&self.root) == Some(true))
            .collect()
    }
}

/// Each record's value at `path`.
pub fn column<'a>(batch: &'a Batch, path: &Path) -> Vec<Cell<'a>> {
    let mut cells = Vec::new();
    cells.resize_with(batch.rows as usize, Cell::default);
    fill(&batch.root, &path.0, None, &mut cells);
    cells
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

//! SQL conditions over records. A value's type is its own, and not its column's, so what would be a type error is null.
mod column;
mod evaluate;
mod mention;
mod number;
mod parse;

pub use column::{Column, reaches};
use lakereflex_schema::{Kind, Path, TimeFormat};
use regex::bytes::Regex;

use crate::batch::{Batch, Cell};

#[derive(Debug)]
pub struct Condition {
    root: Node,
    pub fields: Vec<Path>,
    /// Those under ANY and ALL.
    pub arrays: Vec<Path>,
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
    /// Compares with each element at one of the `arrays`. The result that settles it is true for ANY, false for ALL.
    Quantified {
        truths: [bool; 3],
        left: Box<Node>,
        array: usize,
        decisive: bool,
    },
    Arithmetic(Operator, Box<[Node; 2]>),
    Matches(Box<Node>, Regex),
    Cast(Box<Node>, Kind, TimeFormat),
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
    Round,
    StartsWith,
    Concat,
    Coalesce,
    NullIf,
}

impl Condition {
    /// For each record, whether the condition is true, and not false or null.
    pub fn holds(&self, batch: &Batch, is_delimited: bool) -> Vec<bool> {
        let column = |field: &Path| match Column::at(batch, &field.0) {
            cells if is_delimited => cells.with_numbers_as_spelled(batch.rows as usize),
            column => column,
        };
        let columns: Vec<_> = self.fields.iter().map(column).collect();
        let rows = evaluate::Rows { batch, columns: &columns, arrays: &self.arrays, count: batch.rows as usize };
        rows.truths(&self.root).into_iter().map(|truth| truth == Some(true)).collect()
    }
}

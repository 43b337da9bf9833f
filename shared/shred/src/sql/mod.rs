//! SQL conditions over records. A value's type is its own, and not its column's, so what would be a type error is null.
mod column;
mod evaluate;
mod parse;

pub use column::Column;
use lakereflex_schema::{Kind, Path};
use regex_lite::Regex;

use crate::batch::{Batch, Cell};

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
        let columns: Vec<_> = self.fields.iter().map(|field| Column::at(batch, field)).collect();
        let truths = evaluate::Rows { columns: &columns, count: batch.rows as usize }.truths(&self.root);
        truths.into_iter().map(|truth| truth == Some(true)).collect()
    }
}

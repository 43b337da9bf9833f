use std::cmp::Ordering;

use lakereflex_schema::{Kind, Path, TimeFormat};

use super::column::each_array;
use super::number::Number;
use super::{Column, Function, Node};
use crate::batch::{Batch, Cell};
use crate::typed::{self, to_boolean};

/// Evaluates one node at a time, for all records. No node fails, so none has to be skipped.
pub struct Rows<'a> {
    pub columns: &'a [Column<'a>],
    pub batch: &'a Batch,
    pub arrays: &'a [Path],
    pub count: usize,
}

/// `decisive` on either side settles the whole: true for OR, and false for AND.
fn either(left: Option<bool>, right: Option<bool>, decisive: bool) -> Option<bool> {
    if left == Some(decisive) { left } else { right.filter(|right| *right == decisive || left.is_some()) }
}

impl<'a> Rows<'a> {
    fn map<T>(&self, node: &'a Node, mut each: impl FnMut(&Cell) -> T) -> Vec<T> {
        let column = self.values(node);
        (0..self.count).map(|row| column.with(row, &mut each)).collect()
    }

    fn zip<T>(&self, [left, right]: &'a [Node; 2], each: impl Fn(&Cell, &Cell) -> T) -> Vec<T> {
        match (self.values(left), self.values(right)) {
            (Column::Integers(left), Column::Constant(&Cell::Integer(right))) => {
                left.iter().map(|left| each(&Cell::Integer(*left), &Cell::Integer(right))).collect()
            }
            (left, right) => (0..self.count).map(|row| left.with(row, |left| each(left, &right.get(row)))).collect(),
        }
    }

    /// `None` is SQL's unknown.
    pub fn truths(&self, node: &'a Node) -> Vec<Option<bool>> {
        match node {
            Node::And(both) | Node::Or(both) => {
                let (sides, decisive) =
                    (self.truths(&both[0]).into_iter().zip(self.truths(&both[1])), matches!(node, Node::Or(_)));
                sides.map(|(left, right)| either(left, right, decisive)).collect()
            }
            Node::Not(inner) => self.truths(inner).into_iter().map(|truth| truth.map(|known| !known)).collect(),
            Node::IsNull(inner) => self.map(inner, |cell| Some(matches!(cell, Cell::Null))),
            Node::IsSame(both) => self.zip(both, |left, right| {
                Some(
                    matches!((left, right), (Cell::Null, Cell::Null))
                        || compare(left, right).is_some_and(Ordering::is_eq),
                )
            }),
            Node::Compare(truths, both) => {
                self.zip(both, |left, right| compare(left, right).map(|order| truths[(order as i8 + 1) as usize]))
            }
            Node::In(wanted, list) => {
                let (wanted, mut truths) = (self.values(wanted), vec![Some(false); self.count]);
                for one in list.iter().map(|one| self.values(one)) {
                    for (row, truth) in truths.iter_mut().enumerate().filter(|(_, truth)| **truth != Some(true)) {
                        let order = wanted.with(row, |wanted| one.with(row, |one| compare(wanted, one)));
                        *truth = either(*truth, order.map(Ordering::is_eq), true);
                    }
                }
                truths
            }
            Node::Quantified { truths: by_order, left, array, decisive } => {
                // As in DuckDB, a missing array is an empty one.
                let (left, mut truths) = (self.values(left), vec![Some(!decisive); self.count]);
                each_array(self.batch, &self.arrays[*array].0, |row, elements| {
                    let truth =
                        |element| compare(&left.get(row), element).map(|order| by_order[(order as i8 + 1) as usize]);
                    let settled = elements.iter().map(truth).reduce(|all, one| either(all, one, *decisive));
                    truths[row] = settled.unwrap_or(Some(!decisive));
                });
                truths
            }
            Node::Matches(text, regex) => self.map(text, |text| Some(regex.is_match(&text.text()?))),
            _ => self.map(node, to_boolean),
        }
    }

    fn values(&self, node: &'a Node) -> Column<'a> {
        let cells: Vec<_> = match node {
            Node::Literal(cell) => return Column::Constant(cell),
            Node::Field(index) => return self.columns[*index].borrowed(),
            Node::Arithmetic(operator, both) => {
                let each = |left: &Cell, right: &Cell| {
                    Number::of(left)?.apply(*operator, Number::of(right)?).map(Number::cell)
                };
                self.zip(both, |left, right| each(left, right).unwrap_or_default())
            }
            Node::Cast(inner, kind, format) => self.map(inner, |cell| cast(cell, *kind, format)),
            Node::Case(branches, otherwise) => {
                let (otherwise, mut cells) = (self.values(otherwise), Vec::new());
                cells.extend((0..self.count).map(|row| otherwise.get(row)));
                for [condition, result] in branches.iter().rev() {
                    let (truths, result) = (self.truths(condition), self.values(result));
                    (0..self.count)
                        .filter(|row| truths[*row] == Some(true))
                        .for_each(|row| cells[row] = result.get(row));
                }
                cells
            }
            Node::Call(function, arguments) => {
                let arguments: Vec<_> = arguments.iter().map(|argument| self.values(argument)).collect();
                let each = |row| call(*function, arguments.iter().map(|argument| argument.get(row)));
                (0..self.count).map(|row| each(row).unwrap_or_default()).collect()
            }
            _ => self.truths(node).into_iter().map(|truth| truth.map(Cell::Boolean).unwrap_or_default()).collect(),
        };
        Column::Cells(cells.into())
    }
}

fn call<'a>(function: Function, mut arguments: impl Iterator<Item = Cell<'a>>) -> Option<Cell<'a>> {
    let first = arguments.next()?;
    let changed =
        |change: fn(&str) -> String| Some(Cell::Text(change(str::from_utf8(&first.text()?).ok()?).into_bytes().into()));
    match function {
        Function::Lower => changed(str::to_lowercase),
        Function::Upper => changed(str::to_uppercase),
        Function::Trim => changed(|text| text.trim().to_owned()),
        Function::Length | Function::Cardinality if let Cell::Nested(length) = first => {
            Some(Cell::Integer(length? as i64))
        }
        Function::Length => Some(Cell::Integer(str::from_utf8(&first.text()?).ok()?.chars().count() as i64)),
        Function::Cardinality => None,
        Function::Abs => Number::of(&first)?.abs().map(Number::cell),
        Function::Round => {
            let scale = arguments.next().map_or(Some(0), |scale| typed::to_integer(&scale)?.try_into().ok())?;
            Some(cast(&first, Kind::Decimal(38, Some(scale).filter(|scale| *scale <= 38)?), &TimeFormat::Usual))
        }
        Function::StartsWith => Some(Cell::Boolean(first.text()?.starts_with(&arguments.next()?.text()?))),
        Function::Concat => Some(Cell::Text([first.text()?, arguments.next()?.text()?].concat().into())),
        Function::NullIf => (compare(&first, &arguments.next()?) != Some(Ordering::Equal)).then_some(first),
        Function::Coalesce => [first].into_iter().chain(arguments).find(|cell| !matches!(cell, Cell::Null)),
    }
}

fn micros(cell: &Cell) -> Option<i64> {
    match cell {
        Cell::Time(micros) => Some(*micros),
        _ => typed::cast(cell, Kind::Timestamp, &TimeFormat::Usual).map(|(micros, _)| micros as i64),
    }
}

/// Text is read as the type of the other side.
#[inline(always)]
fn compare(left: &Cell, right: &Cell) -> Option<Ordering> {
    match (left, right) {
        (Cell::Integer(left), Cell::Integer(right)) => Some(left.cmp(right)),
        (Cell::Text(left), Cell::Text(right)) => Some(left.cmp(right)),
        _ => compare_others(left, right),
    }
}

fn compare_others(left: &Cell, right: &Cell) -> Option<Ordering> {
    match (left, right) {
        (Cell::Null, _) | (_, Cell::Null) => None,
        (Cell::Time(_), _) | (_, Cell::Time(_)) => Some(micros(left)?.cmp(&micros(right)?)),
        (Cell::Boolean(_), _) | (_, Cell::Boolean(_)) => Some(to_boolean(left)?.cmp(&to_boolean(right)?)),
        (Cell::Digits(_), Cell::Text(_)) | (Cell::Text(_), Cell::Digits(_)) => Some(left.text()?.cmp(&right.text()?)),
        _ => match Number::of(left).zip(Number::of(right)) {
            Some((left, right)) => Some(left.compare(right)),
            // An epoch, and a time in quotes.
            None => Some(micros(left)?.cmp(&micros(right)?)),
        },
    }
}

/// Null where the value is not one of that type.
pub fn cast(cell: &Cell, kind: Kind, format: &TimeFormat) -> Cell<'static> {
    const DAY: i64 = 86_400_000_000;
    let rounded = || match cell {
        Cell::Boolean(value) => Some(i64::from(*value)),
        _ => typed::parse_decimal(&cell.text()?, 0)?.0.try_into().ok(),
    };
    let nearest = |cell: &Cell| typed::cast(cell, kind, format).map(|(value, _)| value);
    let cast = match kind {
        Kind::Boolean => to_boolean(cell).map(Cell::Boolean),
        Kind::Bigint => rounded().map(Cell::Integer),
        Kind::Tinyint | Kind::Smallint | Kind::Int => {
            rounded().map(Cell::Integer).filter(|cell| nearest(cell).is_some())
        }
        Kind::Double | Kind::Float => Number::of(cell).map(|number| Cell::Double(number.wide())),
        Kind::Decimal(_, scale) => nearest(cell).map(|value| Cell::Decimal(value, scale)),
        Kind::String => cell.text().map(|text| Cell::Text(text.into_owned().into())),
        Kind::Timestamp => nearest(cell).map(|micros| Cell::Time(micros as i64)),
        Kind::Date => nearest(cell).map(|days| Cell::Time(days as i64 * DAY)),
        Kind::Struct => None,
    };
    cast.unwrap_or_default()
}

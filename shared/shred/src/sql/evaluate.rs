use std::cmp::Ordering;

use lakereflex_schema::{Kind, TimeFormat};

use super::{Column, Function, Node, Operator};
use crate::batch::Cell;
use crate::typed::{self, to_boolean, to_double, to_integer};

/// Evaluates one node at a time, for all records. No node fails, so none has to be skipped.
pub struct Rows<'a> {
    pub columns: &'a [Column<'a>],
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
            Node::Matches(text, regex) => {
                self.map(text, |text| Some(regex.is_match(str::from_utf8(&text.text()?).ok()?)))
            }
            _ => self.map(node, to_boolean),
        }
    }

    fn values(&self, node: &'a Node) -> Column<'a> {
        let cells: Vec<_> = match node {
            Node::Literal(cell) => return Column::Constant(cell),
            Node::Field(index) => return self.columns[*index].borrowed(),
            Node::Arithmetic(operator, both) => {
                let each = |left: &Cell, right: &Cell| arithmetic(*operator, number(left)?, number(right)?);
                self.zip(both, |left, right| each(left, right).unwrap_or_default())
            }
            Node::Cast(inner, kind) => self.map(inner, |cell| cast(cell, *kind)),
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
        Function::Abs => Some(match number(&first)? {
            Number::Whole(whole) => whole.checked_abs().map_or(Cell::Double(-(whole as f64)), Cell::Integer),
            Number::Fraction(fraction) => Cell::Double(fraction.abs()),
        }),
        Function::StartsWith => Some(Cell::Boolean(first.text()?.starts_with(&arguments.next()?.text()?))),
        Function::Concat => Some(Cell::Text([first.text()?, arguments.next()?.text()?].concat().into())),
        Function::NullIf => (compare(&first, &arguments.next()?) != Some(Ordering::Equal)).then_some(first),
        Function::Coalesce => [first].into_iter().chain(arguments).find(|cell| !matches!(cell, Cell::Null)),
    }
}

#[derive(Clone, Copy)]
enum Number {
    Whole(i64),
    Fraction(f64),
}

impl Number {
    fn wide(self) -> f64 {
        match self {
            Self::Whole(whole) => whole as f64,
            Self::Fraction(fraction) => fraction,
        }
    }
}

#[inline]
fn number(cell: &Cell) -> Option<Number> {
    match cell {
        Cell::Integer(whole) => Some(Number::Whole(*whole)),
        Cell::Double(fraction) => Some(Number::Fraction(*fraction)),
        Cell::Digits(digits) => fast_float2::parse(digits).ok().map(Number::Fraction),
        Cell::Text(_) => to_integer(cell).map(Number::Whole).or_else(|| Some(Number::Fraction(to_double(cell)?.0))),
        _ => None,
    }
}

fn arithmetic(operator: Operator, left: Number, right: Number) -> Option<Cell<'static>> {
    if let (Number::Whole(left), Number::Whole(right)) = (left, right)
        && let Some(whole) = match operator {
            Operator::Add => left.checked_add(right),
            Operator::Subtract => left.checked_sub(right),
            Operator::Multiply => left.checked_mul(right),
            Operator::Remainder => left.checked_rem(right),
            Operator::Divide => None,
        }
    {
        return Some(Cell::Integer(whole));
    }
    let (left, right) = (left.wide(), right.wide());
    Some(Cell::Double(match operator {
        Operator::Add => left + right,
        Operator::Subtract => left - right,
        Operator::Multiply => left * right,
        Operator::Divide | Operator::Remainder if right == 0.0 => return None,
        Operator::Divide => left / right,
        Operator::Remainder => left % right,
    }))
}

fn micros(cell: &Cell) -> Option<i64> {
    match cell {
        Cell::Time(micros) => Some(*micros),
        _ => typed::cast(cell, Kind::Timestamp, &TimeFormat::Usual).map(|(micros, _)| micros as i64),
    }
}

/// Text is read as the type of the other side. NaN is above every number, as in DuckDB and Postgres.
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
        _ => Some(match (number(left)?, number(right)?) {
            (Number::Whole(left), Number::Whole(right)) => left.cmp(&right),
            (left, right) => {
                let (left, right) = (left.wide(), right.wide());
                left.partial_cmp(&right).unwrap_or(left.is_nan().cmp(&right.is_nan()))
            }
        }),
    }
}

/// Null where the value is not one of that type.
pub fn cast(cell: &Cell, kind: Kind) -> Cell<'static> {
    const DAY: i64 = 86_400_000_000;
    let rounded = || match cell {
        Cell::Boolean(value) => Some(i64::from(*value)),
        _ => typed::parse_decimal(&cell.text()?, 0)?.0.try_into().ok(),
    };
    let exact = |cell: &Cell| typed::cast(cell, kind, &TimeFormat::Usual).map(|(value, _)| value);
    let cast = match kind {
        Kind::Boolean => to_boolean(cell).map(Cell::Boolean),
        Kind::Bigint => rounded().map(Cell::Integer),
        Kind::Tinyint | Kind::Smallint | Kind::Int => rounded().map(Cell::Integer).filter(|cell| exact(cell).is_some()),
        Kind::Double | Kind::Float => number(cell).map(|number| Cell::Double(number.wide())),
        Kind::Decimal(_, scale) => exact(cell).map(|value| Cell::Double(value as f64 / 10f64.powi(scale.into()))),
        Kind::String => cell.text().map(|text| Cell::Text(text.into_owned().into())),
        Kind::Timestamp => micros(cell).map(Cell::Time),
        Kind::Date => micros(cell).map(|micros| Cell::Time(micros.div_euclid(DAY) * DAY)),
        Kind::Struct => None,
    };
    cast.unwrap_or_default()
}

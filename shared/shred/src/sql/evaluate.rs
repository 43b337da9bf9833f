use std::borrow::Cow;
use std::cmp::Ordering;

use lakereflex_schema::{Kind, TimeFormat};

use super::{Function, Node, Operator};
use crate::batch::Cell;
use crate::typed::{self, to_boolean, to_double, to_integer};

pub struct Row<'a> {
    pub columns: &'a [Vec<Cell<'a>>],
    pub row: usize,
}

impl<'a> Row<'a> {
    /// `None` is SQL's unknown.
    pub fn truth(&self, node: &'a Node) -> Option<bool> {
        // `decisive` on either side settles the whole.
        let either = |[left, right]: &'a [Node; 2], decisive: bool| match self.truth(left) {
            Some(known) if known == decisive => Some(decisive),
            left => self.truth(right).filter(|right| *right == decisive || left.is_some()),
        };
        match node {
            Node::And(both) => either(both, false),
            Node::Or(both) => either(both, true),
            Node::Not(inner) => self.truth(inner).map(|known| !known),
            Node::IsNull(inner) => Some(matches!(*self.value(inner), Cell::Null)),
            Node::IsSame(both) => Some(match (&*self.value(&both[0]), &*self.value(&both[1])) {
                (Cell::Null, Cell::Null) => true,
                (left, right) => compare(left, right) == Some(Ordering::Equal),
            }),
            Node::Compare(truths, both) => {
                compare(&self.value(&both[0]), &self.value(&both[1])).map(|order| truths[(order as i8 + 1) as usize])
            }
            Node::In(wanted, list) => {
                let (wanted, mut otherwise) = (self.value(wanted), Some(false));
                for one in list {
                    match compare(&wanted, &self.value(one)) {
                        Some(Ordering::Equal) => return Some(true),
                        order => otherwise = order.and(otherwise),
                    }
                }
                otherwise
            }
            Node::Matches(text, regex) => Some(regex.is_match(str::from_utf8(&self.value(text).text()?).ok()?)),
            _ => to_boolean(&self.value(node)),
        }
    }

    #[inline(always)]
    fn value(&self, node: &'a Node) -> Cow<'a, Cell<'a>> {
        match node {
            Node::Literal(cell) => Cow::Borrowed(cell),
            Node::Field(index) => Cow::Borrowed(&self.columns[*index][self.row]),
            _ => Cow::Owned(self.compute(node).unwrap_or_default()),
        }
    }

    #[inline(never)]
    fn compute(&self, node: &'a Node) -> Option<Cell<'a>> {
        match node {
            Node::Arithmetic(operator, both) => {
                arithmetic(*operator, number(&self.value(&both[0]))?, number(&self.value(&both[1]))?)
            }
            Node::Cast(inner, kind) => Some(cast(self.value(inner).into_owned(), *kind)),
            Node::Case(branches, otherwise) => {
                let taken = branches.iter().find(|[condition, _]| self.truth(condition) == Some(true));
                Some(self.value(taken.map_or(otherwise, |[_, result]| result)).into_owned())
            }
            Node::Call(function, arguments) => self.call(*function, arguments),
            _ => self.truth(node).map(Cell::Boolean),
        }
    }

    fn call(&self, function: Function, arguments: &'a [Node]) -> Option<Cell<'a>> {
        let (first, second) = (self.value(arguments.first()?), || Some(self.value(arguments.get(1)?)));
        let changed = |change: fn(&str) -> String| {
            Some(Cell::Text(change(str::from_utf8(&first.text()?).ok()?).into_bytes().into()))
        };
        match function {
            Function::Lower => changed(str::to_lowercase),
            Function::Upper => changed(str::to_uppercase),
            Function::Trim => changed(|text| text.trim().to_owned()),
            Function::Length | Function::Cardinality if let Cell::Nested(length) = *first => {
                Some(Cell::Integer(length? as i64))
            }
            Function::Length => Some(Cell::Integer(str::from_utf8(&first.text()?).ok()?.chars().count() as i64)),
            Function::Cardinality => None,
            Function::Abs => Some(match number(&first)? {
                Number::Whole(whole) => whole.checked_abs().map_or(Cell::Double(-(whole as f64)), Cell::Integer),
                Number::Fraction(fraction) => Cell::Double(fraction.abs()),
            }),
            Function::StartsWith => Some(Cell::Boolean(first.text()?.starts_with(&second()?.text()?))),
            Function::Concat => Some(Cell::Text([first.text()?, second()?.text()?].concat().into())),
            Function::NullIf => (compare(&first, &*second()?) != Some(Ordering::Equal)).then(|| first.into_owned()),
            Function::Coalesce => {
                let others = arguments[1..].iter().map(|argument| self.value(argument));
                [first].into_iter().chain(others).find(|cell| !matches!(**cell, Cell::Null)).map(Cow::into_owned)
            }
        }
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
#[inline]
fn compare(left: &Cell, right: &Cell) -> Option<Ordering> {
    match (left, right) {
        (Cell::Integer(left), Cell::Integer(right)) => Some(left.cmp(right)),
        (Cell::Text(left), Cell::Text(right)) => Some(left.cmp(right)),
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
pub fn cast(cell: Cell, kind: Kind) -> Cell {
    const DAY: i64 = 86_400_000_000;
    let rounded = || match &cell {
        Cell::Boolean(value) => Some(i64::from(*value)),
        _ => typed::parse_decimal(&cell.text()?, 0)?.0.try_into().ok(),
    };
    let exact = |cell: &Cell| typed::cast(cell, kind, &TimeFormat::Usual).map(|(value, _)| value);
    let cast = match kind {
        Kind::Boolean => to_boolean(&cell).map(Cell::Boolean),
        Kind::Bigint => rounded().map(Cell::Integer),
        Kind::Tinyint | Kind::Smallint | Kind::Int => rounded().map(Cell::Integer).filter(|cell| exact(cell).is_some()),
        Kind::Double | Kind::Float => number(&cell).map(|number| Cell::Double(number.wide())),
        Kind::Decimal(_, scale) => exact(&cell).map(|value| Cell::Double(value as f64 / 10f64.powi(scale.into()))),
        Kind::String => cell.text().map(|text| Cell::Text(text.into_owned().into())),
        Kind::Timestamp => micros(&cell).map(Cell::Time),
        Kind::Date => micros(&cell).map(|micros| Cell::Time(micros.div_euclid(DAY) * DAY)),
        Kind::Struct => None,
    };
    cast.unwrap_or_default()
}

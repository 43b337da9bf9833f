//! Whole numbers and decimals are exact, until one meets a double or outgrows 38 digits.
use std::cmp::Ordering;

use super::Operator;
use crate::batch::Cell;
use crate::typed::parse_decimal;

const MAX_SCALE: u8 = 38;

#[derive(Clone, Copy)]
pub enum Number {
    /// Without its point, and its scale.
    Exact(i128, u8),
    Double(f64),
}

impl Number {
    #[inline]
    pub fn of(cell: &Cell) -> Option<Self> {
        match cell {
            Cell::Integer(whole) => Some(Self::Exact((*whole).into(), 0)),
            Cell::Double(value) => Some(Self::Double(*value)),
            Cell::Decimal(value, scale) => Some(Self::Exact(*value, *scale)),
            Cell::Digits(_) | Cell::Text(_) => Self::parse(&cell.text()?),
            _ => None,
        }
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = text.trim_ascii();
        let scale = text.iter().rev().position(|byte| *byte == b'.').unwrap_or(0).min(MAX_SCALE.into()) as u8;
        match parse_decimal(text, scale) {
            Some((value, true)) => Some(Self::Exact(value, scale)),
            _ => text.last().filter(|last| last.is_ascii_digit()).and(fast_float2::parse(text).ok()).map(Self::Double),
        }
    }

    pub fn cell(self) -> Cell<'static> {
        match self {
            Self::Exact(value, 0) if let Ok(whole) = value.try_into() => Cell::Integer(whole),
            Self::Exact(value, scale) => Cell::Decimal(value, scale),
            Self::Double(value) => Cell::Double(value),
        }
    }

    pub fn wide(self) -> f64 {
        match self {
            // Both are exact, so the quotient is rightly rounded.
            Self::Exact(value, scale @ ..=18) if value.unsigned_abs() <= 1 << 53 => {
                value as i64 as f64 / 10i64.pow(scale.into()) as f64
            }
            Self::Exact(value, scale) => format!("{value}e-{scale}").parse().unwrap_or(f64::NAN),
            Self::Double(value) => value,
        }
    }

    /// Both at one scale.
    fn aligned(self, other: Self) -> Option<(i128, i128, u8)> {
        let (Self::Exact(left, left_scale), Self::Exact(right, right_scale)) = (self, other) else { return None };
        let scale = left_scale.max(right_scale);
        let raised = |value: i128, own: u8| value.checked_mul(10i128.pow((scale - own).into()));
        Some((raised(left, left_scale)?, raised(right, right_scale)?, scale))
    }

    /// NaN is above every number, as in DuckDB and Postgres.
    pub fn compare(self, other: Self) -> Ordering {
        self.aligned(other).map_or_else(
            || {
                let (left, right) = (self.wide(), other.wide());
                left.partial_cmp(&right).unwrap_or(left.is_nan().cmp(&right.is_nan()))
            },
            |(left, right, _)| left.cmp(&right),
        )
    }

    pub fn abs(self) -> Option<Self> {
        match self {
            Self::Exact(value, scale) => Some(Self::Exact(value.checked_abs()?, scale)),
            Self::Double(value) => Some(Self::Double(value.abs())),
        }
    }

    fn apply_exactly(self, operator: Operator, other: Self) -> Option<Self> {
        if let (Operator::Multiply, Self::Exact(left, left_scale), Self::Exact(right, right_scale)) =
            (operator, self, other)
        {
            return Some(Self::Exact(
                left.checked_mul(right)?,
                Some(left_scale + right_scale).filter(|scale| *scale <= MAX_SCALE)?,
            ));
        }
        let (left, right, scale) = self.aligned(other)?;
        let value = match operator {
            Operator::Add => left.checked_add(right),
            Operator::Subtract => left.checked_sub(right),
            Operator::Remainder => left.checked_rem(right),
            Operator::Multiply | Operator::Divide => None,
        };
        Some(Self::Exact(value?, scale))
    }

    pub fn apply(self, operator: Operator, other: Self) -> Option<Self> {
        self.apply_exactly(operator, other).or_else(|| {
            let (left, right) = (self.wide(), other.wide());
            Some(Self::Double(match operator {
                Operator::Add => left + right,
                Operator::Subtract => left - right,
                Operator::Multiply => left * right,
                Operator::Divide | Operator::Remainder if right == 0.0 => return None,
                Operator::Divide => left / right,
                Operator::Remainder => left % right,
            }))
        })
    }
}

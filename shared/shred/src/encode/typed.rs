//! How Parquet holds the types that JSON does not have. Decimals are laid out as Spark does it.
use std::borrow::Cow;

use lakereflex_schema::Kind;
use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::Result;
use parquet::schema::types::Type;

use super::bounds::Bounds;
use super::dictionary;
use super::scalar::Encodable;

fn physical(kind: Kind) -> Physical {
    match kind {
        Kind::Float => Physical::FLOAT,
        Kind::Timestamp | Kind::Decimal(10..=18, _) => Physical::INT64,
        Kind::Decimal(19.., _) => Physical::FIXED_LEN_BYTE_ARRAY,
        _ => Physical::INT32,
    }
}

/// The fewest bytes that hold so many digits and a sign, which is what Hive's reader expects.
fn decimal_width(precision: u8) -> usize {
    (10u128.pow(precision.into()).bit_width() + 1).div_ceil(8) as usize
}

pub fn parquet_type(kind: Kind, name: &str) -> Result<Type> {
    let plain = Type::primitive_type_builder(name, physical(kind)).with_repetition(Repetition::OPTIONAL);
    match kind {
        Kind::Tinyint => plain.with_logical_type(Some(LogicalType::integer(8, true))),
        Kind::Smallint => plain.with_logical_type(Some(LogicalType::integer(16, true))),
        Kind::Date => plain.with_logical_type(Some(LogicalType::Date)),
        Kind::Timestamp => plain.with_logical_type(Some(LogicalType::timestamp(true, TimeUnit::MICROS))),
        Kind::Decimal(precision, scale) => plain
            .with_logical_type(Some(LogicalType::decimal(scale.into(), precision.into())))
            .with_precision(precision.into())
            .with_scale(scale.into())
            .with_length(if precision > 18 { decimal_width(precision) as i32 } else { -1 }),
        _ => plain,
    }
    .build()
}

pub struct TypedValues<'a> {
    pub kind: Kind,
    pub values: Cow<'a, [i128]>,
}

impl Encodable for TypedValues<'_> {
    fn count(&self) -> usize {
        self.values.len()
    }

    fn dictionary(&self, numbers: &mut Vec<u16>) -> Option<Self> {
        Some(Self { kind: self.kind, values: dictionary::build(self.values.iter().copied(), numbers)?.into() })
    }

    fn write_plain(&self, out: &mut Vec<u8>) -> &[u8] {
        match (self.kind, physical(self.kind)) {
            (Kind::Decimal(precision, _), Physical::FIXED_LEN_BYTE_ARRAY) => {
                let start = size_of::<i128>() - decimal_width(precision);
                self.values.iter().for_each(|value| out.extend_from_slice(&value.to_be_bytes()[start..]));
            }
            (_, Physical::INT64) => out.extend(self.values.iter().flat_map(|value| (*value as i64).to_le_bytes())),
            _ => out.extend(self.values.iter().flat_map(|value| (*value as i32).to_le_bytes())),
        }
        &[]
    }

    fn bounds(&self) -> Bounds {
        match (physical(self.kind), self.values.iter().min().zip(self.values.iter().max())) {
            (Physical::INT32 | Physical::INT64, Some((min, max))) => Bounds::Integers(*min as i64, *max as i64),
            _ => Bounds::Unknown,
        }
    }
}

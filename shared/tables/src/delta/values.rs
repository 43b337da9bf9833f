//! Partition values, which writers spell in many ways.
use arrow::array::StringArray;
use arrow::compute::kernels::cast_utils::parse_decimal;
use arrow::datatypes::{Decimal128Type, DecimalType};
use arrow::temporal_conversions::timestamp_us_to_datetime;
use arrow::util::display::array_value_to_string;
use lakereflex_core::hive::NULL_PARTITION;
use lakereflex_core::{Error, Result};

use crate::Values;
use crate::conform::exact_cast;
use crate::literal::parse_micros;
use crate::schema::{Field, Type};

/// An empty value is null.
pub fn parse(keys: &[Field], raw: Values) -> Result<Values> {
    let value = |(key, text): (&Field, Option<String>)| match (&key.kind, text.filter(|text| !text.is_empty())) {
        (Type::String | Type::Binary, text) | (_, text @ None) => Ok(text),
        (_, Some(text)) if text == NULL_PARTITION => Ok(None),
        (kind, Some(text)) => canonical(kind, &text).map(Some).ok_or_else(|| {
            Error::bad_data(format!(
                "the partition column `{}` is {}, and has the value {text:?}",
                key.name,
                kind.hive()
            ))
        }),
    };
    keys.iter().zip(raw).map(value).collect()
}

fn canonical(kind: &Type, text: &str) -> Option<String> {
    match *kind {
        Type::Decimal(precision, scale) => {
            let value = parse_decimal::<Decimal128Type>(text, precision, scale as i8).ok()?;
            Some(Decimal128Type::format_decimal(value, precision, scale as i8))
        }
        // The log does not say where its writer was, so a time with no offset is in UTC.
        Type::Instant | Type::LocalTime => Some(timestamp_us_to_datetime(parse_micros(text)?)?.to_string()),
        _ => {
            let value = exact_cast(&StringArray::from(vec![text]), &kind.arrow()).ok()?;
            Some(array_value_to_string(&value, 0).ok()?.replace("inf", "Infinity"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_value_agree() {
        for (kind, spellings, expected) in [
            (Type::Int, &["7", "007", "+7"][..], "7"),
            (Type::Boolean, &["true", "TRUE"], "true"),
            (Type::Double, &["1.0E10", "10000000000"], "10000000000.0"),
            (Type::Float, &["-inf", "-Infinity"], "-Infinity"),
            (Type::Decimal(20, 8), &["0E-8", "0", "0.00"], "0.00000000"),
            (Type::Decimal(5, 2), &["-0.5", "-0.50", "-5E-1"], "-0.50"),
            (Type::Date, &["2027-01-04", "2027-1-4"], "2027-01-04"),
            (Type::Instant, &["2027-01-04 09:30:00", "2027-01-04T10:30:00.000000+01:00"], "2027-01-04 09:30:00"),
            (Type::LocalTime, &["9999-12-31 23:59:59.5", "9999-12-31 23:59:59.500000"], "9999-12-31 23:59:59.500"),
        ] {
            for text in spellings {
                assert_eq!(canonical(&kind, text).as_deref(), Some(expected), "{text}");
            }
        }
        assert_eq!(canonical(&Type::Byte, "300"), None);
    }
}

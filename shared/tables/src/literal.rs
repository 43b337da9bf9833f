//! Single values, as Iceberg spells them in JSON.
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, StringArray, StructArray, new_empty_array, new_null_array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::concat;
use arrow::datatypes::{DataType, TimeUnit, TimestampMicrosecondType};
use arrow::error::ArrowError;
use serde_json::Value;

use crate::conform::{conform, exact_cast, list_of, map_of};
use crate::schema::{Field, Type, arrow_fields};

/// A time with no offset counts as UTC.
pub fn parse_micros(text: &str) -> Option<i64> {
    let parsed = exact_cast(&StringArray::from(vec![text]), &Type::Instant.arrow()).ok()?;
    Some(parsed.as_primitive::<TimestampMicrosecondType>().value(0))
}

/// An array of one value.
pub fn array(kind: &Type, value: &Value) -> Result<ArrayRef, ArrowError> {
    let unfit = || ArrowError::CastError(format!("the default {value} is not of the type {}", kind.hive()));
    let whole = |values: &ArrayRef| OffsetBuffer::from_lengths([values.len()]);
    match (kind, value) {
        (_, Value::Null) => Ok(new_null_array(&kind.arrow(), 1)),
        (Type::Struct(fields), Value::Object(given)) => {
            let member = |field: &Field| {
                let given = field.id.and_then(|id| given.get(&id.to_string()));
                array(&field.kind, given.or(field.default.as_ref()).unwrap_or_default())
            };
            let members = fields.iter().map(member).collect::<Result<_, _>>()?;
            Ok(Arc::new(StructArray::try_new(arrow_fields(fields), members, None)?))
        }
        (Type::List(element), Value::Array(given)) => {
            let elements = all(element, given)?;
            list_of(element, whole(&elements), elements, None)
        }
        (Type::Map(key, value), Value::Object(given)) => {
            let side = |kind, name| all(kind, given.get(name).and_then(Value::as_array).ok_or_else(unfit)?);
            let (keys, values) = (side(key, "keys")?, side(value, "values")?);
            map_of((key, value), whole(&keys), vec![keys, values], None)
        }
        (_, Value::Array(_) | Value::Object(_)) => Err(unfit()),
        (_, Value::String(text)) => from_text(kind, text).ok_or_else(unfit),
        _ => from_text(kind, &value.to_string()).ok_or_else(unfit),
    }
}

fn all(kind: &Type, values: &[Value]) -> Result<ArrayRef, ArrowError> {
    let arrays = values.iter().map(|value| array(kind, value)).chain([Ok(new_empty_array(&kind.arrow()))]);
    concat(&arrays.collect::<Result<Vec<_>, _>>()?.iter().map(AsRef::as_ref).collect::<Vec<_>>())
}

fn from_text(kind: &Type, text: &str) -> Option<ArrayRef> {
    let cast = |to: &DataType| exact_cast(&StringArray::from(vec![text]), to).ok();
    match kind {
        Type::Binary => Some(Arc::new(BinaryArray::from_vec(vec![&hex::decode(text).ok()?]))),
        Type::Uuid => Some(Arc::new(StringArray::from(vec![text.to_lowercase()]))),
        Type::TimeOfDay => conform(kind, &cast(&DataType::Time64(TimeUnit::Microsecond))?).ok(),
        _ => cast(&kind.arrow()),
    }
}

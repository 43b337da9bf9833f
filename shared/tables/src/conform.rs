//! How the columns of one data file answer to the table's.
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field as ArrowField, Fields};
use arrow::error::ArrowError;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use crate::schema::{Field, Type, arrow_fields, map_entry_fields};

/// Finds fields among those of one struct in a file.
pub struct Finder<'a> {
    held: &'a Fields,
    by_id: HashMap<i64, usize>,
    by_name: HashMap<String, usize>,
}

impl<'a> Finder<'a> {
    pub fn new(held: &'a Fields) -> Self {
        let id = |field: &ArrowField| field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok();
        let numbered = || held.iter().enumerate().rev();
        Self {
            held,
            by_id: numbered().filter_map(|(index, field)| Some((id(field)?, index))).collect(),
            by_name: numbered().map(|(index, field)| (field.name().to_lowercase(), index)).collect(),
        }
    }

    fn named(&self, name: &str) -> Option<usize> {
        self.by_name.get(&name.to_lowercase()).copied()
    }

    /// Where the file truly holds `field`.
    pub fn position(&self, field: &Field) -> Option<usize> {
        match field.id {
            Some(id) if !self.by_id.is_empty() => self.by_id.get(&id).copied(),
            _ => self.named(&field.stored),
        }
    }

    fn kind(&self, index: usize) -> &'a DataType {
        self.held[index].data_type()
    }
}

fn key_and_value(entries: &ArrowField) -> Option<(&DataType, &DataType)> {
    let DataType::Struct(fields) = entries.data_type() else { return None };
    Some((fields.first()?.data_type(), fields.get(1)?.data_type()))
}

/// Whether an engine, which goes by the table's names and changes no type, reads the right values.
pub fn reads_as_is(fields: &[Field], held: &Fields) -> bool {
    let finder = Finder::new(held);
    fields.iter().all(|field| {
        let position = finder.position(field);
        position == finder.named(&field.name) && position.is_none_or(|index| is_same(&field.kind, finder.kind(index)))
    })
}

fn is_same(kind: &Type, held: &DataType) -> bool {
    match (kind, held) {
        (Type::Struct(fields), DataType::Struct(held)) => reads_as_is(fields, held),
        (Type::List(element), DataType::List(held)) => is_same(element, held.data_type()),
        (Type::Map(key, value), DataType::Map(entries, _)) => {
            key_and_value(entries).is_some_and(|held| is_same(key, held.0) && is_same(value, held.1))
        }
        (Type::Instant | Type::LocalTime, DataType::Timestamp(..)) | (Type::String, DataType::Binary) => true,
        _ => kind.arrow() == *held,
    }
}

/// The part of the table's schema that the file holds. It stays the same when other columns come, go or change.
pub fn held_part(fields: &[Field], held: &Fields) -> Vec<Field> {
    let finder = Finder::new(held);
    let part = |field: &Field| {
        Some(Field { kind: held_kind(&field.kind, finder.kind(finder.position(field)?)), ..field.clone() })
    };
    let part: Vec<_> = fields.iter().filter_map(part).collect();
    // Parquet needs a column to count rows by, and to tell an empty struct from a null one.
    if part.is_empty() { fields.iter().take(1).cloned().collect() } else { part }
}

fn held_kind(kind: &Type, held: &DataType) -> Type {
    match (kind, held) {
        (Type::Struct(fields), DataType::Struct(held)) => Type::Struct(held_part(fields, held)),
        (Type::List(element), DataType::List(held)) => Type::List(held_kind(element, held.data_type()).into()),
        (Type::Map(key, value), DataType::Map(entries, _)) => match key_and_value(entries) {
            Some(held) => Type::Map(held_kind(key, held.0).into(), held_kind(value, held.1).into()),
            None => kind.clone(),
        },
        _ => kind.clone(),
    }
}

/// A file's rows with the table's names and types. What the file lacks is null.
pub fn conform_struct(fields: &[Field], rows: &StructArray) -> Result<StructArray, ArrowError> {
    let finder = Finder::new(rows.fields());
    let column = |field: &Field| match finder.position(field) {
        Some(index) => conform(&field.kind, rows.column(index))
            .map_err(|cause| ArrowError::CastError(format!("in `{}`: {}", field.name, message(cause)))),
        None => Ok(new_null_array(&field.kind.arrow(), rows.len())),
    };
    let columns = fields.iter().map(column).collect::<Result<_, _>>()?;
    StructArray::try_new_with_length(arrow_fields(fields), columns, rows.nulls().cloned(), rows.len())
}

pub fn message(error: ArrowError) -> String {
    if let ArrowError::CastError(message) = error { message } else { error.to_string() }
}

fn conform(kind: &Type, values: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    Ok(match (kind, values.data_type()) {
        (_, DataType::Null) => new_null_array(&kind.arrow(), values.len()),
        (Type::Struct(fields), DataType::Struct(_)) => Arc::new(conform_struct(fields, values.as_struct())?),
        (Type::List(element), DataType::List(_)) => {
            let (_, offsets, elements, nulls) = values.as_list::<i32>().clone().into_parts();
            let field = Arc::new(element.arrow_field("element"));
            Arc::new(ListArray::try_new(field, offsets, conform(element, &elements)?, nulls)?)
        }
        (Type::Map(key, value), DataType::Map(..)) => {
            let map = values.as_map();
            let columns = vec![conform(key, map.keys())?, conform(value, map.values())?];
            let entries = StructArray::try_new(map_entry_fields(key, value), columns, None)?;
            let field = Arc::new(ArrowField::new("key_value", entries.data_type().clone(), false));
            Arc::new(MapArray::try_new(field, map.offsets().clone(), entries, map.nulls().cloned(), false)?)
        }
        (_, held) if widens(held, kind) => exact_cast(values, &kind.arrow())?,
        (_, held) => {
            return Err(ArrowError::CastError(format!("the file has {held} where the table has {}", kind.hive())));
        }
    })
}

/// Fails where a value does not fit, and does not make it null.
pub fn exact_cast(values: &dyn Array, to: &DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(values, to, &CastOptions { safe: false, ..CastOptions::default() })
}

/// Whether a cast keeps every value that it does not refuse.
fn widens(held: &DataType, kind: &Type) -> bool {
    use DataType::{Binary, Date32, Decimal128, FixedSizeBinary, Float32, Int8, Int16, Int32, Timestamp, Utf8};
    match (held, kind) {
        (_, Type::Byte | Type::Short | Type::Int | Type::Long | Type::Decimal(..)) if held.is_integer() => true,
        (Decimal128(_, from), Type::Decimal(_, to)) => *from <= *to as i8,
        (Int8 | Int16 | Int32 | Float32, Type::Double)
        | (Date32 | Timestamp(..), Type::Instant | Type::LocalTime)
        | (Binary, Type::String)
        | (Utf8 | FixedSizeBinary(_), Type::Binary) => true,
        _ => *held == kind.arrow(),
    }
}

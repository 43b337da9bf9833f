//! How the columns of one data file answer to the table's.
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StringArray, StructArray, UInt32Array, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{CastOptions, cast_with_options, take};
use arrow::datatypes::{DataType, Field as ArrowField, Fields};
use arrow::error::ArrowError;
use arrow::util::display::FormatOptions;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use uuid::Uuid;

use crate::literal;
use crate::schema::{Field, Type, arrow_fields, map_entry_fields};

pub const TIME_OF_DAY: &str = "%H:%M:%S%.6f";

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
        match (field.id, &field.mapped) {
            (Some(id), _) if !self.by_id.is_empty() => self.by_id.get(&id).copied(),
            (_, Some(names)) => names.iter().find_map(|name| Some(self.held.find(name)?.0)),
            _ => self.named(&field.stored),
        }
    }

    /// Refuses a file without field ids that readers differ on: some go by names, in either case or both, some by
    /// positions, and some give nulls.
    pub fn check_can_find(&self, columns: &[Field]) -> Result<(), String> {
        if !self.by_id.is_empty() || columns.iter().any(|column| column.mapped.is_none()) {
            return Ok(());
        }
        let names = || columns.iter().flat_map(|column| column.mapped.iter().flatten().map(move |name| (column, name)));
        let found: HashSet<_> = columns.iter().filter_map(|column| self.position(column)).collect();
        let missed = names().filter(|(column, _)| self.position(column).is_none());
        let near = missed.filter_map(|(_, name)| self.named(name)).find(|index| !found.contains(index));
        let cause = match near {
            Some(index) => format!("has its column `{}` in another case", self.held[index].name()),
            None if names().next().is_none() => "names none of the table's columns".to_owned(),
            None => return Ok(()),
        };
        Err(format!("it has no field ids, and the table's schema.name-mapping.default {cause}"))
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
    let is_right = |field: &Field| match finder.position(field) {
        position if position != finder.named(&field.name) => false,
        Some(index) => is_same(&field.kind, finder.kind(index)),
        None => field.default.is_none(),
    };
    // Engines do not agree on which of two names that differ only in case they take.
    finder.by_name.len() == held.len() && fields.iter().all(is_right)
}

/// Whether the table's columns also take all that the file holds.
pub fn reads_whole(fields: &[Field], held: &Fields) -> bool {
    let leaves = |fields: &Fields| {
        let mut count = 0;
        fields.filter_leaves(|_, _| {
            count += 1;
            true
        });
        count
    };
    reads_as_is(fields, held) && leaves(&arrow_fields(&held_part(fields, held))) == leaves(held)
}

fn is_same(kind: &Type, held: &DataType) -> bool {
    match (kind, held) {
        (Type::Struct(fields), DataType::Struct(held)) => reads_as_is(fields, held),
        (Type::List(element), DataType::List(held)) => is_same(element, held.data_type()),
        (Type::Map(key, value), DataType::Map(entries, _)) => {
            key_and_value(entries).is_some_and(|held| is_same(key, held.0) && is_same(value, held.1))
        }
        (Type::Instant | Type::LocalTime | Type::NanoInstant | Type::NanoLocalTime, DataType::Timestamp(..))
        | (Type::String, DataType::Binary) => true,
        _ => kind.arrow() == *held,
    }
}

/// The part of the table's schema that the file gives values for. It stays the same when other columns come, go or change.
pub fn held_part(fields: &[Field], held: &Fields) -> Vec<Field> {
    let finder = Finder::new(held);
    let part = |field: &Field| match finder.position(field) {
        Some(index) => Some(Field { kind: held_kind(&field.kind, finder.kind(index)), ..field.clone() }),
        None => field.default.is_some().then(|| field.clone()),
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

/// A file's rows with the table's names and types. What the file lacks has its default, or is null.
pub fn conform_struct(fields: &[Field], rows: &StructArray) -> Result<StructArray, ArrowError> {
    let finder = Finder::new(rows.fields());
    let column = |field: &Field| {
        match (finder.position(field), &field.default) {
            (Some(index), _) => conform(&field.kind, rows.column(index)),
            (None, Some(default)) => literal::array(&field.kind, default)
                .and_then(|value| take(&value, &UInt32Array::from(vec![0; rows.len()]), None)),
            (None, None) => Ok(new_null_array(&field.kind.arrow(), rows.len())),
        }
        .map_err(|cause| ArrowError::CastError(format!("in `{}`: {}", field.name, message(cause))))
    };
    let columns = fields.iter().map(column).collect::<Result<_, _>>()?;
    StructArray::try_new_with_length(arrow_fields(fields), columns, rows.nulls().cloned(), rows.len())
}

pub fn message(error: ArrowError) -> String {
    if let ArrowError::CastError(message) = error { message } else { error.to_string() }
}

pub fn conform(kind: &Type, values: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    Ok(match (kind, values.data_type()) {
        (_, DataType::Null) => new_null_array(&kind.arrow(), values.len()),
        (Type::Struct(fields), DataType::Struct(_)) => Arc::new(conform_struct(fields, values.as_struct())?),
        (Type::List(element), DataType::List(_)) => {
            let (_, offsets, elements, nulls) = values.as_list::<i32>().clone().into_parts();
            list_of(element, offsets, conform(element, &elements)?, nulls)?
        }
        (Type::Map(key, value), DataType::Map(..)) => {
            let map = values.as_map();
            let entries = vec![conform(key, map.keys())?, conform(value, map.values())?];
            map_of((key, value), map.offsets().clone(), entries, map.nulls().cloned())?
        }
        (Type::Uuid, DataType::FixedSizeBinary(16)) => {
            let text = |bytes: Option<&[u8]>| Some(Uuid::from_slice(bytes?).ok()?.to_string());
            Arc::new(values.as_fixed_size_binary().iter().map(text).collect::<StringArray>())
        }
        (Type::TimeOfDay, DataType::Time32(_) | DataType::Time64(_)) => exact_cast(values, &DataType::Utf8)?,
        (_, held) if widens(held, kind) => exact_cast(values, &kind.arrow())?,
        (_, held) => {
            return Err(ArrowError::CastError(format!("the file has {held} where the table has {}", kind.hive())));
        }
    })
}

type Made = Result<ArrayRef, ArrowError>;

pub fn list_of(element: &Type, offsets: OffsetBuffer<i32>, elements: ArrayRef, nulls: Option<NullBuffer>) -> Made {
    Ok(Arc::new(ListArray::try_new(Arc::new(element.arrow_field("element")), offsets, elements, nulls)?))
}

/// `entries` are the keys and the values.
pub fn map_of(
    (key, value): (&Type, &Type),
    offsets: OffsetBuffer<i32>,
    entries: Vec<ArrayRef>,
    nulls: Option<NullBuffer>,
) -> Made {
    let entries = StructArray::try_new(map_entry_fields(key, value), entries, None)?;
    let field = Arc::new(ArrowField::new("key_value", entries.data_type().clone(), false));
    Ok(Arc::new(MapArray::try_new(field, offsets, entries, nulls, false)?))
}

/// Fails where a value does not fit, and does not make it null.
pub fn exact_cast(values: &dyn Array, to: &DataType) -> Result<ArrayRef, ArrowError> {
    let format_options = FormatOptions::new().with_time_format(Some(TIME_OF_DAY));
    cast_with_options(values, to, &CastOptions { safe: false, format_options })
}

/// Whether a cast keeps every value that it does not refuse.
fn widens(held: &DataType, kind: &Type) -> bool {
    use DataType::{Binary, Date32, Decimal128, FixedSizeBinary, Float32, Int8, Int16, Int32, Timestamp, Utf8};
    match (held, kind) {
        (_, Type::Byte | Type::Short | Type::Int | Type::Long | Type::Decimal(..)) if held.is_integer() => true,
        (Decimal128(_, from), Type::Decimal(_, to)) => *from <= *to as i8,
        (Int8 | Int16 | Int32 | Float32, Type::Double)
        | (Date32 | Timestamp(..), Type::Instant | Type::LocalTime | Type::NanoInstant | Type::NanoLocalTime)
        | (Binary, Type::String)
        | (Utf8 | FixedSizeBinary(_), Type::Binary) => true,
        _ => *held == kind.arrow(),
    }
}

//! A table's columns, whatever its format.
use std::sync::Arc;

use arrow::datatypes::{self as arrow_types, DataType, Fields, TimeUnit};
use lakereflex_core::{Error, Result};
use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Type {
    Boolean,
    Byte,
    Short,
    Int,
    Long,
    Float,
    Double,
    Decimal(u8, u8),
    String,
    Binary,
    Date,
    Instant,
    LocalTime,
    NanoInstant,
    NanoLocalTime,
    /// Read as text, like `TimeOfDay`, since Hive has neither type.
    Uuid,
    TimeOfDay,
    Struct(Vec<Field>),
    List(Box<Type>),
    Map(Box<Type>, Box<Type>),
    /// One that the catalog has no type for, as the table spells it.
    Other(String),
}

/// Its serial form goes into the names of copies, so it holds only what decides how a file reads.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Field {
    pub name: String,
    /// Its name in data files.
    pub stored: String,
    /// Finds it in data files that have field ids.
    pub id: Option<i64>,
    pub kind: Type,
    /// Iceberg's name mapping. Where there is a list, it stands in place of `stored`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mapped: Option<Vec<String>>,
    /// Its value in files that lack it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<Value>,
    #[serde(skip)]
    pub comment: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Schema {
    /// With the partition keys among them.
    pub columns: Vec<Field>,
    pub partition_keys: Vec<Field>,
    /// Whether data files may hold a column as another type than the table's.
    pub has_old_types: bool,
    /// What a user should know of its partition keys.
    pub remarks: Vec<String>,
}

impl Schema {
    pub fn check_has(&self, omitted: &[String]) -> Result<()> {
        let is_unknown =
            |name: &&String| self.columns.iter().all(|column| column.name.to_lowercase() != name.to_lowercase());
        omitted
            .iter()
            .find(is_unknown)
            .map_or(Ok(()), |name| Err(Error::config(format!("it has no column `{name}` to omit"))))
    }

    /// The columns that data files hold, without those `omitted`.
    pub fn data_columns(&self, omitted: &[String]) -> Result<Vec<Field>> {
        let is_omitted = |column: &Field| omitted.iter().any(|name| name.to_lowercase() == column.name.to_lowercase());
        if let Some(key) = self.partition_keys.iter().find(|key| is_omitted(key)) {
            return Err(Error::config(format!("the partition column `{}` cannot be omitted", key.name)));
        }
        let columns = self.columns.iter().filter(|column| !self.partition_keys.contains(column) && !is_omitted(column));
        let columns: Vec<_> = columns.cloned().collect();
        for column in columns.iter().chain(&self.partition_keys) {
            if let Some(Type::Other(name)) = column.kind.find(&|kind| matches!(kind, Type::Other(_))) {
                return Err(Error::bad_data(format!(
                    "the column `{}` holds {name}, which Glue has no type for",
                    column.name
                ))
                .with_hint("leave the column out with --omit-column, or omit_columns in the config"));
            }
        }
        if columns.is_empty() {
            return Err(Error::bad_data("it has no column to read from its files"));
        }
        Ok(columns)
    }
}

impl Field {
    pub fn new(name: &str, id: Option<i64>, kind: Type) -> Self {
        Self { name: name.to_owned(), stored: name.to_owned(), id, kind, mapped: None, default: None, comment: None }
    }
}

/// The field with an id, among these and in their structs.
pub fn by_id(fields: &[Field], id: i64) -> Option<&Field> {
    fields.iter().find_map(|field| match &field.kind {
        _ if field.id == Some(id) => Some(field),
        Type::Struct(inner) => by_id(inner, id),
        _ => None,
    })
}

pub fn arrow_fields(fields: &[Field]) -> Fields {
    fields.iter().map(|field| field.kind.arrow_field(&field.name)).collect()
}

pub fn map_entry_fields(key: &Type, value: &Type) -> Fields {
    Fields::from(vec![key.arrow_field("key").with_nullable(false), value.arrow_field("value")])
}

impl Type {
    /// The first type, this or one inside it, that is `wanted`.
    pub fn find(&self, wanted: &impl Fn(&Self) -> bool) -> Option<&Self> {
        match self {
            _ if wanted(self) => Some(self),
            Self::Struct(fields) => fields.iter().find_map(|field| field.kind.find(wanted)),
            Self::List(element) => element.find(wanted),
            Self::Map(key, value) => key.find(wanted).or_else(|| value.find(wanted)),
            _ => None,
        }
    }

    pub fn arrow_field(&self, name: &str) -> arrow_types::Field {
        arrow_types::Field::new(name, self.arrow(), true)
    }

    pub fn arrow(&self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Byte => DataType::Int8,
            Self::Short => DataType::Int16,
            Self::Int => DataType::Int32,
            Self::Long => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal(precision, scale) => DataType::Decimal128(*precision, *scale as i8),
            Self::String | Self::Uuid | Self::TimeOfDay => DataType::Utf8,
            Self::Binary => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Instant => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
            Self::LocalTime => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::NanoInstant => DataType::Timestamp(TimeUnit::Nanosecond, Some("+00:00".into())),
            Self::NanoLocalTime => DataType::Timestamp(TimeUnit::Nanosecond, None),
            Self::Struct(fields) => DataType::Struct(arrow_fields(fields)),
            Self::List(element) => DataType::List(Arc::new(element.arrow_field("element"))),
            Self::Map(key, value) => {
                let entries = arrow_types::Field::new_struct("key_value", map_entry_fields(key, value), false);
                DataType::Map(Arc::new(entries), false)
            }
            Self::Other(_) => DataType::Null,
        }
    }

    pub fn hive(&self) -> String {
        let name = match self {
            Self::Boolean => "boolean",
            Self::Byte => "tinyint",
            Self::Short => "smallint",
            Self::Int => "int",
            Self::Long => "bigint",
            Self::Float => "float",
            Self::Double => "double",
            Self::String | Self::Uuid | Self::TimeOfDay => "string",
            Self::Binary => "binary",
            Self::Date => "date",
            Self::Instant | Self::LocalTime | Self::NanoInstant | Self::NanoLocalTime => "timestamp",
            Self::Other(name) => name,
            Self::Decimal(precision, scale) => &format!("decimal({precision},{scale})"),
            Self::List(element) => &format!("array<{}>", element.hive()),
            Self::Map(key, value) => &format!("map<{},{}>", key.hive(), value.hive()),
            Self::Struct(fields) => {
                let field = |field: &Field| format!("{}:{}", field.name.to_lowercase(), field.kind.hive());
                &format!("struct<{}>", fields.iter().map(field).collect::<Vec<_>>().join(","))
            }
        };
        name.to_owned()
    }
}

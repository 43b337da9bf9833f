//! Iceberg's schemas and name mapping.
use std::collections::HashMap;

use lakereflex_core::{Error, Result};
use serde::Deserialize;
use serde_json::Value;

use crate::schema::{Field, Type};

pub const NAME_MAPPING: &str = "schema.name-mapping.default";

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Mapped {
    field_id: Option<i64>,
    names: Vec<String>,
    fields: Option<Vec<Mapped>>,
}

/// By field id, the names that files without ids have for it.
#[derive(Debug, Default)]
pub struct Mapping(HashMap<i64, Vec<String>>);

impl Mapping {
    pub fn parse(text: Option<&str>) -> Result<Self> {
        let mut left: Vec<Mapped> = serde_json::from_str(text.unwrap_or("[]"))
            .map_err(|cause| Error::bad_data(format!("its {NAME_MAPPING} is malformed: {cause}")))?;
        let mut names = HashMap::new();
        while let Some(mapped) = left.pop() {
            names.extend(mapped.field_id.map(|id| (id, mapped.names)));
            left.extend(mapped.fields.into_iter().flatten());
        }
        Ok(Self(names))
    }

    /// The fields of a schema, or of a struct.
    pub fn fields(&self, of: &Value) -> Result<Vec<Field>> {
        let malformed = || Error::bad_data("its schema has a field without an id, a name or a type");
        let field = |field: &Value| {
            let (id, name) = field["id"].as_i64().zip(field["name"].as_str()).ok_or_else(malformed)?;
            Ok(Field {
                mapped: Some(self.0.get(&id).cloned().unwrap_or_default()),
                default: field.get("initial-default").filter(|value| !value.is_null()).cloned(),
                comment: field["doc"].as_str().map(str::to_owned),
                ..Field::new(name, Some(id), self.kind(field.get("type").ok_or_else(malformed)?)?)
            })
        };
        of["fields"].as_array().ok_or_else(malformed)?.iter().map(field).collect()
    }

    fn kind(&self, kind: &Value) -> Result<Type> {
        let inner = |name: &str| self.kind(&kind[name]).map(Box::new);
        Ok(match (kind.as_str(), kind["type"].as_str()) {
            (Some(name), _) => primitive(name).unwrap_or_else(|| Type::Other(name.to_owned())),
            (_, Some("list")) => Type::List(inner("element")?),
            (_, Some("map")) => Type::Map(inner("key")?, inner("value")?),
            (_, Some("struct")) => match self.fields(kind)? {
                fields if fields.is_empty() => Type::Other("an empty struct".to_owned()),
                fields => Type::Struct(fields),
            },
            _ => Type::Other(kind.to_string()),
        })
    }
}

fn primitive(name: &str) -> Option<Type> {
    Some(match name.to_lowercase().as_str() {
        "boolean" => Type::Boolean,
        "int" => Type::Int,
        "long" => Type::Long,
        "float" => Type::Float,
        "double" => Type::Double,
        "date" => Type::Date,
        "time" => Type::TimeOfDay,
        "timestamp" => Type::LocalTime,
        "timestamptz" => Type::Instant,
        "timestamp_ns" => Type::NanoLocalTime,
        "timestamptz_ns" => Type::NanoInstant,
        // `unknown` is always null, so any type serves.
        "string" | "unknown" => Type::String,
        "uuid" => Type::Uuid,
        "binary" => Type::Binary,
        fixed if fixed.starts_with("fixed[") => Type::Binary,
        decimal => {
            let (precision, scale) = decimal.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
            let (precision, scale) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
            ((1..=38).contains(&precision) && scale <= precision).then_some(Type::Decimal(precision, scale))?
        }
    })
}

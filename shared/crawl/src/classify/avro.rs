use std::collections::HashMap;

use serde_json::Value;

use super::Sample;
use crate::shape::{Format, Reading, Shape};
use lakereflex_schema::types::{Field, Type};

/// Named types that hold each other twice over double the columns with each level.
const MAX_FIELDS: usize = 50_000;

/// `None` if the header goes on past the sample.
pub fn shape(content: &Sample) -> Option<Shape> {
    let schema = match lakereflex_core::avro::writer_schema(&content.bytes[..]) {
        Ok(schema) => serde_json::to_value(schema).unwrap_or_default(),
        Err(cause) => {
            return content.is_whole.then(|| Shape::refused(Format::Avro, format!("its header is damaged: {cause}")));
        }
    };
    Some(match (Named { types: HashMap::new(), room: MAX_FIELDS }).kind(&schema) {
        kind if has_odd_name(&kind) => Shape::refused(Format::Avro, "it has a field name that Avro does not allow"),
        Type::Struct(fields) => Shape::new(Format::Avro, Reading::Avro(schema.to_string()), fields),
        _ => Shape::refused(Format::Avro, "its values are not records"),
    })
}

fn has_odd_name(kind: &Type) -> bool {
    let is_allowed = |name: &str| {
        name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let mut is_found = false;
    kind.walk(&mut |inner| {
        is_found |= matches!(inner, Type::Struct(fields) if fields.iter().any(|field| !is_allowed(&field.key)))
    });
    is_found
}

/// The named types so far, by their names without namespace.
struct Named {
    types: HashMap<String, Type>,
    room: usize,
}

fn short(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

impl Named {
    fn kind(&mut self, schema: &Value) -> Type {
        let kind = match schema {
            Value::String(name) => return self.by_name(name),
            Value::Array(branches) => match &branches
                .iter()
                .filter(|branch| *branch != "null")
                .map(|branch| self.kind(branch))
                .collect::<Vec<_>>()[..]
            {
                [] => Type::Unknown,
                [only] => only.clone(),
                _ => Type::Unreadable("a union".to_owned()),
            },
            _ => self.of_object(schema),
        };
        self.types.extend(schema["name"].as_str().map(|name| (short(name).to_owned(), kind.clone())));
        kind
    }

    fn of_object(&mut self, schema: &Value) -> Type {
        match (schema["logicalType"].as_str(), schema["type"].as_str()) {
            (Some("decimal"), _) if schema["precision"].as_u64() <= Some(38) => {
                Type::Leaf(format!("decimal({},{})", schema["precision"], schema["scale"].as_u64().unwrap_or(0)))
            }
            (Some("date"), _) => Type::leaf("date"),
            (Some("timestamp-millis" | "timestamp-micros"), _) => Type::leaf("timestamp"),
            (_, Some("record")) => {
                let field =
                    |field: &Value| Field::new(field["name"].as_str().unwrap_or_default(), self.kind(&field["type"]));
                Type::Struct(schema["fields"].as_array().into_iter().flatten().map(field).collect())
            }
            (_, Some("array")) => Type::List(self.kind(&schema["items"]).into()),
            (_, Some("map")) => Type::Map(Type::leaf("string").into(), self.kind(&schema["values"]).into()),
            _ => self.kind(&schema["type"]),
        }
    }

    fn by_name(&mut self, name: &str) -> Type {
        match name {
            "null" => Type::Unknown,
            "long" => Type::leaf("bigint"),
            "bytes" | "fixed" => Type::leaf("binary"),
            "enum" => Type::leaf("string"),
            "boolean" | "int" | "float" | "double" | "string" => Type::leaf(name),
            _ => {
                let Some(named) = self.types.get(short(name)) else {
                    return Type::Unreadable("a record that holds itself".to_owned());
                };
                named.walk(&mut |_| self.room = self.room.saturating_sub(1));
                if self.room > 0 { named.clone() } else { Type::Unreadable(format!("over {MAX_FIELDS} fields")) }
            }
        }
    }
}

//! Reads files and type strings as an engine would, with none of the project's code.
use std::collections::BTreeMap;

use bytes::Bytes;
use lakereflex_core::catalog::Column;
use parquet::basic::Type;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use serde_json::Value;

/// Each scalar's dotted path through structs, and its type.
pub type Leaves = Vec<(String, String)>;

pub struct File {
    pub leaves: BTreeMap<String, String>,
    /// Those of the leaves that have only nulls.
    pub empty: Vec<String>,
    pub ids: Vec<String>,
}

/// `None` if a query would fail on it.
pub fn read(body: Bytes) -> Option<File> {
    if body.starts_with(b"{") {
        return Some(read_json(&body));
    }
    let reader = SerializedFileReader::new(body).ok()?;
    let leaf = |column: &parquet::schema::types::ColumnDescPtr| {
        let parts = column.path().parts().iter().map(String::as_str);
        let path: Vec<_> =
            parts.filter(|part| !["list", "element", "key_value", "key", "value"].contains(part)).collect();
        let kind = match column.physical_type() {
            Type::BOOLEAN => "boolean",
            Type::INT64 => "bigint",
            Type::DOUBLE => "double",
            _ => "string",
        };
        (path.join("."), kind.to_owned())
    };
    let id = |row: parquet::record::Row| match row.get_column_iter().find(|(name, _)| *name == "id") {
        Some((_, Field::Str(id))) => id.clone(),
        other => format!("{other:?}"),
    };
    let is_empty = |index: &usize| {
        let mut chunks = reader.metadata().row_groups().iter().map(|group| group.column(*index));
        chunks.all(|chunk| chunk.statistics().and_then(|own| own.null_count_opt()) == Some(chunk.num_values() as u64))
    };
    let columns = reader.metadata().file_metadata().schema_descr().columns();
    Some(File {
        empty: (0..columns.len()).filter(is_empty).map(|index| leaf(&columns[index]).0).collect(),
        leaves: columns.iter().map(leaf).collect(),
        ids: reader.get_row_iter(None).ok()?.map(|row| id(row.unwrap())).collect(),
    })
}

fn read_json(body: &[u8]) -> File {
    fn walk(path: &str, value: &Value, leaves: &mut BTreeMap<String, String>) {
        let kind = match value {
            Value::Object(members) => return members.iter().for_each(|(key, own)| walk(&join(path, key), own, leaves)),
            Value::Array(elements) => return elements.iter().for_each(|element| walk(path, element, leaves)),
            Value::Bool(_) => "boolean",
            Value::Number(_) => "bigint",
            _ => "string",
        };
        leaves.insert(path.to_owned(), kind.to_owned());
    }
    let mut file = File { leaves: BTreeMap::new(), empty: Vec::new(), ids: Vec::new() };
    for record in serde_json::Deserializer::from_slice(body).into_iter::<Value>().map(Result::unwrap) {
        walk("", &record, &mut file.leaves);
        file.ids.push(record["id"].as_str().unwrap().to_owned());
    }
    file
}

fn join(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") }
}

/// In order. It knows the types that the scripts' records give.
pub fn leaves(columns: &[Column]) -> Leaves {
    let mut leaves = Vec::new();
    for Column { name, hive_type, .. } in columns {
        let inner = hive_type.replace("map<string,", "").replace("array<", "").replace('>', "");
        match inner.strip_prefix("struct<") {
            Some(fields) => leaves.extend(fields.split(',').map(|field| {
                let (field, kind) = field.split_once(':').unwrap();
                (join(name, field), kind.to_owned())
            })),
            None => leaves.push((name.clone(), inner)),
        }
    }
    leaves
}

//! The type that reads both a table's values and a file's.
use std::collections::HashMap;

use lakereflex_schema::types::{Field, Type};

#[derive(Clone, Copy)]
pub struct Rules {
    /// Text is parsed as whatever type the table has. A binary format must hold just that type.
    pub is_text: bool,
    /// Whether the table's type is not yet published.
    pub may_widen: bool,
}

pub struct Conflict {
    /// Innermost first.
    path: Vec<String>,
    table: String,
    file: String,
}

impl Conflict {
    pub fn cause(mut self) -> String {
        self.path.reverse();
        format!("its column `{}` is {}, and the table's is {}", self.path.join("."), self.file, self.table)
    }

    pub fn within(mut self, key: &str) -> Self {
        self.path.push(key.to_owned());
        self
    }
}

/// Whether text that looks like a `file` parses as a `table`.
fn parses_as(table: &str, file: &str) -> bool {
    let is_fractional = ["double", "float"].contains(&table) || table.starts_with("decimal");
    match file {
        "bigint" => is_fractional || table.ends_with("int"),
        "double" => is_fractional,
        "string" | "date" => table == "timestamp",
        _ => false,
    }
}

fn word(kind: &Type) -> String {
    let spelled = kind.spelled();
    spelled.split_once('<').map_or(spelled.as_str(), |(outer, _)| outer).to_owned()
}

impl Rules {
    pub fn fields(self, table: &[Field], file: &[Field]) -> Result<Vec<Field>, Conflict> {
        let positions: HashMap<_, _> =
            table.iter().enumerate().map(|(index, field)| (field.key.as_str(), index)).collect();
        let mut merged = table.to_vec();
        for field in file {
            match positions.get(field.key.as_str()) {
                Some(&index) => {
                    merged[index].kind =
                        self.kind(&table[index].kind, &field.kind).map_err(|conflict| conflict.within(&field.key))?
                }
                None => merged.push(Field::new(&field.key, field.kind.clone())),
            }
        }
        Ok(merged)
    }

    pub fn kind(self, table: &Type, file: &Type) -> Result<Type, Conflict> {
        let into_map = |value: &Type, fields: &[Field]| {
            let value = fields.iter().try_fold(value.clone(), |value, field| self.kind(&value, &field.kind))?;
            Ok(Type::Map(Type::leaf("string").into(), value.into()))
        };
        Ok(match (table, file) {
            _ if table == file => table.clone(),
            (Type::Unknown, _) => file.clone(),
            // Parquet stores a column of nulls as INT32, which fails a query that expects another type.
            (_, Type::Unknown)
                if self.is_text || self.may_widen || matches!(table, Type::Leaf(name) if name.ends_with("int")) =>
            {
                table.clone()
            }
            (Type::Struct(ours), Type::Struct(theirs)) => Type::Struct(self.fields(ours, theirs)?),
            (Type::List(ours), Type::List(theirs)) => Type::List(self.kind(ours, theirs)?.into()),
            (Type::Map(key, value), Type::Map(their_key, theirs)) => {
                Type::Map(self.kind(key, their_key)?.into(), self.kind(value, theirs)?.into())
            }
            (Type::Map(_, value), Type::Struct(fields)) if self.is_text => into_map(value, fields)?,
            (Type::Struct(fields), Type::Map(_, value)) if self.is_text && self.may_widen => into_map(value, fields)?,
            _ if table.is_text() && (self.is_text || file.is_text()) => table.clone(),
            (Type::Leaf(ours), Type::Leaf(theirs)) if self.is_text && parses_as(ours, theirs) => table.clone(),
            (Type::Leaf(ours), Type::Leaf(theirs)) if self.is_text && self.may_widen && parses_as(theirs, ours) => {
                file.clone()
            }
            _ if self.is_text && self.may_widen => Type::leaf("string"),
            _ => return Err(Conflict { path: Vec::new(), table: word(table), file: word(file) }),
        })
    }
}

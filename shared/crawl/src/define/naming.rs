//! Spells a model's fields as the catalog's columns.
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use lakereflex_core::catalog::{Column, Table};
use lakereflex_schema::MAX_TYPE_CHARS;
use lakereflex_schema::names::{Role, Taken, is_usable, safe};

use super::model::Model;
use crate::shape::Reading;
use lakereflex_schema::types::{Field, Type};

/// The JSON reader has one list of mappings for all levels, so a key has one name wherever it is.
fn json_names(fields: &[Field]) -> HashMap<&str, String> {
    let mut all: Vec<_> = fields.iter().collect();
    for field in fields {
        field.kind.walk(&mut |kind| all.extend(if let Type::Struct(inner) = kind { &inner[..] } else { &[] }));
    }
    let mut names: HashMap<_, _> =
        all.iter().filter_map(|field| Some((field.key.as_str(), field.name.clone()?))).collect();
    let mut taken = Taken::new(names.values().map(String::as_str));
    // A key that is a safe name keeps it, and the order of arrival decides nothing else in one run.
    all.sort_by_cached_key(|field| (safe(&field.key) != field.key, field.key.as_str()));
    for field in all {
        names.entry(&field.key).or_insert_with(|| taken.take(&[safe(&field.key)]));
    }
    names
}

struct Speller<'a> {
    /// `None` for a format whose fields cannot be renamed.
    names: Option<HashMap<&'a str, String>>,
    mappings: BTreeMap<String, String>,
    notes: &'a mut BTreeSet<String>,
}

impl Speller<'_> {
    fn leave_out<T>(&mut self, key: &str, why: &str) -> Option<T> {
        self.notes.insert(format!("`{key}` is left out: {why}"));
        None
    }

    /// Its name and type. `None` for a field that gets no column, for now or for good.
    fn field(&mut self, field: &Field, role: Role) -> Option<(String, String)> {
        let kind = self.kind(&field.key, &field.kind)?;
        let name = match (&field.name, &self.names) {
            (Some(published), _) => return Some((published.clone(), kind)),
            (None, Some(names)) => names.get(field.key.as_str())?.clone(),
            (None, None) if is_usable(&field.key, role) => field.key.clone(),
            (None, None) => return self.leave_out(&field.key, "engines refuse that name"),
        };
        self.mappings.extend((name != field.key).then(|| (name.clone(), field.key.clone())));
        Some((name, kind))
    }

    fn kind(&mut self, key: &str, kind: &Type) -> Option<String> {
        match kind {
            Type::Unknown => None,
            Type::Leaf(name) => Some(name.clone()),
            Type::Unreadable(what) => self.leave_out(key, &format!("engines cannot read {what}")),
            Type::List(element) => Some(format!("array<{}>", self.kind(key, element)?)),
            Type::Map(from, to) => Some(format!("map<{},{}>", self.kind(key, from)?, self.kind(key, to)?)),
            Type::Struct(fields) => {
                let fields = fields.iter().filter_map(|field| self.field(field, Role::StructField));
                let fields: Vec<_> = fields.map(|(name, kind)| format!("{name}:{kind}")).collect();
                (!fields.is_empty()).then(|| format!("struct<{}>", fields.join(",")))
            }
        }
    }
}

/// Grows the table's columns to the model's. Gives the JSON key of each new name that is not its key.
pub fn write_columns(model: &Model, table: &mut Table, notes: &mut BTreeSet<String>) -> BTreeMap<String, String> {
    let names = (model.reading == Reading::Json).then(|| json_names(&model.fields));
    let mut speller = Speller { names, mappings: BTreeMap::new(), notes };
    let keys: HashSet<_> = table.partition_keys.iter().map(|key| key.name.to_lowercase()).collect();
    let (columns, published) =
        (&mut table.storage.columns, model.fields.iter().filter(|field| field.name.is_some()).count());
    for (index, field) in model.fields.iter().enumerate() {
        let spelled = match speller.field(field, Role::Column) {
            Some((name, _)) if keys.contains(&name) => {
                speller.leave_out(&field.key, "the partition key of that name shows the folder's value")
            }
            Some((_, kind)) if kind.len() > MAX_TYPE_CHARS => {
                speller.leave_out(&field.key, "its type is longer than Glue takes")
            }
            spelled => spelled,
        };
        match (spelled, columns.get_mut(index).filter(|_| index < published)) {
            // Others' spelling of a type stays for as long as the type does.
            (Some((_, kind)), Some(column))
                if Type::parse(&kind, &str::to_owned) != Type::parse(&column.hive_type, &str::to_owned) =>
            {
                column.hive_type = kind
            }
            (Some((name, hive_type)), None) => columns.push(Column { name, hive_type, comment: None }),
            // A column that is left out would shift those after it.
            (None, None) if model.is_positional() => break,
            _ => {}
        }
    }
    speller.mappings
}

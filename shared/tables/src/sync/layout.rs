//! A table's columns and partitions as the engines see them.
use std::collections::HashSet;

use lakereflex_core::catalog::Column;
use lakereflex_core::catalog::register::own_comment;
use lakereflex_core::hive::NULL_PARTITION;
use lakereflex_core::{Error, Result, digest};
use lakereflex_schema::names::{Role, Taken, is_usable, safe};
use lakereflex_schema::{MAX_SPECTRUM_COLUMNS, MAX_TYPE_CHARS, MAX_VALUE_CHARS};

use crate::schema::{Field, Type};
use crate::{Head, Values, folder};

#[derive(Clone, Debug)]
pub struct Layout {
    /// Named as engines will look for them in files.
    pub columns: Vec<Field>,
    pub keys: Vec<Field>,
    /// Whether only a file's footer tells if engines would read it rightly.
    pub needs_footers: bool,
    /// Of all that decides how a file is served. A table made anew may have other files of the same names.
    pub digest: String,
    /// What a user should know of how the table shows.
    pub remarks: Vec<String>,
}

fn rename(fields: &mut [Field], role: impl Fn(usize) -> Role, remarks: &mut Vec<String>) {
    let kept = fields.iter().enumerate().filter(|(index, field)| is_usable(&field.name, role(*index)));
    let kept: Vec<_> = kept.map(|(_, field)| field.name.to_lowercase()).collect();
    let mut taken = Taken::new(kept.iter().map(String::as_str));
    // Iceberg tells names apart by case, and Glue does not. The oldest keeps its name wherever it is moved.
    let mut seen = HashSet::new();
    let mut by_age: Vec<_> = fields.iter_mut().enumerate().collect();
    by_age.sort_by_key(|(_, field)| field.id.filter(|_| field.mapped.is_some()));
    for (index, field) in by_age {
        let is_first = seen.insert(field.name.to_lowercase());
        if !is_usable(&field.name, role(index)) || !is_first {
            let (name, old) = (taken.take(&[safe(&field.name)]), &field.name);
            let cause = if is_first {
                format!("engines refuse the name `{old}`")
            } else {
                format!("`{old}` differs from another name only in case")
            };
            remarks.push(format!("{cause}, so it shows as `{name}`"));
            field.name = name;
        }
        rename_inside(&mut field.kind, remarks);
    }
}

fn rename_inside(kind: &mut Type, remarks: &mut Vec<String>) {
    match kind {
        Type::Struct(fields) => rename(fields, |_| Role::StructField, remarks),
        Type::List(element) => rename_inside(element, remarks),
        Type::Map(key, value) => [key, value].into_iter().for_each(|kind| rename_inside(kind, remarks)),
        _ => {}
    }
}

fn is_mapped(field: &Field) -> bool {
    let holds_mapped =
        |kind: &Type| matches!(kind, Type::Struct(fields) if fields.iter().any(|field| field.name != field.stored));
    field.name != field.stored || field.id.is_some() || field.kind.find(&holds_mapped).is_some()
}

fn column(field: &Field, kind: &Type) -> Column {
    Column {
        name: field.name.to_lowercase(),
        hive_type: kind.hive(),
        comment: field.comment.as_deref().map(own_comment),
    }
}

fn digest_of(fields: &[Field]) -> String {
    digest(&serde_json::to_vec(fields).unwrap_or_default())
}

impl Layout {
    pub fn new(head: &Head, omitted: &[String]) -> Result<Self> {
        let schema = &head.schema;
        let (mut all, mut remarks) =
            ([schema.partition_keys.clone(), schema.data_columns(omitted)?].concat(), schema.remarks.clone());
        let keys = schema.partition_keys.len();
        rename(&mut all, |index| if index < keys { Role::PartitionKey } else { Role::Column }, &mut remarks);
        if let Some(column) = all.iter().find(|column| column.kind.hive().chars().count() > MAX_TYPE_CHARS) {
            return Err(Error::bad_data(format!(
                "the type of `{}` is longer than Glue's {MAX_TYPE_CHARS} characters",
                column.name
            ))
            .with_hint("leave the column out with --omit-column, or omit_columns in the config"));
        }
        let digest = digest(format!("{} {}", head.mark.id(), digest_of(&all)).as_bytes());
        let columns = all.split_off(keys);
        let needs_footers = schema.has_old_types || columns.iter().any(is_mapped);
        Ok(Self { columns, keys: all, needs_footers, digest, remarks })
    }

    /// Whether files that engines read rightly under `earlier`, and partitions made for it, need no change.
    pub fn only_appends_to(&self, earlier: &Self) -> bool {
        let start = self.columns.get(..earlier.columns.len());
        !self.needs_footers && self.keys == earlier.keys && start.map(digest_of) == Some(digest_of(&earlier.columns))
    }

    pub fn catalog_columns(&self) -> Vec<Column> {
        self.columns.iter().map(|field| column(field, &field.kind)).collect()
    }

    /// No engine takes a binary partition key, and the log spells its values as text.
    pub fn catalog_keys(&self) -> Vec<Column> {
        self.keys
            .iter()
            .map(|key| column(key, if key.kind == Type::Binary { &Type::String } else { &key.kind }))
            .collect()
    }

    /// What Spectrum refuses to query. It misreads none of it.
    pub fn beyond_spectrum(&self) -> Vec<String> {
        let is_nested_list =
            |kind: &Type| matches!(kind, Type::List(inner) if matches!(**inner, Type::List(_) | Type::Map(..)));
        let nested = self.columns.iter().filter(|column| column.kind.find(&is_nested_list).is_some());
        let nested = nested.map(|column| {
            format!("Spectrum cannot query `{}`: it has an array or map directly in an array", column.name)
        });
        let count = self.columns.len() + self.keys.len();
        let wide = (count > MAX_SPECTRUM_COLUMNS)
            .then(|| format!("Spectrum takes {MAX_SPECTRUM_COLUMNS} columns, and the table has {count}"));
        nested.chain(wide).collect()
    }

    /// Refuses a value that Glue cannot hold, or that engines would read as another.
    pub fn check_values(&self, values: &Values) -> Result<()> {
        for (key, value) in self.keys.iter().zip(values) {
            let cause = match value.as_deref() {
                Some(NULL_PARTITION | "\\N" | "") => "engines would read it as null",
                Some(value) if value.chars().count() > MAX_VALUE_CHARS => "Glue takes at most 1,024 characters",
                _ => continue,
            };
            let start: String = value.iter().flat_map(|value| value.chars()).take(60).collect();
            return Err(Error::bad_data(format!(
                "the value {start:?} of the partition column `{}` cannot be served: {cause}",
                key.name
            )));
        }
        Ok(())
    }

    /// `k=v/` for each key.
    pub fn folder(&self, values: &Values) -> String {
        folder(self.keys.iter().map(|key| &key.name), values)
    }
}

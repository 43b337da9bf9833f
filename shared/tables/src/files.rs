//! A table's live data files.
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use lakereflex_core::{Location, Result, hive};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::delta::DeletionVector;
use crate::iceberg::{DeleteGroup, Listing};
use crate::paths::locate;
use crate::schema::{Field, Type, by_id};

/// A partition's values, each in the one spelling that engines read. `None` is null.
pub type Values = Vec<Option<String>>;

/// The files of each partition, in path order. A table without partition keys has its files under no values.
pub type Partitions = BTreeMap<Values, Vec<DataFile>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DataFile {
    /// Decoded. Relative if it lies in the table's folder, and otherwise a URL or an absolute path.
    pub(crate) path: Box<str>,
    /// As Delta's log spells the path, if that differs. Only a writer needs it.
    #[serde(skip)]
    pub(crate) uri: Option<Box<str>>,
    pub size: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) deletes: Option<Box<DeletionVector>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) iceberg: Option<Box<Listing>>,
    #[serde(default, skip_serializing_if = "Served::is_as_is")]
    pub(crate) served: Served,
}

/// What manifests list for a file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Served {
    Undecided,
    #[default]
    AsIs,
    /// As it is, with its true size, which the table has wrong.
    Resized(u64),
    Copy(Box<CleanCopy>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CleanCopy {
    pub name: String,
    pub size: u64,
}

impl Served {
    pub fn is_as_is(&self) -> bool {
        *self == Self::AsIs
    }

    pub fn copy(&self) -> Option<&CleanCopy> {
        if let Self::Copy(copy) = self { Some(copy) } else { None }
    }
}

impl DataFile {
    /// One whose rows are all live.
    pub fn new(path: &str, size: u64) -> Self {
        Self { path: path.into(), uri: None, size, deletes: None, iceberg: None, served: Served::AsIs }
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn location(&self, root: &Location) -> Result<Location> {
        locate(root, &self.path)
    }

    pub(crate) fn rows_in_vector(&self) -> u64 {
        self.deletes.as_ref().map_or(0, |vector| vector.rows)
    }

    /// Iceberg's, that may delete some of its rows.
    pub(crate) fn delete_groups(&self) -> &[Arc<DeleteGroup>] {
        self.iceberg.as_ref().map_or(&[], |listing| &listing.deletes)
    }

    /// Whether two files of one path hold the same live rows.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        let [ours, theirs] =
            [self, other].map(|file| file.iceberg.as_ref().map(|listing| (&listing.place, &listing.deletes_digest)));
        self.size == other.size && self.deletes == other.deletes && ours == theirs
    }

    /// The table's columns, with what the file's partition says of those that it may lack.
    pub(crate) fn columns<'a>(&self, columns: &'a [Field]) -> Cow<'a, [Field]> {
        let mut columns = Cow::Borrowed(columns);
        for (id, value) in self.iceberg.iter().flat_map(|listing| &listing.place.identities) {
            if by_id(&columns, *id).is_some() {
                set_default(columns.to_mut(), *id, &value.clone().map(Value::String));
            }
        }
        columns
    }
}

fn set_default(fields: &mut [Field], id: i64, value: &Option<Value>) {
    for field in fields {
        match &mut field.kind {
            _ if field.id == Some(id) => field.default.clone_from(value),
            Type::Struct(inner) => set_default(inner, id, value),
            _ => {}
        }
    }
}

pub fn catalog_values(values: &Values) -> Vec<String> {
    values.iter().map(|value| value.as_deref().unwrap_or(hive::NULL_PARTITION).to_owned()).collect()
}

/// A partition's `k=v/` for each key.
pub fn folder<'a>(keys: impl IntoIterator<Item = &'a String>, values: &Values) -> String {
    let segment =
        |(key, value): (&String, String)| format!("{}={}/", hive::escape(key), hive::shortened(hive::escape(&value)));
    keys.into_iter().zip(catalog_values(values)).map(segment).collect()
}

//! A table's live data files.
use std::collections::BTreeMap;

use lakereflex_core::{Error, Location, Result};
use serde::{Deserialize, Serialize};

use crate::delta::DeletionVector;

/// A partition's values, each in the one spelling that engines read. `None` is null.
pub type Values = Vec<Option<String>>;

/// The files of each partition, in path order. A table without partition keys has its files under no values.
pub type Partitions = BTreeMap<Values, Vec<DataFile>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DataFile {
    /// Decoded. Relative if it lies in the table's folder, and otherwise a URL or an absolute path.
    pub(crate) path: Box<str>,
    pub size: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) deletes: Option<Box<DeletionVector>>,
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

/// The scheme and the rest of `scheme:/…`.
pub fn split_scheme(path: &str) -> Option<(&str, &str)> {
    let end = path.find(|c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c))?;
    let (scheme, rest) = path.split_at(end);
    (!scheme.is_empty() && rest.starts_with(":/")).then(|| (scheme, &rest[1..]))
}

pub fn is_inside(path: &str) -> bool {
    !path.starts_with('/') && split_scheme(path).is_none()
}

/// Where a path as [`DataFile`] keeps it leads. A log on S3 cannot have us read the local disk.
pub fn locate(root: &Location, path: &str) -> Result<Location> {
    let (kind, outside) = match root.bucket() {
        _ if is_inside(path) => return Ok(root.join(path)),
        Some(_) => ("S3", path.starts_with("s3://").then(|| Location::parse(path))),
        None => ("local disk", path.starts_with('/').then(|| Ok(root.with_key(path)))),
    };
    let foreign = || Error::bad_data(format!("its log names the file {path}, which is not on {kind} as the table is"));
    outside.and_then(Result::ok).ok_or_else(foreign)
}

impl DataFile {
    pub fn location(&self, root: &Location) -> Result<Location> {
        locate(root, &self.path)
    }

    pub fn deleted_rows(&self) -> u64 {
        self.deletes.as_ref().map_or(0, |vector| vector.rows)
    }
}

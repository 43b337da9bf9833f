use std::sync::Arc;

use lakereflex_core::{Error, Location};
use serde::{Deserialize, Serialize};

use crate::paths::ReadFrom;
use crate::schema::Schema;
use crate::{delta, iceberg};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Delta,
    Iceberg,
}

impl Format {
    /// As in "version 7".
    pub fn version(self, number: u64) -> String {
        match (self, number) {
            (Self::Delta, _) => format!("version {number}"),
            (Self::Iceberg, 0) => "the empty state".to_owned(),
            (Self::Iceberg, _) => format!("snapshot {number}"),
        }
    }
}

/// What it takes to go on from a version by reading only what changed after it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Mark {
    Delta(Box<delta::Mark>),
    Iceberg(iceberg::Mark),
}

impl Mark {
    pub fn id(&self) -> &str {
        match self {
            Self::Delta(mark) => mark.id(),
            Self::Iceberg(mark) => &mark.id,
        }
    }

    /// For Iceberg, the snapshot's id, or 0 if there is none.
    pub fn version(&self) -> u64 {
        match self {
            Self::Delta(mark) => mark.version,
            Self::Iceberg(mark) => mark.snapshot.unwrap_or(0),
        }
    }
}

/// A version of a table, apart from its files.
#[derive(Clone, Debug)]
pub struct Head {
    pub root: Location,
    pub(crate) mark: Mark,
    pub(crate) schema: Schema,
    pub(crate) iceberg: Option<Arc<iceberg::Version>>,
    pub(crate) read_from: ReadFrom,
}

impl Head {
    pub fn format(&self) -> Format {
        if self.iceberg.is_some() { Format::Iceberg } else { Format::Delta }
    }

    pub fn version(&self) -> u64 {
        self.mark.version()
    }

    pub fn partition_keys(&self) -> impl Iterator<Item = &str> {
        self.schema.partition_keys.iter().map(|key| key.name.as_str())
    }

    /// Says which table and version an error is about.
    pub fn named(&self, error: Error) -> Error {
        error.context(format!("{} at {}", self.root, self.format().version(self.version())))
    }
}

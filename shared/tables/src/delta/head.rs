use delta_kernel::actions::{Metadata, Protocol};
use delta_kernel::table_configuration::TableConfiguration;
use delta_kernel::table_features::Operation;
use lakereflex_core::{Error, Location, Result};
use serde::{Deserialize, Serialize};

use super::engine::{ROOT, kernel_error};
use super::log::Anchor;
use crate::schema::Schema;

/// What it takes to go on from a version by reading only the commits after it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mark {
    pub version: u64,
    pub(super) anchor: Option<Anchor>,
    pub(super) metadata: Metadata,
    pub(super) protocol: Protocol,
}

/// A version of a table, apart from its files.
#[derive(Clone, Debug)]
pub struct Head {
    pub root: Location,
    pub mark: Mark,
    pub(crate) schema: Schema,
}

pub(super) fn named(root: &Location, version: u64, error: Error) -> Error {
    error.context(format!("{root} at version {version}"))
}

impl Head {
    /// Refuses a table that cannot be read exactly from its folder.
    pub(crate) fn new(root: &Location, mark: Mark) -> Result<Self> {
        let refused = |error| kernel_error(root, error);
        let settings =
            TableConfiguration::try_new(mark.metadata.clone(), mark.protocol.clone(), ROOT.clone(), mark.version);
        let settings = settings.map_err(refused)?;
        if settings.is_catalog_managed() {
            return Err(catalog_managed());
        }
        settings.ensure_operation_supported(Operation::Scan).map_err(refused)?;
        match mark.metadata.format_provider() {
            "parquet" => Ok(Self { root: root.clone(), schema: super::schema::of(&settings), mark }),
            other => Err(Error::bad_data(format!("its data files are {other}, and not Parquet"))),
        }
    }

    pub fn id(&self) -> &str {
        self.mark.metadata.id()
    }

    pub fn version(&self) -> u64 {
        self.mark.version
    }

    pub fn partition_keys(&self) -> impl Iterator<Item = &str> {
        self.schema.partition_keys.iter().map(|key| key.name.as_str())
    }

    /// Says which table and version an error is about.
    pub fn named(&self, error: Error) -> Error {
        named(&self.root, self.version(), error)
    }
}

pub(super) fn catalog_managed() -> Error {
    Error::bad_data("it is catalogManaged, so its folder does not tell which commits are the newest")
}

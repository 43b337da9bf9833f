use delta_kernel::actions::{Metadata, Protocol};
use delta_kernel::table_configuration::TableConfiguration;
use delta_kernel::table_features::Operation;
use lakereflex_core::{Error, Location, Result};
use serde::{Deserialize, Serialize};

use super::engine::{ROOT, kernel_error};
use super::log::Anchor;
use crate::paths::only_from;
use crate::{Format, Head, head};

/// What it takes to go on from a version by reading only the commits after it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mark {
    pub version: u64,
    pub(super) anchor: Option<Anchor>,
    pub(super) metadata: Metadata,
    pub(super) protocol: Protocol,
}

pub(super) fn named(root: &Location, version: u64, error: Error) -> Error {
    error.context(format!("{root} at {}", Format::Delta.version(version)))
}

impl Mark {
    pub fn id(&self) -> &str {
        self.metadata.id()
    }

    /// Refuses a table that cannot be read exactly from its folder.
    pub(crate) fn into_head(self, root: &Location) -> Result<Head> {
        let refused = |error| kernel_error(root, error);
        let settings =
            TableConfiguration::try_new(self.metadata.clone(), self.protocol.clone(), ROOT.clone(), self.version);
        let settings = settings.map_err(refused)?;
        if settings.is_catalog_managed() {
            return Err(catalog_managed());
        }
        settings.ensure_operation_supported(Operation::Scan).map_err(refused)?;
        match self.metadata.format_provider() {
            "parquet" => {
                let (schema, mark) = (super::schema::of(&settings), head::Mark::Delta(self.into()));
                Ok(Head { root: root.clone(), mark, schema, iceberg: None, read_from: only_from(root) })
            }
            other => Err(Error::bad_data(format!("its data files are {other}, and not Parquet"))),
        }
    }
}

pub(super) fn catalog_managed() -> Error {
    Error::bad_data("it is catalogManaged, so its folder does not tell which commits are the newest")
}

use std::sync::Arc;

use delta_kernel::actions::deletion_vector::DeletionVectorDescriptor;
use lakereflex_core::damage::contained;
use lakereflex_core::{Error, Location, Result};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::engine::{Engine, ROOT};
use crate::paths::ReadFrom;
use crate::reader::Reader;

/// Where the log says that the positions of a file's deleted rows are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeletionVector {
    pub(super) storage: String,
    pub(super) path_or_inline: String,
    pub(super) offset: Option<i32>,
    pub(super) size: i32,
    pub rows: u64,
}

impl DeletionVector {
    pub fn id(&self) -> (&str, &str, Option<i32>) {
        (&self.storage, &self.path_or_inline, self.offset)
    }

    pub(super) fn as_logged(&self) -> Value {
        let Self { storage, path_or_inline, offset, size, rows } = self;
        let mut logged =
            json!({"storageType": storage, "pathOrInlineDv": path_or_inline, "sizeInBytes": size, "cardinality": rows});
        if let Some(offset) = offset {
            logged["offset"] = json!(offset);
        }
        logged
    }

    fn descriptor(&self) -> Result<DeletionVectorDescriptor, delta_kernel::Error> {
        let (storage, rows) = (self.storage.parse()?, self.rows as i64);
        Ok(DeletionVectorDescriptor::try_new(storage, &self.path_or_inline, self.offset, self.size, rows)?)
    }

    /// Whether it is inline, or in a file that the engine may read.
    pub(super) fn is_in_reach(&self, engine: &Engine) -> bool {
        let file = contained(|| self.descriptor().ok()?.absolute_path(&ROOT).ok());
        matches!(file, Ok(Some(file)) if file.as_ref().is_none_or(|file| engine.locate(file).is_ok()))
    }

    pub(crate) fn positions(&self, reader: &Reader, root: &Location, read_from: &ReadFrom) -> Result<RoaringTreemap> {
        let engine = Engine::new(reader.clone(), root.clone(), read_from.clone());
        let read = || self.descriptor()?.read(Arc::new(engine.clone()), &ROOT);
        let positions = contained(read).map_err(Error::bad_data)?.map_err(|error| engine.error(error))?;
        if positions.len() != self.rows {
            return Err(Error::bad_data(format!("it has {} rows, and the log says {}", positions.len(), self.rows)));
        }
        Ok(positions)
    }
}

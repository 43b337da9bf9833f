use std::sync::Arc;

use crate::catalog::{Catalog, EmbeddedCatalog};
use crate::store::{MemoryStore, Store};
use crate::{Clock, Location, SystemClock};

/// Everything outside the process that a job touches.
#[derive(Clone)]
pub struct Services {
    pub store: Arc<dyn Store>,
    /// Holds the tables on S3.
    pub glue: Arc<dyn Catalog>,
    /// Holds the tables on local disk.
    pub embedded: Arc<dyn Catalog>,
    pub clock: Arc<dyn Clock>,
}

impl Services {
    pub fn in_memory() -> Self {
        let catalog = Arc::new(EmbeddedCatalog::in_memory());
        Self {
            store: Arc::new(MemoryStore::with_clock(Arc::new(SystemClock))),
            glue: catalog.clone(),
            embedded: catalog,
            clock: Arc::new(SystemClock),
        }
    }

    pub fn catalog_for(&self, table: &Location) -> &dyn Catalog {
        if table.bucket().or(table.name_node()).is_some() { &*self.glue } else { &*self.embedded }
    }
}

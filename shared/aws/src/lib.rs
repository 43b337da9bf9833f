//! The `Store` on S3, the `Catalog` on Glue, the `Queue` on SQS, and the envelopes that S3 events come in.
mod connection;
mod errors;
pub mod events;
mod glue;
mod s3;
mod sqs;

use std::sync::Arc;

pub use connection::{Clients, Connection};
pub use errors::describe;
pub use glue::{GlueCatalog, catalog_id};
use lakereflex_core::catalog::EmbeddedCatalog;
use lakereflex_core::store::Routed;
use lakereflex_core::{Location, Result, Services, SystemClock};
pub use s3::S3Store;
pub use sqs::SqsQueue;

/// Local disk and AWS together. Nothing of AWS is loaded until an S3 location is used.
pub fn services() -> Result<Services> {
    let connection = Arc::new(Connection::default());
    Ok(Services {
        store: Arc::new(Routed { s3: S3Store::new(connection.clone()) }),
        glue: Arc::new(GlueCatalog::new(connection)),
        embedded: Arc::new(EmbeddedCatalog::on_disk(Location::parse(".lakereflex/catalog/")?)),
        clock: Arc::new(SystemClock),
    })
}

//! What every job is written against: locations, config, errors, storage and the catalog.
pub mod avro;
pub mod catalog;
mod clock;
pub mod config;
pub mod damage;
mod digest;
mod error;
pub mod hive;
pub mod iceberg;
mod lease;
mod location;
mod notice;
mod queue;
mod services;
pub mod state;
pub mod store;

pub use clock::{Clock, SystemClock};
pub use digest::digest;
pub use error::{Error, Failure, Kind, Result, as_text, blocking, shell_word};
pub use lease::Lease;
pub use location::Location;
pub use notice::Notice;
pub use queue::Queue;
pub use services::Services;

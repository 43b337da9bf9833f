//! Delta tables: their live files and rows, and the manifests and catalog entries that serve them to engines.
mod cat;
mod conform;
pub mod delta;
mod files;
mod json;
mod parquet_file;
mod reader;
mod rows;
mod schema;
mod sync;

pub use cat::{cat, cat_parquet};
pub use files::{DataFile, Partitions, Values};
pub use sync::{Failure, Mode, Options, Publisher, Report, Synced, is_unknown};

//! Delta and Iceberg tables: their live files and rows, and the manifests and catalog entries that serve them to engines.
mod cat;
mod conform;
pub mod delta;
mod files;
mod head;
mod iceberg;
mod json;
mod literal;
mod parquet_file;
mod parquet_out;
mod paths;
mod read_ahead;
mod reader;
pub mod rewrite;
mod rows;
mod schema;
mod small_files;
mod sync;
mod table;

pub use cat::{cat, cat_as, cat_files, cat_parquet};
pub use files::{DataFile, Partitions, Values, catalog_values, folder};
pub use head::{Format, Head};
pub use iceberg::pointer;
pub use sync::{Mode, Options, Publisher, Report, Synced, hand_over, is_unknown, published_from};
pub use table::{At, Source, Table, exists};

//! What JSON records were seen to hold, and the columns that this becomes. No I/O.
mod choices;
mod column;
mod grow;
mod maps;
pub mod names;
mod observed;
mod partition;
mod path;
mod retype;
pub mod types;

pub use choices::{Action, JsonType, TimeFormat, find_choices};
pub use column::{Column, Kind, Nest, Origin, RESCUED_COLUMN, SOURCE_COLUMN};
pub use grow::{MAX_TOP_LEVEL, grow};
pub use maps::{KeepText, Maps};
pub use observed::{Observed, ObservedList, ObservedObject};
pub use partition::{RowKey, TimeUnit};
pub use path::{Path, Step, spelled_key};
pub use retype::{Retype, number_folds, siblings};

/// Levels of a record that get columns. Lists in lists take three Parquet levels each, and readers stop at 100.
pub const MAX_COLUMN_DEPTH: usize = 30;
/// Distinct paths in one run, once objects with ids for keys have become maps.
pub const MAX_PATHS: usize = 50_000;
/// Keys of one object that are told apart while reading. An object with more is sure to become a map.
pub const MAX_OBSERVED_KEYS: usize = 4_000;
pub const MAX_PARTITION_KEYS: usize = 10;
/// With the partition keys.
pub const MAX_SPECTRUM_COLUMNS: usize = 1_598;
/// Glue's limit for a column's type.
pub const MAX_TYPE_CHARS: usize = 131_072;
/// Glue's limit for a partition's value.
pub const MAX_VALUE_CHARS: usize = 1_024;

//! Tables and partitions as engines see them. Every implementation passes the suite in `shared/aws/tests/contract.rs`.
mod embedded;
pub mod register;

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
pub use embedded::EmbeddedCatalog;
use serde::{Deserialize, Serialize};

use crate::state::Stored;
use crate::store::Version;
use crate::{Location, Result};

pub type Parameters = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TableName {
    pub database: String,
    pub table: String,
}

impl TableName {
    /// From `DATABASE.NAME`, or a `NAME` in `database`.
    pub fn parse(text: &str, database: &str) -> Self {
        let text = text.to_lowercase();
        let (database, table) = text.split_once('.').unwrap_or((database, &text));
        Self { database: database.to_owned(), table: table.to_owned() }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.table)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    /// In Hive's spelling, such as `array<struct<id:bigint>>`.
    #[serde(rename = "type")]
    pub hive_type: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
}

/// The classes that tell an engine how to read the files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Format {
    pub input: String,
    pub output: String,
    pub serde: String,
    pub serde_parameters: Parameters,
}

impl Format {
    pub fn parquet() -> Self {
        let class = |name| format!("org.apache.hadoop.hive.ql.io.parquet.{name}");
        Self {
            input: class("MapredParquetInputFormat"),
            output: class("MapredParquetOutputFormat"),
            serde: class("serde.ParquetHiveSerDe"),
            serde_parameters: [("serialization.format".to_owned(), "1".to_owned())].into(),
        }
    }

    /// Parquet files that the text files at the location list.
    pub fn symlinks() -> Self {
        let class = |name| format!("org.apache.hadoop.hive.ql.io.{name}");
        Self {
            input: class("SymlinkTextInputFormat"),
            output: class("HiveIgnoreKeyTextOutputFormat"),
            ..Self::parquet()
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Storage {
    pub location: String,
    pub columns: Vec<Column>,
    pub format: Format,
    #[serde(default, skip_serializing_if = "Parameters::is_empty")]
    pub parameters: Parameters,
}

/// A table's or a partition's location, as others may have spelled it.
pub fn folder_of(location: &str) -> Option<Location> {
    match location.split_once("://") {
        Some(("s3" | "s3a" | "s3n", rest)) => Location::parse(&format!("s3://{rest}")).ok(),
        _ => Location::local(location.as_ref()).ok().filter(|_| location.starts_with('/')),
    }
    .map(|location| location.as_folder())
}

impl Storage {
    pub fn is_at(&self, folder: &str) -> bool {
        folder_of(&self.location) == folder_of(folder)
    }
}

/// Whatever else the catalog held about an entry when it was read, which an update writes back.
/// A new partition that is given its table's inherits the rest of the table's storage settings.
#[derive(Clone, Debug, Default)]
pub struct Rest(Option<Arc<dyn Any + Send + Sync>>);

impl Rest {
    pub fn new(entry: impl Any + Send + Sync) -> Self {
        Self(Some(Arc::new(entry)))
    }

    pub fn get<T: Any + Clone>(&self) -> Option<T> {
        self.0.as_deref()?.downcast_ref().cloned()
    }
}

/// We never change it, so it takes no part in telling whether an entry changed.
impl PartialEq for Rest {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub storage: Storage,
    pub partition_keys: Vec<Column>,
    pub parameters: Parameters,
    #[serde(skip)]
    pub rest: Rest,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Partition {
    pub values: Vec<String>,
    pub storage: Storage,
    pub parameters: Parameters,
    #[serde(skip)]
    pub rest: Rest,
}

impl Partition {
    /// Small enough to hold for every partition of a table.
    pub fn outline(self) -> Self {
        let storage = Storage { location: self.storage.location, ..Storage::default() };
        Self { storage, rest: Rest::default(), ..self }
    }
}

/// An update takes an entry that `table` or `partitions` gave, with its changes. Lists may have any length.
#[async_trait]
pub trait Catalog: Send + Sync {
    async fn table(&self, name: &TableName) -> Result<Option<Stored<Table>>>;

    /// Each table of a database, by its name. A database that does not exist has none.
    async fn tables(&self, database: &str) -> Result<Vec<(String, Stored<Table>)>>;

    /// With its partitions. Succeeds also if there is no such table.
    async fn delete_table(&self, name: &TableName) -> Result<()>;

    /// Creates the database too. Gives `false` if the table is already there.
    async fn create_table(&self, name: &TableName, table: &Table) -> Result<bool>;

    /// Gives `false` if the table no longer has the version `over`.
    async fn update_table(&self, name: &TableName, table: &Table, over: &Version) -> Result<bool>;

    /// Those of the wanted partitions that exist, in any order.
    async fn partitions(&self, name: &TableName, wanted: &[Vec<String>]) -> Result<Vec<Partition>>;

    /// Only their values, locations and parameters.
    async fn all_partitions(&self, name: &TableName) -> Result<Vec<Partition>>;

    /// Gives the values of those that were already there, which stay as they are.
    async fn create_partitions(&self, name: &TableName, partitions: &[Partition]) -> Result<Vec<Vec<String>>>;

    /// The last write wins, so callers hold a lease.
    async fn update_partitions(&self, name: &TableName, partitions: &[Partition]) -> Result<()>;

    /// Succeeds also for those that do not exist.
    async fn delete_partitions(&self, name: &TableName, doomed: &[Vec<String>]) -> Result<()>;
}

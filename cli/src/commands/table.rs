//! The options by which `files` and `cat` find one version of a Delta or Iceberg table.
use std::sync::Arc;

use lakereflex_core::catalog::TableName;
use lakereflex_core::store::Store;
use lakereflex_core::{Error, Location, Result};
use lakereflex_tables::{At, Source, Table};

use crate::context::Context;

#[derive(clap::Args)]
pub struct TableArgs {
    /// Read this version of a Delta table, or the Iceberg snapshot with this id [default: the current one]
    #[arg(long, visible_alias = "snapshot", value_name = "N")]
    version: Option<u64>,
    /// Read the version that was current at this time, as in 2027-01-04T09:30:00Z. Without an offset it is UTC
    #[arg(long, value_name = "TIME", conflicts_with = "version")]
    as_of: Option<String>,
    #[command(flatten)]
    pub iceberg: IcebergArgs,
}

#[derive(clap::Args)]
pub struct IcebergArgs {
    /// The Iceberg table was copied from elsewhere: read its files from here
    #[arg(long)]
    pub moved: bool,
    /// The Glue table whose pointer tells the Iceberg table's current version
    #[arg(long, value_name = "DATABASE.TABLE")]
    pub glue_table: Option<String>,
}

/// A location that is only read, and the store that has it.
pub fn readable(text: &str, context: &Context) -> Result<(Location, Arc<dyn Store>)> {
    match text.strip_prefix("hdfs://") {
        None => Ok((Location::parse(text)?, context.services.store.clone())),
        #[cfg(feature = "hdfs")]
        Some(rest) => {
            let (name_node, path) = rest.split_once('/').unwrap_or((rest, ""));
            let store = lakereflex_hdfs::HdfsStore::connect(name_node)?;
            Ok((Location::hdfs(name_node, format!("/{path}")), Arc::new(store)))
        }
        #[cfg(not(feature = "hdfs"))]
        Some(_) => Err(Error::config("this build cannot read HDFS").with_hint("build it with `--features hdfs`")),
    }
}

impl TableArgs {
    pub fn are_given(&self) -> bool {
        self.version.is_some() || self.as_of.is_some() || self.iceberg.moved || self.iceberg.glue_table.is_some()
    }

    pub async fn open(&self, store: &Arc<dyn Store>, at: &Location, context: &Context) -> Result<Table> {
        let version = self.version.map_or(At::Latest, At::Version);
        let version = self.as_of.as_deref().map_or(Ok(version), At::parse_time)?;
        let mut source = Source { is_moved: self.iceberg.moved, ..Source::at(&**store, at).await? };
        if let Some(name) = &self.iceberg.glue_table {
            if source.metadata.is_some() {
                return Err(Error::config("--glue-table goes with the table's folder, and not with a metadata file"));
            }
            let (catalog, name) = (context.services.catalog_for(at), TableName::parse(name, &context.database));
            source.metadata = Some(lakereflex_tables::pointer(catalog, &name, &source.root).await?);
        }
        Table::open(store, &source, version).await
    }
}

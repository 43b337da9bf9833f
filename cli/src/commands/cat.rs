use std::io::Write;

use lakereflex_core::iceberg::is_metadata_file;
use lakereflex_core::{Error, Result};

use super::table::{TableArgs, readable};
use crate::context::Context;
use crate::output::{Status, Stdout};

#[derive(clap::Args)]
pub struct Args {
    /// A table's folder, an Iceberg metadata file, or Parquet files: paths, or S3 or HDFS URLs
    #[arg(required = true, value_name = "LOCATION")]
    locations: Vec<String>,
    #[command(flatten)]
    table: TableArgs,
    /// Leave a Delta or Iceberg table's column out, such as a variant
    #[arg(long, value_name = "NAME")]
    omit_column: Vec<String>,
}

pub async fn execute(args: Args, context: &Context) -> Result<Status> {
    let (at, store) = readable(&args.locations[0], context)?;
    let is_one = args.locations.len() == 1;
    let names_version = is_metadata_file(&at) || args.table.iceberg.glue_table.is_some();
    if is_one && (names_version || lakereflex_tables::exists(&*store, &at.as_folder()).await?) {
        let table = args.table.open(&store, &at, context).await?;
        lakereflex_convert::cat_table(&store, &table, &args.omit_column, &mut Stdout).await?;
    } else if args.table.are_given() || !args.omit_column.is_empty() {
        return Err(Error::config(format!("these options need one Delta or Iceberg table, and {at} is none")));
    } else if is_one && (at.is_folder() || store.head(&at).await?.is_none()) {
        lakereflex_convert::cat(&store, &at.as_folder(), &mut Stdout).await?;
    } else {
        let mut files = Vec::new();
        for text in &args.locations {
            let (at, store) = readable(text, context)?;
            let file = store.head(&at).await?.filter(|_| !at.is_folder());
            files.push((store, file.ok_or_else(|| Error::config(format!("{at} is not a Parquet file")))?));
        }
        for of_host in files.chunk_by(|(_, a), (_, b)| a.location.name_node() == b.location.name_node()) {
            let entries = of_host.iter().map(|(_, file)| file.clone()).collect();
            lakereflex_tables::cat_parquet(&of_host[0].0, entries, &mut Stdout).await?;
        }
    }
    Stdout.flush()?;
    Ok(Status::Done)
}

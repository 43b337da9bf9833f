use std::io::Write;

use lakereflex_core::{Error, Location, Result};
use lakereflex_tables::delta::{self, At};

use super::VersionArgs;
use crate::context::Context;
use crate::output::{Status, Stdout};

#[derive(clap::Args)]
pub struct Args {
    /// The table's folder: a path or an S3 URL
    location: String,
    #[command(flatten)]
    version: VersionArgs,
    /// Leave a Delta table's column out, such as a variant
    #[arg(long, value_name = "NAME")]
    omit_column: Vec<String>,
}

pub async fn execute(args: Args, context: &Context) -> Result<Status> {
    let (store, root, at) = (&context.services.store, Location::parse(&args.location)?.as_folder(), args.version.at()?);
    if delta::exists(&**store, &root).await? {
        lakereflex_tables::cat(&delta::Table::open(store, &root, at).await?, &args.omit_column, &mut Stdout).await?;
    } else if at != At::Latest || !args.omit_column.is_empty() {
        return Err(Error::config(format!(
            "--version, --as-of and --omit-column need a Delta table, and {root} is none"
        )));
    } else {
        lakereflex_convert::cat(&**store, &root, Stdout).await?;
    }
    Stdout.flush()?;
    Ok(Status::Done)
}

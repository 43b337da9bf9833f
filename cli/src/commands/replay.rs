use lakereflex_core::Result;

use crate::context::Context;
use crate::output::{self, Status};
use crate::progress;
use crate::summary::convert as summary;

#[derive(clap::Args)]
pub struct Args {
    /// Names or locations of the config's targets [default: all]
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
}

pub async fn execute(args: Args, context: &Context) -> Result<Status> {
    let (config, converter) = (context.config()?, context.converter());
    let mut tables = Vec::new();
    for given in &args.tables {
        tables.push(converter.folder_of(config, given).await?);
    }
    let report = progress::shown(&converter.progress, converter.replay(&config.convert, &tables)).await?;
    if report.tables.is_empty() && report.failures.is_empty() && !context.json {
        output::line("no records are set aside");
    }
    Ok(summary::show(&report, context))
}

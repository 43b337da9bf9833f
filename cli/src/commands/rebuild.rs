use lakereflex_convert::Overrides;
use lakereflex_core::config::{Compression, TableFormat};
use lakereflex_core::{Location, Result};

use crate::context::Context;
use crate::output::{self, Status, count};
use crate::progress;
use crate::summary::convert as summary;

#[derive(clap::Args)]
pub struct Args {
    /// The table's name in the catalog, or its present location
    table: String,
    /// The new folder [default: that of the config's target for the table]
    #[arg(long, value_name = "LOCATION")]
    to: Option<String>,
    /// Once for each key, as for `convert` [default: the target's, or the table's own]
    #[arg(long, value_name = "EXPR")]
    partition_by: Vec<String>,
    /// parquet or delta [default: the target's, or the table's own]
    #[arg(long, value_name = "FORMAT")]
    format: Option<TableFormat>,
    /// snappy or zstd [default: the target's, or snappy]
    #[arg(long, value_name = "CODEC")]
    compression: Option<Compression>,
}

pub async fn execute(args: Args, context: &Context) -> Result<Status> {
    let overrides = Overrides {
        to: args.to.as_deref().map(Location::parse).transpose()?.map(|to| to.as_folder()),
        partition_by: (!args.partition_by.is_empty()).then_some(args.partition_by),
        format: args.format,
        compression: args.compression,
    };
    let converter = context.converter();
    let rebuilt =
        progress::shown(&converter.progress, converter.rebuild(&context.any_config, &args.table, overrides)).await?;
    summary::failures(&rebuilt.report.failures);
    summary::warnings(&rebuilt.report);
    let (table, from, to) = (&rebuilt.table, &rebuilt.from, &rebuilt.location);
    let is_configured =
        context.any_config.targets().all(|target| !Location::parse(from).is_ok_and(|from| target.is_table(&from)));
    let ends = output::those_that_apply([
        (rebuilt.carried > 0, format!("  the records of {} came from the old table", count(rebuilt.carried, "object"))),
        (rebuilt.is_switched && from != to, format!("{table} is now at {to}; delete {from} once no query reads it")),
        (rebuilt.is_switched && from == to, format!("{table} is now at {to}")),
        (
            rebuilt.is_switched && from != to && !is_configured,
            "  give the config's target that location, and the settings given here".to_owned(),
        ),
        (!rebuilt.is_switched, format!("{table} is still at {from}")),
    ]);
    output::report(&rebuilt, &[summary::lines(&rebuilt.report, context), ends].concat(), context.json);
    Ok(Status::of_report(&rebuilt.report))
}

use std::path::Path;

use lakereflex_core::config::{Compression, ConvertJob, TableFormat, Target, TargetSettings};
use lakereflex_core::{Error, Result};

use super::{SOURCE_HINT, SourceArgs};
use crate::context::Context;
use crate::output::Status;
use crate::progress;
use crate::summary::convert as summary;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sources: SourceArgs,
    /// The table's folder: a path or an S3 URL
    #[arg(long, value_name = "LOCATION")]
    to: String,
    /// The table's name [default: its folder's]
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// Once for each key: a field, day(field) (or year, month, hour), or name={capture} [default: the source's key=value folders]
    #[arg(long, value_name = "EXPR")]
    partition_by: Vec<String>,
    /// parquet, or delta for atomic commits and compaction
    #[arg(long, default_value = "parquet", value_name = "FORMAT")]
    format: TableFormat,
    /// snappy or zstd
    #[arg(long, default_value = "snappy", value_name = "CODEC")]
    compression: Compression,
    /// The most tables that captures in --to may create [default: 100]
    #[arg(long, value_name = "N")]
    max_tables: Option<usize>,
}

pub async fn execute(args: Args, context: &Context) -> Result<Status> {
    let job = args.sources.job()?;
    let settings = TargetSettings {
        location: args.to,
        table: args.table,
        partition_by: (!args.partition_by.is_empty()).then_some(args.partition_by),
        format: args.format,
        compression: args.compression,
        max_tables: args.max_tables,
        ..TargetSettings::default()
    };
    let mut target = Target::new(settings, &job.sources, "", Path::new("."))?;
    target.sync = context.any_config.sync.clone().into();
    if let Some(inside) = job.sources.iter().find(|source| target.holds(&source.root)) {
        return Err(Error::config(format!("the source {} lies in the table's folder {}", inside.root, target.root))
            .with_hint("give the table a folder of its own"));
    }
    let converter = context.converter();
    let roots: Vec<_> = job.sources.iter().map(|source| source.root.to_string()).collect();
    let report =
        progress::shown(&converter.progress, converter.run(&[ConvertJob { targets: vec![target], ..job }])).await;
    if report.tables.is_empty() && report.failures.is_empty() {
        let hint = summary::skipped(&report).unwrap_or_else(|| SOURCE_HINT.to_owned());
        return Err(Error::other(format!("found nothing to convert in {}", roots.join(", "))).with_hint(hint));
    }
    Ok(summary::show(&report, context))
}

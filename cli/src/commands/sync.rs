use std::time::Duration;

use lakereflex_core::config::SyncJob;
use lakereflex_core::{Error, Location, Result};
use lakereflex_tables::Source;

use super::table::IcebergArgs;
use crate::context::Context;
use crate::output::{self, Status};
use crate::summary::sync as summary;

#[derive(clap::Args)]
pub struct Args {
    /// A Delta or Iceberg table's folder, a folder of tables, or an Iceberg metadata file: a path or an S3 URL
    location: String,
    /// The NAME of NAME_spectrum and NAME_athena [default: the table's folder's]
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// Compare every manifest and partition with the log, and repair what differs
    #[arg(long)]
    full: bool,
    /// Do not keep NAME_spectrum
    #[arg(long)]
    no_spectrum: bool,
    /// Do not keep NAME_athena
    #[arg(long)]
    no_athena: bool,
    /// Also keep NAME, for the engines' own Delta or Iceberg readers
    #[arg(long)]
    native: bool,
    /// Keep manifests and copies here [default: the table's folder]
    #[arg(long, value_name = "LOCATION")]
    manifests: Option<String>,
    /// Leave a column out, such as a variant
    #[arg(long, value_name = "NAME")]
    omit_column: Vec<String>,
    /// How long a copy or manifest stays once nothing lists it [default: 60]
    #[arg(long, value_name = "N")]
    grace_minutes: Option<u32>,
    #[command(flatten)]
    iceberg: IcebergArgs,
}

impl Args {
    /// Options that are given stand over those of the config.
    fn applied_to(&self, mut job: SyncJob) -> Result<SyncJob> {
        job.spectrum &= !self.no_spectrum;
        job.athena &= !self.no_athena;
        job.native |= self.native;
        job.is_moved |= self.iceberg.moved;
        job.omit_columns.extend(self.omit_column.iter().cloned());
        job.grace = self.grace_minutes.map_or(job.grace, |minutes| Duration::from_mins(minutes.into()));
        job.check().map(|()| job)
    }

    /// The job for the location, and those that the config has for tables under it.
    fn jobs(&self, source: Source, configured: &[SyncJob]) -> Result<Vec<SyncJob>> {
        // With no entry, the caller's own rights are the only limit to what is read.
        let plain = SyncJob { read_from: None, ..SyncJob::at(&source.root) };
        let named = (source.metadata, self.iceberg.glue_table.clone());
        let mut job = SyncJob::closest(configured, &plain.location).unwrap_or(plain);
        if named != (None, None) {
            (job.metadata, job.glue_table) = named;
        }
        job.table = self.table.clone().or(job.table);
        job.manifests = self.manifests.as_deref().map_or(Ok(job.manifests), Location::parse)?.as_folder();
        let inner = configured
            .iter()
            .filter(|other| other.location.relative_to(&job.location).is_some_and(|path| !path.is_empty()));
        inner.cloned().chain([job.clone()]).map(|job| self.applied_to(job)).collect()
    }
}

pub async fn execute(args: Args, context: &Context) -> Result<Status> {
    let source = Source::at(&*context.services.store, &Location::parse(&args.location)?).await?;
    let jobs = args.jobs(source, context.config().map_or(&[], |config| &config.sync))?;
    let report = context.publisher(args.full).sweep(&jobs).await;
    if let (Some(location), true) =
        (report.empty_locations.last(), report.tables.is_empty() && report.failures.is_empty())
    {
        return Err(Error::other(format!("there is no Delta or Iceberg table at or under {location}")).with_hint(
            "a table's folder has a _delta_log/ in it, or a metadata/ with files such as v1.metadata.json",
        ));
    }
    summary::problems(&report);
    if report.tables.is_empty() && report.failures.is_empty() {
        return Err(Error::other(format!("every table under {} belongs to a metastore", args.location)));
    }
    output::report(&report, &summary::lines(&report, context), context.json);
    Ok(summary::status(&report))
}

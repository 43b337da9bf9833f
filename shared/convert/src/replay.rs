//! Converts set-aside records again. Their rows are added under the next generation of their source's receipt,
//! which lists the earlier data files too, and a rejects file with only those that still fail.
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use lakereflex_core::config::{ConvertJob, Target};
use lakereflex_core::store::{Entry, Opened};
use lakereflex_core::{Error, Kind, Location, Result, blocking, state};
use lakereflex_shred::{Lane, offsets_of_rejects, stage, stage_rejects};

use crate::converter::{Input, Task};
use crate::job::Job;
use crate::receipt::{REJECTS, Receipt};
use crate::roster::Roster;
use crate::sources::{Read, SOURCES_AT_ONCE};
use crate::staging::{Reading, Stager};
use crate::table::Table;
use crate::{Converter, Failure, Named, Report};

impl Converter {
    /// Replays the tables in these folders, or all of them.
    pub async fn replay(&self, configs: &[ConvertJob], tables: &[Location]) -> Result<Report> {
        if let Some(unknown) = tables.iter().find(|table| Named::in_jobs(configs, table).is_none()) {
            return Err(Error::config(format!("no [[convert.target]] in the config is the table at {unknown}"))
                .with_hint("name a target's table or its location, or none to replay them all"));
        }
        let (mut report, mut tasks) = (Report::default(), Vec::new());
        let jobs = Job::all(configs, &mut report);
        for job in &jobs {
            let is_wanted = |target: &Target| tables.is_empty() || tables.iter().any(|table| target.is_table(table));
            for (target, shape) in job.targets().filter(|(target, _)| is_wanted(target)) {
                let found = self.sources_with_rejects(target).await;
                let found = found.map_err(|error| report.failures.push(Failure { source: target.root.clone(), error }));
                for (table, object, size) in found.unwrap_or_default() {
                    let Some(captures) = job.captures(&object) else {
                        continue;
                    };
                    if target.table_for(&captures).0 == table && (tables.is_empty() || tables.contains(&table)) {
                        let task = Task { job, target, shape, captures, object, size, listed_version: None };
                        tasks.push(task);
                    }
                }
            }
        }
        self.perform(tasks, true, &mut report).await;
        Ok(report)
    }

    /// Each one's table, its location, and the size of its rejects.
    async fn sources_with_rejects(&self, target: &Target) -> Result<Vec<(Location, Location, u64)>> {
        let (store, mut found) = (&*self.services.store, Vec::new());
        for table in Roster::read(store, target).await?.tables() {
            let source_of = async |file: Entry| {
                let id = file.location.name().split('-').next().unwrap_or_default();
                let receipt = state::read::<Receipt>(store, &Receipt::of_id(&table, id)).await?;
                receipt
                    .map(|receipt| Ok::<_, Error>((table.clone(), Location::parse(&receipt.value.source)?, file.size)))
                    .transpose()
            };
            let files: Vec<_> = store.list(&table.join(REJECTS)).try_collect().await?;
            let sources: Vec<_> = stream::iter(files).map(source_of).buffered(SOURCES_AT_ONCE).try_collect().await?;
            found.extend(sources.into_iter().flatten());
        }
        Ok(found)
    }
}

/// Reads what one source has set aside in one table.
pub async fn read(stager: &Stager<'_>, table: &Table<'_>, lane: &Arc<Lane>, input: &Input<'_>) -> Read {
    let again = || Error::new(Kind::Conflict, "another run is converting it");
    let Some(receipt) = table.receipts().read(&input.location).await? else { return Ok((Reading::Unchanged, None)) };
    if receipt.value.claim.is_some() {
        if !stager.converter.options.dry_run {
            table.receipts().settle(receipt).await?;
        }
        return Err(again());
    }
    let output = &receipt.value.output;
    let Some(file) = output.rejects_file().map(|file| table.location.join(file)) else {
        return Ok((Reading::Unchanged, Some(receipt)));
    };
    let mut settings = input.job.settings(stager.converter, input.location.to_string()).await?;
    let (lanes, gone) = ([(lane.clone(), None)], || Error::new(Kind::Conflict, format!("{file} is gone")));
    if !output.is_redacted {
        settings.is_delimited = output.is_delimited;
        let Some(Reading::Read(_, outcome)) =
            stager.read((&file, input.size), stage_rejects, &settings, &lanes).await?.pop()
        else {
            return Err(gone());
        };
        return Ok((Reading::Read(output.source_version.clone(), outcome), Some(receipt)));
    }
    let Opened::Object(object) = table.services.store.open(&file, None).await? else { return Err(gone()) };
    settings.only = Some(Arc::new(blocking(|| offsets_of_rejects(object.reader)).await?));
    match stager.read((&input.location, input.size), stage, &settings, &lanes).await?.pop() {
        Some(Reading::Read(version, outcome))
            if receipt.value.done_version(input.job.reading.as_deref()) == Some(&version) =>
        {
            Ok((Reading::Read(version, outcome), Some(receipt)))
        }
        Some(Reading::Read(..)) => {
            Err(Error::other("it, or the way to read it, has changed since its records were set aside")
                .with_hint("`lakereflex run` converts it anew"))
        }
        _ => Err(Error::other("it is gone, and its rejects hold no text, since the target drops fields")),
    }
}

//! Publishes tables as manifests and catalog entries.
mod aim;
mod copies;
mod discover;
mod entries;
mod folders;
mod index;
mod layout;
mod manifests;
mod plan;
mod report;
mod run;
mod state;
mod switch;
mod tidy;

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use lakereflex_core::config::{Publish, SyncJob};
use lakereflex_core::{Location, Notice, Result, Services};
pub use report::{Failure, Mode, Report, Synced};
use run::Run;
use tokio::time::Instant;

use crate::delta;

/// Two large tables read whole fit a function's memory.
const TABLES_AT_ONCE: usize = 2;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub database: String,
    pub dry_run: bool,
    /// Compare every manifest and partition with the log, whatever was published.
    pub full: bool,
    /// After this, no more copies or tables are begun. The next run goes on with them.
    pub deadline: Option<Instant>,
}

impl Options {
    fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }
}

pub struct Publisher {
    pub services: Services,
    pub options: Options,
}

/// Whether a notice is about a commit to a table that no entry takes in.
pub fn is_unknown(jobs: &[SyncJob], notice: &Notice) -> bool {
    let mut tables = notice.spellings().filter_map(delta::table_of_commit).peekable();
    tables.peek().is_some() && tables.all(|root| SyncJob::closest(jobs, &root).is_none())
}

fn job_for_commit(jobs: &[SyncJob], file: &Location) -> Option<SyncJob> {
    SyncJob::closest(jobs, &delta::table_of_commit(file)?).filter(|job| job.publish == Publish::Commit)
}

impl Publisher {
    /// Publishes each table that has a commit among the notices, once. Gives a result for each notice.
    pub async fn on_notices(&self, jobs: &[SyncJob], notices: &[Notice]) -> (Report, Vec<Result<()>>) {
        let (mut tables, mut about) = (BTreeMap::new(), Vec::new());
        for notice in notices {
            let files = match notice.spellings().any(|file| job_for_commit(jobs, file).is_some()) {
                true => notice.locations(&*self.services.store).await,
                false => Ok(Vec::new()),
            };
            about.push(files.map(|files| {
                let found: Vec<_> = files.iter().filter_map(|file| job_for_commit(jobs, file)).collect();
                tables.extend(found.iter().map(|job| (job.location.clone(), job.clone())));
                found
            }));
        }
        let skipped = about.iter().filter(|found| found.as_ref().is_ok_and(Vec::is_empty)).count() as u64;
        let mut report = Report { skipped, ..Report::default() };
        self.publish(tables.into_values().collect(), false, &mut report).await;
        let result = |found: Result<Vec<SyncJob>>| {
            let found = found?;
            let failure =
                report.failures.iter().find(|failure| found.iter().any(|job| job.location == failure.location));
            failure.map_or(Ok(()), |failure| Err(failure.error.clone()))
        };
        let results = about.into_iter().map(result).collect();
        (report, results)
    }

    /// Publishes every table at or under the entries' locations, and deletes what has outlived its grace period.
    pub async fn sweep(&self, jobs: &[SyncJob]) -> Report {
        let (mut report, mut tables) = (Report::default(), BTreeMap::new());
        for job in jobs {
            match discover::tables(self, job).await {
                Ok(roots) if roots.is_empty() => report.empty_locations.push(job.location.to_string()),
                Ok(roots) => tables
                    .extend(roots.into_iter().filter_map(|root| Some((root.clone(), SyncJob::closest(jobs, &root)?)))),
                Err(error) => report.failures.push(Failure { location: job.location.clone(), error }),
            }
        }
        let mut tables: Vec<_> = tables.into_values().collect();
        if self.options.deadline.is_some() {
            // So that the same tables are not always the ones left over.
            tables.sort_by_cached_key(|_| self.services.clock.random());
        }
        self.publish(tables, true, &mut report).await;
        report
    }

    async fn publish(&self, tables: Vec<SyncJob>, tidies: bool, report: &mut Report) {
        let one = async |(turn, job): (usize, SyncJob)| {
            let result = match turn >= TABLES_AT_ONCE && self.options.is_late() {
                true => Err(run::out_of_time("before its turn").context(&job.location)),
                false => Run::new(self, &job).publish(tidies).await,
            };
            result.map_err(|error| Failure { location: job.location, error })
        };
        let mut results = stream::iter(tables).enumerate().map(one).buffer_unordered(TABLES_AT_ONCE).boxed_local();
        while let Some(result) = results.next().await {
            match result {
                Ok(synced) => report.tables.push(synced),
                Err(failure) => report.failures.push(failure),
            }
        }
        report.tables.sort_by(|a, b| a.location.cmp(&b.location));
        report.failures.sort_by(|a, b| a.location.cmp(&b.location));
    }
}

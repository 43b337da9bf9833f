//! Publishes tables as manifests and catalog entries.
mod aim;
mod copies;
mod discover;
mod entries;
mod folders;
mod index;
mod layout;
mod manifests;
mod native;
mod plan;
mod pointer;
mod report;
mod run;
mod state;
mod switch;
mod tidy;

use std::collections::BTreeMap;

pub use entries::{hand_over, published_from};
use futures::{StreamExt, stream};
use lakereflex_core::config::{Publish, SyncJob};
use lakereflex_core::iceberg::{Numbered, VERSION_HINT, numbered, table_of};
use lakereflex_core::{Failure, Location, Notice, Result, Services};
pub use report::{Mode, Report, Synced};
use run::Run;
use tokio::time::Instant;

use crate::iceberg::Told;
use crate::{delta, iceberg};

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

fn table_of_commit(file: &Location) -> Option<Location> {
    delta::table_of_commit(file)
        .or_else(|| table_of(file).filter(|_| numbered(file.name()).is_some() || file.name() == VERSION_HINT))
}

/// Whether a notice is about a commit to a table that no entry takes in.
pub fn is_unknown(jobs: &[SyncJob], notice: &Notice) -> bool {
    let mut tables = notice.spellings().filter_map(table_of_commit).peekable();
    tables.peek().is_some() && tables.all(|root| SyncJob::closest(jobs, &root).is_none())
}

fn job_for_commit(jobs: &[SyncJob], file: &Location) -> Option<SyncJob> {
    SyncJob::closest(jobs, &table_of_commit(file)?).filter(|job| job.publish == Publish::Commit)
}

impl Publisher {
    /// Publishes each table that has a commit among the notices, once. Gives a result for each notice.
    pub async fn on_notices(&self, jobs: &[SyncJob], notices: &[Notice]) -> (Report, Vec<Result<()>>) {
        let (mut tables, mut about) = (BTreeMap::<_, (_, Option<Location>)>::new(), Vec::new());
        for notice in notices {
            let files = match notice.spellings().any(|file| job_for_commit(jobs, file).is_some()) {
                true => notice.locations(&*self.services.store).await,
                false => Ok(Vec::new()),
            };
            about.push(files.map(|files| {
                let mut found = Vec::new();
                for (job, file) in files.into_iter().filter_map(|file| Some((job_for_commit(jobs, &file)?, file))) {
                    let (_, announced) = tables.entry(job.location.clone()).or_insert((job.clone(), None));
                    let is_of_catalog = matches!(numbered(file.name()), Some(Numbered::InCatalog(_)));
                    *announced = announced.take().max(is_of_catalog.then_some(file));
                    found.push(job);
                }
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
        self.sweep_some(jobs, jobs).await
    }

    /// The same for the `wanted` entries. A table still takes its settings from the closest of all `jobs`.
    pub async fn sweep_some(&self, jobs: &[SyncJob], wanted: &[SyncJob]) -> Report {
        let (mut report, mut tables) = (Report::default(), BTreeMap::new());
        for job in wanted {
            match discover::tables(self, job).await {
                Ok(roots) if roots.is_empty() => report.empty_locations.push(job.location.to_string()),
                Ok(roots) => tables
                    .extend(roots.into_iter().filter_map(|root| Some((root.clone(), SyncJob::closest(jobs, &root)?)))),
                Err(error) => report.failures.push(Failure { location: job.location.clone(), error }),
            }
        }
        let mut tables: Vec<_> = tables.into_values().map(|job| (job, None)).collect();
        if self.options.deadline.is_some() {
            // So that the same tables are not always the ones left over.
            tables.sort_by_cached_key(|_| self.services.clock.random());
        }
        self.publish(tables, true, &mut report).await;
        report
    }

    pub async fn publish_one(&self, job: &SyncJob, tidies: bool) -> Result<Synced> {
        Run::new(self, job).publish(None, tidies).await
    }

    /// Whether a table that failed was only met in a folder of tables, and is a metastore's to serve.
    async fn passes_over(&self, job: &SyncJob) -> bool {
        let (store, root) = (&*self.services.store, &job.location);
        job.is_one_of_many
            && !job.is_one_table()
            && matches!(iceberg::told(store, root).await, Ok(Told::InCatalog(_)))
            && matches!(delta::exists(store, root).await, Ok(false))
    }

    /// Each table comes with the newest metadata file of a catalog that an event was about.
    async fn publish(&self, tables: Vec<(SyncJob, Option<Location>)>, tidies: bool, report: &mut Report) {
        let one = async |(turn, (job, announced)): (usize, (SyncJob, Option<Location>))| {
            let result = match turn >= TABLES_AT_ONCE && self.options.is_late() {
                true => Err(run::out_of_time("before its turn").context(&job.location)),
                false => Run::new(self, &job).publish(announced.as_ref(), tidies).await,
            };
            let is_passed_over =
                result.as_ref().is_err_and(|error| !error.is_retryable()) && self.passes_over(&job).await;
            (job.location, result, is_passed_over)
        };
        let mut results = stream::iter(tables).enumerate().map(one).buffer_unordered(TABLES_AT_ONCE).boxed_local();
        while let Some((location, result, is_passed_over)) = results.next().await {
            match result {
                Ok(synced) => report.tables.push(synced),
                Err(_) if is_passed_over => report.passed_over.push(location.to_string()),
                Err(error) => report.failures.push(Failure { location, error }),
            }
        }
        report.passed_over.sort();
        report.tables.sort_by(|a, b| a.location.cmp(&b.location));
        report.failures.sort_by(|a, b| a.location.cmp(&b.location));
    }
}

//! The `classify` function's work on a batch of events.
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use lakereflex_core::config::CrawlJob;
use lakereflex_core::{Error, Location, Notice, Result};
use parking_lot::MutexGuard;

use crate::crawler::{Found, Memory};
use crate::known::Tables;
use crate::paths::is_hidden;
use crate::report::Report;
use crate::{Crawler, lakes};

/// How long a warm function trusts where the tables are.
pub const LIFETIME: Duration = Duration::from_secs(60);
const LOOKS_AT_ONCE: usize = 16;

/// Whether an event is about an object under no root.
pub fn is_unknown(jobs: &[CrawlJob], notice: &Notice) -> bool {
    !jobs.iter().any(|job| is_under(job, notice))
}

fn is_under(job: &CrawlJob, notice: &Notice) -> bool {
    notice.spellings().any(|object| object.relative_to(&job.root).is_some())
}

pub fn is_data(job: &CrawlJob, object: &Location) -> bool {
    object.relative_to(&job.root).is_some_and(|path| !is_hidden(path) && !job.excludes(path))
}

impl Crawler {
    pub(crate) fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock()
    }

    /// Read again if they are old, or if `suffice` says that they do not.
    pub(crate) async fn tables(&self, job: &CrawlJob, suffice: impl Fn(&Tables) -> bool) -> Result<Tables> {
        let now = self.services.clock.now();
        if let Some((_, tables)) =
            self.memory().by_root.get(&job.root).filter(|(read, tables)| *read + LIFETIME > now && suffice(tables))
        {
            return Ok(tables.clone());
        }
        let tables = Tables::read(&self.services, &self.options.database, job).await?;
        self.memory().by_root.insert(job.root.clone(), (now, tables.clone()));
        Ok(tables)
    }

    /// The objects that a notice may be about. A deleted one cannot be asked for its spelling.
    pub(crate) async fn objects(&self, notice: &Notice) -> Result<Vec<Location>> {
        if notice.is_gone {
            Ok(notice.spellings().cloned().collect())
        } else {
            notice.locations(&*self.services.store).await
        }
    }

    /// Classifies new objects, and creates or extends their tables. Gives a result for each notice.
    pub async fn classify_notices(&self, jobs: &[CrawlJob], notices: &[Notice]) -> (Report, Vec<Result<()>>) {
        let mut report = Report {
            skipped: notices.iter().filter(|notice| is_unknown(jobs, notice)).count() as u64,
            ..Report::default()
        };
        for job in jobs {
            if let Err(error) =
                self.classify_under(job, notices.iter().filter(|notice| is_under(job, notice)), &mut report).await
            {
                report.fail(&job.root, error);
            }
        }
        let results = notices.iter().map(|notice| report.result_for(notice.spellings())).collect();
        (report, results)
    }

    async fn classify_under(
        &self,
        job: &CrawlJob,
        notices: impl Iterator<Item = &Notice>,
        report: &mut Report,
    ) -> Result<()> {
        let mut found = Found::default();
        for notice in notices {
            let is_wanted = notice.spellings().any(|object| is_data(job, object));
            let objects = if is_wanted { self.objects(notice).await? } else { notice.spellings().cloned().collect() };
            objects.iter().for_each(|object| found.take(job, object, notice.size, "", report));
        }
        if found.objects.is_empty() && found.lakes.is_empty() {
            return Ok(());
        }
        let location = |key: &str| job.root.with_key(key);
        let suffice = |tables: &Tables| {
            found.lakes.is_empty()
                && found.objects.iter().all(|object| tables.holding(&location(&object.key)).is_some())
        };
        let tables = self.tables(job, suffice).await?;
        let loose: Vec<_> = found
            .objects
            .iter()
            .map(|object| location(&object.key))
            .filter(|object| tables.holding(object).is_none())
            .collect();
        found.lakes.extend(self.lakes_above(job, &loose).await?);
        found.narrow(job, &tables, report);
        found.shapes.classify(&self.services, job, &mut found.objects, report).await;
        if self.publish(job, &found, tables, false, report).await? {
            // The event for a first commit may have come just before the table was made.
            let late = Found { lakes: self.lakes_above(job, &loose).await?, ..Found::default() };
            let tables = self.tables(job, |_| false).await?;
            self.publish(job, &late, tables, false, report).await?;
        }
        Ok(())
    }

    /// A table with a log never lies in a `key=value` folder's place, so those are not looked at.
    async fn lakes_above(&self, job: &CrawlJob, objects: &[Location]) -> Result<BTreeMap<String, &'static str>> {
        let may_be_table = |folder: &Location| {
            folder.relative_to(&job.root).is_some() && (*folder == job.root || !folder.name().contains('='))
        };
        let folders: BTreeSet<_> = objects.iter().flat_map(Location::ancestors).filter(may_be_table).collect();
        let look = async |folder: Location| {
            Ok::<_, Error>(lakes::at(&*self.services.store, &folder).await?.map(|what| (folder.key().to_owned(), what)))
        };
        stream::iter(folders).map(look).buffered(LOOKS_AT_ONCE).try_filter_map(futures::future::ok).try_collect().await
    }
}

//! The `classify` and `partitions` functions' work on a batch of events.
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{MutexGuard, PoisonError};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use lakereflex_core::catalog::folder_of;
use lakereflex_core::catalog::{Catalog, Table, TableName};
use lakereflex_core::config::{Config, CrawlJob, PartitionsJob};
use lakereflex_core::{Error, Location, Notice, Result};

use crate::crawler::{Found, Memory};
use crate::known::{Owner, Tables};
use crate::partitions::Partitions;
use crate::paths::{is_hidden, place};
use crate::report::{Report, TableReport};
use crate::{Crawler, lakes};

/// How long a warm function trusts where the tables are.
const LIFETIME: Duration = Duration::from_secs(60);
const LOOKS_AT_ONCE: usize = 16;

/// Whether an event is about an object under no root.
pub fn is_unknown(jobs: &[CrawlJob], notice: &Notice) -> bool {
    !jobs.iter().any(|job| is_under(job, notice))
}

fn is_under(job: &CrawlJob, notice: &Notice) -> bool {
    notice.spellings().any(|object| object.relative_to(&job.root).is_some())
}

fn is_data(job: &CrawlJob, object: &Location) -> bool {
    object.relative_to(&job.root).is_some_and(|path| !is_hidden(path) && !job.excludes(path))
}

impl Crawler {
    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Read again if they are old, or if `suffice` says that they do not.
    async fn tables(&self, job: &CrawlJob, suffice: impl Fn(&Tables) -> bool) -> Result<Tables> {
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
    async fn objects(&self, notice: &Notice) -> Result<Vec<Location>> {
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

    fn named(&self, job: &PartitionsJob) -> TableName {
        TableName::parse(&job.table, &self.options.database)
    }

    /// A table that has partitions to keep, and its folder.
    async fn partitioned(&self, catalog: &dyn Catalog, name: &TableName) -> Result<(Table, Location)> {
        let refused = |cause| Error::config(format!("cannot keep the partitions of {name}: {cause}"));
        let table = catalog.table(name).await?.ok_or_else(|| refused("there is no such table"))?.value;
        match folder_of(&table.storage.location) {
            _ if crate::known::owner(&table) == Owner::Managed => {
                Err(refused("its partitions do not follow its folders"))
            }
            Some(folder) => Ok((table, folder)),
            None => Err(refused("its location is not on S3")),
        }
    }

    /// The folder of each table whose partitions are kept, of those that these objects may lie in.
    async fn kept_folders(
        &self,
        config: &Config,
        notices: &[Notice],
        report: &mut Report,
    ) -> Result<BTreeMap<String, (TableName, Location)>> {
        let (now, mut kept) = (self.services.clock.now(), Vec::new());
        for name in config.partitions.iter().map(|job| self.named(job)) {
            let known = self.memory().folders_by_name.get(&name).filter(|(read, _)| *read + LIFETIME > now).cloned();
            let read = match known {
                Some(known) => known,
                None => match self.partitioned(&*self.services.glue, &name).await {
                    Ok((_, folder)) => (now, folder),
                    Err(error) if error.is_retryable() => return Err(error),
                    // One wrong entry stops no other table.
                    Err(error) => {
                        report.fail(&Location::s3("", name.to_string()), error);
                        continue;
                    }
                },
            };
            kept.push((name.clone(), read.1.clone()));
            self.memory().folders_by_name.insert(name, read);
        }
        for job in &config.crawl {
            let objects: Vec<_> =
                notices.iter().flat_map(Notice::spellings).filter(|object| is_data(job, object)).collect();
            if !objects.is_empty() {
                let tables =
                    self.tables(job, |tables| objects.iter().all(|object| tables.holding(object).is_some())).await?;
                let holding = objects
                    .iter()
                    .filter_map(|object| tables.holding(object))
                    .filter(|known| known.owner >= Owner::Adopted);
                kept.extend(holding.map(|known| (self.name(&known.name), known.folder.clone())));
            }
        }
        Ok(kept.into_iter().map(|(name, folder)| (name.to_string(), (name, folder))).collect())
    }

    /// Adds and drops the partitions that objects came to or left. Gives a result for each notice.
    pub async fn follow_notices(&self, config: &Config, notices: &[Notice]) -> (Report, Vec<Result<()>>) {
        let mut report = Report::default();
        let kept = match self.kept_folders(config, notices, &mut report).await {
            Ok(kept) => kept,
            Err(error) => return (report, vec![Err(error); notices.len()]),
        };
        let is_in = |notice: &Notice, folder: &Location| {
            notice.spellings().any(|object| object.relative_to(folder).is_some_and(|path| !is_hidden(path)))
        };
        report.skipped =
            notices.iter().filter(|notice| !kept.values().any(|(_, folder)| is_in(notice, folder))).count() as u64;
        for (name, folder) in kept.values() {
            let own: Vec<_> = notices.iter().filter(|notice| is_in(notice, folder)).collect();
            if !own.is_empty()
                && let Err(error) = self.follow(name, &own, &mut report).await
            {
                *self.memory() = Memory::default();
                report.fail(folder, error);
            }
        }
        let results = notices.iter().map(|notice| report.result_for(notice.spellings())).collect();
        (report, results)
    }

    fn keeper<'a>(
        &'a self,
        catalog: &'a dyn Catalog,
        name: &'a TableName,
        table: &'a Table,
        folder: &Location,
    ) -> (Partitions<'a>, TableReport) {
        let partition_keys = table.partition_keys.iter().map(|key| key.name.clone()).collect();
        let own = TableReport {
            table: name.to_string(),
            location: folder.to_string(),
            partition_keys,
            ..TableReport::default()
        };
        (Partitions { store: &*self.services.store, catalog, name, table, dry_run: self.options.dry_run }, own)
    }

    async fn follow(&self, name: &TableName, notices: &[&Notice], report: &mut Report) -> Result<()> {
        let catalog = &*self.services.glue;
        let (table, folder) = self.partitioned(catalog, name).await?;
        let ((keeper, mut own), mut touched) = (self.keeper(catalog, name, &table, &folder), BTreeMap::new());
        for notice in notices.iter().filter(|_| !table.partition_keys.is_empty()) {
            own.objects += 1;
            for object in self.objects(notice).await? {
                match object.relative_to(&folder).map(|path| place(&table, &folder, path)) {
                    Some(Ok(place)) => *touched.entry(place).or_default() |= notice.is_gone,
                    Some(Err(cause)) if !notice.is_gone => report.problem(&object, &cause, || None),
                    _ => {}
                }
            }
        }
        keeper.follow(touched, &mut own).await?;
        report.tables.push(own);
        Ok(())
    }

    /// Adds and drops partitions of others' tables from a whole listing, as MSCK REPAIR TABLE would.
    pub async fn repair(&self, jobs: &[PartitionsJob], report: &mut Report) {
        for name in jobs.iter().map(|job| self.named(job)) {
            let repair = async {
                let is_embedded = self.services.embedded.table(&name).await?.is_some();
                let catalog = if is_embedded { &*self.services.embedded } else { &*self.services.glue };
                let (table, folder) = self.partitioned(catalog, &name).await?;
                let (keeper, mut own) = self.keeper(catalog, &name, &table, &folder);
                if !table.partition_keys.is_empty() {
                    keeper.repair(&folder, &mut own, report).await?;
                }
                Ok(own)
            };
            match repair.await {
                Ok(own) => report.tables.push(own),
                Err(error) => report.fail(&Location::s3("", name.to_string()), error),
            }
        }
    }
}

//! The `partitions` job: which tables it keeps, from events or from a whole listing.
use std::collections::BTreeMap;

use lakereflex_core::catalog::{Catalog, Table, TableName, folder_of};
use lakereflex_core::config::{Config, PartitionsJob};
use lakereflex_core::{Error, Location, Notice, Result};

use crate::Crawler;
use crate::crawler::Memory;
use crate::events::{LIFETIME, is_data};
use crate::known::Owner;
use crate::partitions::Partitions;
use crate::paths::{is_hidden, place};
use crate::report::{Report, TableReport};

impl Crawler {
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

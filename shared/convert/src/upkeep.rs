//! Keeps our Delta tables fast and small: compacts them, publishes that, and deletes what has outlived its retention.
use lakereflex_core::catalog::TableName;
use lakereflex_core::config::{Compaction, Publish, SyncJob, TableFormat, Target};
use lakereflex_core::{Error, Location, Result};
use lakereflex_tables::delta::{self, Compacted, Eagerness, Log};

use crate::receipt::locate;
use crate::{Converter, Failure, Ledger, Report, logged};

impl Converter {
    /// Compacts a Delta table. Another writer's is refused unless all who write to it `commit_conditionally`.
    pub async fn compact(
        &self,
        table: &Location,
        settings: &Compaction,
        entries: &[SyncJob],
        commit_conditionally: bool,
    ) -> Result<Compacted> {
        let store = &*self.services.store;
        if !delta::exists(store, table).await? {
            return Err(Error::config(format!("{table} is not a Delta table, and only those are compacted")));
        }
        match Ledger::read(store, table).await?.and_then(|ledger| ledger.value.published_as) {
            Some(name) => self.keep_up((table, &name), Some((settings, Eagerness::Asked)), entries).await,
            None if commit_conditionally || self.options.dry_run => {
                Log::new(&self.services, table).compact(settings, Eagerness::Asked, self.options.dry_run).await
            }
            None => Err(Error::config(format!("{table} has other writers, and its log does not show how they commit"))
                .with_hint(
                    "pass --writers-commit-conditionally if all of them do, as current delta-rs and delta_kernel do. \
                     Beside Spark's default log store for S3, or the one on DynamoDB, a commit could be lost",
                )),
        }
    }

    async fn keep_up(
        &self,
        (table, name): (&Location, &TableName),
        compaction: Option<(&Compaction, Eagerness)>,
        entries: &[SyncJob],
    ) -> Result<Compacted> {
        let mut log = Log::new(&self.services, table);
        let compacted = match compaction {
            Some((settings, eagerness)) => log.compact(settings, eagerness, self.options.dry_run).await,
            None => Ok(Compacted { location: table.to_string(), ..Compacted::default() }),
        };
        if self.options.dry_run {
            return compacted;
        }
        // Also after a failure, since a crash may have left a commit unpublished. No file goes that a manifest lists.
        logged::publish(&self.services, entries, (table, name), Publish::Schedule).await?;
        Ok(Compacted { files_deleted: log.maintain().await?, ..compacted? })
    }

    /// For one of a target's tables, with its children. A table that fails does not hold up the next.
    pub(crate) async fn keep_up_family(&self, target: &Target, root: &Location, report: &mut Report) {
        if target.format != TableFormat::Delta {
            return;
        }
        let store = &*self.services.store;
        let family = Ledger::read(store, root).await.map(|ledger| {
            let Some((ledger, stored)) =
                ledger.and_then(|ledger| Some((ledger.value.clone(), ledger.value.published_as?)))
            else {
                return Vec::new();
            };
            // The captures of a table whose sources have expired are known only from its ledger.
            let name =
                if target.has_captures() { stored } else { self.plain_name(&target.table_for(&Default::default()).1) };
            ledger.family(root, &name)
        });
        let family = family.map_err(|error| report.upkeep_failures.push(Failure { source: root.clone(), error }));
        for (prefix, name) in family.unwrap_or_default() {
            let (table, compaction) = (locate(root, &prefix), &target.compaction);
            // `sort_by` names the root's columns.
            let compaction = Compaction {
                sort_by: if prefix.is_empty() { compaction.sort_by.clone() } else { Vec::new() },
                ..*compaction
            };
            let kept = async {
                let compaction = target.compacts.then_some((&compaction, Eagerness::Unasked));
                match delta::exists(store, &table).await? {
                    true => self.keep_up((&table, &name), compaction, &target.sync).await,
                    false => Ok(Compacted::default()),
                }
            };
            match kept.await {
                Ok(kept) => report.compacted.extend((kept.files_merged + kept.files_deleted > 0).then_some(kept)),
                Err(error) => report.upkeep_failures.push(Failure { source: table, error }),
            }
        }
    }
}

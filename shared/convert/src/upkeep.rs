//! Keeps our tables whole, fast and small: finishes what crashes left, folds numbers, compacts, and deletes what
//! nothing needs.
use std::collections::HashSet;
use std::time::Duration;

use lakereflex_core::catalog::TableName;
use lakereflex_core::config::{Compaction, ConvertJob, Publish, TableFormat, Target};
use lakereflex_core::state::STATE_FOLDER;
use lakereflex_core::store::{ABANDONED_AFTER, abandon_uploads};
use lakereflex_core::{Error, Location, Notice, Result};
use lakereflex_schema::number_folds;
use lakereflex_tables::delta::{self, Log};
use lakereflex_tables::rewrite::{self, Compacted, Eagerness};

use crate::existing::Existing;
use crate::receipts::Receipts;
use crate::{Converter, Failure, Ledger, Named, Report, logged};

/// Of plain Parquet, unasked. Queries fail for as long as it takes to switch them.
const MAX_FILES_TO_FOLD: u64 = 10_000;

impl Converter {
    pub async fn compact(&self, named: &Named) -> Result<Compacted> {
        let table = named.open(self).await?;
        if table.ledger.is_foreign() {
            return Err(Error::config(format!(
                "match_catalog made {}, and its entry is not ours to switch",
                table.root
            )));
        }
        let compact = async |table: &Existing| {
            self.compact_and_tidy(table, table.ledger.published_as.as_ref(), Some(Eagerness::Asked)).await
        };
        let mut report = compact(&table).await?;
        for child in table.children().await? {
            report.children.push(compact(&child).await?);
        }
        Ok(report)
    }

    /// A Delta table that `convert` did not make is refused unless all who write to it `commit_conditionally`.
    pub async fn compact_others(
        &self,
        table: &Location,
        settings: &Compaction,
        commit_conditionally: bool,
    ) -> Result<Compacted> {
        if !delta::exists(&*self.services.store, table).await? {
            return Err(Error::config(format!(
                "{table} is neither a converted table nor a Delta table, and only those are compacted"
            )));
        }
        if !commit_conditionally && !self.options.dry_run {
            return Err(Error::config(format!("{table} has other writers, and its log does not show how they commit"))
                .with_hint(
                    "pass --writers-commit-conditionally if all of them do, as current delta-rs and delta_kernel do. \
                 Beside Spark's default log store for S3, or the one on DynamoDB, a commit could be lost",
                ));
        }
        Log::new(&self.services, table).compact(settings, Eagerness::Asked, self.options.dry_run).await
    }

    /// `name` is that of a Delta table. With no `eagerness`, nothing is merged.
    async fn compact_and_tidy(
        &self,
        table: &Existing<'_>,
        name: Option<&TableName>,
        eagerness: Option<Eagerness>,
    ) -> Result<Compacted> {
        let (dry_run, nothing) =
            (self.options.dry_run, Compacted { location: table.root.to_string(), ..Compacted::default() });
        let compacted = match (eagerness, name) {
            (Some(eagerness), Some(_)) => table.log().compact(&table.settings(), eagerness, dry_run).await,
            (Some(eagerness), None) => table.compact_plain(&self.options.database, eagerness, dry_run).await,
            (None, Some(_)) => Ok(nothing),
            (None, None) => table.settle_plans().await.map(|_| nothing),
        };
        if dry_run {
            return compacted;
        }
        // Also after a failure, since a crash may have left a commit unpublished. No file goes that a manifest lists.
        let deleted = match name {
            Some(name) => {
                logged::publish(&self.services, &table.target.sync, (&table.root, name), Publish::Schedule).await?;
                table.log().maintain().await?
            }
            None => table.clear_staging(Some(ABANDONED_AFTER)).await?,
        };
        let is_ours = |key: &str| rewrite::is_ours(key) || key.contains(STATE_FOLDER);
        Ok(Compacted {
            files_deleted: deleted + abandon_uploads(&self.services, &table.root, is_ours).await?,
            ..compacted?
        })
    }

    /// Finishes the conversions that a crash cut short, among the receipts written `since` a time, and keeps a table up.
    pub async fn keep_up(&self, jobs: &[ConvertJob], named: &Named, since: Duration) -> Report {
        let receipts = Receipts { services: &self.services, table: &named.root, target: &named.target };
        let (failures, left) = receipts.settle_others(&[], &HashSet::new(), since).await;
        let notices: Vec<_> = left.into_iter().map(Notice::created).collect();
        let mut report = self.on_notices(jobs, &notices).await.0;
        let bad = report.bad_sources();
        report.failures.extend(if bad.is_empty() {
            failures
        } else {
            receipts.settle_others(&[], &bad, since).await.0
        });
        self.keep_up_family(&named.target, &named.root, &mut report).await;
        report
    }

    /// For one of a target's tables, with its children. A table that fails does not hold up the next.
    pub(crate) async fn keep_up_family(&self, target: &Target, root: &Location, report: &mut Report) {
        let (mut failures, ledger) = (Vec::new(), Ledger::read(&*self.services.store, root).await);
        let ledger =
            ledger.map_err(|error| failures.push((root.clone(), error))).ok().flatten().map(|ledger| ledger.value);
        if let Some(ledger) = ledger.filter(|ledger| ledger.moved_to.is_none()) {
            // The captures of a table whose sources have expired are known only from its ledger.
            let in_config = || self.plain_name(&target.table_for(&Default::default()).1);
            let name =
                ledger.published_as.clone().map(|stored| if target.has_captures() { stored } else { in_config() });
            let children =
                ledger.children.iter().map(|child| (child.location(root), name.as_ref().map(|name| child.name(name))));
            for (table, name) in children.chain([(root.clone(), name.clone())]) {
                let errors = match Existing::read(&self.services, target, table.clone()).await {
                    Ok(Some(existing)) => self.keep_up_one(&existing, name.as_ref(), report).await,
                    read => Vec::from_iter(read.err()),
                };
                failures.extend(errors.into_iter().map(|error| (table.clone(), error)));
            }
        }
        self.note_failure(root, failures.last().map(|(_, error)| error)).await;
        report.upkeep_failures.extend(failures.into_iter().map(|(source, error)| Failure { source, error }));
    }

    /// Gives what failed. A Delta table is folded last, when it has the fewest files. A plain one is folded first,
    /// since that would cut a compaction's grace period short.
    async fn keep_up_one(&self, table: &Existing<'_>, name: Option<&TableName>, report: &mut Report) -> Vec<Error> {
        let (mut errors, named) = (Vec::new(), |error: Error| error.context(&table.root));
        errors.extend(
            if table.is_delta() { table.finish_retype().await } else { self.fold(table, report).await }
                .map_err(named)
                .err(),
        );
        let eagerness = (table.target.compacts && !table.ledger.is_foreign()).then_some(Eagerness::Unasked);
        match self.compact_and_tidy(table, name, eagerness).await {
            Ok(kept) => {
                let is_unseen = |name: &String| {
                    kept.files_merged > 0
                        && table.ledger.columns.iter().all(|column| !column.name.eq_ignore_ascii_case(name))
                };
                let unseen = table.settings().sort_by.into_iter().filter(is_unseen);
                report
                    .unseen_fields
                    .extend(unseen.map(|name| format!("sort_by: {} has no column `{name}` yet", table.root)));
                report.compacted.extend((kept.files_merged + kept.files_deleted > 0).then_some(kept));
            }
            Err(error) => errors.push(error),
        }
        if table.is_delta() {
            errors.extend(self.fold(table, report).await.map_err(named).err());
        }
        errors
    }

    async fn fold(&self, table: &Existing<'_>, report: &mut Report) -> Result<()> {
        table.finish_retype().await?;
        let folds = number_folds(&table.ledger.once_retyped().columns);
        if folds.is_empty() || !table.target.folds || table.ledger.is_foreign() {
            return Ok(());
        }
        let planned = table.describe(&folds).await?;
        if !table.is_delta() && (planned.bytes > table.target.fold_limit || planned.files > MAX_FILES_TO_FOLD) {
            report.waiting_to_fold.push(planned);
            return Ok(());
        }
        let done = table.retype(&|ledger| Ok(number_folds(&ledger.columns)), &self.options.database, false).await?;
        report.folded.extend((!done.columns.is_empty()).then_some(done));
        Ok(())
    }

    /// So that what a run has added shows at once, also in a partition that is being compacted.
    pub(crate) async fn show_late_arrivals(&self, jobs: &[ConvertJob], report: &mut Report) {
        let changed = report.tables.iter().filter(|table| table.counts.objects > 0 && !self.options.dry_run);
        for named in changed.filter_map(|table| Named::in_jobs(jobs, &Location::parse(&table.location).ok()?)) {
            let settle = async {
                if named.target.format == TableFormat::Parquet
                    && let Some(root) = Existing::read(&self.services, &named.target, named.root.clone()).await?
                {
                    for table in root.children().await?.iter().chain([&root]) {
                        table.settle_plans().await?;
                    }
                }
                Ok(())
            };
            report
                .upkeep_failures
                .extend(settle.await.err().map(|error| Failure { source: named.root.clone(), error }));
        }
    }
}

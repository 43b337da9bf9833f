//! Tables in Delta's format: a source's files count once a commit lists them, and `sync` shows them to engines.
use std::collections::{BTreeMap, HashMap};

use futures::{StreamExt, TryStreamExt, stream};
use lakereflex_core::catalog::TableName;
use lakereflex_core::config::{Publish, SyncJob, Target};
use lakereflex_core::{Location, Result, Services};
use lakereflex_tables::delta::{self, Load, Log};
use lakereflex_tables::rewrite::NewFile;
use lakereflex_tables::{Head, Options, Publisher};
use parking_lot::{Mutex, MutexGuard};

use crate::Ledger;
use crate::receipt::{Logged, Output, Superseded, locate, split_prefix};
use crate::sources::SOURCES_AT_ONCE;
use crate::table::made_anew;

/// The newest version seen of a table and of each child, by their prefixes in receipts.
#[derive(Default)]
pub struct Heads(Mutex<HashMap<String, Head>>);

/// One generation of a source, with all its files in place.
pub struct Uploaded<'a> {
    pub source: &'a str,
    pub output: &'a Output,
    pub superseded: &'a [Superseded],
    /// By their names in the receipt. The footers of any others are read.
    pub files: &'a HashMap<String, NewFile>,
}

/// The logs of a table and its children.
pub struct Logs<'a> {
    pub services: &'a Services,
    pub table: &'a Location,
    pub heads: &'a Heads,
    pub target: &'a Target,
}

impl Logs<'_> {
    fn heads(&self) -> MutexGuard<'_, HashMap<String, Head>> {
        self.heads.0.lock()
    }

    async fn read(&self, prefix: &str) -> Result<Log<'_>> {
        let known = self.heads().remove(prefix);
        let log = Log::read(self.services, &locate(self.table, prefix), known).await?;
        self.heads().extend(log.head.clone().map(|head| (prefix.to_owned(), head)));
        Ok(log)
    }

    /// For a claim: the version that each of these tables' next commit will have.
    pub async fn next_versions(&self, prefixes: Vec<String>) -> Result<BTreeMap<String, u64>> {
        let next =
            async |prefix: String| self.read(&prefix).await.map(|log| log.next_version()).map(|next| (prefix, next));
        stream::iter(prefixes).map(next).buffered(SOURCES_AT_ONCE).try_collect().await
    }

    /// One commit for each table. The root's comes last, so that a row's children are there when it is.
    pub async fn commit(&self, sources: &[Uploaded<'_>]) -> Result<()> {
        let mut by_table = BTreeMap::<&str, Vec<Load>>::from([("", Vec::new())]);
        for source in sources {
            for (prefix, load) in self.loads(source).await? {
                by_table.entry(prefix).or_default().push(load);
            }
        }
        // All are checked first, so that no child goes ahead of a root that is refused.
        let (retention, mut checked) = (self.target.retention, Vec::new());
        for (prefix, loads) in by_table {
            let ledger =
                Ledger::read(&*self.services.store, &locate(self.table, prefix)).await?.ok_or_else(made_anew)?.value;
            let is_unfit = |source: &Uploaded| {
                source.output.epoch(prefix) != ledger.epoch
                    && source.output.new_data_files().any(|file| split_prefix(file).0 == prefix)
            };
            if ledger.retyping.is_some() || sources.iter().any(is_unfit) {
                return Err(made_anew());
            }
            let log = self.read(prefix).await?;
            log.check(&ledger.in_log(retention), &loads)?;
            checked.push((log, ledger, loads));
        }
        for (mut log, ledger, loads) in checked.into_iter().rev() {
            log.commit(&ledger.in_log(retention), loads, &self.target.compaction).await?;
        }
        Ok(())
    }

    /// Whether the root has a generation, and so every child too.
    pub async fn has(&self, source: &str, logged: &Logged) -> Result<bool> {
        self.read("").await?.has(&logged.tag(source), logged.first_versions.get("").copied().unwrap_or(0)).await
    }

    async fn loads<'s>(&self, source: &Uploaded<'s>) -> Result<BTreeMap<&'s str, Load>> {
        let (mut loads, output) = (BTreeMap::new(), source.output);
        let Some(logged) = &output.logged else { return Err(made_anew()) };
        let new = |prefix: &str| Load {
            tag: logged.tag(source.source),
            // A table that the claim does not know gets no rows, so committing twice does no harm.
            first_version: logged.first_versions.get(prefix).copied().unwrap_or(u64::MAX),
            files: Vec::new(),
            replaced: Vec::new(),
        };
        for name in output.new_data_files() {
            let (prefix, path) = split_prefix(name);
            let file = match source.files.get(name) {
                Some(file) => file.clone(),
                None => NewFile::read(&self.services.store, &locate(self.table, prefix), path.to_owned()).await?,
            };
            loads.entry(prefix).or_insert_with(|| new(prefix)).files.push(file);
        }
        for name in source.superseded.iter().flat_map(|earlier| earlier.output.data_files_not_in(output)) {
            let (prefix, path) = split_prefix(name);
            loads.entry(prefix).or_insert_with(|| new(prefix)).replaced.push(path.to_owned());
        }
        Ok(loads)
    }

    /// Publishes those of the table and its children that have a log.
    pub async fn publish(&self, name: &TableName, ledger: &Ledger) -> Result<()> {
        for (prefix, name) in ledger.family(self.table, name) {
            let (table, is_known) = (locate(self.table, &prefix), self.heads().contains_key(&prefix));
            if is_known || delta::exists(&*self.services.store, &table).await? {
                publish(self.services, &self.target.sync, (&table, &name), Publish::Commit).await?;
            }
        }
        Ok(())
    }
}

/// Under the settings of the `[[sync]]` entry that covers the table, if there is one. `occasion` is a commit, or a sweep.
pub async fn publish(
    services: &Services,
    entries: &[SyncJob],
    (table, name): (&Location, &TableName),
    occasion: Publish,
) -> Result<()> {
    let job = SyncJob::closest(entries, table).unwrap_or_else(|| SyncJob::at(table));
    if job.publish == Publish::Schedule && occasion == Publish::Commit {
        return Ok(());
    }
    let job = SyncJob { table: Some(name.table.clone()), native: job.omit_columns.is_empty(), ..job };
    let options = Options { database: name.database.clone(), ..Options::default() };
    Publisher { services: services.clone(), options }.publish_one(&job, occasion == Publish::Schedule).await.map(drop)
}

//! The catalog's tables for one Delta table, and the parameters that say what they show.
use futures::future::try_join_all;
use lakereflex_core::catalog::register::{change_table, mirror};
use lakereflex_core::catalog::{Column, Format, Parameters, Storage, Table, TableName};
use lakereflex_core::state::Stored;
use lakereflex_core::{Error, Kind, Location, Result};
use lakereflex_schema::names;
use serde::{Deserialize, Serialize};

use super::layout::Layout;
use super::run::Run;
use crate::delta::{self, Head};

const SOURCE: &str = "lakereflex.sync.source";
const ID: &str = "lakereflex.sync.id";
const VERSION: &str = "lakereflex.sync.version";
const SWITCHING_TO: &str = "lakereflex.sync.switching_to";
const STALE: &str = "lakereflex.sync.stale";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    Spectrum,
    Athena,
    /// Reads the log itself, so it has no version and is never stale.
    Native,
}

pub struct Entry<'a> {
    run: &'a Run<'a>,
    pub engine: Engine,
    pub name: TableName,
    /// As the run found it.
    found: Option<Stored<Table>>,
}

fn parameters<const N: usize>(pairs: [(&str, &str); N]) -> Parameters {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

pub fn wanted(run: &Run) -> Vec<(Engine, TableName)> {
    let job = run.job;
    let stem = names::safe(job.table.as_deref().unwrap_or(job.location.name()));
    let all = [
        (job.spectrum, Engine::Spectrum, "_spectrum"),
        (job.athena, Engine::Athena, "_athena"),
        (job.native, Engine::Native, ""),
    ];
    let name = |suffix| TableName { database: run.options.database.clone(), table: format!("{stem}{suffix}") };
    all.into_iter().filter(|(is_on, ..)| *is_on).map(|(_, engine, suffix)| (engine, name(suffix))).collect()
}

/// The wanted tables, and those under earlier names, which read the same manifests and so must follow them.
pub async fn read_all<'a>(run: &'a Run<'a>, readers: &[(Engine, TableName)]) -> Result<Vec<Entry<'a>>> {
    let wanted = wanted(run);
    let earlier = readers
        .iter()
        .filter(|reader| !wanted.contains(reader) && wanted.iter().any(|(engine, _)| *engine == reader.0));
    let read = |(engine, name): &(Engine, TableName)| Entry::read(run, *engine, name.clone());
    let mut entries = try_join_all(wanted.iter().map(read)).await?;
    for reader in earlier {
        match read(reader).await {
            Ok(entry) => entries.extend(entry.table().is_some().then_some(entry)),
            // The name has gone to another table, or lies in a database that this run has no rights in.
            Err(error) if matches!(error.kind(), Kind::Config | Kind::Denied) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(entries)
}

/// The entries that read our manifests, in one order whichever of them a run was asked for.
pub fn readers(entries: &[Entry]) -> Vec<(Engine, TableName)> {
    let readers = entries.iter().filter(|entry| entry.engine != Engine::Native);
    let mut readers: Vec<_> = readers.map(|entry| (entry.engine, entry.name.clone())).collect();
    readers.sort_by_key(|(_, name)| name.to_string());
    readers
}

/// The Delta table that a catalog's table was made for.
pub fn source(table: &Table) -> Option<Location> {
    Location::parse(table.parameters.get(SOURCE).filter(|_| table.parameters.contains_key(VERSION))?).ok()
}

/// Says in one of our tables why it no longer follows the log, unless it has moved on from `version`.
pub async fn mark_stale(run: &Run<'_>, name: &TableName, version: Option<u64>, why: &str) -> Result<()> {
    let plan = async |present: Option<&Table>| {
        let mut next =
            present.filter(|table| table.parameters.get(SOURCE) == Some(&run.job.location.to_string())).cloned();
        next.take_if(|table| {
            let has_moved_on =
                version.is_some() && table.parameters.get(VERSION).and_then(|text| text.parse().ok()) > version;
            has_moved_on || table.parameters.contains_key("table_type")
        });
        next.iter_mut().for_each(|table| table.parameters.extend(parameters([(STALE, why)])));
        Ok(next)
    };
    change_table(run.catalog(), &*run.services.clock, name, None, plan).await
}

impl<'a> Entry<'a> {
    async fn read(run: &'a Run<'a>, engine: Engine, name: TableName) -> Result<Self> {
        let entry = Self { run, engine, found: run.catalog().table(&name).await?, name };
        entry.check_ours(entry.table()).await.map(|()| entry)
    }

    pub fn table(&self) -> Option<&Table> {
        self.found.as_ref().map(|found| &found.value)
    }

    fn parameter(&self, key: &str) -> Option<&str> {
        self.table()?.parameters.get(key).map(String::as_str)
    }

    pub fn version(&self) -> Option<u64> {
        self.parameter(VERSION)?.parse().ok()
    }

    /// An entry is ours to change only if we made it, for this table or for one that is gone.
    async fn check_ours(&self, present: Option<&Table>) -> Result<()> {
        let (name, root) = (&self.name, &self.run.job.location);
        let cause = match present.map(|table| table.parameters.get(SOURCE)) {
            Some(None) => format!("the table {name} exists, and lakereflex did not create it for a Delta table"),
            Some(Some(other))
                if *other != root.to_string() && delta::exists(self.run.store(), &Location::parse(other)?).await? =>
            {
                format!("the table {name} exists for {other}")
            }
            _ => return Ok(()),
        };
        Err(Error::config(cause).context(root).with_hint("choose another table name or database"))
    }

    /// Whether it shows just this version, from our folders.
    pub fn shows(&self, head: &Head) -> bool {
        let folders = &self.run.folders;
        let folder = if self.engine == Engine::Spectrum { &folders.spectrum } else { &folders.symlinks };
        self.parameter(ID) == Some(head.id())
            && self.version() == Some(head.version())
            && self.parameter(SWITCHING_TO).is_none()
            && self.table().is_some_and(|table| table.storage.location.starts_with(&folder.to_string()))
    }

    /// The folder that held its manifests, if that is not this run's.
    pub fn other_folder(&self) -> Option<&str> {
        let location = &self.table()?.storage.location;
        let (folder, _) =
            location.rsplit_once("_symlink_format_manifest/").or(location.rsplit_once("_lakereflex/sync/"))?;
        (folder != self.run.job.manifests.to_string()).then_some(folder)
    }

    pub fn is_stale(&self) -> bool {
        self.parameter(STALE).is_some()
    }

    pub fn has(&self, definition: &Table) -> bool {
        self.table().is_some_and(|present| mirror::table(definition, Some(present)) == *present)
    }

    pub fn has_other_keys(&self, definition: &Table) -> bool {
        let keys = |table: &Table| -> Vec<_> {
            table.partition_keys.iter().map(|key| Column { comment: None, ..key.clone() }).collect()
        };
        self.table().is_some_and(|present| keys(present) != keys(definition))
    }

    pub fn definition(&self, layout: &Layout, location: &Location) -> Table {
        let (source, location) = (self.run.job.location.to_string(), location.to_string());
        let (format, kind) = match self.engine {
            Engine::Spectrum => (Format::parquet(), parameters([("classification", "parquet")])),
            Engine::Athena => (Format::symlinks(), parameters([("classification", "parquet")])),
            Engine::Native => (
                native_format(&location),
                parameters([("table_type", "DELTA"), ("spark.sql.sources.provider", "delta")]),
            ),
        };
        Table {
            storage: Storage { location, columns: layout.catalog_columns(), format, ..Storage::default() },
            partition_keys: layout.catalog_keys(),
            parameters: kind.into_iter().chain(parameters([("EXTERNAL", "TRUE"), (SOURCE, &source)])).collect(),
            ..Table::default()
        }
    }

    async fn change(&self, read: Option<Stored<Table>>, plan: impl Fn(Option<&Table>) -> Result<Table>) -> Result<()> {
        let checked = async |present: Option<&Table>| {
            self.check_ours(present).await?;
            plan(present).map(Some)
        };
        change_table(self.run.catalog(), &*self.run.services.clock, &self.name, read, checked).await
    }

    /// Shows that partitions are switching. Without a definition, the columns stay as they are.
    pub async fn begin(&mut self, definition: Option<&Table>, head: &Head) -> Result<()> {
        let read = self.found.take();
        let plan = |present: Option<&Table>| {
            let mut next = definition
                .map(|ours| mirror::table(ours, present))
                .or(present.cloned())
                .ok_or_else(|| self.dropped())?;
            next.parameters.insert(SWITCHING_TO.to_owned(), head.version().to_string());
            Ok(next)
        };
        self.change(read, plan).await
    }

    /// Stores the version, which is the last write of a switch.
    pub async fn finish(&mut self, definition: &Table, head: &Head) -> Result<()> {
        let read = self.found.take();
        let plan = |present: Option<&Table>| {
            let mut next = mirror::table(definition, present);
            if self.engine == Engine::Native {
                return Ok(next);
            }
            if present.is_none() && !definition.partition_keys.is_empty() {
                return Err(self.dropped());
            }
            next.parameters.retain(|key, _| key != SWITCHING_TO && key != STALE);
            next.parameters.extend(parameters([(ID, head.id()), (VERSION, &head.version().to_string())]));
            Ok(next)
        };
        self.change(read, plan).await
    }

    fn dropped(&self) -> Error {
        Error::new(Kind::Conflict, format!("the table {} was dropped during the run", self.name))
    }
}

/// As Spark registers a Delta table. Readers take only the `path` from it.
fn native_format(location: &str) -> Format {
    Format {
        input: "org.apache.hadoop.mapred.SequenceFileInputFormat".to_owned(),
        output: "org.apache.hadoop.hive.ql.io.HiveSequenceFileOutputFormat".to_owned(),
        serde: "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe".to_owned(),
        serde_parameters: parameters([("serialization.format", "1"), ("path", location)]),
    }
}

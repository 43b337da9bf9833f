//! The catalog's tables for one Delta or Iceberg table, and the parameters that say what they show.
use futures::future::try_join_all;
use lakereflex_core::catalog::register::{change_table, mirror};
use lakereflex_core::catalog::{Column, Format, Parameters, Storage, Table, TableName};
use lakereflex_core::state::Stored;
use lakereflex_core::{Error, Kind, Location, Result};
use lakereflex_schema::names;
use serde::{Deserialize, Serialize};

use super::layout::Layout;
use super::native;
use super::run::Run;
use crate::Head;
use crate::head::Mark;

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

pub fn parameters<const N: usize>(pairs: [(&str, &str); N]) -> Parameters {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

pub fn wanted(run: &Run) -> Vec<(Engine, TableName)> {
    let job = run.job;
    let in_glue = job.glue_table.as_deref().and_then(|name| name.rsplit('.').next());
    let stem = names::safe(job.table.as_deref().or(in_glue).unwrap_or(job.location.name()));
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

/// The Delta or Iceberg table that a catalog's table was made for.
pub fn published_from(table: &Table) -> Option<Location> {
    Location::parse(table.parameters.get(SOURCE)?).ok()
}

/// One of our entries, as the table at `to` may take it over.
pub fn hand_over(table: &Table, to: &Location) -> Table {
    let mut next = table.clone();
    next.parameters.insert(SOURCE.to_owned(), to.to_string());
    next
}

/// The same as `published_from`, for one that reads our manifests.
pub fn source(table: &Table) -> Option<Location> {
    published_from(table).filter(|_| table.parameters.contains_key(VERSION))
}

/// Says in one of our tables why it no longer follows the log, unless it has moved on from the versions `shown`.
pub async fn mark_stale(run: &Run<'_>, name: &TableName, shown: &[u64], why: &str) -> Result<()> {
    let plan = async |present: Option<&Table>| {
        let mut next =
            present.filter(|table| table.parameters.get(SOURCE) == Some(&run.job.location.to_string())).cloned();
        next.take_if(|table| {
            let version = table.parameters.get(VERSION).and_then(|text| text.parse().ok());
            let has_moved_on = !shown.is_empty() && version.is_some_and(|version| !shown.contains(&version));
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
        let is_followed = |table| engine == Engine::Native && native::was_committed_to(table, &run.job.location);
        entry.check_ours(entry.table().filter(|table| !is_followed(*table))).await.map(|()| entry)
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
            Some(None) => format!("the table {name} exists, and lakereflex did not create it for this table"),
            Some(Some(other))
                if *other != root.to_string() && crate::exists(self.run.store(), &Location::parse(other)?).await? =>
            {
                format!("the table {name} exists for {other}")
            }
            _ => return Ok(()),
        };
        Err(Error::config(cause).context(root).with_hint("choose another table name or database"))
    }

    /// Whether it shows just this version, from our folders.
    pub fn shows(&self, mark: &Mark) -> bool {
        let folders = &self.run.folders;
        let folder = if self.engine == Engine::Spectrum { &folders.spectrum } else { &folders.symlinks };
        self.parameter(ID) == Some(mark.id())
            && self.version() == Some(mark.version())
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

    /// Of an entry that reads manifests.
    pub fn definition(&self, layout: &Layout, location: &Location) -> Table {
        let format = if self.engine == Engine::Spectrum { Format::parquet() } else { Format::symlinks() };
        self.marked(Table {
            storage: Storage {
                location: location.to_string(),
                columns: layout.catalog_columns(),
                format,
                ..Storage::default()
            },
            partition_keys: layout.catalog_keys(),
            parameters: parameters([("classification", "parquet")]),
            ..Table::default()
        })
    }

    fn marked(&self, mut table: Table) -> Table {
        table.parameters.extend(parameters([("EXTERNAL", "TRUE"), (SOURCE, &self.run.job.location.to_string())]));
        table
    }

    fn as_native(&self, head: &Head, layout: &Layout, present: Option<&Table>) -> Result<Table> {
        native::entry(head, &self.marked(native::definition(head, layout)), present)
    }

    /// Whether a native entry needs no change.
    pub fn is_native_of(&self, head: &Head, layout: &Layout) -> bool {
        self.as_native(head, layout, self.table()).is_ok_and(|next| Some(&next) == self.table())
    }

    pub async fn keep_native(&mut self, head: &Head, layout: &Layout) -> Result<()> {
        if self.is_native_of(head, layout) {
            return Ok(());
        }
        let read = self.found.take();
        self.change(read, |present| self.as_native(head, layout, present)).await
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
            if present.is_none() && !definition.partition_keys.is_empty() {
                return Err(self.dropped());
            }
            next.parameters.retain(|key, _| key != SWITCHING_TO && key != STALE);
            next.parameters.extend(parameters([(ID, head.mark.id()), (VERSION, &head.version().to_string())]));
            Ok(next)
        };
        self.change(read, plan).await
    }

    fn dropped(&self) -> Error {
        Error::new(Kind::Conflict, format!("the table {} was dropped during the run", self.name))
    }
}

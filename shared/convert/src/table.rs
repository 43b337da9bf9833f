//! One target table: agreeing its ledger, and keeping the catalog up with it.
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::{TryStreamExt, future};
use lakereflex_core::catalog::{self, TableName, register};
use lakereflex_core::config::{ShapeSettings, TableFormat, Target};
use lakereflex_core::state::{self, Stored};
use lakereflex_core::store::Opened;
use lakereflex_core::{Error, Kind, Location, Result, Services, blocking, digest};

use lakereflex_shred::Shape;
use lakereflex_tables::{delta, published_from};

use crate::Ledger;
use crate::existing::Existing;
use crate::foreign::Foreign;
use crate::logged::{Heads, Logs};
use crate::receipt::prefix_of;
use crate::receipts::Receipts;

const MAX_REMEMBERED_PARTITIONS: usize = 50_000;

/// What this process has seen of a table, which lets a warm function skip the ledger and the catalog.
///
/// A ledger only grows, so an old one still gives right files for the records that it covers.
#[derive(Default)]
pub struct Memory {
    ledger: Option<Stored<Arc<Ledger>>>,
    /// The revision that the catalog is known to hold at least.
    table_revision: u64,
    partition_revisions: HashMap<Vec<String>, u64>,
    pub children: HashMap<String, Memory>,
    heads: Heads,
}

pub struct Table<'a> {
    pub services: &'a Services,
    pub target: &'a Target,
    /// Before any number that the ledger adds.
    pub plain_name: TableName,
    pub location: Location,
    pub memory: Memory,
    pub shape: Arc<Shape>,
    /// Of a child table, the id of its root.
    pub parent: Option<String>,
    /// With match_catalog, as the round found it.
    pub foreign: Option<Foreign>,
    pub dry_run: bool,
}

pub fn made_anew() -> Error {
    Error::new(Kind::Conflict, "the table was deleted, retyped or made anew meanwhile")
}

/// Names the settings that choose a table's rows and fields, which can change under objects that are converted.
pub fn selection(shape: &ShapeSettings) -> Option<String> {
    let texts: Vec<_> =
        shape.filter.iter().chain(shape.select.iter().flatten()).chain(&shape.drop).map(|own| &*own.text).collect();
    (!texts.is_empty()).then(|| digest(texts.join("\n").as_bytes()))
}

pub fn filter_digest(shape: &ShapeSettings) -> Option<String> {
    shape.filter.as_ref().map(|filter| digest(filter.text.as_bytes()))
}

impl Table<'_> {
    pub fn name(&self, ledger: &Ledger) -> TableName {
        let TableName { database, table } = self.plain_name.clone();
        TableName {
            database,
            table: if ledger.namesakes == 0 { table } else { format!("{table}_{}", ledger.namesakes + 1) },
        }
    }

    pub fn published_as(&self, ledger: &Ledger) -> Option<TableName> {
        self.logs().map(|_| self.name(ledger))
    }

    /// Of a Delta table.
    pub fn logs(&self) -> Option<Logs<'_>> {
        let (services, heads, target) = (self.services, &self.memory.heads, self.target);
        (self.target.format == TableFormat::Delta).then_some(Logs { services, table: &self.location, heads, target })
    }

    /// For a mistake in its target's settings.
    pub fn blame(&self, error: Error) -> Error {
        match &self.target.line {
            Some(line) => error.context(format!("the target in {line} of the config")),
            None => error,
        }
    }

    pub fn prefix_in_receipts(&self) -> String {
        if self.parent.is_some() { prefix_of(&self.location) } else { String::new() }
    }

    pub fn receipts(&self) -> Receipts<'_> {
        Receipts { services: self.services, table: &self.location, target: self.target }
    }

    /// `None` if the table does not exist yet.
    pub async fn ledger(&mut self) -> Result<Option<Arc<Ledger>>> {
        if self.memory.ledger.is_none() {
            self.read_ledger().await?;
        }
        if let Some(stored) =
            self.memory.ledger.as_ref().filter(|stored| stored.value.retyping.is_some() && !self.dry_run)
        {
            let (root, ledger) = (self.location.clone(), (*stored.value).clone());
            Existing { services: self.services, target: self.target, root, ledger }.finish_retype().await?;
            self.read_ledger().await?;
            // Its columns are the old ones, so nothing may be written by it.
            self.memory.ledger.iter().all(|stored| stored.value.retyping.is_none()).ok_or_else(made_anew)?;
        }
        let ledger = self.memory.ledger.as_ref().map(|stored| stored.value.clone());
        let fits = ledger
            .iter()
            .try_for_each(|ledger| ledger.check_settings((self.target, &self.shape), self.parent.as_deref()));
        fits.map(|()| ledger).map_err(|error| self.blame(error.context(format!("the table at {}", self.location))))
    }

    async fn read_ledger(&mut self) -> Result<()> {
        let fresh = state::read::<Arc<Ledger>>(&*self.services.store, &Ledger::location(&self.location)).await?;
        if !fresh.iter().zip(&self.memory.ledger).any(|(fresh, old)| fresh.value.is_same_epoch(&old.value)) {
            self.memory = Memory::default();
        }
        self.memory.ledger = fresh;
        Ok(())
    }

    /// Stores the next ledger, or reads the one that a rival stored and gives `false`.
    pub async fn store_ledger(&mut self, next: Arc<Ledger>) -> Result<bool> {
        let over = self.memory.ledger.as_ref().map(|stored| &stored.version);
        match state::write(&*self.services.store, &Ledger::location(&self.location), &next, over).await? {
            Some(version) => self.memory.ledger = Some(Stored { value: next, version }),
            None => return self.read_ledger().await.map(|()| false),
        }
        Ok(true)
    }

    /// Whether files made by the ledger in memory may still be published. One request.
    pub async fn is_epoch_current(&self) -> Result<bool> {
        let (Some(known), at) = (&self.memory.ledger, Ledger::location(&self.location)) else { return Ok(false) };
        Ok(match self.services.store.open(&at, Some(&known.version)).await? {
            Opened::Missing => false,
            Opened::Unchanged => true,
            Opened::Object(object) => {
                let body = blocking(|| Ok(std::io::read_to_string(object.reader)?)).await?;
                state::parse::<Ledger>(body.as_bytes(), &at)?.is_same_epoch(&known.value)
            }
        })
    }

    /// Refuses to make a table inside another, over other people's files, or under a name that is taken.
    pub async fn check_new(&self, name: &TableName) -> Result<()> {
        let store = &*self.services.store;
        if let Some(present) = self.services.catalog_for(&self.location).table(name).await? {
            self.check_replaceable(name, &present.value).await?;
        }
        for outer in self.location.ancestors() {
            match store.head(&Ledger::location(&outer)).await {
                Ok(None) => {}
                // A role is often confined to the folder above its tables.
                Err(error) if error.kind() == Kind::Denied => break,
                Err(error) => return Err(error),
                Ok(Some(_)) => {
                    return Err(Error::config(format!("{} lies inside the table at {outer}", self.location))
                        .with_hint(
                            "engines read a table's subfolders as its rows, so give each table a folder of its own",
                        ));
                }
            }
        }
        let is_theirs = |at: &Location| {
            is_data(at, &self.location) || delta::table_of_commit(at).is_some_and(|of| of == self.location)
        };
        let mut visible =
            store.list(&self.location).try_filter(|entry| future::ready(is_theirs(&entry.location) && entry.size > 0));
        match visible.try_next().await? {
            // A rival may have made the table since its ledger was looked for.
            Some(entry) if store.head(&Ledger::location(&self.location)).await?.is_none() => Err(Error::config(
                format!("{} is no table of ours, but holds files such as {}", self.location, entry.location),
            )
            .with_hint("engines would read those as rows, so convert to an empty folder")),
            _ => Ok(()),
        }
    }

    /// A catalog entry is ours to replace only if we made it and its own table is gone.
    async fn check_replaceable(&self, name: &TableName, present: &catalog::Table) -> Result<()> {
        let other =
            &register::home_of(present).map_or_else(|| present.storage.location.clone(), |home| home.to_string());
        let is_delta = self.logs().is_some();
        let cause = if is_delta && register::is_ours(present) || !is_delta && published_from(present).is_some() {
            format!("the table {name} exists in another format")
        } else if !register::is_ours(present) && published_from(present).is_none() {
            format!("the table {name} exists, and lakereflex did not create it")
        } else if *other != self.location.to_string()
            && self.services.store.head(&Ledger::location(&Location::parse(other)?)).await?.is_some()
        {
            format!("the table {name} exists at {other}, and not at {}", self.location)
        } else {
            return Ok(());
        };
        Err(Error::config(cause).with_hint("choose another table name or database, or move the table with `rebuild`"))
    }

    /// Brings the catalog's table up to `ledger`, and each of `partitions` up to the revision of its widest
    /// file, since engines read null for a field that a partition does not list.
    /// A Delta table is registered by `sync`, once its files are committed.
    pub async fn register(&mut self, ledger: &Ledger, mut partitions: BTreeMap<Vec<String>, u64>) -> Result<()> {
        if self.logs().is_some() {
            return Ok(());
        }
        partitions
            .retain(|values, needed| !values.is_empty() && self.memory.partition_revisions.get(values) < Some(needed));
        if self.memory.table_revision >= ledger.revision && partitions.is_empty() {
            return Ok(());
        }
        match &self.foreign {
            Some(foreign) => foreign.add_partitions(self, partitions.keys().cloned().collect()).await?,
            None => self.write_entries(ledger, &partitions).await?,
        }
        if self.memory.partition_revisions.len() > MAX_REMEMBERED_PARTITIONS {
            self.memory.partition_revisions.clear();
        }
        self.memory.table_revision = ledger.revision;
        self.memory.partition_revisions.extend(partitions);
        Ok(())
    }

    async fn write_entries(&self, ledger: &Ledger, partitions: &BTreeMap<Vec<String>, u64>) -> Result<()> {
        let definition = ledger.definition(&self.name(ledger), &self.location);
        let is_current = async || self.is_epoch_current().await?.ok_or_else(made_anew);
        if self.memory.table_revision < ledger.revision {
            let may_replace = async |present: &catalog::Table| {
                self.check_replaceable(&definition.name, present).await?;
                is_current().await
            };
            register::table(self.services, &definition, may_replace).await?;
        }
        register::partitions(self.services, &definition, partitions, is_current).await
    }
}

/// Whether engines read this object as part of the table.
pub fn is_data(object: &Location, table: &Location) -> bool {
    object
        .relative_to(table)
        .is_some_and(|path| !path.split('/').any(|name| name.is_empty() || name.starts_with(['_', '.'])))
}

//! One target table: agreeing its ledger, and keeping the catalog up with it.
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::{TryStreamExt, future};
use lakereflex_core::catalog::{self, TableName, register};
use lakereflex_core::config::Target;
use lakereflex_core::state::{self, STATE_FOLDER, Stored};
use lakereflex_core::store::Opened;
use lakereflex_core::{Error, Kind, Lease, Location, Result, Services, blocking};
use serde::{Deserialize, Serialize};

use crate::Ledger;

const MAX_REMEMBERED_PARTITIONS: usize = 50_000;
/// What Glue updates in one call, which fits easily in one lease.
const PARTITIONS_PER_LEASE: usize = 100;
const ATTEMPTS: u32 = 20;

/// What this process has seen of a table, which lets a warm function skip the ledger and the catalog.
///
/// A ledger only grows, so an old one still gives right files for the records that it covers.
#[derive(Default)]
pub struct Memory {
    ledger: Option<Stored<Arc<Ledger>>>,
    /// The revision that the catalog is known to hold at least.
    table_revision: u64,
    partition_revisions: HashMap<Vec<String>, u64>,
}

pub struct Table<'a> {
    pub services: &'a Services,
    pub target: &'a Target,
    pub name: TableName,
    pub location: Location,
    pub memory: Memory,
}

/// The tables that a target's captures have made.
#[derive(Default, Serialize, Deserialize)]
struct Register {
    tables: BTreeSet<String>,
}

pub fn made_anew() -> Error {
    Error::new(Kind::Conflict, "the table was deleted or made anew meanwhile")
}

impl Table<'_> {
    /// `None` if the table does not exist yet.
    pub async fn ledger(&mut self) -> Result<Option<Arc<Ledger>>> {
        if self.memory.ledger.is_none() {
            self.read_ledger().await?;
        }
        let ledger = self.memory.ledger.as_ref().map(|stored| stored.value.clone());
        let fits = ledger.iter().try_for_each(|ledger| ledger.check_settings(self.target.partition_by.as_deref()));
        fits.map(|()| ledger).map_err(|error| error.context(format!("the table at {}", self.location)))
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

    /// Refuses to make a table over other people's files, or under a name that is taken.
    pub async fn check_new(&self) -> Result<()> {
        let store = &*self.services.store;
        if let Some(present) = self.services.catalog_for(&self.location).table(&self.name).await? {
            self.check_replaceable(&present.value).await?;
        }
        let mut visible = store
            .list(&self.location)
            .try_filter(|entry| future::ready(is_data(&entry.location, &self.location) && entry.size > 0));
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
    async fn check_replaceable(&self, present: &catalog::Table) -> Result<()> {
        let (name, other) = (&self.name, &present.storage.location);
        let cause = if !register::is_ours(present) {
            format!("the table {name} exists, and lakereflex did not create it")
        } else if *other != self.location.to_string()
            && self.services.store.head(&Ledger::location(&Location::parse(other)?)).await?.is_some()
        {
            format!("the table {name} exists at {other}, and not at {}", self.location)
        } else {
            return Ok(());
        };
        Err(Error::config(cause).with_hint("choose another table name or database"))
    }

    /// Counts a new table against its target's cap.
    pub async fn admit(&self) -> Result<()> {
        let (store, target) = (&*self.services.store, self.target);
        let Some(folder) = self.location.relative_to(&target.root).filter(|_| target.has_captures()) else {
            return Ok(());
        };
        let at = target.root.join(&format!("{STATE_FOLDER}tables.json"));
        for attempt in 0..ATTEMPTS {
            let (register, version) =
                state::read::<Register>(store, &at).await?.map(|stored| (stored.value, stored.version)).unzip();
            let mut register = register.unwrap_or_default();
            if !register.tables.insert(folder.to_owned()) {
                return Ok(());
            }
            if register.tables.len() > target.max_tables {
                return Err(Error::config(format!(
                    "a new table {} would pass max_tables = {}",
                    self.name, target.max_tables
                ))
                .with_hint("check the source's captures, or raise the target's max_tables"));
            }
            if state::write(store, &at, &register, version.as_ref()).await?.is_some() {
                return Ok(());
            }
            tokio::time::sleep(self.services.clock.backoff(attempt)).await;
        }
        Err(Error::new(Kind::Conflict, format!("other runs keep changing {at}")))
    }

    /// Brings the catalog up to `ledger`. Partitions that are `receiving` files get all its columns, since
    /// engines read null for a field that a partition does not list. Those `holding` old files need only exist.
    pub async fn register(
        &mut self,
        ledger: &Ledger,
        receiving: BTreeSet<Vec<String>>,
        holding: BTreeSet<Vec<String>>,
    ) -> Result<()> {
        let known = |values: &Vec<String>| self.memory.partition_revisions.get(values).copied();
        let is_unknown = |values: &&Vec<String>| {
            if receiving.contains(*values) { known(values) < Some(ledger.revision) } else { known(values).is_none() }
        };
        let unknown: Vec<_> =
            receiving.union(&holding).filter(|values| !values.is_empty()).filter(is_unknown).cloned().collect();
        if self.memory.table_revision >= ledger.revision && unknown.is_empty() {
            return Ok(());
        }
        let definition = ledger.definition(&self.name, &self.location);
        if self.memory.table_revision < ledger.revision {
            let may_replace = async |present: &catalog::Table| {
                self.check_replaceable(present).await?;
                self.is_epoch_current().await?.then_some(()).ok_or_else(made_anew)
            };
            register::table(self.services, &definition, may_replace).await?;
            self.memory.table_revision = ledger.revision;
        }
        // Each partition carries the whole column list, so only so many are held at once.
        for values in unknown.chunks(PARTITIONS_PER_LEASE) {
            let mut narrow =
                register::add_partitions(self.services.catalog_for(&self.location), &definition, values).await?;
            narrow.retain(|values| receiving.contains(values));
            if !narrow.is_empty() {
                let lease = self.location.join(&format!("{STATE_FOLDER}lease.json"));
                Lease::hold(self.services, &lease, self.widen(ledger, &narrow)).await?;
            }
        }
        if self.memory.partition_revisions.len() > MAX_REMEMBERED_PARTITIONS {
            self.memory.partition_revisions.clear();
        }
        for values in unknown {
            let revision = if receiving.contains(&values) { ledger.revision } else { 0 };
            self.memory.partition_revisions.insert(values, revision);
        }
        Ok(())
    }

    /// Runs under the lease. Partitions may not outgrow their table, so they get our ledger and not a newer one;
    /// one that a rival has already taken further is left alone.
    async fn widen(&self, ledger: &Ledger, partitions: &[Vec<String>]) -> Result<()> {
        self.is_epoch_current().await?.then_some(()).ok_or_else(made_anew)?;
        let definition = ledger.definition(&self.name, &self.location);
        register::widen_partitions(self.services.catalog_for(&self.location), &definition, partitions).await
    }
}

/// Whether engines read this object as part of the table.
pub fn is_data(object: &Location, table: &Location) -> bool {
    object
        .relative_to(table)
        .is_some_and(|path| !path.split('/').any(|name| name.is_empty() || name.starts_with(['_', '.'])))
}

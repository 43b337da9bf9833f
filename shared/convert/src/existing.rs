//! A converted table that has data, in either format, for the work that changes what it holds.
use std::collections::BTreeSet;

use lakereflex_core::catalog::{TableName, register};
use lakereflex_core::config::{Compaction, Publish, TableFormat, Target};
use lakereflex_core::state::{self, Stored};
use lakereflex_core::{Error, Location, Result, Services};
use lakereflex_shred::{InFolder, record_lines};
use lakereflex_tables::delta::{self, Log};
use lakereflex_tables::rewrite::{Picker, RecordBatch, Rewriter};
use lakereflex_tables::{Partitions, Values, catalog_values};

use crate::agree::LEDGER_ATTEMPTS;
use crate::receipts::Receipts;
use crate::table::made_anew;
use crate::{Ledger, logged};

/// A root or a child table.
pub struct Existing<'a> {
    pub services: &'a Services,
    pub target: &'a Target,
    pub root: Location,
    /// As it was when this was made.
    pub ledger: Ledger,
}

impl<'a> Existing<'a> {
    /// `None` if there is no ledger, or a Delta table has no commit yet.
    pub async fn read(services: &'a Services, target: &'a Target, root: Location) -> Result<Option<Self>> {
        let Some(table) = Self::by_ledger(services, target, root).await? else { return Ok(None) };
        Ok((!table.is_delta() || delta::exists(&*services.store, &table.root).await?).then_some(table))
    }

    /// Also a Delta table that has no commit yet.
    pub async fn by_ledger(services: &'a Services, target: &'a Target, root: Location) -> Result<Option<Self>> {
        let ledger = Ledger::read(&*services.store, &root).await?;
        Ok(ledger.map(|ledger| Self { services, target, root, ledger: ledger.value }))
    }

    async fn present_ledger(&self) -> Result<Stored<Ledger>> {
        let ledger = Ledger::read(&*self.services.store, &self.root).await?;
        ledger.filter(|now| now.value.id == self.ledger.id).ok_or_else(made_anew)
    }

    /// With its present ledger.
    pub async fn again(&self) -> Result<Self> {
        Ok(Self { root: self.root.clone(), ledger: self.present_ledger().await?.value, ..*self })
    }

    pub async fn children(&self) -> Result<Vec<Self>> {
        let mut children = Vec::new();
        for child in &self.ledger.children {
            children.extend(Self::read(self.services, self.target, child.location(&self.root)).await?);
        }
        Ok(children)
    }

    pub fn is_delta(&self) -> bool {
        self.ledger.format() == TableFormat::Delta
    }

    pub fn log(&self) -> Log<'a> {
        Log::new(self.services, &self.root)
    }

    pub fn receipts(&self) -> Receipts<'_> {
        Receipts { services: self.services, table: &self.root, target: self.target }
    }

    /// `sort_by` names the root's columns.
    pub fn settings(&self) -> Compaction {
        let sort_by = if self.ledger.parent.is_none() { self.target.compaction.sort_by.clone() } else { Vec::new() };
        Compaction { sort_by, ..self.target.compaction }
    }

    /// Stores what `change` makes of the present ledger, if anything. Gives the table with the ledger that it then has.
    pub async fn change_ledger(&self, change: impl Fn(&Ledger) -> Result<Option<Ledger>>) -> Result<Self> {
        let (store, at) = (&*self.services.store, Ledger::location(&self.root));
        for attempt in 0..LEDGER_ATTEMPTS {
            let present = self.present_ledger().await?;
            let ledger = change(&present.value)?
                .map_or_else(|| present.value.clone(), |next| Ledger { revision: present.value.revision + 1, ..next });
            if ledger == present.value || state::write(store, &at, &ledger, Some(&present.version)).await?.is_some() {
                return Ok(Self { root: self.root.clone(), ledger, ..*self });
            }
            tokio::time::sleep(self.services.clock.backoff(attempt)).await;
        }
        Err(crate::agree::keeps_changing(&self.root))
    }

    /// The names under which a database has a table of plain Parquet.
    pub async fn names(&self, database: &str) -> Result<Vec<TableName>> {
        let tables = self.services.catalog_for(&self.root).tables(database).await?;
        let own = tables.into_iter().filter(|(_, entry)| register::is_of(&entry.value, &self.ledger.id));
        Ok(own.map(|(table, _)| TableName { database: database.to_owned(), table }).collect())
    }

    /// Brings a Delta table's manifests up to its log, whatever their schedule.
    pub async fn publish(&self) -> Result<()> {
        let Some(name) = &self.ledger.published_as else { return Ok(()) };
        logged::publish(self.services, &self.target.sync, (&self.root, name), Publish::Schedule).await
    }

    /// Its live files, something that reads them, and a ledger that has all their columns. Nothing is written.
    pub async fn files(&self) -> Result<(Partitions, Rewriter, Ledger)> {
        if !self.is_delta() {
            let (files, ledger) =
                crate::plain::live_files(&*self.services.store, &self.root).await?.ok_or_else(made_anew)?;
            return Ok((crate::plain::by_partition(files), self.plain_rewriter(&ledger, None)?, ledger));
        }
        let table = self.log().open().await?;
        let rewriter = Rewriter::new(self.services, &table.head, &self.settings())?;
        Ok((table.files().await?, rewriter, self.again().await?.ledger))
    }

    /// Takes rows out of these partitions, where a file by its path `may_hold` any.
    pub async fn remove_rows(
        &self,
        partitions: &BTreeSet<Values>,
        may_hold: &dyn Fn(&str) -> bool,
        picker: &Picker,
    ) -> Result<()> {
        match self.is_delta() {
            _ if partitions.is_empty() => Ok(()),
            true => self.log().remove_rows(picker, partitions, may_hold, &self.settings()).await,
            false => self.remove_plain_rows(partitions, may_hold, picker).await,
        }
    }
}

impl Ledger {
    /// The records of some rows of a partition, as JSON Lines, with any `more` members.
    pub(crate) fn lines(&self, rows: RecordBatch, values: &Values, more: Vec<InFolder>) -> Result<Vec<u8>> {
        let in_folder = self.in_folder(&catalog_values(values));
        record_lines(rows, &self.columns, &in_folder.into_iter().chain(more).collect::<Vec<_>>())
    }
}

pub fn no_table(at: impl std::fmt::Display) -> Error {
    Error::config(format!("there is no converted table at {at}"))
}

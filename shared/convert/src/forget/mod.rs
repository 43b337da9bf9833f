//! Erases rows with all that belongs to them, so that no later run brings them back.
mod rejects;
mod rows;
mod sources;

use lakereflex_core::config::Written;
use lakereflex_core::{Error, Location, Result};
use serde::Serialize;

use crate::existing::{Existing, no_table};
use crate::{Converter, Failure, Named};

pub enum Erasure {
    /// Objects, or folders of them.
    Sources(Vec<Location>),
    /// The records for which a condition holds.
    Where(Written),
}

#[derive(Debug, Default, Serialize)]
pub struct Forgotten {
    pub location: String,
    /// Objects that lost some or all of their records.
    pub sources: u64,
    pub records: u64,
    /// Records that had been set aside.
    pub rejected: u64,
    /// Broken records that stay, since a condition cannot look into them.
    pub unchecked: u64,
    /// Files of a Delta table's earlier versions that a condition takes along.
    pub old_files: u64,
}

#[derive(Debug, Default, Serialize)]
pub struct Erased {
    pub tables: Vec<Forgotten>,
    /// Tables that were not named, and lack a field of the condition.
    pub passed_over: Vec<Failure>,
    pub failures: Vec<Failure>,
}

impl Converter {
    /// Unless the tables `are_named` by the user, those that the erasure cannot be about are no fault.
    pub async fn forget(&self, tables: &[Named], are_named: bool, erasure: &Erasure) -> Result<Erased> {
        let mut erased = Erased::default();
        for named in tables {
            let failure = |error: Error| Failure { source: named.root.clone(), error: error.context(&named.root) };
            let forget = async {
                let Some(table) = self.to_erase_from(named).await? else {
                    return if are_named { Err(no_table(&named.root)) } else { Ok(Ok(None)) };
                };
                match erasure {
                    Erasure::Sources(sources) => self.forget_sources(named, &table, sources).await.map(Ok),
                    Erasure::Where(condition) => Ok(self.forget_rows(named, &table, condition).await?.map(Some)),
                }
            };
            match forget.await {
                Ok(Ok(forgotten)) => erased.tables.extend(forgotten),
                Ok(Err(unfit)) if !are_named => erased.passed_over.push(failure(unfit)),
                Ok(Err(error)) | Err(error) => erased.failures.push(failure(error)),
            }
        }
        if !erased.tables.is_empty() || !erased.failures.is_empty() {
            return Ok(erased);
        }
        Err(match (erased.passed_over.pop(), erasure) {
            (Some(unfit), _) => unfit.error,
            (None, Erasure::Where(_)) => Error::config("there is no converted table to erase from"),
            (None, Erasure::Sources(_)) => Error::config("no table has had that source")
                .with_hint("give the object's whole path or S3 URL, or a folder with a / at its end"),
        })
    }

    async fn to_erase_from<'a>(&'a self, named: &'a Named) -> Result<Option<Existing<'a>>> {
        // A Delta table with no commit yet can have claims and files.
        let table = Existing::by_ledger(&self.services, &named.target, named.root.clone()).await?;
        let Some(table) = table else { return Ok(None) };
        table.ledger.check_not_moved()?;
        if table.ledger.parent.is_some() {
            return Err(Error::config("it is a child table")
                .with_hint("name its root table, whose rows take their children along"));
        }
        if !self.options.dry_run {
            for member in table.children().await?.iter().chain([&table]) {
                member.finish_retype().await?;
            }
        }
        table.again().await.map(Some)
    }
}

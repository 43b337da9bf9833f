//! The tables that relationalize makes. Each lies beside its root and has a ledger, but no receipts, of its own.
use std::sync::Arc;

use lakereflex_core::Result;
use lakereflex_schema::Observed;

use crate::agree::{LEDGER_ATTEMPTS, keeps_changing};
use crate::ledger::Child;
use crate::table::Table;
use crate::{Converter, Ledger};

pub struct ChildTable<'a> {
    pub path: String,
    pub table: Table<'a>,
    pub ledger: Arc<Ledger>,
}

impl<'a> Table<'a> {
    /// It takes what is remembered of the child, which the caller gives back.
    pub fn child(&mut self, ledger: &Ledger, child: &Child) -> Self {
        Self {
            services: self.services,
            target: self.target,
            shape: self.shape.clone(),
            plain_name: child.name(&self.name(ledger)),
            location: child.location(&self.location),
            memory: self.memory.children.remove(&child.path).unwrap_or_default(),
            parent: Some(ledger.id.clone()),
            foreign: None,
            dry_run: self.dry_run,
        }
    }
}

/// Brings a child's ledger up to its new `rows`, if there are any.
pub async fn agree<'a>(
    converter: &Converter,
    (path, mut table): (String, Table<'a>),
    root: &Ledger,
    rows: Option<&Observed>,
) -> Result<Option<ChildTable<'a>>> {
    for attempt in 0..LEDGER_ATTEMPTS {
        let (ledger, rows) = match (table.ledger().await?, rows) {
            (stored, None) => return Ok(stored.map(|ledger| ChildTable { path, table, ledger })),
            (Some(ledger), Some(rows)) => (ledger, rows),
            (None, Some(rows)) => {
                table.check_new(&table.plain_name).await?;
                (Arc::new(root.for_child(table.services.clock.token())), rows)
            }
        };
        let mut next = Ledger { published_as: table.published_as(&ledger), ..(*ledger).clone() };
        next.grow(rows, table.target.shape.drift);
        let next = Arc::new(next.revised_from(&ledger));
        if next.revision == ledger.revision || converter.options.dry_run || table.store_ledger(next.clone()).await? {
            return Ok(Some(ChildTable { path, table, ledger: next }));
        }
        tokio::time::sleep(converter.services.clock.backoff(attempt) * attempt.min(1)).await;
    }
    Err(keeps_changing(&table.location))
}

//! Reads a round's sources, and agrees for each table a ledger that has columns for them all.
use std::sync::Arc;

use futures::future::join_all;
use lakereflex_core::{Error, Kind, Location, Result};
use lakereflex_shred::check_table_count;

use crate::converter::{Input, Member};
use crate::draft::Draft;
use crate::roster::Roster;
use crate::sources::{Reader, Sources, read_all};
use crate::staging::Stager;
use crate::{Converter, Ledger};

/// Each new reading finds at least one more map or choice, or follows a rival that did.
const MAX_READINGS: usize = 64;
pub const LEDGER_ATTEMPTS: u32 = 30;

/// The ledger covers all fresh sources. It has revision zero if there is no table and nothing to put in one.
pub type Agreed<'a> = Result<(Arc<Ledger>, Sources<'a>)>;

pub fn keeps_changing(table: &Location) -> Error {
    Error::new(Kind::Conflict, format!("the ledger of {table} keeps changing"))
}

/// A table that has not come to an end yet.
struct Open<'a, 'b, 'c> {
    member: &'b mut Member<'c>,
    inputs: &'b [&'a Input<'a>],
    draft: Draft,
    agreed: &'b mut Agreed<'a>,
}

/// Gives a result for each member.
pub async fn stage_and_agree<'a>(
    converter: &Converter,
    members: &mut [(&mut Member<'_>, Vec<&'a Input<'a>>)],
) -> Vec<Agreed<'a>> {
    let mut results: Vec<Agreed> =
        members.iter().map(|(member, _)| Err(keeps_changing(&member.table.location))).collect();
    let drafts = join_all(members.iter_mut().map(|(member, inputs)| Draft::new(&mut member.table, inputs))).await;
    let mut open = Vec::new();
    for (((member, inputs), agreed), draft) in members.iter_mut().zip(&mut results).zip(drafts) {
        match draft {
            Ok(draft) => open.push(Open { member, inputs, draft, agreed }),
            Err(error) => *agreed = Err(error),
        }
    }
    let (all, sources) = (open.len(), open.iter().map(|open| open.inputs.len()).max().unwrap_or(0));
    let mut stager = Stager::new(converter, sources);
    for _ in 0..MAX_READINGS {
        // What the earlier reading holds is gone only if no table has kept its part.
        if open.len() == all {
            stager = Stager::new(converter, sources);
        }
        let mut lanes = Vec::new();
        open.retain_mut(|open| match open.draft.lane(&open.member.table) {
            Ok(lane) => {
                lanes.push(Arc::new(lane));
                true
            }
            Err(error) => {
                *open.agreed = Err(error);
                false
            }
        });
        let readers = open.iter_mut().zip(lanes).map(|(Open { member, inputs, draft, .. }, lane)| Reader {
            table: &member.table,
            draft,
            lane,
            inputs,
        });
        let read = read_all(&stager, readers.collect()).await;
        let settled = join_all(open.into_iter().zip(read).map(|(open, sources)| open.settle(converter, sources))).await;
        open = settled.into_iter().flatten().collect();
        if open.is_empty() {
            break;
        }
    }
    drop(open);
    results
}

impl<'a> Open<'a, '_, '_> {
    /// Gives itself back if its sources must be read again.
    async fn settle(mut self, converter: &Converter, sources: Option<Sources<'a>>) -> Option<Self> {
        let Some(sources) = sources.filter(|sources| !self.draft.learn(&self.member.table, sources)) else {
            return Some(self);
        };
        match self.agree(converter, &sources).await.transpose() {
            Some(ledger) => *self.agreed = ledger.map(|ledger| (ledger, sources)),
            None => return Some(self),
        }
        None
    }

    /// `None` if a rival's ledger calls for another reading.
    async fn agree(&mut self, converter: &Converter, sources: &Sources<'_>) -> Result<Option<Arc<Ledger>>> {
        let (Member { table, report }, dry_run) = (&mut *self.member, converter.options.dry_run);
        if sources
            .fresh
            .iter()
            .all(|source| source.staged.records + source.staged.filtered + source.staged.set_aside.count == 0)
        {
            return Ok(Some(self.draft.ledger.clone()));
        }
        for attempt in 0..LEDGER_ATTEMPTS {
            let (ledger, next) = (&self.draft.ledger, Arc::new(self.draft.grown(table, sources)));
            if next.revision == ledger.revision {
                return Ok(Some(next));
            }
            check_table_count(next.children.len() + 1)?;
            if ledger.revision == 0 && !dry_run {
                let store = &*table.services.store;
                Roster::read(store, table.target).await?.admit(store, &table.location, ledger.namesakes).await?;
            }
            if dry_run || table.store_ledger(next.clone()).await? {
                report.changed_columns.extend(next.changed_columns(ledger).filter(|_| table.foreign.is_none()));
                report.counts.new_siblings += next.siblings().saturating_sub(ledger.siblings());
                return Ok(Some(next));
            }
            let rival = Draft::new(table, self.inputs).await?;
            if !std::mem::replace(&mut self.draft, rival).reads_like(&self.draft, sources) {
                return Ok(None);
            }
            tokio::time::sleep(converter.services.clock.backoff(attempt) * attempt.min(1)).await;
        }
        Err(keeps_changing(&table.location))
    }
}

//! Reads a round's sources, and agrees a ledger that has columns for them all.
use std::sync::Arc;

use futures::{StreamExt, stream};
use lakereflex_core::state::Stored;
use lakereflex_core::store::Version;
use lakereflex_core::{Error, Kind, Result};
use lakereflex_schema::{Maps, Observed};
use lakereflex_shred::delimited::CellKinds;
use lakereflex_shred::{Outcome, Staged};

use crate::converter::Input;
use crate::receipt::Receipt;
use crate::roster::Roster;
use crate::staging::{Reading, Stager, too_many_paths};
use crate::table::Table;
use crate::{Converter, Ledger, TableReport, cell_kinds, partitioning};

/// Small objects wait mostly on the network.
pub const SOURCES_AT_ONCE: usize = 32;
/// Each new reading finds at least one more map, or follows a rival that did.
const MAX_READINGS: usize = 64;
const LEDGER_ATTEMPTS: u32 = 30;

/// A new version of a source, ready to publish.
pub struct Fresh<'a> {
    pub input: &'a Input,
    pub receipt: Option<Stored<Receipt>>,
    pub version: Version,
    pub staged: Staged,
}

/// What reading found.
#[derive(Default)]
pub struct Sources<'a> {
    pub observed: Observed,
    pub fresh: Vec<Fresh<'a>>,
    /// Those that need no conversion.
    pub settled: Vec<(&'a Input, Option<Stored<Receipt>>)>,
    /// How many of those are gone.
    pub missing: u64,
    pub failed: Vec<(&'a Input, Error)>,
}

/// The stored ledger, or one for a table that does not exist yet.
async fn present_ledger(table: &mut Table<'_>, inputs: &[&Input]) -> Result<Arc<Ledger>> {
    if let Some(ledger) = table.ledger().await? {
        return Ok(ledger);
    }
    let partition_by = &table.target.partition_by;
    let keys = partitioning::resolve(
        partition_by.as_deref(),
        &inputs.iter().map(|input| &input.key_values).collect::<Vec<_>>(),
    )?;
    let namesakes = Roster::read(&*table.services.store, table.target).await?.namesakes(&table.location)?;
    let ledger = Ledger::new(table.services.clock.token(), namesakes, partition_by.clone(), keys);
    table.check_new(&table.name(&ledger)).await?;
    Ok(Arc::new(ledger))
}

/// Gives a ledger that covers all fresh sources. It has revision zero if there is no table and nothing to put in one.
///
/// Whether an object is a map decides how it is read, so finding a new map means reading again.
pub async fn stage_and_agree<'a>(
    converter: &Converter,
    table: &mut Table<'_>,
    inputs: &[&'a Input],
    report: &mut TableReport,
) -> Result<(Arc<Ledger>, Sources<'a>)> {
    let mut ledger = present_ledger(table, inputs).await?;
    let mut maps = ledger.maps.clone();
    let mut read_as_text = CellKinds::new();
    'read: for _ in 0..MAX_READINGS {
        let kinds: Arc<CellKinds> =
            Arc::new(read_as_text.clone().into_iter().chain(cell_kinds::of_columns(&ledger.columns)).collect());
        let sources = match stage_all(converter, table, &ledger, (&maps, &kinds), inputs).await {
            Ok(sources) => sources,
            Err(more_maps) => {
                maps = Arc::new(more_maps);
                continue;
            }
        };
        let has_delimited = sources.fresh.iter().any(|source| source.staged.is_delimited);
        let mixed = cell_kinds::mixed(&sources.observed, &kinds);
        if has_delimited && !mixed.is_empty() {
            read_as_text.extend(mixed);
            continue;
        }
        if sources.fresh.iter().all(|source| source.staged.records + source.staged.rejected == 0) {
            return Ok((ledger, sources));
        }
        for attempt in 0..LEDGER_ATTEMPTS {
            let next = Arc::new(ledger.grown(&sources.observed, &maps));
            if next.revision == ledger.revision {
                return Ok((ledger, sources));
            }
            if ledger.revision == 0 && !converter.options.dry_run {
                let store = &*table.services.store;
                Roster::read(store, table.target).await?.admit(store, &table.location, ledger.namesakes).await?;
            }
            if converter.options.dry_run || table.store_ledger(next.clone()).await? {
                let changed = next
                    .columns
                    .iter()
                    .enumerate()
                    .filter(|(index, column)| ledger.columns.get(*index) != Some(column));
                report.changed_columns.extend(changed.map(|(_, column)| column.name.clone()));
                return Ok((next, sources));
            }
            let rival = present_ledger(table, inputs).await?;
            let reads_alike = !has_delimited && rival.maps == maps && rival.row_keys() == ledger.row_keys();
            let is_same_table = ledger.revision == 0 || rival.is_same_epoch(&ledger);
            ledger = rival;
            if !(reads_alike && is_same_table) {
                maps = ledger.maps.clone();
                continue 'read;
            }
            tokio::time::sleep(converter.services.clock.backoff(attempt) * attempt.min(1)).await;
        }
        break;
    }
    Err(Error::new(Kind::Conflict, format!("the ledger of {} keeps changing", table.location)))
}

/// Gives `Err` with more maps as soon as the records show that some are needed.
async fn stage_all<'a>(
    converter: &Converter,
    table: &Table<'_>,
    ledger: &Ledger,
    (maps, kinds): (&Arc<Maps>, &Arc<CellKinds>),
    inputs: &[&'a Input],
) -> Result<Sources<'a>, Maps> {
    let stager = &Stager::new(
        converter,
        maps,
        (table.target.text, kinds),
        ledger.row_keys(),
        Some(table.target.compression),
        inputs.len(),
    );
    let read = async |input: &Input| {
        // The receipt comes first: a claim made over it then proves that nobody has published a later reading.
        let receipt = table.receipts().read(&input.location).await?;
        let done = receipt.as_ref().and_then(|receipt| receipt.value.done_version());
        if done.is_some() && done == input.listed_version.as_ref() {
            converter.progress.read.fetch_add(input.size, std::sync::atomic::Ordering::Relaxed);
            return Ok((Reading::Unchanged, receipt));
        }
        Ok((stager.read(&input.location, input.size, done).await?, receipt))
    };
    let more_maps = |observed: &Observed| {
        Some(ledger.find_maps(maps, observed)).filter(|found| found != &**maps).map_or(Ok(()), Err)
    };
    let mut readings =
        stream::iter(inputs).map(|&input| async move { (input, read(input).await) }).buffered(SOURCES_AT_ONCE);
    let mut sources = Sources::default();
    while let Some((input, reading)) = readings.next().await {
        match reading {
            Err(error) => sources.failed.push((input, error)),
            Ok((reading @ (Reading::Missing | Reading::Unchanged), receipt)) => {
                sources.missing += u64::from(matches!(reading, Reading::Missing));
                sources.settled.push((input, receipt));
            }
            Ok((Reading::Read(_, Outcome::TooManyPaths(partial)), _)) => {
                let mut observed = sources.observed.clone();
                observed.merge(partial);
                more_maps(&observed)?;
                sources.failed.push((input, too_many_paths()));
            }
            Ok((Reading::Read(..), _)) if sources.observed.is_overfull() => {
                more_maps(&sources.observed)?;
                sources.failed.push((input, too_many_paths().context("with the objects before it")));
            }
            Ok((Reading::Read(version, Outcome::Staged(mut staged)), receipt)) => {
                sources.observed.merge(std::mem::take(&mut staged.observed));
                sources.fresh.push(Fresh { input, receipt, version, staged });
            }
        }
    }
    more_maps(&sources.observed).map(|()| sources)
}

//! Converts some objects of one table together: stage them all, agree the ledger, register, then publish each.
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, stream};
use lakereflex_core::state::Stored;
use lakereflex_core::store::Version;
use lakereflex_core::{Error, Kind, Result};
use lakereflex_schema::{Maps, Observed};
use lakereflex_shred::{Outcome, Staged};

use crate::converter::Input;
use crate::partitioning::{self, From};
use crate::publish::Publisher;
use crate::receipt::Receipt;
use crate::roster::Roster;
use crate::staging::{Reading, Stager, too_many_paths};
use crate::table::{Memory, Table};
use crate::{Converter, Ledger, TableReport};

/// Small objects wait mostly on the network.
const SOURCES_AT_ONCE: usize = 32;
/// Tries for an object whose receipt or table a rival changes meanwhile.
const ATTEMPTS: u32 = 6;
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
struct Sources<'a> {
    observed: Observed,
    fresh: Vec<Fresh<'a>>,
    /// Those that need no conversion.
    settled: Vec<(&'a Input, Option<Stored<Receipt>>)>,
    failed: Vec<(&'a Input, Error)>,
}

/// Gives the objects that failed.
pub async fn convert<'a>(
    converter: &Converter,
    table: &mut Table<'_>,
    inputs: &'a [Input],
    report: &mut TableReport,
) -> Vec<(&'a Input, Error)> {
    let (mut pending, mut failures): (Vec<_>, Vec<_>) = (inputs.iter().collect(), Vec::new());
    for attempt in 1..=ATTEMPTS {
        let failed = match attempt_all(converter, table, &pending, report).await {
            Ok(failed) => failed,
            Err(error) => pending.iter().map(|&input| (input, error.clone())).collect(),
        };
        if failed.iter().any(|(_, error)| error.kind() != Kind::BadData) {
            // What was remembered of the table may be the cause.
            table.memory = Memory::default();
        }
        let (again, lasting): (Vec<_>, Vec<_>) =
            failed.into_iter().partition(|(_, error)| error.kind() == Kind::Conflict && attempt < ATTEMPTS);
        failures.extend(lasting);
        pending = again.into_iter().map(|(input, _)| input).collect();
        if pending.is_empty() {
            break;
        }
        tokio::time::sleep(converter.services.clock.backoff(attempt)).await;
    }
    failures
}

async fn attempt_all<'a>(
    converter: &Converter,
    table: &mut Table<'_>,
    inputs: &[&'a Input],
    report: &mut TableReport,
) -> Result<Vec<(&'a Input, Error)>> {
    let (ledger, Sources { fresh, settled, mut failed, .. }) =
        stage_and_agree(converter, table, inputs, report).await?;
    if ledger.revision == 0 {
        report.counts.empty += fresh.len() as u64;
        report.counts.unchanged += settled.len() as u64;
        return Ok(failed);
    }
    report.table = table.name(&ledger).to_string();
    note_unused_folders(&ledger, &fresh, report);
    report.counts.unchanged += settled.len() as u64;
    if !converter.options.dry_run {
        let receipts: Vec<_> = settled.into_iter().filter_map(|(input, receipt)| Some((input, receipt?))).collect();
        table
            .register(&ledger, partitions_needed(&ledger, &fresh, receipts.iter().map(|(_, receipt)| &receipt.value)))
            .await?;
        let settle = async |(input, receipt)| table.receipts().settle(receipt).await.err().map(|error| (input, error));
        failed.extend(
            stream::iter(receipts)
                .map(settle)
                .buffered(SOURCES_AT_ONCE)
                .filter_map(std::future::ready)
                .collect::<Vec<_>>()
                .await,
        );
    }
    let publisher = &Publisher::new(converter, table, &ledger)?;
    let mut published = stream::iter(fresh)
        .map(|source| async move { (source.input, publisher.publish(source).await) })
        .buffered(SOURCES_AT_ONCE);
    while let Some((input, result)) = published.next().await {
        match result {
            Ok((counts, set_aside)) => {
                report.counts.add(&counts);
                report.set_aside.extend(set_aside);
            }
            Err(error) => failed.push((input, error)),
        }
    }
    Ok(failed)
}

/// The revision that each partition must hold, for its new files or for those that it has.
fn partitions_needed<'a>(
    ledger: &Ledger,
    fresh: &[Fresh],
    done: impl Iterator<Item = &'a Receipt>,
) -> BTreeMap<Vec<String>, u64> {
    let mut needed = BTreeMap::new();
    for receipt in done {
        for values in receipt.partitions() {
            let revision: &mut u64 = needed.entry(values).or_default();
            *revision = receipt.output.revision.clamp(*revision, ledger.revision);
        }
    }
    for Fresh { input, staged, .. } in fresh {
        let values =
            |of_rows: &Vec<String>| partitioning::values(&ledger.partition_keys, &input.key_values, of_rows.clone());
        needed.extend(staged.partitions.keys().map(|of_rows| (values(of_rows), ledger.revision)));
    }
    needed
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
async fn stage_and_agree<'a>(
    converter: &Converter,
    table: &mut Table<'_>,
    inputs: &[&'a Input],
    report: &mut TableReport,
) -> Result<(Arc<Ledger>, Sources<'a>)> {
    let mut ledger = present_ledger(table, inputs).await?;
    let mut maps = ledger.maps.clone();
    'read: for _ in 0..MAX_READINGS {
        let sources = match stage_all(converter, table, &ledger, &maps, inputs).await {
            Ok(sources) => sources,
            Err(more_maps) => {
                maps = Arc::new(more_maps);
                continue;
            }
        };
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
            let reads_alike = rival.maps == maps && rival.row_keys() == ledger.row_keys();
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
    maps: &Arc<Maps>,
    inputs: &[&'a Input],
) -> Result<Sources<'a>, Maps> {
    let stager = &Stager::new(converter, maps, ledger.row_keys(), Some(table.target.compression), inputs.len());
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
            Ok((Reading::Missing | Reading::Unchanged, receipt)) => sources.settled.push((input, receipt)),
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

/// Partition keys are fixed when a table is made, so a folder key that shows later cannot become one.
fn note_unused_folders(ledger: &Ledger, fresh: &[Fresh], report: &mut TableReport) {
    let is_used = |key: &str| {
        ledger
            .partition_keys
            .iter()
            .any(|used| matches!(&used.from, From::Folder(name) if name.eq_ignore_ascii_case(key)))
    };
    let keys = fresh.iter().flat_map(|source| &source.input.key_values.folders).map(|(key, _)| key);
    let unused = keys.filter(|key| ledger.partition_by.is_none() && !is_used(key)).cloned();
    report.unused_folder_keys =
        unused.chain(report.unused_folder_keys.drain(..)).collect::<BTreeSet<_>>().into_iter().collect();
}

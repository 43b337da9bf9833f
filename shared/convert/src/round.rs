//! Converts some objects of one table together: stage them all, agree the ledger, register, then publish each.
use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use lakereflex_core::{Error, Kind, Result};

use crate::agree::{Fresh, SOURCES_AT_ONCE, Sources, stage_and_agree};
use crate::converter::Input;
use crate::partitioning::{self, From};
use crate::publish::Publisher;
use crate::receipt::Receipt;
use crate::table::{Memory, Table};
use crate::{Converter, Ledger, TableReport};

/// Tries for an object whose receipt or table a rival changes meanwhile.
const ATTEMPTS: u32 = 6;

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
    let (ledger, Sources { fresh, settled, missing, mut failed, .. }) =
        stage_and_agree(converter, table, inputs, report).await?;
    report.table = table.name(&ledger).to_string();
    let unchanged = settled.len() as u64 - missing;
    if ledger.revision > 0 && !converter.options.dry_run {
        let receipts: Vec<_> = settled.into_iter().filter_map(|(input, receipt)| Some((input, receipt?))).collect();
        let needed = partitions_needed(&ledger, &fresh, receipts.iter().map(|(_, receipt)| &receipt.value));
        table.register(&ledger, needed).await?;
        let settle = async |(input, receipt)| table.receipts().settle(receipt).await.err().map(|error| (input, error));
        let unsettled = stream::iter(receipts).map(settle).buffered(SOURCES_AT_ONCE).filter_map(std::future::ready);
        failed.extend(unsettled.collect::<Vec<_>>().await);
    }
    // Only now, since a failure above fails or retries every object.
    report.counts.missing += missing;
    report.counts.unchanged += unchanged;
    if ledger.revision == 0 {
        report.counts.empty += fresh.len() as u64;
        return Ok(failed);
    }
    note_unused_folders(&ledger, &fresh, report);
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

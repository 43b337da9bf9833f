//! Converts some objects together: stage them all, agree each table's ledger, register, then publish each.
use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use futures::{StreamExt, TryStreamExt, stream};
use lakereflex_core::{Error, Kind, Result};

use crate::agree::{Agreed, stage_and_agree};
use crate::children::{self, ChildTable};
use crate::converter::{Input, Member};
use crate::partitioning::{self, From};
use crate::publish::Publisher;
use crate::receipt::Receipt;
use crate::sources::{Fresh, SOURCES_AT_ONCE, Sources};
use crate::table::{Memory, Table, selection};
use crate::{Converter, Ledger, TableReport};

/// Tries for an object whose receipt or table a rival changes meanwhile.
const ATTEMPTS: u32 = 6;

type Failed<'a> = Vec<(&'a Input<'a>, Error)>;

/// Gives the objects that failed, once for each table. The tables are published side by side, and each fails alone.
pub async fn convert<'a>(converter: &Converter, mut pending: Vec<(&mut Member<'_>, Vec<&'a Input<'a>>)>) -> Failed<'a> {
    let mut failures = Vec::new();
    for attempt in 1..=ATTEMPTS {
        let agreed = stage_and_agree(converter, &mut pending).await;
        let published =
            join_all(pending.iter_mut().zip(agreed).map(|((member, _), agreed)| publish(converter, member, agreed)))
                .await;
        for ((member, inputs), published) in pending.iter_mut().zip(published) {
            let failed = published.unwrap_or_else(|error| inputs.iter().map(|&input| (input, error.clone())).collect());
            if failed.iter().any(|(_, error)| error.kind() != Kind::BadData) {
                // What was remembered of the table may be the cause.
                member.table.memory = Memory::default();
            }
            let (again, lasting): (Vec<_>, Vec<_>) =
                failed.into_iter().partition(|(_, error)| error.kind() == Kind::Conflict && attempt < ATTEMPTS);
            member.report.last_failure = lasting
                .last()
                .map(|(input, error)| error.clone().context(&input.location))
                .or(member.report.last_failure.take());
            failures.extend(
                lasting.into_iter().map(|(input, error)| (input, input.in_target(error, &member.report.table))),
            );
            *inputs = again.into_iter().map(|(input, _)| input).collect();
        }
        pending.retain(|(_, inputs)| !inputs.is_empty());
        if pending.is_empty() {
            break;
        }
        tokio::time::sleep(converter.services.clock.backoff(attempt)).await;
    }
    failures
}

async fn publish<'a>(converter: &Converter, member: &mut Member<'_>, agreed: Agreed<'a>) -> Result<Failed<'a>> {
    let (Member { table, report }, (ledger, sources)) = (member, agreed?);
    let Sources { flat, mut fresh, settled, missing, mut failed, .. } = sources;
    report.table = table.name(&ledger).to_string();
    let unchanged = settled.len() as u64 - missing;
    let receipts: Vec<_> = settled.into_iter().filter_map(|(input, receipt)| Some((input, receipt?))).collect();
    let done: Vec<_> = receipts.iter().map(|(_, receipt)| &receipt.value).collect();
    let selection = selection(&table.target.shape);
    let outdated =
        done.iter().filter(|receipt| receipt.output.selection != selection && !receipt.output.is_pinned).count() as u64;
    if let Some(foreign) = &table.foreign {
        let check =
            |source: &Fresh| partitions_of(source, "", &ledger).try_for_each(|values| foreign.check_partition(&values));
        fresh.retain(|source| check(source).map_err(|error| failed.push((source.input, error))).is_ok());
    }
    let wanted = ledger.children.iter().filter(|child| flat.contains_key(&child.path) || !done.is_empty());
    let tables: Vec<_> = wanted.map(|child| (child.path.clone(), table.child(&ledger, child))).collect();
    let agree = async |(path, table): (String, _)| {
        let rows = flat.get(&path);
        let Some(mut child) = children::agree(converter, (path, table), &ledger, rows).await? else { return Ok(None) };
        if !converter.options.dry_run {
            let needed = partitions_needed((&child.path, &child.table), &ledger, &fresh, &done);
            let revision =
                |is_fresh| if is_fresh { child.ledger.revision } else { child.ledger.retyped_at.unwrap_or(1) };
            let needed = needed.into_iter().map(|(values, done)| (values, revision(done.is_none()))).collect();
            child.table.register(&child.ledger, needed).await?;
        }
        Ok::<_, Error>(Some(child))
    };
    let children: Vec<_> = stream::iter(tables).map(agree).buffered(SOURCES_AT_ONCE).try_collect().await?;
    let children: Vec<ChildTable> = children.into_iter().flatten().collect();
    if ledger.revision > 0 && !converter.options.dry_run {
        let needed = partitions_needed(("", table), &ledger, &fresh, &done);
        let revision = |done: Option<u64>| {
            done.map_or(ledger.revision, |done| done.max(ledger.retyped_at.unwrap_or(0)).min(ledger.revision))
        };
        table.register(&ledger, needed.into_iter().map(|(values, done)| (values, revision(done))).collect()).await?;
        let settle = async |(input, receipt)| table.receipts().settle(receipt).await.err().map(|error| (input, error));
        let unsettled = stream::iter(receipts).map(settle).buffered(SOURCES_AT_ONCE).filter_map(std::future::ready);
        failed.extend(unsettled.collect::<Vec<_>>().await);
    }
    // Only now, since a failure above fails or retries every object.
    report.counts.missing += missing;
    report.counts.unchanged += unchanged;
    report.counts.outdated += outdated.min(unchanged);
    if ledger.revision == 0 {
        report.counts.empty += fresh.len() as u64;
        return Ok(failed);
    }
    note_unused_folders(&ledger, &fresh, report);
    let publisher = Publisher::new(converter, (table, &ledger), &children)?;
    for (input, result) in publisher.publish(fresh).await? {
        match result {
            Ok(published) => report.add(published),
            Err(error) => failed.push((input, error)),
        }
    }
    drop(publisher);
    table.memory.children.extend(children.into_iter().map(|child| (child.path, child.table.memory)));
    // Also if nothing was new, since an earlier run may have ended after its commit.
    if let Some(logs) = table.logs().filter(|_| !converter.options.dry_run) {
        logs.publish(&table.name(&ledger), &ledger).await?;
    }
    Ok(failed)
}

/// Of the table at `path`. Child tables are partitioned like the `root`.
fn partitions_of(source: &Fresh, path: &str, root: &Ledger) -> impl Iterator<Item = Vec<String>> {
    let of_rows = source.staged.tables.get(path).into_iter().flat_map(|table| table.partitions.keys());
    of_rows.map(|of_rows| partitioning::values(&root.partition_keys, &source.input.key_values, of_rows.clone()))
}

/// Each partition that has files, with the latest revision of the root among them, or `None` if it gets new ones.
fn partitions_needed(
    (path, table): (&str, &Table),
    root: &Ledger,
    fresh: &[Fresh],
    done: &[&Receipt],
) -> BTreeMap<Vec<String>, Option<u64>> {
    let mut needed = BTreeMap::<_, Option<u64>>::new();
    for receipt in done {
        for values in receipt.partitions(&table.prefix_in_receipts()) {
            let revision = needed.entry(values).or_default();
            *revision = Some(receipt.output.revision).max(*revision);
        }
    }
    needed.extend(fresh.iter().flat_map(|source| partitions_of(source, path, root)).map(|values| (values, None)));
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

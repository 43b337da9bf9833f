//! Erases the records for which a condition holds. The condition is stored nowhere: each source that loses records
//! is pinned, so that its present version is never read again.
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use lakereflex_core::config::Written;
use lakereflex_core::store::Condition;
use lakereflex_core::{Error, Kind, Result};
use lakereflex_schema::{Column, Kind as ColumnKind, Origin, SOURCE_COLUMN};
use lakereflex_shred::{InFolder, PARENT_ID, Probe, ROW_ID};
use lakereflex_tables::Values;
use lakereflex_tables::rewrite::{Picker, RecordBatch, Tag, texts};
use parking_lot::Mutex;

use super::Forgotten;
use super::rejects::Rejects;
use crate::existing::Existing;
use crate::purge::Remains;
use crate::receipt::{REJECTS, Receipt};
use crate::sources::SOURCES_AT_ONCE;
use crate::{Converter, Ledger, Named};

/// The rows that were found.
#[derive(Default)]
struct Hits {
    /// By their `_source`.
    counts: HashMap<String, u64>,
    /// By their `_source`, which is empty for another writer's rows, and with relationalize their `_row_id`s.
    sources: HashMap<String, HashSet<String>>,
}

/// What one source loses.
#[derive(Clone, Copy, Default)]
struct Loss {
    records: u64,
    rejects_left: Option<u64>,
}

/// The table's rows as the condition sees them: as records, with the partition keys that no field is named like.
struct Tester {
    probe: Arc<Probe>,
    /// With only the columns that the condition needs.
    ledger: Ledger,
    keys: Vec<(usize, String)>,
}

impl Tester {
    fn new(probe: Arc<Probe>, mut ledger: Ledger) -> Self {
        let moved = ledger.row_keys();
        let fields = ledger
            .columns
            .iter()
            .filter_map(|column| column.origin.key())
            .chain(moved.iter().filter_map(|key| key.moved_field()));
        let fields: HashSet<_> = fields.map(str::to_lowercase).collect();
        let keys = ledger
            .partition_names()
            .map(str::to_owned)
            .enumerate()
            .filter(|(_, name)| !fields.contains(name))
            .collect();
        ledger.columns.retain(|column| probe.needs(column));
        Self { probe, ledger, keys }
    }

    fn columns(&self) -> impl Iterator<Item = &str> {
        self.ledger.columns.iter().map(|column| column.name.as_str()).chain([ROW_ID])
    }

    fn holds(&self, rows: &RecordBatch, values: &Values) -> Result<Vec<bool>> {
        let member = |(index, key): &(usize, String)| {
            Some(InFolder { key: key.clone(), value: values.get(*index)?.clone()?, is_string: true })
        };
        self.probe.holds_for(&self.ledger.lines(rows.clone(), values, self.keys.iter().filter_map(member).collect())?)
    }

    fn check_fields(&self) -> Result<()> {
        let moved = self.ledger.row_keys();
        let in_folders = self.ledger.partition_names().chain(moved.iter().filter_map(|key| key.moved_field()));
        let column = |key: &str| Column {
            name: key.into(),
            origin: Origin::Key(key.into()),
            nesting: vec![],
            kind: ColumnKind::String,
            fields: vec![],
        };
        self.probe.check_fields(&self.ledger.columns.iter().cloned().chain(in_folders.map(column)).collect::<Vec<_>>())
    }

    /// Notes the rows that it picks.
    fn noting(self: &Arc<Self>, hits: &Arc<Mutex<Hits>>) -> Picker {
        let (tester, hits) = (self.clone(), hits.clone());
        Picker::new(move |rows, values| {
            let holds = tester.holds(rows, values)?;
            let ids = tester
                .ledger
                .is_flat()
                .then(|| texts(rows, ROW_ID))
                .transpose()?
                .into_iter()
                .flatten()
                .chain(std::iter::repeat(None));
            let mut hits = hits.lock();
            for ((source, id), _) in texts(rows, SOURCE_COLUMN)?.zip(ids).zip(&holds).filter(|(_, holds)| **holds) {
                *hits.counts.entry(source.unwrap_or_default().to_owned()).or_default() += 1;
                hits.sources.entry(source.unwrap_or_default().to_owned()).or_default().extend(id.map(str::to_owned));
            }
            Ok(holds)
        })
        .reading(self.columns())
    }
}

fn taken<T: Default>(shared: &Mutex<T>) -> T {
    std::mem::take(&mut shared.lock())
}

impl Converter {
    /// The inner error says that the table lacks a field of the condition.
    pub(super) async fn forget_rows(
        &self,
        named: &Named,
        table: &Existing<'_>,
        condition: &Written,
    ) -> Result<Result<Forgotten>> {
        let probe = Arc::new(Probe::new(condition, table.ledger.is_flat())?);
        let (files, rewriter, ledger) = table.files().await?;
        let (tester, hits) = (Arc::new(Tester::new(probe.clone(), ledger)), Arc::default());
        let partitions: BTreeSet<_> = rewriter.search(files, &tester.noting(&hits)).await?.into_keys().collect();
        let (hits, mut rejects) = (Arc::new(taken(&hits)), self.search_rejects(named, table, &probe).await?);
        if let Err(unfit) = tester.check_fields() {
            return Ok(Err(unfit));
        }
        let unchecked = rejects.iter().map(|own| own.thinned.broken).sum();
        rejects.retain(|own| own.thinned.gone > 0);
        let mut losses = HashMap::<_, Loss>::new();
        for (Tag(id, _), count) in hits.counts.iter().filter_map(|(source, count)| Some((Tag::parse(source)?, count))) {
            losses.entry(id).or_default().records += count;
        }
        rejects.iter().for_each(|own| losses.entry(own.id.clone()).or_default().rejects_left = Some(own.thinned.left));
        let mut report = Forgotten {
            location: table.root.to_string(),
            sources: losses.len() as u64,
            records: hits.counts.values().sum(),
            rejected: rejects.iter().map(|own| own.thinned.gone).sum(),
            unchecked,
            old_files: 0,
        };
        if self.options.dry_run {
            return Ok(Ok(Forgotten { old_files: sources_in_past(table, &tester).await?.0, ..report }));
        }

        let pin_all = async |is_done: bool| {
            let pins =
                stream::iter(&losses).map(|(id, loss)| pin(table, id, if is_done { *loss } else { Loss::default() }));
            pins.buffer_unordered(SOURCES_AT_ONCE).try_collect::<()>().await
        };
        pin_all(false).await?;
        // The root comes last, since only its rows tell a second try which children go.
        let (own, children) = (of_root(&tester, &hits), table.children().await?);
        let may_hold = |path: &str| Tag::of_file(path).is_none_or(|tag| hits.sources.contains_key(&tag.to_string()));
        for child in &children {
            child.remove_rows(&partitions, &may_hold, &of_children(&hits)).await?;
        }
        table.remove_rows(&partitions, &may_hold, &own).await?;
        for Rejects { file, version, thinned, .. } in rejects {
            let changed =
                || Error::new(Kind::Conflict, format!("{file} changed meanwhile")).with_hint("run the command again");
            self.services
                .store
                .put(&file, thinned.lines.into(), Condition::Matches(version))
                .await?
                .ok_or_else(changed)?;
        }
        // A replay or rebuild that read the records before they went finds the receipt changed.
        pin_all(true).await?;

        let (old_files, past) = sources_in_past(table, &tester).await?;
        let past = Arc::new(past);
        report.old_files = old_files;
        let of_past = Picker::of_sources({
            let (past, hits) = (past.clone(), hits.clone());
            move |tag| past.contains(tag) || hits.sources.contains_key(&tag.to_string())
        });
        let may_have_held = |tag: &Tag| past.contains(tag) || losses.contains_key(&tag.0);
        let remains = |removed, in_earlier_versions| Remains {
            removed,
            in_earlier_versions,
            may_have_held: &may_have_held,
            is_given_up: &|_| false,
            first_version: 0,
        };
        let (of_children, any) = (of_children(&hits), tester.noting(&Arc::default()));
        for child in &children {
            child.purge(remains(&of_children, &of_past)).await?;
        }
        table.purge(remains(&own, &any)).await.map(|_| Ok(report))
    }
}

/// Rows of sources that came after the search stay.
fn of_root(tester: &Arc<Tester>, hits: &Arc<Hits>) -> Picker {
    let (own, hits) = (tester.clone(), hits.clone());
    Picker::new(move |rows, values| {
        let holds = own.holds(rows, values)?.into_iter().zip(texts(rows, SOURCE_COLUMN)?);
        Ok(holds.map(|(holds, source)| holds && hits.sources.contains_key(source.unwrap_or_default())).collect())
    })
    .reading(tester.columns())
}

/// At any depth, a parent's id starts with that of its root row.
fn of_children(hits: &Arc<Hits>) -> Picker {
    let hits = hits.clone();
    Picker::new(move |rows, _| {
        let is_hit = |(source, parent): (Option<&str>, Option<&str>)| {
            let root = parent.and_then(|parent| parent.split('.').next());
            source.and_then(|source| hits.sources.get(source)).zip(root).is_some_and(|(ids, root)| ids.contains(root))
        };
        Ok(texts(rows, SOURCE_COLUMN)?.zip(texts(rows, PARENT_ID)?).map(is_hit).collect())
    })
    .reading([SOURCE_COLUMN, PARENT_ID])
}

/// How many files of a Delta table's earlier versions may have such a record, and all sources with rows in those.
async fn sources_in_past(table: &Existing<'_>, tester: &Arc<Tester>) -> Result<(u64, HashSet<Tag>)> {
    if !table.is_delta() {
        return Ok(Default::default());
    }
    let (past, rewriter) = (table.log().unused_files(&|_| false).await?.0, table.files().await?.1);
    let (holding, tags) =
        (rewriter.may_be_holding(past, &tester.noting(&Arc::default())).await?, Arc::new(Mutex::new(HashSet::new())));
    let noted = tags.clone();
    let note = Picker::of_sources(move |tag| noted.lock().insert(tag.clone()));
    let count = holding.values().flatten().count() as u64;
    rewriter.search(holding, &note).await.map(|_| (count, taken(&tags)))
}

async fn pin(table: &Existing<'_>, id: &str, Loss { records, rejects_left: rejected }: Loss) -> Result<()> {
    let (receipts, at) = (table.receipts(), Receipt::of_id(&table.root, id));
    let mut busy = Error::new(Kind::Conflict, format!("other runs keep changing {at}"));
    for _ in 0..3 {
        let Some(mut receipt) = receipts.read_at(&at).await? else { return Ok(()) };
        if receipt.value.claim.is_some() {
            busy = Error::new(Kind::Unavailable, format!("{} is being converted", receipt.value.source));
            receipts.settle(receipt).await.map_err(|error| error.context(&busy))?;
            continue;
        }
        let Receipt { generation, output, .. } = &mut receipt.value;
        (*generation, output.is_pinned, output.rejected) = (*generation + 1, true, rejected.unwrap_or(output.rejected));
        output.records = output.records.saturating_sub(records);
        let emptied: Vec<_> =
            output.files.extract_if(.., |file| rejected == Some(0) && file.starts_with(REJECTS)).collect();
        if receipts.write(&receipt.value, Some(&receipt.version)).await?.is_some() {
            return receipts.delete_files(&emptied).await;
        }
    }
    Err(busy.with_hint("run the command again"))
}

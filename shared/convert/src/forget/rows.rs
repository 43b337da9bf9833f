//! Erases the records for which a condition holds. The condition is stored nowhere: each source that loses records
//! is pinned, so that its present version is never read again.
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use futures::{StreamExt, TryStreamExt, stream};
use lakereflex_core::config::{ConvertJob, Written};
use lakereflex_core::store::{Condition, Entry};
use lakereflex_core::{Error, Kind, Location, Result};
use lakereflex_schema::{Column, Kind as ColumnKind, Origin, SOURCE_COLUMN};
use lakereflex_shred::{InFolder, Lane, Outcome, PARENT_ID, Probe, ROW_ID, stage, stage_rejects, without_rejects};
use lakereflex_tables::Values;
use lakereflex_tables::rewrite::{Picker, RecordBatch, Tag, texts};

use super::Forgotten;
use crate::existing::Existing;
use crate::job::Job;
use crate::purge::Remains;
use crate::receipt::{REJECTS, Receipt};
use crate::sources::SOURCES_AT_ONCE;
use crate::staging::{Reading, Stager};
use crate::{Converter, Ledger, Named};

/// The rows that were found.
#[derive(Default)]
struct Hits {
    count: u64,
    /// By their `_source`, which is empty for another writer's rows, and with relationalize their `_row_id`s.
    sources: HashMap<String, HashSet<String>>,
}

/// A source's rejects file without the records that go.
struct Thinned {
    id: String,
    file: Entry,
    kept: Vec<u8>,
    left: u64,
    gone: u64,
}

/// The table's rows as the condition sees them: as records, with the partition keys that no field is named like.
struct Tester {
    probe: Arc<Probe>,
    ledger: Ledger,
    keys: Vec<(usize, String)>,
}

impl Tester {
    fn new(probe: Arc<Probe>, ledger: Ledger) -> Self {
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
        Self { probe, ledger, keys }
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
            let mut hits = hits.lock().unwrap_or_else(PoisonError::into_inner);
            for ((source, id), _) in texts(rows, SOURCE_COLUMN)?.zip(ids).zip(&holds).filter(|(_, holds)| **holds) {
                hits.count += 1;
                hits.sources.entry(source.unwrap_or_default().to_owned()).or_default().extend(id.map(str::to_owned));
            }
            Ok(holds)
        })
    }
}

fn taken<T: Default>(shared: &Mutex<T>) -> T {
    std::mem::take(&mut shared.lock().unwrap_or_else(PoisonError::into_inner))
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
        let partitions: BTreeSet<_> = rewriter.holding(files, &tester.noting(&hits)).await?.into_keys().collect();
        let (hits, thinned) = (Arc::new(taken(&hits)), self.thinned_rejects(named, table, &probe).await?);
        if let Err(unfit) = tester.check_fields() {
            return Ok(Err(unfit));
        }
        let ids: HashSet<_> = hits
            .sources
            .keys()
            .filter_map(|source| Some(Tag::parse(source)?.0))
            .chain(thinned.iter().map(|own| own.id.clone()))
            .collect();
        let rejected = thinned.iter().map(|own| own.gone).sum();
        let report =
            Forgotten { location: table.root.to_string(), sources: ids.len() as u64, records: hits.count, rejected };
        if self.options.dry_run {
            return Ok(Ok(report));
        }

        let pin_all = async |left: HashMap<&String, u64>| {
            let pins = stream::iter(&ids).map(|id| pin(table, id, left.get(id).copied()));
            pins.buffer_unordered(SOURCES_AT_ONCE).try_collect::<()>().await
        };
        pin_all(HashMap::new()).await?;
        // The root comes last, since only its rows tell a second try which children go.
        let (own, children) = (of_root(&tester, &hits), table.children().await?);
        let may_hold = |path: &str| Tag::of_file(path).is_none_or(|tag| hits.sources.contains_key(&tag.to_string()));
        for child in &children {
            child.remove_rows(&partitions, &may_hold, &of_children(&hits)).await?;
        }
        table.remove_rows(&partitions, &may_hold, &own).await?;
        for Thinned { file, kept, .. } in &thinned {
            let written = self
                .services
                .store
                .put(&file.location, kept.clone().into(), Condition::Matches(file.version.clone()))
                .await?;
            written.ok_or_else(|| {
                Error::new(Kind::Conflict, format!("{} changed meanwhile", file.location))
                    .with_hint("run the command again")
            })?;
        }
        // A replay or rebuild that read the records before they went finds the receipt changed.
        pin_all(thinned.iter().map(|own| (&own.id, own.left)).collect()).await?;

        let past = Arc::new(sources_in_past(table, &tester).await?);
        let of_past = Picker::of_sources({
            let (past, hits) = (past.clone(), hits.clone());
            move |tag| past.contains(tag) || hits.sources.contains_key(&tag.to_string())
        });
        let may_have_held = |tag: &Tag| past.contains(tag) || ids.contains(&tag.0);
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

    async fn thinned_rejects(&self, named: &Named, table: &Existing<'_>, probe: &Arc<Probe>) -> Result<Vec<Thinned>> {
        let (store, mut thinned) = (&*self.services.store, Vec::new());
        let files: Vec<_> = store.list(&table.root.join(REJECTS)).try_collect().await?;
        if named.jobs.is_empty() && !files.is_empty() && !table.ledger.shape.is_empty() {
            return Err(Error::config("its rejects can be searched only with the config that shapes its records")
                .with_hint("pass --config"));
        }
        let plain = [ConvertJob { targets: vec![named.target.clone()], ..ConvertJob::default() }];
        let configs = if named.jobs.is_empty() { &plain[..] } else { &named.jobs };
        let (jobs, stager) = (configs.iter().map(Job::new).collect::<Result<Vec<_>>>()?, Stager::new(self, 1));
        for file in files {
            let Some(Tag(id, _)) = file.location.name().strip_suffix(".jsonl").and_then(Tag::parse) else { continue };
            let Some(receipt) = table.receipts().read_at(&Receipt::of_id(&table.root, &id)).await? else { continue };
            let (source, output) = (Location::parse(&receipt.value.source)?, &receipt.value.output);
            let config = named.job_for(&source);
            let job = jobs
                .iter()
                .find(|job| config.is_some_and(|config| std::ptr::eq(config, job.config)))
                .unwrap_or(&jobs[0]);
            let shape = job.targets().next().map(|(_, shape)| shape.clone()).unwrap_or_default();
            let Ledger { maps, choices, retyped, .. } = table.ledger.clone();
            let lanes = [(
                Arc::new(Lane { shape, maps, choices, retyped, probe: Some(probe.clone()), ..Lane::default() }),
                None,
            )];
            let mut settings = job.settings(self, receipt.value.source.clone()).await?;
            settings.is_delimited = output.is_delimited;
            // With no text in the file, a replay would read the source.
            let reading = match output.is_redacted {
                true => stager.read((&source, 0), stage, &settings, &lanes).await?,
                false => stager.read((&file.location, file.size), stage_rejects, &settings, &lanes).await?,
            };
            if let Some(Reading::Read(_, Outcome::Failed(error))) = reading.into_iter().next() {
                return Err(error.context(&file.location));
            }
            let Some((body, version)) = store.get(&file.location).await? else { continue };
            let (kept, left, gone) = without_rejects(&body, probe)?;
            thinned.extend((gone > 0).then_some(Thinned { id, file: Entry { version, ..file }, kept, left, gone }));
        }
        Ok(thinned)
    }
}

/// Rows of sources that came after the search stay.
fn of_root(tester: &Arc<Tester>, hits: &Arc<Hits>) -> Picker {
    let (tester, hits) = (tester.clone(), hits.clone());
    Picker::new(move |rows, values| {
        let holds = tester.holds(rows, values)?.into_iter().zip(texts(rows, SOURCE_COLUMN)?);
        Ok(holds.map(|(holds, source)| holds && hits.sources.contains_key(source.unwrap_or_default())).collect())
    })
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
}

/// All that have rows in those files of a Delta table's earlier versions which may have such a record.
async fn sources_in_past(table: &Existing<'_>, tester: &Arc<Tester>) -> Result<HashSet<Tag>> {
    if !table.is_delta() {
        return Ok(HashSet::new());
    }
    let (past, rewriter) = (table.log().unused_files(&|_| false).await?.0, table.files().await?.1);
    let (holding, tags) =
        (rewriter.may_be_holding(past, &tester.noting(&Arc::default())).await?, Arc::new(Mutex::new(HashSet::new())));
    let noted = tags.clone();
    let note = Picker::of_sources(move |tag| noted.lock().unwrap_or_else(PoisonError::into_inner).insert(tag.clone()));
    rewriter.holding(holding, &note).await.map(|_| taken(&tags))
}

/// `rejected` is how many records the source has set aside now, if that has changed.
async fn pin(table: &Existing<'_>, id: &str, rejected: Option<u64>) -> Result<()> {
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
        let emptied: Vec<_> =
            output.files.extract_if(.., |file| rejected == Some(0) && file.starts_with(REJECTS)).collect();
        if receipts.write(&receipt.value, Some(&receipt.version)).await?.is_some() {
            return receipts.delete_files(&emptied).await;
        }
    }
    Err(busy.with_hint("run the command again"))
}

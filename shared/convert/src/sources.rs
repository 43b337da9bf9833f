//! Reads a round's sources, each once for all the tables that want it.
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::future::join_all;
use futures::{StreamExt, stream};
use indexmap::IndexMap;
use lakereflex_core::state::Stored;
use lakereflex_core::store::Version;
use lakereflex_core::{Error, Result};
use lakereflex_schema::Observed;
use lakereflex_shred::{Lane, Outcome, Staged, stage, too_many_paths};

use crate::converter::Input;
use crate::draft::Draft;
use crate::receipt::Receipt;
use crate::replay;
use crate::staging::{Reading, Stager};
use crate::table::Table;

/// Small objects wait mostly on the network.
pub const SOURCES_AT_ONCE: usize = 32;

/// A new version of a source, ready to publish.
pub struct Fresh<'a> {
    pub input: &'a Input<'a>,
    pub receipt: Option<Stored<Receipt>>,
    pub version: Version,
    pub staged: Staged,
}

/// What reading found for one table.
#[derive(Default)]
pub struct Sources<'a> {
    pub observed: Observed,
    /// With relationalize, of each table's rows, by its path.
    pub flat: IndexMap<String, Observed>,
    pub fresh: Vec<Fresh<'a>>,
    /// Those that need no conversion.
    pub settled: Vec<(&'a Input<'a>, Option<Stored<Receipt>>)>,
    /// How many of those are gone.
    pub missing: u64,
    pub failed: Vec<(&'a Input<'a>, Error)>,
}

/// One table in a reading.
pub struct Reader<'a, 'b> {
    pub table: &'b Table<'b>,
    pub draft: &'b mut Draft,
    pub lane: Arc<Lane>,
    pub inputs: &'b [&'a Input<'a>],
}

pub type Read = Result<(Reading, Option<Stored<Receipt>>)>;

impl<'a> Sources<'a> {
    pub fn has_delimited(&self) -> bool {
        self.fresh.iter().any(|source| source.staged.is_delimited)
    }

    /// Gives `false` as soon as the records show that more objects must be read as maps.
    fn add(&mut self, input: &'a Input<'a>, read: Read, draft: &mut Draft) -> bool {
        let error = match read {
            Err(error) | Ok((Reading::Read(_, Outcome::Failed(error)), _)) => error,
            Ok((reading @ (Reading::Missing | Reading::Unchanged), receipt)) => {
                self.missing += u64::from(matches!(reading, Reading::Missing));
                self.settled.push((input, receipt));
                return true;
            }
            Ok((Reading::Read(version, Outcome::Staged(mut staged)), receipt)) if !self.observed.is_overfull() => {
                self.observed.merge(std::mem::take(&mut staged.observed));
                for (path, table) in &mut staged.tables {
                    table
                        .flat
                        .take()
                        .into_iter()
                        .for_each(|flat| self.flat.entry(path.clone()).or_default().merge(flat));
                }
                self.fresh.push(Fresh { input, receipt, version, staged: *staged });
                return true;
            }
            Ok((Reading::Read(_, outcome), _)) => {
                let mut observed = self.observed.clone();
                outcome.observed().into_iter().for_each(|partial| observed.merge(partial.clone()));
                if draft.learn_maps(&observed) {
                    return false;
                }
                match outcome {
                    Outcome::Staged(_) => too_many_paths().context("with the objects before it"),
                    _ => too_many_paths(),
                }
            }
        };
        self.failed.push((input, error));
        true
    }
}

/// Gives `None` for a table whose sources must be read again.
pub async fn read_all<'a>(stager: &Stager<'_>, readers: Vec<Reader<'a, '_>>) -> Vec<Option<Sources<'a>>> {
    let (mut wanted, mut lanes, mut drafts) = (BTreeMap::<_, Vec<_>>::new(), Vec::new(), Vec::new());
    for (index, Reader { table, draft, lane, inputs }) in readers.into_iter().enumerate() {
        for &input in inputs {
            wanted.entry((&input.location, std::ptr::from_ref(input.job).addr())).or_default().push((index, input));
        }
        lanes.push((table, lane, AtomicBool::new(true)));
        drafts.push((draft, Some(Sources::default())));
    }
    let lanes = &lanes;
    let read = async |mut wanting: Vec<(usize, &'a Input<'a>)>| {
        wanting.retain(|(index, _)| lanes[*index].2.load(Ordering::Relaxed));
        let asked: Vec<_> = wanting.iter().map(|(index, input)| (lanes[*index].0, &lanes[*index].1, *input)).collect();
        wanting.iter().copied().zip(read_one(stager, &asked).await).collect::<Vec<_>>()
    };
    let mut readings = stream::iter(wanted.into_values()).map(read).buffered(SOURCES_AT_ONCE).flat_map(stream::iter);
    while let Some(((index, input), read)) = readings.next().await {
        let (draft, sources) = &mut drafts[index];
        sources.take_if(|sources| !sources.add(input, read, draft));
        lanes[index].2.store(sources.is_some(), Ordering::Relaxed);
    }
    drafts.into_iter().map(|(_, sources)| sources).collect()
}

/// All inputs name one object of one job.
async fn read_one(stager: &Stager<'_>, asked: &[(&Table<'_>, &Arc<Lane>, &Input<'_>)]) -> Vec<Read> {
    let Some((.., input)) = asked.first() else { return Vec::new() };
    if input.is_replay {
        return join_all(asked.iter().map(|(table, lane, input)| replay::read(stager, table, lane, input))).await;
    }
    if let Some(carried) = input.job.carried.get(&input.location) {
        return join_all(asked.iter().map(|(table, lane, input)| carried.read(stager, table, lane, input))).await;
    }
    // The receipt comes first: a claim made over it then proves that nobody has published a later reading.
    let receipt = async |(table, ..): &(&Table, _, _)| table.receipts().read(&input.location).await;
    let mut reads: Vec<_> = join_all(asked.iter().map(receipt))
        .await
        .into_iter()
        .map(|receipt| Ok((Reading::Unchanged, receipt?)))
        .collect();
    let (mut stale, mut lanes) = (Vec::new(), Vec::new());
    for (index, read) in reads.iter().enumerate() {
        let Ok((_, receipt)) = read else { continue };
        let done = receipt.as_ref().and_then(|receipt| receipt.value.done_version(input.job.reading.as_deref()));
        if done.is_none() || done != input.listed_version.as_ref() {
            stale.push(index);
            lanes.push((asked[index].1.clone(), done.cloned()));
        }
    }
    if lanes.is_empty() {
        stager.converter.progress.read.fetch_add(input.size, Ordering::Relaxed);
        return reads;
    }
    let readings = async {
        let settings = input.job.settings(stager.converter, input.location.to_string()).await?;
        stager.read((&input.location, input.size), stage, &settings, &lanes).await
    };
    match readings.await {
        Ok(readings) => stale.into_iter().zip(readings).for_each(|(index, reading)| {
            reads[index].iter_mut().zip([reading]).for_each(|((unchanged, _), reading)| *unchanged = reading);
        }),
        Err(error) => stale.into_iter().for_each(|index| reads[index] = Err(error.clone())),
    }
    reads
}

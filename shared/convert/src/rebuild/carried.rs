//! Takes the records of sources that cannot be read again from the old table, as if those were the sources.
use std::collections::{HashMap, HashSet};
use std::io::{self, Cursor, Read};
use std::sync::{Arc, Mutex, PoisonError};

use futures::{StreamExt, TryStreamExt, stream};
use lakereflex_core::config::{ConvertJob, ShapeSettings, Written};
use lakereflex_core::store::Version;
use lakereflex_core::{Error, Location, Result};
use lakereflex_schema::{Action, Column, Nest, Origin, Path, SOURCE_COLUMN, Step, TimeFormat};
use lakereflex_shred::{Blob, Lane, Outcome, SetAside, Spool};
use lakereflex_tables::rewrite::{Picker, Tag, texts};

use super::Rebuild;
use crate::converter::{Input, Task};
use crate::job::Job;
use crate::receipt::Receipt;
use crate::receipts::Receipts;
use crate::sources::{self, SOURCES_AT_ONCE};
use crate::staging::{Reading, Stager};
use crate::table::{Table, selection};
use crate::{Converter, Ledger, Report};

/// What the old table has of one source.
pub struct Carried {
    /// Names the old table and its generation of the source.
    pub origin: String,
    version: Version,
    is_delimited: bool,
    /// Runs of records, each record after a comma.
    records: Vec<Blob>,
    set_aside: SetAside,
}

/// Reads runs of records as one array, in which a record that is itself an array stays one.
struct Elements {
    rest: std::vec::IntoIter<Blob>,
    open: Cursor<Vec<u8>>,
}

impl Read for Elements {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match (self.open.read(buffer)?, self.rest.len()) {
                (0, 1..) if !buffer.is_empty() => {
                    let next = self.rest.next().map(|blob| blob.load()).transpose().map_err(io::Error::other)?;
                    self.open = Cursor::new(next.unwrap_or_default().into());
                }
                (count, _) => return Ok(count),
            }
        }
    }
}

impl Carried {
    fn size(&self) -> u64 {
        self.records.iter().map(|blob| blob.size() as u64).sum()
    }

    pub async fn read(
        &self,
        stager: &Stager<'_>,
        table: &Table<'_>,
        lane: &Arc<Lane>,
        input: &Input<'_>,
    ) -> sources::Read {
        let receipt = table.receipts().read(&input.location).await?;
        let mut elements = Elements { rest: self.records.clone().into_iter(), open: Cursor::default() };
        // The first comma.
        io::copy(&mut elements.by_ref().take(1), &mut io::sink())?;
        let mut settings = input.job.settings(stager.converter, input.location.to_string()).await?;
        settings.lanes = vec![lane.clone()];
        let text = Box::new((&b"["[..]).chain(elements).chain(&b"]"[..]));
        let mut outcome = stager.read_json(text, self.size(), settings).await?.pop().unwrap_or(Outcome::Unread);
        if let Outcome::Staged(staged) = &mut outcome {
            staged.set_aside.add(self.set_aside.clone());
            (staged.is_delimited, staged.record_path) = (self.is_delimited, None);
        }
        Ok((Reading::Read(self.version.clone(), outcome), receipt))
    }
}

/// The job for records that have been looked up, validated and shaped once, and the settings that are left to apply.
pub fn job_for(rebuild: &Rebuild, gone: &[(Location, Receipt)]) -> Result<(ConvertJob, ShapeSettings)> {
    let (old, job) = (&rebuild.old.ledger, &rebuild.jobs[0]);
    if let Some((source, _)) = gone.iter().find(|(_, receipt)| old.is_flat() && receipt.output.records > 0) {
        return Err(Error::config(format!(
            "{source} cannot be read again, and a relationalized table cannot give its records back"
        ))
        .with_hint("put the object back, or leave its rows out with `forget --source`"));
    }
    let mut left = rebuild.target.shape.clone();
    let selection = selection(&left);
    left.filter.take_if(|_| {
        gone.iter().all(|(_, receipt)| receipt.output.selection == selection || receipt.output.records == 0)
    });
    left.source_columns &= old.columns.iter().all(|column| column.name != "_source_object");
    left.resolve.retain_mut(|(path, action)| {
        let was_applied = old.shape.iter().any(|setting| setting.of("resolve") == Some((&path.text, &action.text)));
        match Action::parse(&action.text).filter(|_| was_applied) {
            // Its times are in ISO 8601 now.
            Some(Action::Cast(kind, format)) if format != TimeFormat::Usual => {
                *action = Written::in_option("resolve", kind.word())
            }
            Some(Action::Json | Action::MakeCols | Action::MakeStruct) => return false,
            _ => {}
        }
        true
    });
    let targets = vec![rebuild.target.clone()];
    Ok((ConvertJob { targets, parse_json: job.parse_json.clone(), ..ConvertJob::default() }, left))
}

/// With the keys that its records had before `rename`, by which the settings name them.
fn as_before_rename(ledger: &Ledger) -> Ledger {
    fn undo(columns: &mut [Column], steps: &[&Step], name: &str) {
        for column in columns {
            let key = column.origin.key().unwrap_or_default();
            match steps {
                [last] if key == name => column.origin = Origin::Key(last.key().unwrap_or(name).to_owned()),
                [step, rest @ ..] if step.matches(key.as_bytes()) && !rest.is_empty() => {
                    let maps = column.nesting.iter().filter(|nest| **nest == Nest::Map).count();
                    undo(&mut column.fields, rest.get(maps..).unwrap_or_default(), name);
                }
                _ => {}
            }
        }
    }
    let renames = ledger.shape.iter().filter_map(|setting| setting.of("rename"));
    let mut renames: Vec<_> = renames.filter_map(|(path, name)| Some((Path::parse(path)?, name))).collect();
    renames.sort_by_key(|(path, _)| path.keys().count());
    let mut before = ledger.clone();
    renames.iter().for_each(|(path, name)| undo(&mut before.columns, &path.keys().collect::<Vec<_>>(), name));
    before
}

impl Converter {
    pub(super) async fn carry(
        &self,
        rebuild: &Rebuild<'_>,
        (config, settings): &(ConvertJob, ShapeSettings),
        gone: Vec<(Location, Receipt)>,
        report: &mut Report,
    ) -> Result<()> {
        let (old, spool) = (&rebuild.old, Arc::new(Spool::new(self.options.spool_memory)));
        let origin = |receipt: &Receipt| format!("rows of {}, generation {}", old.ledger.id, receipt.generation);
        let receipts = Receipts { services: &self.services, table: &rebuild.target.root, target: &rebuild.target };
        let unless_done = async |(source, receipt): (Location, Receipt)| {
            let new = receipts.read(&source).await?.map(|new| new.value);
            let is_done = new.is_some_and(|new| new.claim.is_none() && new.output.reading == Some(origin(&receipt)));
            Ok::<_, Error>((!is_done).then_some((source, receipt)))
        };
        let due = stream::iter(gone).map(unless_done).buffered(SOURCES_AT_ONCE).try_filter_map(async |due| Ok(due));
        let due: Vec<_> = due.try_collect().await?;
        if let Some((source, _)) = due.iter().find(|(_, receipt)| receipt.claim.is_some()) {
            return Err(Error::other(format!("{source} is half converted or half erased in the old table"))
                .with_hint("bring that up to date first, with `lakereflex run` and its own config"));
        }
        let tags =
            |receipt: &Receipt| receipt.output.files.iter().filter_map(|file| Tag::of_file(file)).collect::<Vec<_>>();
        let mut records =
            self.old_records(rebuild, due.iter().flat_map(|(_, receipt)| tags(receipt)).collect(), &spool).await?;
        let mut job = Job::new(config)?.shaping_by(settings)?;
        for (source, receipt) in &due {
            let (output, mut set_aside) = (&receipt.output, SetAside::default());
            if let Some(file) = output.rejects_file()
                && let Some((lines, _)) = self.services.store.get(&old.root.join(file)).await?
            {
                let first = Some((0, "the old table had set it aside".to_owned()));
                set_aside = SetAside { count: output.rejected, first, blobs: vec![spool.keep(&lines)?] };
            }
            let records = tags(receipt).iter().filter_map(|tag| records.remove(tag)).flatten().collect();
            let (version, is_delimited) = (output.source_version.clone(), output.is_delimited);
            job.carried
                .insert(source.clone(), Carried { origin: origin(receipt), version, is_delimited, records, set_aside });
        }
        // Those with no records get a receipt only once the table exists.
        for is_empty in [false, true] {
            let own = job.carried.iter().filter(|(_, carried)| carried.records.is_empty() == is_empty);
            let task = |((source, carried), (target, shape)): ((&Location, &Carried), _)| {
                let mut sources = rebuild.jobs.iter().flat_map(|job| &job.sources);
                let captures = sources.find_map(|own| own.matches(source)).unwrap_or_default();
                Task {
                    job: &job,
                    target,
                    shape,
                    captures,
                    object: source.clone(),
                    size: carried.size(),
                    listed_version: None,
                }
            };
            self.perform(own.filter_map(|own| Some((own, job.targets().next()?))).map(task).collect(), false, report)
                .await;
        }
        // Such a condition is null for every record, so the new table would lack them all.
        let is_any = job.carried.values().any(|carried| !carried.records.is_empty());
        let filter = settings.filter.as_ref().filter(|_| is_any).map(ToString::to_string);
        let unseen = job
            .targets()
            .flat_map(|(_, shape)| shape.unseen())
            .find(|unseen| filter.as_ref().is_some_and(|filter| unseen.starts_with(filter)));
        unseen.map_or(Ok(()), |unseen| {
            Err(Error::config(format!("among the old table's own rows, {unseen}"))
                .with_hint("delete the new folder, and mend the condition"))
        })
    }

    /// The records of the `wanted` generations.
    async fn old_records(
        &self,
        rebuild: &Rebuild<'_>,
        wanted: HashSet<Tag>,
        spool: &Arc<Spool>,
    ) -> Result<HashMap<Tag, Vec<Blob>>> {
        if wanted.is_empty() && !rebuild.old.is_delta() {
            return Ok(HashMap::new());
        }
        let (mut files, rewriter, ledger) = rebuild.old.files().await?;
        files
            .values_mut()
            .for_each(|files| files.retain(|file| Tag::of_file(file.path()).is_none_or(|tag| wanted.contains(&tag))));
        let (ledger, found) = (as_before_rename(&ledger), Arc::new(Mutex::new(HashMap::<_, Vec<_>>::new())));
        let (spool, runs) = (spool.clone(), found.clone());
        let keep = Picker::new(move |rows, values| {
            let (sources, mut start) = (texts(rows, SOURCE_COLUMN)?.collect::<Vec<_>>(), 0);
            let mut by_source = HashMap::<_, Vec<u8>>::new();
            for run in sources.chunk_by(PartialEq::eq) {
                let not_ours =
                    || Error::config("it has rows that another writer added, and the new table would lack them");
                let tag = run[0].and_then(Tag::parse).ok_or_else(not_ours)?;
                if wanted.contains(&tag) {
                    let (lines, text) = (
                        ledger.lines(rows.slice(start, run.len()), values, Vec::new())?,
                        by_source.entry(tag).or_default(),
                    );
                    lines.split_inclusive(|byte| *byte == b'\n').for_each(|line| text.extend(b",".iter().chain(line)));
                }
                start += run.len();
            }
            for (tag, text) in by_source {
                let blob = spool.keep(&text)?;
                runs.lock().unwrap_or_else(PoisonError::into_inner).entry(tag).or_default().push(blob);
            }
            Ok(Vec::new())
        });
        rewriter.holding(files, &keep).await.map_err(|error| error.context(&rebuild.old.root))?;
        Ok(std::mem::take(&mut found.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

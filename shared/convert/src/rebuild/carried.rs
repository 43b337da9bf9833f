//! Takes the records of sources that cannot be read again from the old table, as if those were the sources.
use std::collections::{HashMap, HashSet};
use std::io::{self, Cursor, Read};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use lakereflex_core::config::ConvertJob;
use lakereflex_core::{Error, Location, Result};
use lakereflex_schema::{Action, Path, RowKey, SOURCE_COLUMN, Step, TimeFormat};
use lakereflex_shred::{Blob, Lane, Outcome, SetAside, Shape, Spool};
use lakereflex_tables::rewrite::{Picker, Tag, texts};
use parking_lot::Mutex;

use super::Rebuild;
use crate::converter::{Input, Task};
use crate::receipt::{Output, Receipt};
use crate::receipts::Receipts;
use crate::sources::{self, SOURCES_AT_ONCE};
use crate::staging::{Reading, Stager};
use crate::stored_shape::has_column;
use crate::table::{Table, filter_digest, selection};
use crate::{Converter, Report};

/// What the old table has of one source.
pub struct Carried {
    /// The old table's id, and its generation of the source.
    origin: (String, u64),
    old: Output,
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

    /// For its new receipt, which must tell as the old one did whether the source is to be read again.
    pub fn describe(&self, output: &mut Output) {
        (output.carried_from, output.is_pinned) = (Some(self.origin.clone()), self.old.is_pinned);
        output.reading.clone_from(&self.old.reading);
        if output.selection.is_none() {
            (output.selection, output.filter) = (self.old.selection.clone(), self.old.filter.clone());
        }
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
            (staged.is_delimited, staged.record_path) = (self.old.is_delimited, None);
        }
        Ok((Reading::Read(self.old.source_version.clone(), outcome), receipt))
    }
}

/// What is left to do to records that have been looked up, validated and shaped once.
pub fn shape_for(rebuild: &Rebuild, gone: &[(Location, Receipt)]) -> Result<Shape> {
    let (old, mut left) = (&rebuild.old.ledger, rebuild.target.shape.clone());
    let mut with_rows = gone.iter().filter(|(_, receipt)| receipt.output.records > 0).peekable();
    if let Some((source, receipt)) = with_rows.peek().filter(|_| old.is_flat()) {
        let why = if receipt.output.is_pinned { "has lost rows to `forget`" } else { "cannot be read again" };
        return Err(Error::config(format!("{source} {why}, and a relationalized table cannot give its records back"))
            .with_hint("upload the object as it should be, or leave its rows out with `forget --source`"));
    }
    let (selection, filter) = (selection(&left), filter_digest(&left));
    left.filter.take_if(|_| with_rows.all(|(_, own)| own.output.selection == selection || own.output.filter == filter));
    left.source_columns &= old.columns.iter().all(|column| column.name != "_source_object");
    let stored = |key| old.shape.iter().filter_map(move |setting| setting.of(key));
    left.resolve.retain(|(path, action)| {
        let nests_again =
            matches!(Action::parse(&action.text), Some(Action::Json | Action::MakeCols | Action::MakeStruct));
        !nests_again || stored("resolve").all(|applied| applied != (&path.text, &action.text))
    });
    let mut shape = Shape::new(&left)?;
    for (path, action) in &mut shape.resolve {
        // A time that the old table did not parse is still as its source had it.
        let was_parsed = stored("resolve").any(|(own, action)| {
            Path::parse(own).as_ref() == Some(path)
                && matches!(Action::parse(action), Some(Action::Cast(kind, _)) if kind.is_time())
        });
        if let Action::Cast(_, format) = action
            && was_parsed
        {
            *format = TimeFormat::Usual;
        }
    }
    let as_restored = |(path, name): (&str, &str)| {
        let mut path = Path::parse(path)?;
        let old = std::mem::replace(path.0.last_mut()?, Step::Key(name.to_owned()));
        Some((path, old.key()?.to_owned()))
    };
    (shape.is_for_own_rows, shape.restore) = (true, stored("rename").filter_map(as_restored).collect());
    shape.restore.sort_by_key(|(path, _)| path.keys().count());

    let resolved: Vec<_> = stored("resolve")
        .filter_map(|(path, _)| Path::parse(path))
        .chain(old.choices.iter().map(|(path, _)| path.clone()))
        .collect();
    let moved = old.row_keys();
    let is_as_in_source = |field: &&Path| {
        let is_moved = matches!(&field.0[..], [only] if moved.iter().filter_map(RowKey::moved_field).any(|key| only.matches(key.as_bytes())));
        let is_kept = is_moved || has_column(&old.columns, &field.keys().collect::<Vec<_>>(), &old.shape);
        is_kept && !shape.is_among(field, &resolved) && resolved.iter().all(|path| !path.may_hold(field))
    };
    if let Some(field) = shape.filtered_by().find(|field| !is_as_in_source(field)) {
        let field: Vec<_> = field.keys().filter_map(Step::key).collect();
        return Err(Error::config(format!(
            "some records can only come from the table's own rows, and those lack `{}` as the new `where` needs it",
            field.join(".")
        ))
        .with_hint("keep the old `where`, and take rows out afterwards with `forget --where`"));
    }
    Ok(shape)
}

impl Converter {
    pub(super) async fn carry(
        &self,
        rebuild: &Rebuild<'_>,
        shape: Shape,
        gone: Vec<(Location, Receipt)>,
        report: &mut Report,
    ) -> Result<()> {
        let (old, spool) = (&rebuild.old, Arc::new(Spool::new(self.options.spool_memory)));
        let origin = |receipt: &Receipt| (old.ledger.id.clone(), receipt.generation);
        let receipts = Receipts { services: &self.services, table: &rebuild.target.root, target: &rebuild.target };
        let unless_done = async |(source, receipt): (Location, Receipt)| {
            let new = receipts.read(&source).await?.map(|new| new.value);
            let is_done = new.is_some_and(|new| {
                new.output.is_forgotten || new.claim.is_none() && new.output.carried_from == Some(origin(&receipt))
            });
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
        let parse_json = rebuild.jobs[0].parse_json.clone();
        let config = ConvertJob { targets: vec![rebuild.target.clone()], parse_json, ..ConvertJob::default() };
        let mut job = rebuild.job(&config)?.shaping_by(shape);
        for (source, receipt) in &due {
            let (output, mut set_aside) = (&receipt.output, SetAside::default());
            if let Some(file) = output.rejects_file()
                && let Some((lines, _)) = self.services.store.get(&old.root.join(file)).await?
            {
                let first = Some((0, "the old table had set it aside".to_owned()));
                set_aside = SetAside { count: output.rejected, first, blobs: vec![spool.keep(&lines)?] };
            }
            let records = tags(receipt).iter().filter_map(|tag| records.remove(tag)).flatten().collect();
            job.carried
                .insert(source.clone(), Carried { origin: origin(receipt), old: output.clone(), records, set_aside });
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
        Ok(())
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
        let found = Arc::new(Mutex::new(HashMap::<_, Vec<_>>::new()));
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
                runs.lock().entry(tag).or_default().push(blob);
            }
            Ok(Vec::new())
        });
        rewriter.search(files, &keep).await.map_err(|error| error.context(&rebuild.old.root))?;
        Ok(std::mem::take(&mut found.lock()))
    }
}

//! Reads one object on several threads into pieces that wait for their schema.
//!
//! Each thread parses its chunk on the guess that it starts between two records. Chunks then take turns,
//! in order, to learn from the one before whether that was so; where it was not, the chunk is parsed
//! again. So the result is that of one parser reading from start to end.
mod turn;

use std::collections::BTreeMap;
use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use lakereflex_core::config::{Compression, TextSettings};
use lakereflex_core::{Error, Result};
use lakereflex_schema::{Maps, Observed, RowKey};
use turn::{Stop, Turn};

use crate::batch::{Batch, Slot};
use crate::buffer::Buffer;
use crate::delimited::{self, AsJson, CellKinds};
use crate::encode::Encoder;
use crate::input::{Chunk, Chunks, Unpacked, as_text, other_format, unpack};
use crate::json::{self, Framing, PADDING, Parsed, Text};
use crate::rejects::Rejects;
use crate::{Blob, MAX_PARTITIONS_PER_OBJECT, Spool, partition, rejects};

#[derive(Clone, Default)]
pub struct Settings {
    pub maps: Arc<Maps>,
    pub text: TextSettings,
    /// How the table holds the columns of delimited text, where that is settled.
    pub cell_kinds: Arc<CellKinds>,
    pub row_keys: Vec<RowKey>,
    /// `None` only observes the schema.
    pub compression: Option<Compression>,
    pub threads: usize,
    /// About the most bytes of text that one thread takes at a time, which become one row group.
    pub chunk_size: usize,
}

/// Some records of one partition.
pub struct Piece {
    pub(crate) batch: Blob,
    /// The encoded values of a sealed piece, which is a row group by itself. Others are merged first.
    pub(crate) pages: Option<Blob>,
    pub(crate) text_size: usize,
    pub rows: u32,
}

#[derive(Default)]
pub struct Staged {
    pub observed: Observed,
    pub is_delimited: bool,
    pub records: u64,
    pub rejected: u64,
    /// Where the first rejected record starts, and why it is broken.
    pub first_reject: Option<String>,
    /// JSON Lines that describe the rejected records.
    pub rejects: Vec<Blob>,
    /// By the values of the row keys, in the order of the input.
    pub partitions: BTreeMap<Vec<String>, Vec<Piece>>,
}

pub enum Outcome {
    Staged(Staged),
    /// What was seen before reading stopped. It goes through only once some of its objects are read as maps.
    TooManyPaths(Observed),
}

/// `source` names the object in its rejects, and `size` is its size as stored.
pub fn stage(
    input: Box<dyn Read + Send>,
    source: &str,
    size: u64,
    settings: &Settings,
    spool: &Spool,
) -> Result<Outcome> {
    let Unpacked { content, codecs, head } = unpack(input, source)?;
    if let Some(format) = other_format(&head) {
        return Err(Error::bad_data(format!("it is not JSON or delimited text, but {format}")));
    }
    let expected = (size as usize).saturating_mul(if codecs.is_empty() { 1 } else { 8 });
    let (text, dialect) = delimited::peek(as_text(content, settings.text.encoding), source, &settings.text)?;
    let Some(dialect) = dialect else { return stage_json(text, source, expected, settings, spool) };
    let mut rejects = Rejects::new(source, spool);
    let json = AsJson::new(text, &dialect, &settings.cell_kinds, &mut rejects);
    let mut outcome = stage_json(Box::new(json), source, expected.saturating_mul(2), settings, spool)?;
    if let Outcome::Staged(staged) = &mut outcome {
        (staged.is_delimited, staged.first_reject) = (true, rejects.first.take().or(staged.first_reject.take()));
        staged.rejected += rejects.count;
        staged.rejects.extend(rejects.finish()?);
    }
    Ok(outcome)
}

/// Reads decoded text as JSON. `expected` is a guess at its size.
pub fn stage_json<'a>(
    input: Box<dyn Read + Send + 'a>,
    source: &'a str,
    expected: usize,
    settings: &'a Settings,
    spool: &'a Spool,
) -> Result<Outcome> {
    let chunk_size = even_chunk_size(expected, settings);
    let run = Run {
        source,
        settings,
        spool,
        chunk_size,
        expected,
        chunks: Mutex::new(Chunks::new(input, chunk_size)),
        turn: Mutex::default(),
        turn_passed: Condvar::new(),
        output: Mutex::default(),
    };
    thread::scope(|scope| {
        run.work(|| {
            for _ in 1..settings.threads {
                scope.spawn(|| run.work(|| {}));
            }
        });
    });
    run.finish()
}

/// Shrinks chunks so that every thread gets as many, but not so far that threads cost more than they save.
/// Full-sized buffers pay for their pages only when they are filled many times.
fn even_chunk_size(expected: usize, &Settings { threads, chunk_size, .. }: &Settings) -> usize {
    let wanted = (expected / 16).clamp(chunk_size / 2, chunk_size);
    let count = expected.div_ceil(wanted + wanted / 16).next_multiple_of(threads).max(1);
    let even = expected / count;
    // A chunk ends at a record's boundary, a little short of its size.
    (even + even / 256).max(chunk_size / 32)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Run<'a> {
    source: &'a str,
    settings: &'a Settings,
    spool: &'a Spool,
    chunk_size: usize,
    /// A guess at the size of the text.
    expected: usize,
    chunks: Mutex<Chunks<'a>>,
    turn: Mutex<Turn>,
    turn_passed: Condvar,
    output: Mutex<Output>,
}

/// By chunk index, since chunks finish in any order.
#[derive(Default)]
struct Output {
    rejects: BTreeMap<usize, Vec<Blob>>,
    partitions: BTreeMap<Vec<String>, Vec<(usize, Piece)>>,
}

impl Run<'_> {
    /// `call_helpers` runs once it is clear that there is more than one chunk.
    fn work(&self, call_helpers: impl FnOnce()) {
        // Other threads would wait for ever for the turn of one that panicked.
        let worked = catch_unwind(AssertUnwindSafe(|| self.work_until_done(call_helpers)));
        if let Err(error) = worked.unwrap_or_else(|_| Err(Error::other("an internal error stopped the conversion"))) {
            lock(&self.turn).stop.get_or_insert(Stop::Failed(error));
        }
        self.turn_passed.notify_all();
    }

    fn work_until_done(&self, call_helpers: impl FnOnce()) -> Result<()> {
        let mut call_helpers = Some(call_helpers);
        // One byte more lets the end of a small object show without a larger buffer.
        let mut buffer = Buffer::starting_with(&[], self.chunk_size.min(self.expected + 1) + PADDING)?;
        let mut spare = Slot::default();
        let mut encoder = self.settings.compression.map(Encoder::new);
        loop {
            let Some(chunk) = lock(&self.chunks).next(&mut buffer)? else { return Ok(()) };
            if let Some(call_helpers) = call_helpers.take_if(|_| !chunk.is_last) {
                call_helpers();
            }
            let Some((mut parsed, offset)) = self.parse_in_turn(&chunk, &mut buffer, spare)? else { return Ok(()) };
            if let Some(encoder) = &mut encoder {
                let rejects = rejects::keep(&parsed.rejects, &buffer, offset, self.source, self.spool)?;
                lock(&self.output).rejects.insert(chunk.index, rejects);
                self.keep_pieces(chunk.index, &mut parsed.batch, parsed.consumed, encoder)?;
            }
            spare = parsed.batch.root;
        }
    }

    /// Gives what the buffer holds and its offset in the input, or `None` if the run has stopped.
    fn parse_in_turn(&self, chunk: &Chunk, buffer: &mut Buffer, spare: Slot) -> Result<Option<(Parsed, u64)>> {
        let parse = |buffer: &mut [u8], len, framing, spare| {
            json::parse(Text::pad(buffer, len, chunk.is_last), framing, &self.settings.maps, spare)
        };
        let guessed = chunk.framing.map(|framing| parse(buffer, chunk.len, framing, spare));
        let waited =
            self.turn_passed.wait_while(lock(&self.turn), |turn| turn.index != chunk.index && turn.stop.is_none());
        let mut turn = waited.unwrap_or_else(PoisonError::into_inner);
        if turn.stop.is_some() {
            return Ok(None);
        }
        let len = turn.carry.len() + chunk.len;
        let was_right = turn.carry.is_empty() && (chunk.index == 0 || turn.framing == chunk.framing);
        let parsed = match guessed {
            Some(parsed) if was_right => parsed,
            wrong => {
                // No smaller than before, or the next chunk would have to grow it again.
                let size = buffer.len().max(len + PADDING);
                let mut joined = Buffer::starting_with(&std::mem::take(&mut turn.carry), size)?;
                joined[len - chunk.len..len].copy_from_slice(&buffer[..chunk.len]);
                *buffer = joined;
                let spare = wrong.map(|wrong| wrong.batch.root).unwrap_or_default();
                parse(buffer, len, turn.framing.unwrap_or(Framing::Values), spare)
            }
        };
        let offset = turn.offset;
        turn.settle(&parsed, &buffer[..len], chunk.is_last)?;
        self.turn_passed.notify_all();
        Ok(turn.stop.is_none().then_some((parsed, offset)))
    }

    fn keep_pieces(&self, index: usize, batch: &mut Batch, text_size: usize, encoder: &mut Encoder) -> Result<()> {
        let mut groups = partition::group(batch, &self.settings.row_keys);
        check_partition_count(groups.values.len())?;
        let all_rows = batch.rows as usize;
        batch.split(&groups.of_rows, groups.values.len() as u32, &mut |group, batch| {
            let text_size = text_size * batch.rows as usize / all_rows;
            let pages = (text_size * 2 >= self.chunk_size)
                .then(|| self.spool.keep(encoder.seal(batch, text_size)?))
                .transpose()?;
            let kept = self.spool.keep(&postcard::to_vec(&batch).map_err(Error::other)?)?;
            let mut output = lock(&self.output);
            let pieces = output.partitions.entry(std::mem::take(&mut groups.values[group as usize])).or_default();
            pieces.push((index, Piece { batch: kept, pages, text_size, rows: batch.rows }));
            check_partition_count(output.partitions.len())
        })
    }

    fn finish(self) -> Result<Outcome> {
        let (turn, output) = (std::mem::take(&mut *lock(&self.turn)), std::mem::take(&mut *lock(&self.output)));
        let in_order = |mut pieces: Vec<(usize, Piece)>| {
            pieces.sort_by_key(|(index, _)| *index);
            pieces.into_iter().map(|(_, piece)| piece).collect()
        };
        match turn.stop {
            Some(Stop::Failed(error)) => Err(error),
            Some(Stop::TooManyPaths) => Ok(Outcome::TooManyPaths(turn.observed)),
            None => Ok(Outcome::Staged(Staged {
                observed: turn.observed,
                is_delimited: false,
                records: turn.records,
                rejected: turn.rejected,
                first_reject: turn.first_reject,
                rejects: output.rejects.into_values().flatten().collect(),
                partitions: output.partitions.into_iter().map(|(values, pieces)| (values, in_order(pieces))).collect(),
            })),
        }
    }
}

fn check_partition_count(count: usize) -> Result<()> {
    if count <= MAX_PARTITIONS_PER_OBJECT {
        return Ok(());
    }
    Err(Error::bad_data(format!("its records fall into more than the limit of {MAX_PARTITIONS_PER_OBJECT} partitions"))
        .with_hint("partition by something coarser, such as day(ts) in place of ts"))
}

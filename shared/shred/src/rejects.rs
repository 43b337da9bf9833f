//! The stored form of records that were set aside: one JSON object a line.
use std::borrow::Cow;
use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use lakereflex_core::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::delimited::retype_row;
use crate::input::{Adapter, Lines, Place};
use crate::json::is_one_value;
use crate::{Blob, Lane, Probe, Spool};

/// Short junk lines take many times their size once described.
const FLUSH_AT: usize = 1 << 20;

/// Each is described in over a hundred bytes, so junk would fill any disk.
const MAX_BROKEN: u64 = 1_000_000;

/// `first` says where the first broken record is.
pub fn check_broken_count(broken: u64, sound: u64, first: impl FnOnce() -> Option<String>) -> Result<()> {
    if broken <= MAX_BROKEN.max(sound.saturating_mul(9)) {
        return Ok(());
    }
    let limit = format!("over nine in ten of its records are broken, and more than the limit of {MAX_BROKEN}");
    Err(Error::bad_data(format!("{limit}; the first is {}", first().unwrap_or_default())))
}

#[derive(Serialize, Deserialize)]
struct Line<'a> {
    source: Cow<'a, str>,
    offset: u64,
    length: usize,
    reason: Cow<'a, str>,
    /// A broken record has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    rule: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<Cow<'a, str>>,
    /// In place of `text`, for bytes that are not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
}

impl Line<'_> {
    fn write(&self, out: &mut Vec<u8>) -> Result<()> {
        serde_json::to_writer(&mut *out, self).map_err(Error::other)?;
        out.push(b'\n');
        Ok(())
    }
}

fn read_lines<R: BufRead>(file: R) -> impl Iterator<Item = Result<Line<'static>>> {
    serde_json::Deserializer::from_reader(file).into_iter().map(|line| {
        line.map_err(|error| match error.is_io() {
            true => std::io::Error::from(error).into(),
            // The library's message could quote a value.
            false => Error::bad_data(format!("its rejects file is damaged in line {}", error.line())),
        })
    })
}

/// Why a record that is valid JSON is set aside.
pub struct Cause {
    pub rule: String,
    pub reason: String,
}

/// Some records that were set aside.
#[derive(Clone, Default)]
pub struct SetAside {
    pub count: u64,
    /// Where the first starts, and why it is set aside.
    pub first: Option<(u64, String)>,
    /// JSON Lines that describe them.
    pub blobs: Vec<Blob>,
}

impl SetAside {
    pub fn add(&mut self, more: Self) {
        self.count += more.count;
        self.first = [self.first.take(), more.first].into_iter().flatten().min();
        self.blobs.extend(more.blobs);
    }

    pub fn describe_first(&self) -> Option<String> {
        self.first.as_ref().map(|(offset, reason)| format!("at byte {offset}: {reason}"))
    }
}

pub struct Rejects<'a> {
    source: &'a str,
    /// With none, they are only counted.
    spool: Option<&'a Spool>,
    lines: Vec<u8>,
    kept: SetAside,
}

impl<'a> Rejects<'a> {
    pub fn new(source: &'a str, spool: Option<&'a Spool>) -> Self {
        Self { source, spool, lines: Vec::new(), kept: SetAside::default() }
    }

    /// `offset` counts bytes of the decoded input.
    pub fn broken(&mut self, offset: u64, bytes: &[u8], reason: &str) -> Result<()> {
        self.describe(Place { offset, length: bytes.len() }, bytes, reason, None)
    }

    pub fn failed(&mut self, place: Place, json: &[u8], cause: &Cause) -> Result<()> {
        self.describe(place, json, &cause.reason, Some(&cause.rule))
    }

    fn describe(
        &mut self,
        Place { offset, length }: Place,
        bytes: &[u8],
        reason: &str,
        rule: Option<&str>,
    ) -> Result<()> {
        let text = str::from_utf8(bytes).ok().map(Cow::Borrowed);
        let base64 = text.is_none().then(|| BASE64_STANDARD.encode(bytes));
        let (source, reason, rule) = (self.source.into(), reason.into(), rule.map(Cow::Borrowed));
        self.push(&Line { source, offset, length, reason, rule, text, base64 })
    }

    fn push(&mut self, line: &Line) -> Result<()> {
        self.kept.count += 1;
        if self.kept.first.as_ref().is_none_or(|(first, _)| line.offset < *first) {
            self.kept.first = Some((line.offset, line.reason.to_string()));
        }
        if self.spool.is_some() {
            line.write(&mut self.lines)?;
        }
        if self.lines.len() >= FLUSH_AT { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        if let Some(spool) = self.spool.filter(|_| !self.lines.is_empty()) {
            self.kept.blobs.push(spool.keep(&self.lines)?);
            self.lines.clear();
        }
        Ok(())
    }

    pub fn check_count(&self, sound: u64) -> Result<()> {
        check_broken_count(self.kept.count, sound, || self.kept.describe_first())
    }

    pub fn finish(mut self) -> Result<SetAside> {
        self.flush().map(|()| self.kept)
    }
}

/// The same lines without the records' contents, which come last in each.
pub fn redact(lines: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    for line in lines.split_inclusive(|byte| *byte == b'\n') {
        // Within a string, the quotes would be escaped.
        let contents =
            [&b",\"text\":"[..], b",\"base64\":"].into_iter().find_map(|key| memchr::memmem::find(line, key));
        out.extend_from_slice(&line[..contents.unwrap_or(line.len())]);
        out.extend(contents.iter().flat_map(|_| b"}\n"));
    }
    out
}

pub fn offsets_of_rejects(file: impl Read) -> Result<HashSet<u64>> {
    read_lines(BufReader::new(file)).map(|line| Ok(line?.offset)).collect()
}

/// What is left of a rejects file.
#[derive(Default)]
pub struct Thinned {
    pub lines: Vec<u8>,
    pub left: u64,
    /// Of those, the ones with text in which no field could be looked at.
    pub broken: u64,
    pub gone: u64,
}

/// A rejects file without the records that a probe has noted, and without the broken ones that mention its values.
pub fn without_rejects(file: &[u8], probe: &Probe) -> Result<Thinned> {
    let (noted, mut thinned) = (probe.take_offsets(), Thinned::default());
    for line in read_lines(file) {
        let line = line?;
        let decoded = line.base64.as_ref().and_then(|text| BASE64_STANDARD.decode(text).ok());
        let broken = line.text.as_deref().map(str::as_bytes).or(decoded.as_deref()).filter(|_| line.rule.is_none());
        if noted.contains(&line.offset) || broken.is_some_and(|text| probe.is_mentioned_in(text)) {
            thinned.gone += 1;
        } else {
            (thinned.left, thinned.broken) = (thinned.left + 1, thinned.broken + u64::from(broken.is_some()));
            line.write(&mut thinned.lines)?;
        }
    }
    Ok(thinned)
}

/// Gives the records in a rejects file, and sets aside again those that are still broken.
pub struct Replayer {
    lines: Box<dyn Iterator<Item = Result<Line<'static>>> + Send>,
    takes_mended: bool,
    /// For rows of delimited text, whose cells are read as their table now holds them.
    rows_of: Option<Arc<Lane>>,
}

impl Replayer {
    /// A broken record that someone mended is only a record if no envelope was around it.
    pub fn new(file: Box<dyn Read + Send>, takes_mended: bool, rows_of: Option<Arc<Lane>>) -> Self {
        Self { lines: Box::new(read_lines(BufReader::new(file))), takes_mended, rows_of }
    }
}

impl Adapter for Replayer {
    const MAY_BE_ALL_BROKEN: bool = true;

    fn advance(&mut self, lines: &mut Lines) -> Result<bool> {
        let Some(line) = self.lines.next().transpose()? else { return Ok(false) };
        let is_record =
            |text: &&str| (line.rule.is_some() || self.takes_mended && text.starts_with('{')) && is_one_value(text);
        match line.text.as_deref().map(str::trim_ascii).filter(is_record) {
            Some(text) => lines.record(Place { offset: line.offset, length: line.length }, |out| match &self.rows_of {
                Some(lane) => retype_row(text, |name| lane.cell_kind(name), out),
                None => out.extend(text.as_bytes()),
            }),
            None => lines.rejects.push(&line)?,
        }
        Ok(true)
    }
}

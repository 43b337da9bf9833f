//! The stored form of records that were set aside: one JSON object a line.
use base64::prelude::{BASE64_STANDARD, Engine};
use lakereflex_core::{Error, Result};
use serde::Serialize;

use crate::json::Reject;
use crate::{Blob, Spool};

/// Short junk lines take many times their size once described.
const FLUSH_AT: usize = 1 << 20;

#[derive(Serialize)]
struct Line<'a> {
    source: &'a str,
    offset: u64,
    length: usize,
    reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<&'a str>,
    /// In place of `text`, for bytes that are not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
}

pub struct Rejects<'a> {
    source: &'a str,
    spool: &'a Spool,
    blobs: Vec<Blob>,
    lines: Vec<u8>,
    pub count: u64,
    /// Where the first starts, and why it is broken.
    pub first: Option<String>,
}

impl<'a> Rejects<'a> {
    pub fn new(source: &'a str, spool: &'a Spool) -> Self {
        Self { source, spool, blobs: Vec::new(), lines: Vec::new(), count: 0, first: None }
    }

    /// `offset` counts bytes of the decoded input.
    pub fn push(&mut self, offset: u64, bytes: &[u8], reason: String) -> Result<()> {
        self.count += 1;
        self.first.get_or_insert_with(|| format!("at byte {offset}: {reason}"));
        let text = str::from_utf8(bytes).ok();
        let base64 = text.is_none().then(|| BASE64_STANDARD.encode(bytes));
        let line = Line { source: self.source, offset, length: bytes.len(), reason, text, base64 };
        serde_json::to_writer(&mut self.lines, &line).map_err(Error::other)?;
        self.lines.push(b'\n');
        if self.lines.len() >= FLUSH_AT { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        if !self.lines.is_empty() {
            self.blobs.push(self.spool.keep(&self.lines)?);
            self.lines.clear();
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Blob>> {
        self.flush().map(|()| self.blobs)
    }
}

/// `text` starts `offset` bytes into the decoded input.
pub fn keep(rejects: &[Reject], text: &[u8], offset: u64, source: &str, spool: &Spool) -> Result<Vec<Blob>> {
    let mut kept = Rejects::new(source, spool);
    for reject in rejects {
        kept.push(offset + reject.range.start as u64, &text[reject.range.clone()], reject.reason())?;
    }
    kept.finish()
}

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

/// `text` starts `offset` bytes into the decoded input.
pub fn keep(rejects: &[Reject], text: &[u8], offset: u64, source: &str, spool: &Spool) -> Result<Vec<Blob>> {
    let (mut blobs, mut lines) = (Vec::new(), Vec::new());
    for (index, reject) in rejects.iter().enumerate() {
        let bytes = &text[reject.range.clone()];
        let text = str::from_utf8(bytes).ok();
        let line = Line {
            source,
            offset: offset + reject.range.start as u64,
            length: bytes.len(),
            reason: reject.reason(),
            text,
            base64: text.is_none().then(|| BASE64_STANDARD.encode(bytes)),
        };
        serde_json::to_writer(&mut lines, &line).map_err(Error::other)?;
        lines.push(b'\n');
        if lines.len() >= FLUSH_AT || index + 1 == rejects.len() {
            blobs.push(spool.keep(&lines)?);
            lines.clear();
        }
    }
    Ok(blobs)
}

//! Rows as JSON Lines, so that delimited text goes the same way as JSON.
use std::collections::BTreeMap;
use std::io::{BufReader, Read};

use lakereflex_core::Result;

use super::rows::{Quotes, Rows};
use super::{CellKind, Dialect};
use crate::input::{Adapter, Lines, Place};
use crate::json::{PADDING, content, parts};
use crate::records::write_string;

const BUFFER: usize = 256 << 10;

/// By column name, in place of what a file's first rows suggest.
pub type CellKinds = BTreeMap<String, CellKind>;

pub struct AsJson {
    rows: Rows<BufReader<Box<dyn Read + Send>>>,
    start: u64,
    /// Still to come, or as it was read.
    header: Option<Vec<Vec<u8>>>,
    /// Each one's key with its colon, and its kind.
    columns: Vec<(String, CellKind)>,
}

impl Dialect {
    /// The kind of each column, where some are `settled` by name.
    pub(crate) fn kinds_with(&self, settled: impl Fn(&str) -> Option<CellKind>) -> Vec<CellKind> {
        let kind = |(name, seen): (&String, &CellKind)| match (settled(name), *seen) {
            (Some(CellKind::Double), CellKind::CommaDouble) => *seen,
            (Some(settled), _) => settled,
            // Those that are written alike count as one.
            (None, CellKind::Integer) => CellKind::Double,
            (None, CellKind::Date | CellKind::CommaUnsure) => CellKind::Text,
            (None, _) => *seen,
        };
        self.names.iter().zip(&self.kinds).map(kind).collect()
    }
}

impl AsJson {
    pub(crate) fn new(text: Box<dyn Read + Send>, dialect: &Dialect, kinds: &[CellKind]) -> Self {
        let key = |name: &String| format!("{}:", serde_json::Value::from(name.as_str()));
        Self {
            rows: Rows::new(BufReader::with_capacity(BUFFER, text), dialect.syntax),
            start: dialect.start,
            header: dialect.has_header.then(Vec::new),
            columns: dialect.names.iter().map(key).zip(kinds.iter().copied()).collect(),
        }
    }

    fn fault(&self) -> Option<String> {
        let (rows, width) = (&self.rows, self.columns.len());
        if rows.quotes() == Quotes::Broken {
            Some("a quoted cell never ends, or goes on after its end".to_owned())
        } else if rows.cells().len() > width && rows.cells().skip(width).any(|cell| !cell.is_empty()) {
            Some(format!("the row has {} cells, and the table {width} columns", rows.cells().len()))
        } else {
            let is_text = simdutf8::basic::from_utf8(rows.text()).is_ok();
            (!is_text)
                .then(|| "the row is not UTF-8; name the file's encoding, as in --encoding windows-1252".to_owned())
        }
    }

    /// Joined files repeat their header.
    fn is_header(&mut self) -> bool {
        match &mut self.header {
            Some(header) if header.is_empty() => {
                header.extend(self.rows.cells().map(<[u8]>::to_vec));
                true
            }
            header => header.as_ref().is_some_and(|header| self.rows.cells().eq(header.iter().map(Vec::as_slice))),
        }
    }
}

impl Adapter for AsJson {
    fn advance(&mut self, lines: &mut Lines) -> Result<bool> {
        if !self.rows.advance()? {
            return Ok(false);
        }
        if self.rows.offset() < self.start || self.rows.is_blank() || self.is_header() {
            return Ok(true);
        }
        if let Some(reason) = self.fault() {
            return lines.rejects.broken(self.rows.offset(), self.rows.text(), &reason).map(|()| true);
        }
        lines.record(Place { offset: self.rows.offset(), length: self.rows.text().len() }, |out| {
            let mut separator = b'{';
            for ((key, kind), cell) in self.columns.iter().zip(self.rows.cells()).filter(|(_, cell)| !cell.is_empty()) {
                out.push(std::mem::replace(&mut separator, b','));
                out.extend_from_slice(key.as_bytes());
                write_cell(cell, *kind, out);
            }
            out.push(b'}');
        });
        Ok(true)
    }
}

/// Writes a row that is JSON already again, with its cells of the `settled` kinds.
pub fn retype_row(row: &str, settled: impl Fn(&str) -> Option<CellKind>, out: &mut Vec<u8>) {
    let text = [row.as_bytes(), &[0; PADDING]].concat();
    let mut copied = 0;
    for part in parts(&text, 0) {
        let cell = match text[part.value.start] {
            b'"' => content(&text, part.value.start).ok().map(|(cell, _)| cell),
            b'{' | b'[' | b'n' => None,
            _ => Some(text[part.value.clone()].into()),
        };
        if let Some((cell, kind)) = cell.zip(settled(&String::from_utf8_lossy(&part.key))) {
            out.extend_from_slice(&text[std::mem::replace(&mut copied, part.value.end)..part.value.start]);
            write_cell(&cell, kind, out);
        }
    }
    out.extend_from_slice(&text[copied..row.len()]);
}

/// A cell that is not of its column's kind stays text.
fn write_cell(cell: &[u8], column: CellKind, out: &mut Vec<u8>) {
    use CellKind::{Boolean, CommaDouble, CommaUnsure, Double, Empty, Integer, Text};
    match (column, if column == Text { Text } else { CellKind::of(cell) }) {
        (Integer | Double | Empty | CommaDouble, Integer) => out.extend_from_slice(cell),
        (Integer | Double | Empty, Double) | (CommaDouble, CommaDouble | CommaUnsure) => {
            let (sign, digits) = cell.split_at(usize::from(cell[0] == b'-'));
            out.extend_from_slice(sign);
            out.extend((digits[0] == b'.').then_some(b'0'));
            out.extend(digits.iter().map(|byte| if *byte == b',' { b'.' } else { *byte }));
        }
        (Boolean | Empty, Boolean) => out.extend(cell.to_ascii_lowercase()),
        (_, Empty) => out.extend_from_slice(b"null"),
        _ if cell.iter().all(|byte| *byte >= b' ' && *byte != b'"' && *byte != b'\\') => {
            out.push(b'"');
            out.extend_from_slice(cell);
            out.push(b'"');
        }
        _ => write_string(&String::from_utf8_lossy(cell), out),
    }
}

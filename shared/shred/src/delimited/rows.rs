use std::io::{self, BufRead};

use csv_core::{ReadRecordResult, ReaderBuilder};
use lakereflex_core::Error;

use crate::MAX_RECORD_BYTES;

/// How cells are set apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Syntax {
    pub delimiter: u8,
    pub quote: Option<u8>,
    /// Whether a backslash escapes a quote in a quoted cell. A doubled quote always does.
    pub has_backslash: bool,
    /// Whether spaces after a delimiter belong to it, as in `a, b, c`.
    pub is_spaced: bool,
}

/// What the quotes in a row do, from the most harmless.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Quotes {
    None,
    Enclose,
    /// One stands inside a cell that is not quoted, as in `5" nail`.
    Stray,
    /// A quoted cell never ends, or goes on after its end.
    Broken,
}

/// One row at a time. Empty lines are passed over.
pub struct Rows<R> {
    input: R,
    syntax: Syntax,
    parser: csv_core::Reader,
    raw: Vec<u8>,
    cells: Vec<u8>,
    ends: Vec<usize>,
    width: usize,
    lacks_space: bool,
    consumed: u64,
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

impl<R: BufRead> Rows<R> {
    pub fn new(input: R, syntax: Syntax) -> Self {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(syntax.delimiter).quoting(syntax.quote.is_some()).quote(syntax.quote.unwrap_or(b'"'));
        let parser = builder.escape(syntax.has_backslash.then_some(b'\\')).build();
        let (cells, ends) = (vec![0; 1024], vec![0; 64]);
        Self { input, syntax, parser, raw: Vec::new(), cells, ends, width: 0, lacks_space: false, consumed: 0 }
    }

    /// Gives `false` at the end.
    pub fn advance(&mut self) -> io::Result<bool> {
        let (mut filled, mut is_at_cell) = (0, false);
        (self.width, self.lacks_space) = (0, false);
        self.raw.clear();
        loop {
            let mut input = self.input.fill_buf()?;
            // The parser cannot skip spaces, so it gets a cell at a time.
            if self.syntax.is_spaced {
                let delimiter = self.syntax.delimiter;
                match input.first().filter(|_| is_at_cell) {
                    Some(b' ') if self.raw.len() <= MAX_RECORD_BYTES => {
                        self.raw.push(b' ');
                        self.input.consume(1);
                        self.consumed += 1;
                        continue;
                    }
                    Some(next) => {
                        self.lacks_space |= !self.raw.ends_with(b" ") && *next != delimiter && !is_line_end(next);
                    }
                    None => {}
                }
                input = &input[..memchr::memchr3(delimiter, b'\n', b'\r', input).map_or(input.len(), |at| at + 1)];
            }
            let (result, read, written, ended) =
                self.parser.read_record(input, &mut self.cells[filled..], &mut self.ends[self.width..]);
            let mut taken = &input[..read];
            if self.consumed == 0 {
                taken = taken.strip_prefix("\u{feff}".as_bytes()).unwrap_or(taken);
            }
            let blank = if self.raw.is_empty() { taken.iter().take_while(|byte| is_line_end(byte)).count() } else { 0 };
            self.raw.extend_from_slice(&taken[blank..]);
            self.input.consume(read);
            (filled, self.width, self.consumed) = (filled + written, self.width + ended, self.consumed + read as u64);
            is_at_cell = ended > 0;
            match result {
                _ if self.raw.len() > MAX_RECORD_BYTES => {
                    let (at, limit) = (self.offset(), MAX_RECORD_BYTES >> 20);
                    let long = format!(
                        "the row at byte {at} is over the limit of {limit} MiB, or has a quote that never ends"
                    );
                    return Err(io::Error::other(Error::bad_data(long)));
                }
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputFull => self.cells.resize(self.cells.len() * 2, 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(self.ends.len() * 2, 0),
                ReadRecordResult::Record => return Ok(true),
                ReadRecordResult::End => return Ok(false),
            }
        }
    }

    pub fn cells(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        (0..self.width)
            .map(|index| &self.cells[index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]])
    }

    /// As it is written, without its line end.
    pub fn text(&self) -> &[u8] {
        &self.raw[..self.raw.len() - usize::from(self.raw.last().is_some_and(is_line_end))]
    }

    pub fn offset(&self) -> u64 {
        self.consumed - self.raw.len() as u64
    }

    pub fn is_blank(&self) -> bool {
        self.cells().all(|cell| cell.trim_ascii().is_empty())
    }

    /// The parser accepts any quotes, and would join rows where one never ends.
    pub fn quotes(&self) -> Quotes {
        let (Syntax { delimiter, quote, has_backslash, .. }, text) = (self.syntax, self.text());
        let Some(quote) = quote else { return Quotes::None };
        let (mut found, mut at) = (Quotes::None, 0);
        while let Some(opening) = memchr::memchr(quote, &text[at..]).map(|distance| at + distance) {
            at = opening + 1;
            let mut before = text[..opening].iter().rev().skip_while(|byte| self.syntax.is_spaced && **byte == b' ');
            if opening > 0 && before.next() != Some(&delimiter) {
                found = Quotes::Stray;
                continue;
            }
            loop {
                match text.get(at..).unwrap_or_default() {
                    [] => return Quotes::Broken,
                    [b'\\', ..] if has_backslash => at += 2,
                    [first, second, ..] if *first == quote && *second == quote => at += 2,
                    [first, ..] if *first == quote => break,
                    _ => at += 1,
                }
            }
            at += 1;
            if text[at..].iter().take_while(|byte| **byte != delimiter).any(|byte| *byte != b' ') {
                return Quotes::Broken;
            }
            found = if found == Quotes::None { Quotes::Enclose } else { found };
        }
        found
    }
}

/// A row of a sample, kept.
pub struct Row {
    pub cells: Vec<String>,
    pub offset: usize,
    pub length: usize,
    pub quotes: Quotes,
    /// Under a spaced syntax, whether a value follows its delimiter at once.
    pub lacks_space: bool,
}

impl Row {
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim().is_empty()).count()
    }
}

/// The first rows of a text, without a last one that may be cut off.
pub fn sample(text: &[u8], is_whole: bool, syntax: Syntax) -> impl Iterator<Item = Row> {
    let mut rows = Rows::new(text, syntax);
    std::iter::from_fn(move || {
        let is_row = rows.advance().ok()? && (is_whole || rows.consumed < text.len() as u64);
        let cells = rows.cells().map(|cell| String::from_utf8_lossy(cell).into_owned());
        is_row.then(|| Row {
            cells: cells.collect(),
            offset: rows.offset() as usize,
            length: rows.text().len(),
            quotes: rows.quotes(),
            lacks_space: rows.lacks_space,
        })
    })
}

//! Everything that reaches the terminal.
use std::borrow::Cow;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::sync::LazyLock;

use lakereflex_convert::Report;
use lakereflex_core::{Error, Kind};
use serde::Serialize;

#[derive(Clone, Copy)]
pub enum Status {
    Done = 0,
    Failed = 1,
    WrongCall = 2,
    SetAside = 3,
}

impl Status {
    pub fn of_error(error: &Error) -> Self {
        if error.kind() == Kind::Config { Self::WrongCall } else { Self::Failed }
    }

    /// Of two jobs together.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Done, only) | (only, Self::Done) => only,
            (Self::WrongCall, Self::WrongCall) => Self::WrongCall,
            (Self::SetAside, Self::SetAside) => Self::SetAside,
            _ => Self::Failed,
        }
    }

    pub fn of_report(report: &Report) -> Self {
        let is_wrong_call =
            report.counts.objects == 0 && report.failures.iter().all(|failure| failure.error.kind() == Kind::Config);
        match report.failures.is_empty() {
            _ if !report.upkeep_failures.is_empty() => Self::Failed,
            false if is_wrong_call => Self::WrongCall,
            false => Self::Failed,
            true if report.counts.rejected > 0 => Self::SetAside,
            true => Self::Done,
        }
    }
}

/// Control characters, and those that turn the text's direction.
fn drives_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Keys and object names come from data, and must neither drive the terminal nor pass for a line of ours.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if drives_terminal(c) { c.escape_debug().to_string() } else { c.to_string() }).collect()
}

/// A reader that has gone, such as `head`, is no failure.
pub fn line(text: &str) {
    let _ = writeln!(io::stdout(), "{}", printable(text.trim_end_matches(' ')));
}

pub fn json(value: &impl Serialize) {
    let mut text = serde_json::to_vec(value).unwrap_or_default();
    text.push(b'\n');
    let _ = io::stdout().write_all(&for_reader(&text));
}

/// JSON leaves some control characters as they are. For a terminal, they get escapes that mean the same.
fn for_reader(json: &[u8]) -> Cow<'_, [u8]> {
    static IS_TERMINAL: LazyLock<bool> = LazyLock::new(|| io::stdout().is_terminal());
    if !*IS_TERMINAL {
        return json.into();
    }
    let escaped = |c: char| if c > '~' && drives_terminal(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    let parts = json
        .utf8_chunks()
        .map(|part| [part.valid().chars().map(escaped).collect::<String>().as_bytes(), part.invalid()].concat());
    parts.flatten().collect()
}

pub fn report(report: &impl Serialize, lines: &[String], as_json: bool) {
    if as_json { json(report) } else { lines.iter().for_each(|text| line(text)) }
}

/// Ends the process quietly once its reader, such as `head`, has had enough.
pub struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match io::stdout().write_all(&for_reader(bytes)) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => std::process::exit(Status::Done as i32),
            written => written.map(|()| bytes.len()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

pub fn aside(text: &str) {
    eprintln!("{}", printable(text));
}

pub fn error(error: &Error) {
    with_hint("error", error);
}

pub fn warning(error: &Error) {
    with_hint("warning", error);
}

fn with_hint(level: &str, error: &Error) {
    let text = format!("{level}: {error}");
    // A mistake in the config is shown with its line, in a frame.
    let is_framed = error.kind() == Kind::Config && text.contains("TOML parse error");
    if is_framed {
        text.lines().for_each(aside)
    } else {
        aside(&text)
    }
    if let Some(hint) = error.hint() {
        aside(&format!("  hint: {hint}"));
    }
}

/// Lines up the cells of each column.
pub fn table(rows: &[Vec<String>]) {
    const WIDEST: usize = 48;
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| cell.chars().count())
            .filter(|width| *width <= WIDEST)
            .max()
    };
    let widths: Vec<_> =
        (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(|column| width(column).unwrap_or(0)).collect();
    for row in rows {
        line(&row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>());
    }
}

pub fn those_that_apply(lines: impl IntoIterator<Item = (bool, String)>) -> Vec<String> {
    lines.into_iter().filter_map(|(applies, line)| applies.then_some(line)).collect()
}

pub fn size(bytes: u64) -> String {
    indicatif::DecimalBytes(bytes).to_string()
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

//! Everything that reaches the terminal, apart from `cat`'s records.
use std::io::Write;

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

    pub fn of_report(report: &Report) -> Self {
        let is_wrong_call =
            report.counts.objects == 0 && report.failures.iter().all(|failure| failure.error.kind() == Kind::Config);
        match report.failures.is_empty() {
            false if is_wrong_call => Self::WrongCall,
            false => Self::Failed,
            true if report.counts.rejected > 0 => Self::SetAside,
            true => Self::Done,
        }
    }
}

/// Keys and object names come from data, and must not drive the terminal.
fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() && c != '\n' { c.escape_debug().to_string() } else { c.to_string() })
        .collect()
}

/// A reader that has gone, such as `head`, is no failure.
pub fn line(text: &str) {
    let _ = writeln!(std::io::stdout(), "{}", printable(text.trim_end()));
}

pub fn json(value: &impl Serialize) {
    let _ = serde_json::to_writer(std::io::stdout(), value);
    line("");
}

pub fn aside(text: &str) {
    eprintln!("{}", printable(text));
}

pub fn error(error: &Error) {
    aside(&format!("error: {error}"));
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

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

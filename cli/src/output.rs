//! Everything that reaches the terminal, apart from `cat`'s records.
use std::io::Write;

use lakereflex_convert::{Failure, Report, SetAside};
use lakereflex_core::{Error, Kind};
use serde::Serialize;

use crate::context::Context;

const MAX_LISTED: usize = 20;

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

pub fn error(error: &Error) {
    eprintln!("error: {}", printable(&error.to_string()));
    if let Some(hint) = error.hint() {
        eprintln!("  hint: {}", printable(hint));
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

fn some_of(items: &[String]) -> String {
    let more = items.len().saturating_sub(MAX_LISTED);
    items[..items.len() - more].join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
}

/// A fault of the table fails all its objects alike, and is told once.
pub fn failures(failures: &[Failure]) {
    for alike in failures.chunk_by(|a, b| a.error.kind() != Kind::BadData && a.error.to_string() == b.error.to_string())
    {
        match alike {
            [first, _, ..] => {
                let others = count(alike.len() as u64 - 1, "more object");
                error(&first.error.clone().context(format!("cannot convert {} and {others}", first.source)));
            }
            _ => alike.iter().for_each(|only| error(&only.named_error())),
        }
    }
}

pub fn report(report: &Report, context: &Context) -> Status {
    failures(&report.failures);
    for set_aside in report.tables.iter().flat_map(|table| &table.set_aside).take(MAX_LISTED) {
        let SetAside { source, records, first, file } = set_aside;
        eprintln!(
            "warning: {}",
            printable(&format!("{source} has {}, the first {first}", count(*records, "broken record")))
        );
        file.iter().for_each(|file| eprintln!("  set aside in {}", printable(file)));
    }
    if context.json {
        json(report);
        return Status::of_report(report);
    }
    for table in
        report.tables.iter().filter(|table| table.counts.objects + table.counts.unchanged + table.counts.empty > 0)
    {
        let counts = &table.counts;
        let verb = if context.dry_run { "would convert" } else { "converted" };
        let (records, objects) = (count(counts.records, "record"), count(counts.objects, "object"));
        line(&match counts.objects {
            0 if counts.empty > 0 => {
                format!("{}: no table made from {}", table.table, count(counts.empty, "empty object"))
            }
            0 => format!("{}: nothing new in {}", table.table, count(counts.unchanged, "object")),
            _ => format!("{}: {verb} {records} from {objects} into {}", table.table, table.location),
        });
        let notes = [
            (
                counts.objects > 0 && counts.unchanged > 0,
                format!("{} had nothing new", count(counts.unchanged, "object")),
            ),
            (!table.changed_columns.is_empty(), format!("new or wider columns: {}", some_of(&table.changed_columns))),
            (
                counts.null_partition > 0,
                format!(
                    "{} had no usable partition value: see the null partition",
                    count(counts.null_partition, "record")
                ),
            ),
            (counts.rejected > 0, format!("{} set aside", count(counts.rejected, "broken record"))),
            (
                !table.unused_folder_keys.is_empty(),
                format!("folder keys that the table does not have: {}", some_of(&table.unused_folder_keys)),
            ),
        ];
        notes.iter().filter(|(applies, _)| *applies).for_each(|(_, note)| line(&format!("  {note}")));
    }
    if report.skipped > 0 {
        line(&format!(
            "skipped {}: hidden, excluded, not matching the source, or our own output",
            count(report.skipped, "object")
        ));
    }
    Status::of_report(report)
}

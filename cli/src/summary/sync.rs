use lakereflex_core::Kind;
use lakereflex_tables::{Mode, Report, Synced};

use crate::context::Context;
use crate::output::{self, Status, aside, count, those_that_apply};

pub fn status(report: &Report) -> Status {
    let is_wrong_call =
        report.tables.is_empty() && report.failures.iter().all(|failure| failure.error.kind() == Kind::Config);
    match report.failures.is_empty() {
        true => Status::Done,
        false if is_wrong_call => Status::WrongCall,
        false => Status::Failed,
    }
}

pub fn problems(report: &Report) {
    report.errors().iter().for_each(output::error);
    warnings(report);
}

pub fn warnings(report: &Report) {
    for table in &report.tables {
        table.warnings.iter().for_each(|warning| aside(&format!("warning: {}: {warning}", table.location)));
    }
    for table in &report.passed_over {
        aside(&format!(
            "warning: passed over {table}, an Iceberg table of a metastore; name its Glue table or its metadata file"
        ));
    }
    report
        .empty_locations
        .iter()
        .for_each(|location| aside(&format!("warning: there is no Delta or Iceberg table at or under {location}")));
}

pub fn lines(report: &Report, context: &Context) -> Vec<String> {
    let skipped = format!(
        "skipped {} as no commit of a [[sync]] table, or one that waits for the schedule",
        count(report.skipped, "object")
    );
    report
        .tables
        .iter()
        .flat_map(|table| table_lines(table, context))
        .chain((report.skipped > 0).then_some(skipped))
        .collect()
}

fn table_lines(table: &Synced, context: &Context) -> Vec<String> {
    let (location, version) = (&table.location, table.format.version(table.version));
    let news = match table.mode {
        Mode::Unchanged => "nothing new since",
        _ if context.dry_run => "would publish",
        _ => "published",
    };
    let partitions =
        if table.partitions > 0 { format!(" in {}", count(table.partitions, "partition")) } else { String::new() };
    let lines = [
        (
            true,
            format!(
                "{}: {news} {version} of {location}, {}{partitions}",
                table.names.join(", "),
                count(table.files, "file")
            ),
        ),
        (
            table.mode == Mode::Incremental && table.partitions > 0,
            format!("  {} changed", count(table.partitions_checked, "partition")),
        ),
        (
            table.mode != Mode::Unchanged && !context.dry_run,
            format!("  wrote {}", count(table.manifests_written, "manifest")),
        ),
        (table.copies_made > 0, format!("  made clean copies of {}", count(table.copies_made, "file"))),
        (table.tidied > 0, format!("  deleted {} that nothing lists", count(table.tidied, "old file"))),
    ];
    those_that_apply(lines)
}

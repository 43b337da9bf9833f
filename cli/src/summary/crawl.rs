use lakereflex_crawl::{Problem, Report, TableReport};

use super::convert::some_of;
use crate::context::Context;
use crate::output::{self, Status, aside, count, those_that_apply};

const MAX_LISTED: usize = 50;

pub fn status(report: &Report) -> Status {
    match (report.failures.len(), report.problem_count) {
        (0, 0) => Status::Done,
        (0, _) => Status::SetAside,
        _ => Status::Failed,
    }
}

pub fn problems(report: &Report) {
    report.errors().iter().take(MAX_LISTED).for_each(output::error);
    warnings(report);
}

pub fn warnings(report: &Report) {
    let listed = &report.problems[..report.problems.len().min(MAX_LISTED)];
    for alike in listed.chunk_by(|a, b| a.hint == b.hint) {
        alike.iter().for_each(|Problem { location, cause, .. }| aside(&format!("warning: {location}: {cause}")));
        alike[0].hint.iter().for_each(|hint| aside(&format!("  hint: {hint}")));
    }
    if report.problem_count > listed.len() as u64 {
        aside(&format!(
            "warning: and {} more; --json lists the first 1,000",
            report.problem_count - listed.len() as u64
        ));
    }
}

pub fn lines(report: &Report, context: &Context) -> Vec<String> {
    let others = report.other_tables.iter().map(|(folder, what)| format!("skipped {folder}: it is {what}"));
    let skipped =
        format!("skipped {} as markers, hidden, excluded or of no table here", count(report.skipped, "object"));
    let tables = report.tables.iter().flat_map(|table| table_lines(table, context));
    tables.chain(others).chain((report.skipped > 0).then_some(skipped)).collect()
}

fn table_lines(table: &TableReport, context: &Context) -> Vec<String> {
    let changes = [
        (table.partitions_added, "added"),
        (table.partitions_updated, "widened"),
        (table.partitions_dropped, "dropped"),
    ];
    let changes: Vec<_> =
        changes.iter().filter(|(number, _)| *number > 0).map(|(number, verb)| format!("{number} {verb}")).collect();
    let news = match (table.is_new, changes.is_empty() && table.changed_columns.is_empty(), context.dry_run) {
        (true, _, true) => "would create",
        (true, ..) => "created",
        (_, true, _) => "nothing new in",
        (.., true) => "would update",
        _ => "updated",
    };
    let kind = format!("{} table", table.classification);
    let partitions = format!("  {} by {}", count(table.partitions, "partition"), table.partition_keys.join(", "));
    let lines = [
        (
            true,
            format!(
                "{}: {news} the {} at {}, {}",
                table.table,
                kind.trim(),
                table.location,
                count(table.objects, "object")
            ),
        ),
        (table.is_new || context.dry_run && !table.why.is_empty(), format!("  one table because {}", table.why)),
        (
            !table.changed_columns.is_empty(),
            format!(
                "  {}: {}",
                if table.is_new { "columns" } else { "new or wider columns" },
                some_of(&table.changed_columns)
            ),
        ),
        (
            !table.partition_keys.is_empty(),
            if changes.is_empty() || table.is_new {
                partitions
            } else {
                format!("{partitions}: {}", changes.join(", "))
            },
        ),
    ];
    let notes = table.notes.iter().map(|note| format!("  note: {note}"));
    those_that_apply(lines).into_iter().chain(notes).collect()
}

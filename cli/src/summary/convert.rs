use lakereflex_convert::{Failure, Report, SetAside, TableReport};
use lakereflex_core::Kind;
use lakereflex_core::shell_word;

use crate::context::Context;
use crate::output::{self, Status, aside, count, error, size, those_that_apply};

const MAX_LISTED: usize = 20;

pub fn some_of(items: &[String]) -> String {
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

/// Prints the report, with its failures and warnings on standard error.
pub fn show(report: &Report, context: &Context) -> Status {
    failures(&report.failures);
    report.upkeep_failures.iter().for_each(|failure| error(&failure.error));
    warnings(report);
    output::report(report, &lines(report, context), context.json);
    Status::of_report(report)
}

pub fn warnings(report: &Report) {
    for SetAside { source, records, first, file } in
        report.tables.iter().flat_map(|table| &table.set_aside).take(MAX_LISTED)
    {
        aside(&format!("warning: {source} has {} set aside, the first {first}", count(*records, "record")));
        file.iter().for_each(|file| aside(&format!("  in {file}")));
    }
    if let Some(path) = &report.record_path {
        aside("warning: a document that is mostly one array was read as one record");
        aside(&format!(
            "  hint: for a row from each element, use --record-path {}, or record_path in the config",
            shell_word(path)
        ));
    }
    for table in report.tables.iter().flat_map(|table| &table.full_tables) {
        aside(&format!("warning: {table} has all the columns that engines allow, so its rarer fields are in _rescued"));
        aside("  hint: under `resolve`, keep the parts that vary as \"json\", or `select` fewer");
    }
    for table in &report.waiting_to_fold {
        let columns: Vec<_> = table.columns.iter().map(|column| column.name.clone()).collect();
        let (location, columns) = (&table.location, some_of(&columns));
        aside(&format!(
            "warning: in {location}, fractions are in a sibling of {columns}, and it is too large to fold unasked: {} in {}",
            size(table.bytes),
            count(table.files, "file")
        ));
        aside(&format!(
            "  hint: `lakereflex retype {}` folds them; queries may fail while its files are switched",
            shell_word(location)
        ));
    }
    report.unseen_fields.iter().take(MAX_LISTED).for_each(|unseen| aside(&format!("warning: {unseen}")));
    report.empty_sources.iter().for_each(|source| aside(&format!("warning: there is nothing at the source {source}")));
    for table in report
        .tables
        .iter()
        .filter(|table| table.counts.records > 0 && table.counts.null_partition == table.counts.records)
    {
        aside(&format!(
            "warning: no record had a value for every partition key of {}: check their spelling",
            table.table
        ));
    }
}

pub fn lines(report: &Report, context: &Context) -> Vec<String> {
    let compacted = report.compacted.iter().flat_map(|table| super::compact::lines(table, context));
    let folded = report.folded.iter().flat_map(|table| super::changes::retyped(table, context));
    let forgotten = report.forgotten.iter().map(|table| super::changes::forgotten(table, context));
    let tables = report.tables.iter().flat_map(|table| table_lines(table, context));
    tables.chain(skipped(report)).chain(forgotten).chain(folded).chain(compacted).collect()
}

pub fn skipped(report: &Report) -> Option<String> {
    let (first, objects) = (report.first_skipped.as_ref()?, count(report.skipped, "object"));
    Some(format!("skipped {objects} as hidden, excluded, not fitting the source or our own, such as {first}"))
}

fn table_lines(table: &TableReport, context: &Context) -> Vec<String> {
    let (name, counts) = (&table.table, &table.counts);
    let verb = if context.dry_run { "would convert" } else { "converted" };
    let objects = |number| count(number, "object");
    let children: Vec<_> =
        table.children.iter().map(|(name, rows)| format!("{name} ({})", count(*rows, "row"))).collect();
    let lines = [
        (
            counts.objects > 0,
            format!(
                "{name}: {verb} {} from {} into {}",
                count(counts.records, "record"),
                objects(counts.objects),
                table.location
            ),
        ),
        (counts.replaced > 0, format!("  in place of the earlier rows of {}", objects(counts.replaced))),
        (
            counts.objects > 0 && !table.changed_columns.is_empty(),
            format!("  new or wider columns: {}", some_of(&table.changed_columns)),
        ),
        (counts.null_partition > 0, format!("  {} in the null partition", count(counts.null_partition, "record"))),
        (counts.rejected > 0, format!("  {} set aside", count(counts.rejected, "record"))),
        (counts.filtered > 0, format!("  {} left out by `where`", count(counts.filtered, "record"))),
        (counts.unmatched > 0, format!("  {} with no match in a lookup", count(counts.unmatched, "record"))),
        (counts.misfits > 0, format!("  {} did not fit, and went to _rescued", count(counts.misfits, "value"))),
        (counts.discarded > 0, format!("  {} discarded", count(counts.discarded, "value"))),
        (!children.is_empty(), format!("  child tables: {}", some_of(&children))),
        (
            !table.unused_folder_keys.is_empty(),
            format!("  folder keys that the table does not have: {}", some_of(&table.unused_folder_keys)),
        ),
        (counts.unchanged > 0, format!("{name}: nothing new in {}", objects(counts.unchanged))),
        (
            counts.outdated > 0,
            format!(
                "  {} had another where, select or drop; to apply the present ones, `rebuild` the table",
                objects(counts.outdated)
            ),
        ),
        (counts.missing > 0, format!("{name}: {} not found", objects(counts.missing))),
        (counts.empty > 0, format!("{name}: no table made from {}", count(counts.empty, "empty object"))),
    ];
    those_that_apply(lines)
}

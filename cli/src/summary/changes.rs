//! Of what `retype` and `forget` do to a table.
use lakereflex_convert::{Forgotten, Retyped};

use crate::context::Context;
use crate::output::{count, size};

pub fn retyped(table: &Retyped, context: &Context) -> Vec<String> {
    if table.columns.is_empty() {
        return vec![format!("{}: nothing to retype", table.location)];
    }
    let verb = if context.dry_run { "would rewrite" } else { "rewrote" };
    let columns = table
        .columns
        .iter()
        .map(|column| format!("  {} {}, from {}", column.name, column.hive_type, column.from.join(", ")));
    [format!("{}: {verb} {} of {}", table.location, count(table.files, "file"), size(table.bytes))]
        .into_iter()
        .chain(columns)
        .chain(
            (table.misfits > 0)
                .then(|| format!("  {} did not fit, and only _rescued has the text", count(table.misfits, "value"))),
        )
        .collect()
}

pub fn forgotten(table: &Forgotten, context: &Context) -> String {
    let verb = if context.dry_run { "would erase" } else { "erased" };
    let (records, objects) = (count(table.records, "record"), count(table.sources, "object"));
    let rejected =
        if table.rejected > 0 { format!(", and {} that were set aside", table.rejected) } else { String::new() };
    let old = count(table.old_files, "file");
    let old = if table.old_files > 0 {
        format!(", and {old} of earlier versions, which then cannot be read")
    } else {
        String::new()
    };
    format!("{}: {verb} {records} of {objects}{rejected}{old}", table.location)
}

use lakereflex_core::Result;
use lakereflex_schema::Observed;

use super::SourceArgs;
use crate::context::Context;
use crate::output::{self, Status};
use crate::{progress, summary};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sources: SourceArgs,
}

pub async fn execute(args: Args, context: &Context) -> Result<Status> {
    let converter = context.converter();
    let (observed, report) = progress::shown(&converter.progress, converter.observe(&args.sources.job()?)).await?;
    summary::convert::failures(&report.failures);
    summary::convert::warnings(&report);
    let (records, rejected) = (report.counts.records, report.counts.rejected);
    if context.json {
        output::json(
            &serde_json::json!({"records": records, "rejected": rejected, "schema": observed, "failures": report.failures}),
        );
    } else if report.counts.objects > 0 {
        let mut rows = Vec::new();
        add_rows("record".to_owned(), &observed, "", &mut rows);
        output::table(&rows);
        output::line(&format!(
            "{} in {}, {rejected} broken",
            output::count(records, "record"),
            output::count(report.counts.objects, "object")
        ));
    }
    Ok(Status::of_report(&report))
}

fn add_rows(label: String, seen: &Observed, indent: &str, rows: &mut Vec<Vec<String>>) {
    rows.push(vec![label, types(seen)]);
    let fields = seen.object.iter().flat_map(|object| &object.fields);
    let mut children: Vec<_> = fields.map(|(key, field)| (lakereflex_schema::spelled_key(key), field)).collect();
    children
        .extend(seen.object.iter().flat_map(|object| &object.entries).map(|entries| ("{any key}".to_owned(), entries)));
    children.extend(seen.list.iter().map(|list| ("[]".to_owned(), &list.element)));
    for (index, (name, child)) in children.iter().enumerate() {
        let (branch, trunk) = if index + 1 == children.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        add_rows(format!("{indent}{branch}{name}"), child, &format!("{indent}{trunk}"), rows);
    }
}

fn types(seen: &Observed) -> String {
    let counts = [
        ("object", seen.object.as_ref().map_or(0, |object| object.count)),
        ("array", seen.list.as_ref().map_or(0, |list| list.count)),
        ("string", seen.strings),
        ("bigint", seen.integers),
        ("double", seen.doubles),
        ("boolean", seen.booleans),
    ];
    let shown = |(name, count): (&str, u64)| (count > 0).then(|| format!("{name} {count}"));
    let mut parts: Vec<_> = counts.into_iter().filter_map(shown).collect();
    if parts.len() > 1 {
        parts = vec![format!("choice: {}", parts.join(" | "))];
    }
    parts.extend([("null", seen.nulls), ("kept as exact text", seen.exact)].into_iter().filter_map(shown));
    if parts.is_empty() { "none".to_owned() } else { parts.join(", ") }
}

use lakereflex_convert::Erasure;
use lakereflex_core::config::Written;
use lakereflex_core::{Location, Result};

use crate::context::Context;
use crate::output::{self, Status};
use crate::summary::changes;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub struct Args {
    /// Names or locations of converted tables [default: all of the config's]
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
    /// An object whose records go, or with a / at its end a folder of them. It can be repeated
    #[arg(long, value_name = "KEY", group = "what")]
    source: Vec<String>,
    /// A SQL condition on the records as `cat` prints them
    #[arg(long = "where", value_name = "EXPR", group = "what")]
    condition: Option<String>,
}

pub async fn execute(args: Args, context: &Context) -> Result<Status> {
    let converter = context.converter();
    let tables = context.tables(&converter, &args.tables).await?;
    let erasure = match &args.condition {
        Some(condition) => Erasure::Where(Written::in_option("--where", condition)),
        None => Erasure::Sources(args.source.iter().map(|source| Location::parse(source)).collect::<Result<_>>()?),
    };
    let report = converter.forget(&tables, !args.tables.is_empty(), &erasure).await?;
    report.passed_over.iter().for_each(|table| output::aside(&format!("warning: passed over {}", table.error)));
    for table in report.tables.iter().filter(|table| table.unchecked > 0) {
        let (records, location) = (output::count(table.unchecked, "broken record"), &table.location);
        output::aside(&format!(
            "warning: kept {records} that the condition cannot look into, in {location}_lakereflex/rejects/"
        ));
    }
    report.failures.iter().for_each(|failure| output::error(&failure.error));
    let lines: Vec<_> = report.tables.iter().map(|table| changes::forgotten(table, context)).collect();
    output::report(&report, &lines, context.json);
    let status = report.failures.iter().map(|failure| Status::of_error(&failure.error)).fold(Status::Done, Status::and);
    Ok(if report.tables.is_empty() || report.failures.is_empty() { status } else { Status::Failed })
}

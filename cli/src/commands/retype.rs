use lakereflex_core::Result;

use crate::context::Context;
use crate::output::{self, Status};
use crate::summary::changes;

#[derive(clap::Args)]
pub struct Args {
    /// A converted table's name or location
    table: String,
    /// As `describe` shows it, with dots for a struct's fields [default: each that has a sibling for its fractions]
    #[arg(requires = "kind")]
    column: Option<String>,
    /// Such as double, string, timestamp or 'decimal(10,2)'. In an array or map, it is that of the values
    #[arg(value_name = "TYPE")]
    kind: Option<String>,
}

pub async fn execute(args: Args, context: &Context) -> Result<Status> {
    let converter = context.converter();
    let table = converter.named(&context.any_config, &args.table).await?;
    let report = converter.retype(&table, args.column.as_deref().zip(args.kind.as_deref())).await?;
    output::report(&report, &changes::retyped(&report, context), context.json);
    Ok(Status::Done)
}

use std::io::{BufWriter, Write};

use lakereflex_core::Result;
use serde_json::{Map, Value, json};

use super::table::{TableArgs, readable};
use crate::context::Context;
use crate::output::{Status, Stdout, printable};

#[derive(clap::Args)]
pub struct Args {
    /// The table's folder, or an Iceberg metadata file: a path, or an S3 or HDFS URL
    location: String,
    #[command(flatten)]
    table: TableArgs,
}

pub async fn execute(args: Args, context: &Context) -> Result<Status> {
    let (at, store) = readable(&args.location, context)?;
    let table = args.table.open(&store, &at, context).await?;
    let (head, root, partitions) = (table.head(), &table.head().root, table.files().await?);
    let files = || partitions.iter().flat_map(|(values, files)| files.iter().map(move |file| (values, file)));
    // So that a refusal leaves no part of a list behind.
    files().try_for_each(|(_, file)| file.location(root).map(drop)).map_err(|error| head.named(error))?;
    let deleted = table.deleted_rows(&store, files().filter(|_| context.json).map(|(_, file)| file)).await?;
    let mut out = BufWriter::with_capacity(1 << 16, Stdout);
    if context.json {
        write!(out, r#"{{"location":{},"version":{},"files":["#, Value::from(root.to_string()), head.version())?;
    }
    for (index, (values, file)) in files().enumerate() {
        let path = file.location(root)?.to_string();
        if context.json {
            let partition: Map<_, _> =
                head.partition_keys().zip(values).map(|(key, value)| (key.to_owned(), json!(value))).collect();
            let file = json!({"path": path, "size": file.size, "partition": partition, "deleted_rows": deleted[index]});
            write!(out, "{}{file}", if index > 0 { "," } else { "" })?;
        } else if path.contains(char::is_control) {
            writeln!(out, "{}", printable(&path))?;
        } else {
            writeln!(out, "{path}")?;
        }
    }
    if context.json {
        writeln!(out, "]}}")?;
    }
    out.flush()?;
    Ok(Status::Done)
}

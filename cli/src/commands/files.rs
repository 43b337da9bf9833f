use std::io::{BufWriter, Write};

use lakereflex_core::{Location, Result};
use lakereflex_tables::delta::Table;
use serde_json::{Map, Value, json};

use super::VersionArgs;
use crate::context::Context;
use crate::output::{Status, Stdout, printable};

#[derive(clap::Args)]
pub struct Args {
    /// The table's folder: a path or an S3 URL
    location: String,
    #[command(flatten)]
    version: VersionArgs,
}

pub async fn execute(args: Args, context: &Context) -> Result<Status> {
    let root = Location::parse(&args.location)?.as_folder();
    let table = Table::open(&context.services.store, &root, args.version.at()?).await?;
    let (head, partitions) = (&table.head, table.files().await?);
    let files = || partitions.iter().flat_map(|(values, files)| files.iter().map(move |file| (values, file)));
    // So that a refusal leaves no part of a list behind.
    files().try_for_each(|(_, file)| file.location(&root).map(drop)).map_err(|error| head.named(error))?;
    let mut out = BufWriter::with_capacity(1 << 16, Stdout);
    if context.json {
        write!(out, r#"{{"location":{},"version":{},"files":["#, Value::from(root.to_string()), head.version())?;
    }
    for (index, (values, file)) in files().enumerate() {
        let path = file.location(&root)?.to_string();
        if context.json {
            let partition: Map<_, _> =
                head.partition_keys().zip(values).map(|(key, value)| (key.to_owned(), json!(value))).collect();
            let file =
                json!({"path": path, "size": file.size, "partition": partition, "deleted_rows": file.deleted_rows()});
            write!(out, "{}{file}", if index > 0 { "," } else { "" })?;
        } else if path.contains(char::is_control) {
            writeln!(out, "{}", printable(&path).replace('\n', "\\n"))?;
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

use lakereflex_core::config::TextSettings;
use lakereflex_core::{Error, Location, Result};
use lakereflex_crawl::{Reading, Shape, classify};
use serde_json::{Value, json};

use super::DialectArgs;
use crate::context::Context;
use crate::output::{self, Status};

#[derive(clap::Args)]
pub struct Args {
    /// Paths or S3 URLs
    #[arg(required = true, value_name = "FILE")]
    files: Vec<String>,
    #[command(flatten)]
    dialect: DialectArgs,
}

fn described(at: &Location, shape: &Shape) -> Value {
    let lines = if let Some(Reading::Delimited(lines)) = &shape.reading { Some(lines) } else { None };
    json!({
        "location": at.to_string(),
        "format": shape.format,
        "compression": shape.compression,
        "delimiter": lines.map(|lines| lines.delimiter),
        "quote": lines.and_then(|lines| lines.quote),
        "header": lines.map(|_| shape.has_header),
        "lines_skipped": lines.map(|lines| lines.skip),
        "columns": shape.columns().map(|(name, kind)| json!({"name": name, "type": kind})).collect::<Vec<_>>(),
        "obstacle": shape.obstacle.as_ref().map(|obstacle| &obstacle.cause),
    })
}

fn print(at: &Location, shape: &Shape) {
    let mut facts = [vec![shape.format.name()], shape.compression.clone()].concat();
    if let Some(Reading::Delimited(lines)) = &shape.reading {
        facts.push(format!("delimiter {:?}", lines.delimiter));
        facts.extend(lines.quote.map(|quote| format!("quoted with {quote}")));
        facts.push(if shape.has_header { format!("header on line {}", lines.skip) } else { "no header".to_owned() });
    }
    output::line(&format!("{at}: {}", facts.join(", ")));
    shape.obstacle.iter().for_each(|obstacle| output::line(&format!("  gets no table: {}", obstacle.cause)));
    output::table(&shape.columns().map(|(name, kind)| vec![format!("  {name}"), kind]).collect::<Vec<_>>());
}

pub async fn execute(args: Args, context: &Context) -> Result<Status> {
    let text = TextSettings::new(args.dialect.delimiter.as_deref(), args.dialect.header, None)?;
    let (store, mut files, mut status) = (context.services.store.clone(), Vec::new(), Status::Done);
    for file in &args.files {
        let (at, store) = (Location::parse(file)?, store.clone());
        let size = store.head(&at).await?.map_or(0, |object| object.size);
        let read = tokio::spawn(async move { classify(&*store, &at, size, &text).await.map(|shape| (at, shape)) });
        let (at, shape) = read.await.map_err(|_| Error::bad_data(format!("{file} is too damaged to read")))??;
        let shape = shape.ok_or_else(|| Error::other(format!("there is no file at {at}")))?;
        status = status.and(if shape.obstacle.is_some() { Status::SetAside } else { Status::Done });
        if context.json { files.push(described(&at, &shape)) } else { print(&at, &shape) }
    }
    output::report(&json!({"files": files}), &[], context.json);
    Ok(status)
}

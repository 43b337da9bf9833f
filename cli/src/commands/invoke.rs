use std::path::PathBuf;

use lakereflex_aws::events;
use lakereflex_core::{Error, Result};

use crate::context::Context;
use crate::output::{self, Status};
use crate::summary;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = ["convert", "lakereflex-convert"])]
    function: String,
    /// A file such as those in events/
    #[arg(value_name = "EVENT.json")]
    event: PathBuf,
}

/// Prints the function's reply, and on standard error what it did.
pub async fn execute(args: Args, context: &Context) -> Result<Status> {
    let (config, converter) = (context.config()?, context.converter());
    let read = || serde_json::from_slice(&std::fs::read(&args.event)?).map_err(Error::bad_data);
    let event = read().map_err(|error| error.context(format!("cannot read the event {}", args.event.display())))?;
    let mut rejected = 0;
    let answer = events::handle(&event, async |notices| {
        let (report, results) = converter.on_notices(&config.convert, notices).await;
        summary::warnings(&report);
        summary::lines(&report, context).iter().for_each(|line| output::aside(line));
        rejected = report.counts.rejected;
        results
    });
    let answer = answer.await;
    answer.failures.iter().for_each(output::error);
    output::json(&answer.reply.unwrap_or_else(|error| serde_json::json!({"errorMessage": error.to_string()})));
    Ok(match (answer.failures.len(), rejected) {
        (0, 0) => Status::Done,
        (0, _) => Status::SetAside,
        _ => Status::Failed,
    })
}

use std::path::PathBuf;

use lakereflex_aws::events::{self, Answer};
use lakereflex_core::{Error, Notice, Result};
use lakereflex_sweep::{Limits, Step, Sweeper, state_beside};
use serde_json::Value;

use crate::context::Context;
use crate::output::{self, Status};
use crate::summary;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Function {
    #[value(alias = "lakereflex-convert")]
    Convert,
    #[value(alias = "lakereflex-manifests")]
    Manifests,
    #[value(alias = "lakereflex-classify")]
    Classify,
    #[value(alias = "lakereflex-partitions")]
    Partitions,
    #[value(alias = "lakereflex-sweep")]
    Sweep,
}

#[derive(clap::Args)]
pub struct Args {
    function: Function,
    /// A file such as those in events/
    #[arg(value_name = "EVENT.json")]
    event: PathBuf,
}

/// Prints the function's reply, and on standard error what it did.
pub async fn execute(args: Args, context: &Context) -> Result<Status> {
    let read = || serde_json::from_slice(&std::fs::read(&args.event)?).map_err(Error::bad_data);
    context.config()?;
    let event = read().map_err(|error| error.context(format!("cannot read the event {}", args.event.display())))?;
    let (answer, status) = match args.function {
        Function::Convert => convert(&event, context).await?,
        Function::Manifests => (manifests(&event, context).await?, Status::Done),
        Function::Classify => crawl(&event, false, context).await?,
        Function::Partitions => crawl(&event, true, context).await?,
        Function::Sweep => (sweep(context).await?, Status::Done),
    };
    answer.failures.iter().for_each(output::error);
    output::json(&answer.reply.unwrap_or_else(|error| serde_json::json!({"errorMessage": error.to_string()})));
    Ok(if answer.failures.is_empty() { status } else { Status::Failed })
}

async fn convert(event: &Value, context: &Context) -> Result<(Answer, Status)> {
    let (config, converter, mut status) = (context.config()?, context.converter(), Status::Done);
    let answer = events::handle_with_deletions(event, async |notices| {
        let (report, results) = converter.on_notices(&config.convert, notices).await;
        summary::convert::warnings(&report);
        summary::convert::lines(&report, context).iter().for_each(|line| output::aside(line));
        status = Status::of_report(&report);
        results
    });
    Ok((answer.await, status))
}

async fn manifests(event: &Value, context: &Context) -> Result<Answer> {
    let (jobs, publisher) = (&context.config()?.sync, context.publisher(false));
    let tell = |report: &lakereflex_tables::Report| {
        summary::sync::warnings(report);
        summary::sync::lines(report, context).iter().for_each(|line| output::aside(line));
    };
    if events::is_schedule(event) {
        let report = publisher.sweep(jobs).await;
        tell(&report);
        return Ok(Answer::to_schedule(report.errors()));
    }
    let answer = events::handle(event, async |notices| {
        let (report, results) = publisher.on_notices(jobs, notices).await;
        tell(&report);
        results
    });
    Ok(answer.await)
}

async fn crawl(event: &Value, is_partitions: bool, context: &Context) -> Result<(Answer, Status)> {
    let (config, crawler, mut status) = (context.config()?, context.crawler(false), Status::Done);
    let job = async |notices: &[Notice]| {
        let (report, results) = match is_partitions {
            true => crawler.follow_notices(config, notices).await,
            false => crawler.classify_notices(&config.crawl, notices).await,
        };
        // Those of the event's own objects are shown with its reply.
        if results.iter().all(Result::is_ok) {
            summary::crawl::problems(&report)
        } else {
            summary::crawl::warnings(&report)
        }
        summary::crawl::lines(&report, context).iter().for_each(|line| output::aside(line));
        status = summary::crawl::status(&report);
        results
    };
    let answer =
        if is_partitions { events::handle_with_deletions(event, job).await } else { events::handle(event, job).await };
    Ok((answer, status))
}

async fn sweep(context: &Context) -> Result<Answer> {
    if context.dry_run {
        return Err(Error::config("the sweep has no dry run").with_hint("use `lakereflex run --dry-run`"));
    }
    let (sweeper, state) =
        (Sweeper::new(&context.services, &context.database), state_beside(context.config_location()?));
    let mut tell = |step: Step| summary::sweep::lines(&step, context).iter().for_each(|line| output::aside(line));
    let summary = sweeper
        .sweep(context.config()?, (&*context.services.store, &state), Limits::from_env(None)?, &mut tell)
        .await?;
    summary::sweep::warnings(&summary);
    Ok(Answer { reply: Ok(serde_json::json!(summary)), failures: summary.failures })
}

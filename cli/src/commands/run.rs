use std::collections::HashSet;
use std::time::{Duration, Instant};

use lakereflex_core::store::MemoryStore;
use lakereflex_core::{Error, Location, Result};
use lakereflex_sweep::{Limits, Step, Sweeper};
use serde::Serialize;

use crate::context::{Context, read_config};
use crate::output::{self, Status};
use crate::{progress, summary};

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    convert: lakereflex_convert::Report,
    sync: lakereflex_tables::Report,
    crawl: lakereflex_crawl::Report,
}

#[derive(clap::Args)]
pub struct Args {
    /// Keep running, and take up new objects, commits and changes to the config
    #[arg(long)]
    watch: bool,
    /// The least time between two looks
    #[arg(long, default_value_t = 2, value_name = "SECONDS", requires = "watch", value_parser = clap::value_parser!(u32).range(1..))]
    interval: u32,
}

pub async fn execute(args: Args, context: &Context) -> Result<Status> {
    if args.watch && context.dry_run {
        return Err(Error::config("--watch does not go with --dry-run"));
    }
    let (status, failures) = once(context).await?;
    if args.watch { watch(Duration::from_secs(args.interval.into()), &failures, context).await } else { Ok(status) }
}

/// Ends only with the process, which is safe at any moment. It tells of changes, and of each failure once.
async fn watch(interval: Duration, known: &[Error], context: &Context) -> Result<Status> {
    let (sweeper, mut config) = (Sweeper::new(&context.services, &context.database), context.config()?.clone());
    let (state, at) = (MemoryStore::default(), Location::s3("memory", "state"));
    let limits = Limits { history_ends: Some(0), ..Limits::from_env(None)? };
    let (mut told, mut pause) = (known.iter().map(Error::to_string).collect::<HashSet<_>>(), interval);
    loop {
        tokio::time::sleep(pause).await;
        let (began, mut failures) = (Instant::now(), Vec::new());
        match read_config(&context.services, context.config_location()?).await {
            Ok(read) => config = read,
            Err(error) => failures.push(error.context("keeping the last valid config")),
        }
        let mut tell = |step: Step| output::report(&step, &summary::sweep::lines(&step, context), context.json);
        let summary = sweeper.sweep(&config, (&state, &at), limits, &mut tell).await?;
        let waits = |table| {
            Error::other(format!("{table} has fractions in a sibling column, and is too large to fold unasked"))
                .with_hint("run `lakereflex retype` on it")
        };
        failures.extend(summary.failures.into_iter().chain(summary.waiting_to_fold.iter().map(waits)));
        failures.iter().filter(|error| !told.contains(&error.to_string())).for_each(output::error);
        told = failures.iter().map(Error::to_string).collect();
        // So that a large lake is not listed without a break.
        pause = if summary.objects_converted > 0 { interval } else { interval.max(began.elapsed() * 4) };
    }
}

/// Also gives the failures that it has shown.
async fn once(context: &Context) -> Result<(Status, Vec<Error>)> {
    let (config, converter) = (context.config()?, context.converter());
    let convert = progress::shown(&converter.progress, converter.sweep(&config.convert)).await;
    let sync = context.publisher(false).sweep(&config.sync).await;
    let (crawler, mut crawl) = (context.crawler(false), lakereflex_crawl::Report::default());
    crawler.crawl(&config.crawl, &mut crawl).await;
    crawler.repair(&config.partitions, &mut crawl).await;
    summary::convert::failures(&convert.failures);
    convert.upkeep_failures.iter().for_each(|failure| output::error(&failure.error));
    summary::convert::warnings(&convert);
    summary::sync::problems(&sync);
    summary::crawl::problems(&crawl);
    let status = Status::of_report(&convert).and(summary::sync::status(&sync)).and(summary::crawl::status(&crawl));
    let lines = [
        summary::convert::lines(&convert, context),
        summary::sync::lines(&sync, context),
        summary::crawl::lines(&crawl, context),
    ]
    .concat();
    let failures = [convert.errors(), sync.errors(), crawl.errors()].concat();
    output::report(&Report { convert, sync, crawl }, &lines, context.json);
    Ok((status, failures))
}

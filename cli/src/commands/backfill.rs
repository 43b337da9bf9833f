use std::io::IsTerminal;

use indicatif::{ProgressBar, ProgressStyle};
use lakereflex_aws::SqsQueue;
use lakereflex_core::config::ConvertJob;
use lakereflex_core::{Error, Location, Queue, Result, digest};
use lakereflex_sweep::{Backfill, Estimate, Function};
use serde::Serialize;

use crate::context::Context;
use crate::output::{self, Status, aside, count, size};
use crate::summary::convert::some_of;

#[derive(clap::Args)]
pub struct Args {
    /// A folder on S3 [default: all of the config's sources]
    prefix: Option<String>,
    /// The function's queue: the stack's output ConvertQueue, or ClassifyQueue
    #[arg(long, env = "LAKEREFLEX_QUEUE", value_name = "URL")]
    queue: Option<String>,
    /// The queue is that of `classify`, so take the config's [[crawl]] roots
    #[arg(long)]
    classify: bool,
    /// Send without asking, once the estimate is shown
    #[arg(long, short)]
    yes: bool,
    /// Send all objects again, and do not go on from where the last run stopped
    #[arg(long)]
    restart: bool,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    estimate: Estimate,
    sent: u64,
}

pub async fn execute(args: Args, context: &Context) -> Result<Status> {
    let (config, prefix) = (context.config()?, args.prefix.as_deref().map(Location::parse).transpose()?);
    let url = args.queue.as_deref().or(context.dry_run.then_some(""));
    let url = url.ok_or_else(|| {
        Error::config("backfill needs --queue").with_hint("the stack's outputs have its URL; --dry-run only estimates")
    })?;
    let function = if args.classify { Function::Classify } else { Function::Convert };
    // A new source or target starts it anew.
    let route = |job: &ConvertJob| {
        (job.sources.iter().map(ToString::to_string).chain(job.targets.iter().map(|target| target.root.to_string())))
            .collect::<Vec<_>>()
    };
    let routes: Vec<_> =
        config.convert.iter().flat_map(route).chain(config.crawl.iter().map(|job| job.root.to_string())).collect();
    let job =
        serde_json::json!([url, args.classify, routes, prefix.as_ref().map(|prefix| prefix.as_folder().to_string())]);
    let progress = Location::parse(&format!(".lakereflex/backfill/{}.json", digest(job.to_string().as_bytes())))?;
    let mut backfill =
        Backfill::open(&context.services, config, function, prefix.as_ref(), progress, args.restart).await?;
    let estimate = backfill.estimate().await?;
    show(&estimate);
    let mut sent = 0;
    if !context.dry_run {
        let queue = SqsQueue::connect(url).await?;
        // A wrong URL shows before the question.
        queue.waiting().await?;
        if estimate.objects > 0 && !args.yes && !is_confirmed()? {
            return Err(Error::config("nothing was sent").with_hint("pass --yes to send them"));
        }
        let style = ProgressStyle::with_template("sending {wide_bar} {pos} of {len} objects, {elapsed}");
        let bar = ProgressBar::new(estimate.objects).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        let mut tenths = 0;
        let show = |sent: u64| {
            bar.set_position(sent);
            let reached = sent * 10 / estimate.objects.max(1);
            if bar.is_hidden() && reached > std::mem::replace(&mut tenths, reached) {
                aside(&format!("sent {sent} of {}", estimate.objects));
            }
        };
        sent = backfill.send(&queue, show).await?;
        bar.finish_and_clear();
    }
    let lines = output::those_that_apply([
        (sent > 0, format!("sent {}; `lakereflex status` shows how far the functions are", count(sent, "object"))),
        (
            sent == 0 && estimate.sent_before > 0 && !context.dry_run,
            "all were sent before; --restart sends them again".to_owned(),
        ),
    ]);
    let status = if estimate.archived > 0 { Status::SetAside } else { Status::Done };
    output::report(&Report { estimate, sent }, &lines, context.json);
    Ok(status)
}

fn show(estimate: &Estimate) {
    if estimate.sent_before > 0 {
        aside(&format!("going on after {}", count(estimate.sent_before, "object")));
    }
    let (objects, bytes) = (count(estimate.objects, "object"), size(estimate.bytes));
    aside(&format!(
        "{objects} of {bytes} to send: about ${:.2} for Lambda and S3's requests, less for those converted already",
        estimate.dollars
    ));
    if estimate.archived > 0 {
        aside(&format!(
            "warning: left out {}: {}",
            count(estimate.archived, "archived object"),
            some_of(&estimate.first_archived)
        ));
        aside("  hint: restore them; the event at the end of a restore wakes the function");
    }
}

fn is_confirmed() -> Result<bool> {
    let (input, mut answer) = (std::io::stdin(), String::new());
    if input.is_terminal() {
        eprint!("Send them? [y/N] ");
        input.read_line(&mut answer)?;
    }
    Ok(["y", "yes"].contains(&&*answer.trim().to_lowercase()))
}

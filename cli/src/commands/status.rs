use std::time::Duration;

use indicatif::HumanDuration;
use lakereflex_core::Result;
use lakereflex_crawl::Crawler;
use lakereflex_tables::Mode;
use serde::Serialize;

use crate::context::Context;
use crate::output::{self, Status, count};
use crate::summary::convert::some_of;

#[derive(clap::Args)]
pub struct Args {
    /// Names or locations of converted tables [default: every table of the config]
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
}

#[derive(Default, Serialize)]
struct Report {
    tables: Vec<lakereflex_convert::Status>,
    failures: Vec<String>,
    /// These two say what `run` would do.
    sync: lakereflex_tables::Report,
    crawl: lakereflex_crawl::Report,
}

pub async fn execute(args: Args, context: &Context) -> Result<Status> {
    let (converter, config, mut report) = (context.converter(), &context.any_config, Report::default());
    let (tables, mut errors) = (context.tables(&converter, &args.tables).await?, Vec::new());
    for status in converter.statuses(&config.convert, tables, args.tables.is_empty()).await? {
        report.tables.extend(status.map_err(|error| errors.push(error)));
    }
    report.failures = errors.iter().map(ToString::to_string).collect();
    if args.tables.is_empty() {
        let mut publisher = context.publisher(false);
        publisher.options.dry_run = true;
        report.sync = publisher.sweep(&config.sync).await;
        let crawler = Crawler::new(
            context.services.clone(),
            lakereflex_crawl::Options { dry_run: true, ..lakereflex_crawl::Options::new(&context.database) },
        );
        crawler.crawl(&config.crawl, &mut report.crawl).await;
        crawler.repair(&config.partitions, &mut report.crawl).await;
    }
    errors.extend([report.sync.errors(), report.crawl.errors()].concat());
    errors.iter().for_each(output::error);
    if context.json {
        output::json(&report)
    } else {
        show(&report)
    }
    Ok(if errors.is_empty() { Status::Done } else { Status::Failed })
}

fn show(report: &Report) {
    let (mut rows, unknown) =
        (vec![["TABLE", "KIND", "BEHIND", "ROWS", "FILES", "REJECTS"].map(str::to_owned).to_vec()], || "-".to_owned());
    let unless_none = |is_behind: bool, behind: String| if is_behind { behind } else { "no".to_owned() };
    for table in &report.tables {
        let behind = table.behind.as_ref().map_or_else(unknown, |behind| {
            let age = HumanDuration(Duration::from_secs(behind.seconds));
            unless_none(behind.objects > 0, format!("{}, {age}", count(behind.objects, "object")))
        });
        let counts = [table.rows, table.files, table.rejected].map(|number| number.to_string());
        rows.push([table.table.clone(), table.format.to_owned(), behind].into_iter().chain(counts).collect());
    }
    for table in &report.sync.tables {
        let behind = unless_none(
            table.mode != Mode::Unchanged,
            format!("{} is not published", table.format.version(table.version)),
        );
        rows.push(vec![
            table.names.join(", "),
            "sync".to_owned(),
            behind,
            unknown(),
            table.files.to_string(),
            unknown(),
        ]);
    }
    for table in &report.crawl.tables {
        let changed = table.partitions_added + table.partitions_updated + table.partitions_dropped;
        let behind =
            format!("{}, {}", count(changed, "partition"), count(table.changed_columns.len() as u64, "column"));
        rows.push(vec![
            table.table.clone(),
            "in place".to_owned(),
            unless_none(table.has_changed(), behind),
            unknown(),
            table.objects.to_string(),
            unknown(),
        ]);
    }
    output::table(&rows);
    for table in &report.tables {
        let time = |seconds| jiff::Timestamp::from_second(seconds as i64).unwrap_or_default();
        let error = table
            .last_error
            .as_ref()
            .map(|error| format!("last error, first seen at {}: {}", time(error.time), error.message));
        let notes = output::those_that_apply([
            (!table.siblings.is_empty(), format!("drift: other types are in {}", some_of(&table.siblings))),
            (
                !table.unfolded.is_empty(),
                format!("drift: the fractions of {} are not folded in yet", some_of(&table.unfolded)),
            ),
        ]);
        notes.into_iter().chain(error).for_each(|note| output::line(&format!("{}: {note}", table.table)));
    }
}

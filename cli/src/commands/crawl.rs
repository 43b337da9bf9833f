use std::path::Path;

use lakereflex_core::config::{CrawlJob, CrawlSettings};
use lakereflex_core::{Error, Location, Result};
use lakereflex_crawl::Report;

use super::DialectArgs;
use crate::context::Context;
use crate::output::{self, Status};
use crate::summary::crawl as summary;

#[derive(clap::Args)]
pub struct Args {
    /// The folder to find tables in: a path or an S3 URL
    root: String,
    /// Leave out the objects that match, as in '*.tmp' or 'old/'
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Make a table of each folder this far below ROOT; 0 is ROOT itself [default: decided from the folders]
    #[arg(long, value_name = "N")]
    table_depth: Option<usize>,
    /// The share of columns that sibling folders must have in common to be one table [default: 0.7]
    #[arg(long, value_name = "0..1")]
    similarity: Option<f64>,
    /// The most tables to create under ROOT [default: 100]
    #[arg(long, value_name = "N")]
    max_tables: Option<usize>,
    /// What every table's name starts with
    #[arg(long, value_name = "TEXT")]
    prefix: Option<String>,
    /// Keep the tables that a Glue crawler, or anyone else, defined on these folders
    #[arg(long)]
    adopt: bool,
    /// Define the tables' columns, types and readers anew from the objects that are there
    #[arg(long)]
    redefine: bool,
    #[command(flatten)]
    dialect: DialectArgs,
    /// Keep the record of what was seen here [default: ROOT/_lakereflex/ on S3, ./.lakereflex/ on disk]
    #[arg(long, value_name = "LOCATION")]
    state: Option<String>,
}

impl Args {
    /// The options, over the settings of the config's entry for the same root.
    fn job(self, configured: &[CrawlJob]) -> Result<CrawlJob> {
        let Self { root, exclude, table_depth, similarity, max_tables, prefix, adopt, dialect, state, .. } = self;
        let folder = Location::parse(&root)?.as_folder();
        let entry = configured.iter().find(|job| job.root == folder);
        let base = entry.map(|job| job.settings.clone()).unwrap_or_default();
        let settings = CrawlSettings {
            root,
            exclude: [base.exclude, exclude].concat(),
            table_depth: table_depth.or(base.table_depth),
            similarity: similarity.or(base.similarity),
            max_tables: max_tables.or(base.max_tables),
            prefix: prefix.or(base.prefix),
            adopt: adopt || base.adopt,
            delimiter: dialect.delimiter.or(base.delimiter),
            header: dialect.header.or(base.header),
            state: state.or_else(|| Some(entry?.state.as_ref()?.to_string())),
        };
        CrawlJob::new(settings, Path::new("."))
    }
}

pub async fn execute(args: Args, context: &Context) -> Result<Status> {
    let (crawler, mut report) = (context.crawler(args.redefine), Report::default());
    let job = args.job(context.config().map_or(&[], |config| &config.crawl))?;
    crawler.crawl(std::slice::from_ref(&job), &mut report).await;
    if report.objects + report.skipped == 0 && report.failures.is_empty() && report.tables.is_empty() {
        return Err(Error::other(format!("there is nothing under {}", job.root))
            .with_hint("`crawl` takes a folder; `classify` tells what a file is"));
    }
    summary::problems(&report);
    output::report(&report, &summary::lines(&report, context), context.json);
    Ok(summary::status(&report))
}

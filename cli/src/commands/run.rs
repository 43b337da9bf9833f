use lakereflex_core::Result;
use serde::Serialize;

use crate::context::Context;
use crate::output::{self, Status};
use crate::{progress, summary};

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    convert: lakereflex_convert::Report,
    sync: lakereflex_tables::Report,
    crawl: lakereflex_crawl::Report,
}

pub async fn execute(context: &Context) -> Result<Status> {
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
    output::report(&Report { convert, sync, crawl }, &lines, context.json);
    Ok(status)
}

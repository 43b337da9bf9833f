//! Adds and drops the partitions of crawled and `[[partitions]]` tables, as objects come and go.
use lakereflex_aws::events;
use lakereflex_core::config::Config;
use lakereflex_crawl::{Crawler, Options};
use lakereflex_function::{Fatal, Setup, log_objects, serve};

#[tokio::main]
async fn main() -> Result<(), Fatal> {
    let (services, mut kept) = (lakereflex_aws::services()?, None);
    let crawler = |config: &Config| Ok(Crawler::new(services.clone(), Options::new(&config.database)));
    serve(async |event, _| {
        events::handle_with_deletions(event, async |notices| {
            let knows = |_: &Config| true;
            match Setup::refresh(&mut kept, &services, knows, crawler).await {
                Ok(Setup { config, warm, .. }) => log_objects(warm.follow_notices(&config.value, notices).await),
                Err(error) => vec![Err(error); notices.len()],
            }
        })
        .await
    })
    .await
}

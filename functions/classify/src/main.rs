//! Classifies each new object under a `[[crawl]]` root, and creates or extends its table.
use lakereflex_aws::events;
use lakereflex_core::config::Config;
use lakereflex_crawl::{Crawler, Options, is_unknown};
use lakereflex_function::{Fatal, Setup, log_objects, serve};

#[tokio::main]
async fn main() -> Result<(), Fatal> {
    let (services, mut kept) = (lakereflex_aws::services()?, None);
    let crawler = |config: &Config| Ok(Crawler::new(services.clone(), Options::new(&config.database)));
    serve(async |event, _| {
        events::handle(event, async |notices| {
            let knows = |config: &Config| !notices.iter().any(|notice| is_unknown(&config.crawl, notice));
            match Setup::refresh(&mut kept, &services, knows, crawler).await {
                Ok(Setup { config, warm, .. }) => {
                    log_objects(warm.classify_notices(&config.value.crawl, notices).await)
                }
                Err(error) => vec![Err(error); notices.len()],
            }
        })
        .await
    })
    .await
}

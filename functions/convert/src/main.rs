//! Converts each new object under a `[[convert]]` source, and forgets deleted ones where the config says so.
use lakereflex_aws::events;
use lakereflex_convert::{Converter, Options, check, is_unknown};
use lakereflex_core::config::Config;
use lakereflex_function::{Fatal, Setup, log_metrics, log_report, serve};

#[tokio::main]
async fn main() -> Result<(), Fatal> {
    let (services, mut kept) = (lakereflex_aws::services()?, None);
    let converter = |config: &Config| {
        check(&config.convert).map(|()| Converter::new(services.clone(), Options::new(&config.database)))
    };
    serve(async |event, _| {
        events::handle_with_deletions(event, async |notices| {
            let knows = |config: &Config| !notices.iter().any(|notice| is_unknown(&config.convert, notice));
            match Setup::refresh(&mut kept, &services, knows, converter).await {
                Ok(Setup { config, warm, .. }) => {
                    let (report, results) = warm.on_notices(&config.value.convert, notices).await;
                    log_metrics(&report.counts.metrics());
                    log_report((report, results))
                }
                Err(error) => vec![Err(error); notices.len()],
            }
        })
        .await
    })
    .await
}

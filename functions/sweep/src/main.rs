//! On a schedule, catches up on missed events, compacts and tidies.
use lakereflex_aws::events::Answer;
use lakereflex_convert::check;
use lakereflex_core::config::Config;
use lakereflex_function::{Fatal, Setup, config_location, log_metrics, log_report, serve};
use lakereflex_sweep::{Limits, Sweeper, state_beside};
use serde_json::json;

#[tokio::main]
async fn main() -> Result<(), Fatal> {
    let (services, mut kept) = (lakereflex_aws::services()?, None);
    let sweeper = |config: &Config| check(&config.convert).map(|()| Sweeper::new(&services, &config.database));
    serve(async |_, time_left| {
        let sweep = async {
            let (limits, state) = (Limits::from_env(time_left)?, state_beside(&config_location()?));
            let Setup { config, warm, .. } = Setup::refresh(&mut kept, &services, |_| true, sweeper).await?;
            warm.sweep(&config.value, (&*services.store, &state), limits, &mut |step| log_report((step, ()))).await
        };
        match sweep.await {
            Ok(summary) => {
                log_metrics(&summary.metrics());
                Answer { reply: Ok(log_report((&summary, json!(summary)))), failures: summary.failures }
            }
            Err(error) => {
                log_metrics(&[("SweepFailures", 1)]);
                Answer { reply: Err(error.clone()), failures: vec![error] }
            }
        }
    })
    .await
}

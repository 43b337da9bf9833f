//! Converts each new object under a `[[convert]]` source.
use lakereflex_aws::events;
use lakereflex_convert::{Converter, Options};
use lakereflex_core::Location;
use lakereflex_core::config::{CONFIG_VARIABLE, Config};
use lambda_runtime::{Diagnostic, Error, LambdaEvent, service_fn};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

#[tokio::main]
async fn main() -> Result<(), Error> {
    let started = OnceCell::new();
    lambda_runtime::run(service_fn(async |event: LambdaEvent<Value>| {
        // A bad config fails each event with its cause, and a mended one is picked up by the next.
        let (config, converter) = started.get_or_try_init(start).await.map_err(diagnostic)?;
        let answer = events::handle(&event.payload, async |notices| {
            let (report, results) = converter.on_notices(&config.convert, notices).await;
            println!("{}", json!({"level": "INFO", "report": report}));
            results
        });
        let answer = answer.await;
        for failure in &answer.failures {
            println!("{}", json!({"level": "ERROR", "message": failure.to_string(), "hint": failure.hint()}));
        }
        answer.reply.map_err(diagnostic)
    }))
    .await
}

async fn start() -> lakereflex_core::Result<(Config, Converter)> {
    let unset = |_| lakereflex_core::Error::config(format!("{CONFIG_VARIABLE} is not set"));
    let at = Location::parse(&std::env::var(CONFIG_VARIABLE).map_err(unset)?)?;
    let services = lakereflex_aws::services()?;
    let config = Config::load(&*services.store, &at).await?;
    let converter = Converter::new(services, Options::new(&config.database));
    Ok((config, converter))
}

fn diagnostic(error: lakereflex_core::Error) -> Diagnostic {
    Diagnostic { error_type: format!("{:?}", error.kind()), error_message: error.to_string() }
}

//! Converts each new object under a `[[convert]]` source.
mod setup;

use lakereflex_aws::events;
use lambda_runtime::{Diagnostic, Error, LambdaEvent, service_fn};
use serde_json::{Value, json};
use setup::Setup;
use tokio::sync::Mutex;

#[tokio::main]
async fn main() -> Result<(), Error> {
    let (services, kept) = (lakereflex_aws::services()?, Mutex::new(None));
    lambda_runtime::run(service_fn(async |event: LambdaEvent<Value>| {
        let answer = events::handle(&event.payload, async |notices| {
            match Setup::refresh(&mut *kept.lock().await, &services, notices).await {
                Ok(setup) => {
                    let (report, results) = setup.converter.on_notices(&setup.config.value.convert, notices).await;
                    println!("{}", json!({"level": "INFO", "report": report}));
                    results
                }
                Err(error) => vec![Err(error); notices.len()],
            }
        });
        let answer = answer.await;
        answer.failures.iter().for_each(log_error);
        answer
            .reply
            .map_err(|error| Diagnostic { error_type: format!("{:?}", error.kind()), error_message: error.to_string() })
    }))
    .await
}

fn log_error(error: &lakereflex_core::Error) {
    println!("{}", json!({"level": "ERROR", "message": error.to_string(), "hint": error.hint()}));
}

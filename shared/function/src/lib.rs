//! What every Lambda function shares: its loop, its log and its config.
mod setup;

use std::time::{Duration, SystemTime};

use lakereflex_aws::events::Answer;
use lakereflex_core::Error;
pub use lambda_runtime::Error as Fatal;
use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use serde::Serialize;
use serde_json::{Value, json};
pub use setup::{Setup, config_location};
use tokio::sync::Mutex;

/// Answers events one at a time, for as long as Lambda sends them. `answer` also gets the time that is left.
pub async fn serve(answer: impl AsyncFnMut(&Value, Option<Duration>) -> Answer) -> Result<(), Fatal> {
    let answer = Mutex::new(answer);
    lambda_runtime::run(service_fn(async |event: LambdaEvent<Value>| {
        // `cargo lambda watch` sends a deadline in 1970, which means none.
        let time_left = event.context.deadline().duration_since(SystemTime::now()).ok();
        let Answer { reply, failures } = (answer.lock().await)(&event.payload, time_left).await;
        failures.iter().for_each(log_error);
        log_metrics(&[("Failures", failures.len() as u64)]);
        reply
            .map_err(|error| Diagnostic { error_type: format!("{:?}", error.kind()), error_message: error.to_string() })
    }))
    .await
}

/// Logs a job's report, and passes on the rest of what it gave.
pub fn log_report<T>((report, rest): (impl Serialize, T)) -> T {
    println!("{}", json!({"level": "INFO", "report": report}));
    rest
}

/// The same for a job that gives a result for each object.
pub fn log_objects<T>((report, results): (impl Serialize, Vec<T>)) -> Vec<T> {
    log_metrics(&[("Objects", results.len() as u64)]);
    log_report((report, results))
}

/// In CloudWatch's embedded format, which makes metrics of a log line. They go by the function's name.
pub fn log_metrics(counts: &[(&str, u64)]) {
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
    let metrics: Vec<_> = counts.iter().map(|(name, _)| json!({"Name": name, "Unit": "Count"})).collect();
    let mut line = json!({
        "_aws": {"Timestamp": now, "CloudWatchMetrics": [{"Namespace": "lakereflex", "Dimensions": [["Function"]], "Metrics": metrics}]},
        "Function": std::env::var("AWS_LAMBDA_FUNCTION_NAME").unwrap_or_default(),
    });
    counts.iter().for_each(|(name, count)| line[name] = (*count).into());
    println!("{line}");
}

fn log_error(error: &Error) {
    println!("{}", json!({"level": "ERROR", "message": error.to_string(), "hint": error.hint()}));
}

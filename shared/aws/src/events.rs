//! S3 events as they reach a function: directly, or through EventBridge, SQS and SNS, one inside another.
//!
//! Envelopes are read loosely, since AWS adds fields and only the bucket and key matter.
use aws_lambda_events::sqs::SqsBatchResponse;
use lakereflex_core::store::{Entry, Version};
use lakereflex_core::{Error, Location, Notice, Result};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

/// What a function answers, and the failures to log.
pub struct Answer {
    /// For SQS, the messages to deliver again. Any other trigger can only retry the whole event, after an `Err`.
    pub reply: Result<Value>,
    pub failures: Vec<Error>,
}

impl Answer {
    /// Lambda sends a scheduled event again after an `Err`, which is of use only if a failure may pass.
    pub fn to_schedule(failures: Vec<Error>) -> Self {
        let passing = failures.iter().find(|error| error.is_retryable()).cloned();
        Self { reply: passing.map_or(Ok(serde_json::json!({"failures": failures.len()})), Err), failures }
    }
}

/// Whether an EventBridge rule or schedule sent the event for its time alone.
pub fn is_schedule(event: &Value) -> bool {
    event["detail-type"] == "Scheduled Event"
}

/// Gives `job` every created object of the event at once. It returns a result for each, in order.
pub async fn handle(event: &Value, job: impl AsyncFnOnce(&[Notice]) -> Vec<Result<()>>) -> Answer {
    answer(event, false, job).await
}

/// The same, with the deleted objects too.
pub async fn handle_with_deletions(event: &Value, job: impl AsyncFnOnce(&[Notice]) -> Vec<Result<()>>) -> Answer {
    answer(event, true, job).await
}

async fn answer(event: &Value, wants_deletions: bool, job: impl AsyncFnOnce(&[Notice]) -> Vec<Result<()>>) -> Answer {
    let from_queue = records(event).first().is_some_and(|record| record["eventSource"] == "aws:sqs");
    let messages = if from_queue { records(event) } else { std::slice::from_ref(event) };
    let (mut notices, mut senders, mut failed) = (Vec::new(), Vec::new(), Vec::new());
    for (index, message) in messages.iter().enumerate() {
        let mut own = Vec::new();
        if let Err(error) = collect(message, &mut own) {
            failed.push((
                index,
                error.context(message["messageId"].as_str().map_or("the event".into(), |id| format!("message {id}"))),
            ));
        }
        notices.extend(own.into_iter().filter(|notice| wants_deletions || !notice.is_gone));
        senders.resize(notices.len(), index);
    }
    failed.extend(
        senders.into_iter().zip(job(&notices).await).filter_map(|(index, result)| Some((index, result.err()?))),
    );
    failed.sort_by_key(|(index, _)| *index);

    let mut response = SqsBatchResponse::default();
    if from_queue {
        let of_messages = failed.chunk_by(|a, b| a.0 == b.0);
        response.set_failures(
            of_messages.map(|failures| messages[failures[0].0]["messageId"].as_str().unwrap_or_default()),
        );
    }
    let reply = match failed.first() {
        Some((_, error)) if !from_queue => Err(error.clone()),
        _ => serde_json::to_value(response).map_err(Error::other),
    };
    Answer { reply, failures: failed.into_iter().map(|(_, error)| error).collect() }
}

fn records(event: &Value) -> &[Value] {
    event["Records"].as_array().map_or(&[], Vec::as_slice)
}

/// Test events, and those of neither a creation nor a deletion, give nothing, and are acknowledged.
fn collect(event: &Value, notices: &mut Vec<Notice>) -> Result<()> {
    let inner = [&event["body"], &event["Sns"]["Message"], &event["Message"]].into_iter().find_map(Value::as_str);
    if let Some(inner) = inner {
        collect(
            &serde_json::from_str(inner).map_err(|error| Error::bad_data(format!("its body is not JSON: {error}")))?,
            notices,
        )?;
    } else if event["Records"].is_array() {
        let results: Vec<_> = records(event).iter().map(|record| collect(record, notices)).collect();
        results.into_iter().collect::<Result<()>>()?;
    } else if event["s3"].is_object() {
        let name = event["eventName"].as_str().map(|name| name.trim_start_matches("s3:"));
        let is_expired = name.is_some_and(|name| name.starts_with("LifecycleExpiration"));
        let is_gone = is_expired || name.is_some_and(|name| name.starts_with("ObjectRemoved"));
        if is_gone || name.is_none_or(|name| name.starts_with("ObjectCreated") || name == "ObjectRestore:Completed") {
            notices.push(Notice { literal: None, is_gone, is_expired, ..notice(&event["s3"], "eTag")? });
        }
    } else if event["source"] == "aws.s3" {
        let is_gone = event["detail-type"] == "Object Deleted";
        if is_gone || event["detail-type"] == "Object Created" || event["detail-type"] == "Object Restore Completed" {
            // Erasing cannot be undone, so any other reason, or none, counts as expiry.
            let is_expired = is_gone && event["detail"]["reason"] != "DeleteObject";
            notices.push(Notice { is_gone, is_expired, ..notice(&event["detail"], "etag")? });
        }
    } else if event["Event"] != "s3:TestEvent" {
        return Err(Error::bad_data("it is not an S3 event"));
    }
    Ok(())
}

/// Direct events form-encode the key. Sources disagree on whether EventBridge does, so both spellings are kept.
fn notice(detail: &Value, etag_field: &str) -> Result<Notice> {
    let object = &detail["object"];
    let (Some(bucket), Some(key)) = (detail["bucket"]["name"].as_str(), object["key"].as_str()) else {
        return Err(Error::bad_data("it names no bucket and key"));
    };
    let location = Location::s3(bucket, form_decode(key));
    Ok(Notice {
        literal: (location.key() != key).then(|| location.with_key(key)),
        location,
        is_gone: false,
        is_expired: false,
        size: object["size"].as_u64().unwrap_or_default(),
        version: object[etag_field].as_str().map(|etag| Version(etag.trim_matches('"').to_owned())),
    })
}

/// One record of an S3 event that says that an object was created.
pub(crate) fn creation(object: &Entry) -> Value {
    let key = utf8_percent_encode(object.location.key(), NON_ALPHANUMERIC).to_string();
    serde_json::json!({
        "eventSource": "aws:s3",
        "eventName": "ObjectCreated:Put",
        "s3": {"bucket": {"name": object.location.bucket()}, "object": {"key": key, "size": object.size, "eTag": object.version.0}},
    })
}

/// Decode once only: a stored key may itself contain `%3A`.
pub(crate) fn form_decode(key: &str) -> String {
    percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned()
}

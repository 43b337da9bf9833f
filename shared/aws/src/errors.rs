use std::error::Error as StdError;
use std::fmt::Display;

use aws_sdk_glue::config::interceptors::InterceptorContext;
use aws_sdk_glue::config::retry::{ClassifyRetry, RetryAction};
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use lakereflex_core::{Error, Kind};
use serde_json::Value;

pub type Failure<E> = SdkError<E, HttpResponse>;

pub fn status<E>(failure: &Failure<E>) -> Option<u16> {
    failure.raw_response().map(|response| response.status().as_u16())
}

/// Glue throttles with HTTP 400, so the name decides before the status.
pub fn kind_of(code: &str, status: Option<u16>) -> Kind {
    match (code, status) {
        ("ThrottlingException" | "SlowDown" | "RequestTimeout", _) => Kind::Unavailable,
        ("InternalServiceException" | "OperationTimeoutException" | "InternalError", _) => Kind::Unavailable,
        ("ResourceNotReadyException" | "FederationSourceRetryableException", _) => Kind::Unavailable,
        ("ConcurrentModificationException" | "ConditionalRequestConflict", _) => Kind::Conflict,
        ("InvalidObjectState", _) => Kind::Other,
        ("AccessDeniedException", _) | (_, Some(401 | 403)) => Kind::Denied,
        (_, None | Some(429 | 500..)) => Kind::Unavailable,
        _ => Kind::Other,
    }
}

/// Has the SDK repeat the Glue calls that it would give up on: those that fail with HTTP 400 for a cause that passes,
/// and batches that list such a failure inside HTTP 200. All three batch writes can be repeated whole.
#[derive(Debug)]
pub struct GlueRetries;

impl ClassifyRetry for GlueRetries {
    fn classify_retry(&self, call: &InterceptorContext) -> RetryAction {
        // Spares parsing each page of partitions twice.
        let may_have_failed = |body: &&[u8]| str::from_utf8(body).is_ok_and(|text| text.contains("Exception"));
        let body = call.response().and_then(|reply| reply.body().bytes()).filter(may_have_failed);
        let reply: Value = body.and_then(|body| serde_json::from_slice(body).ok()).unwrap_or_default();
        let inner = reply["Errors"].as_array().into_iter().flatten().map(|error| &error["ErrorDetail"]["ErrorCode"]);
        let mut codes = inner.chain([&reply["__type"]]).filter_map(|code| code.as_str()?.rsplit('#').next());
        match codes.any(|code| kind_of(code, Some(400)) == Kind::Unavailable) {
            true => RetryAction::server_error(),
            false => RetryAction::NoActionIndicated,
        }
    }

    fn name(&self) -> &'static str {
        "Glue's passing failures"
    }
}

pub fn describe<E: ProvideErrorMetadata + StdError + 'static>(failure: Failure<E>, doing: impl Display) -> Error {
    let cause = match (failure.code(), status(&failure)) {
        (Some(code), _) => format!("{code}: {}", failure.message().unwrap_or("no message")),
        (None, Some(status)) if status >= 300 => format!("HTTP status {status}"),
        _ => causes(&failure),
    };
    Error::new(kind_of(failure.code().unwrap_or_default(), status(&failure)), cause).context(format!("cannot {doing}"))
}

pub fn causes(error: &(dyn StdError + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source())
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}

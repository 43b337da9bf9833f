use std::error::Error as StdError;
use std::fmt::Display;

use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use lakereflex_core::{Error, Kind};

pub type Failure<E> = SdkError<E, HttpResponse>;

pub fn status<E>(failure: &Failure<E>) -> Option<u16> {
    failure.raw_response().map(|response| response.status().as_u16())
}

/// Glue throttles with HTTP 400, so the name decides before the status.
pub fn kind_of(code: &str, status: Option<u16>) -> Kind {
    match (code, status) {
        ("ThrottlingException" | "SlowDown" | "RequestTimeout", _) => Kind::Unavailable,
        ("InternalServiceException" | "OperationTimeoutException" | "InternalError", _) => Kind::Unavailable,
        ("ConcurrentModificationException" | "ConditionalRequestConflict", _) => Kind::Conflict,
        ("InvalidObjectState", _) => Kind::Other,
        ("AccessDeniedException", _) | (_, Some(401 | 403)) => Kind::Denied,
        (_, None | Some(429 | 500..)) => Kind::Unavailable,
        _ => Kind::Other,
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

//! Records that come inside larger documents.
mod parts;
mod scanner;
mod unwrap;

use lakereflex_core::config::{Reading, Unwrap};
use lakereflex_core::{Error, Result};
use lakereflex_schema::{Path, Step};
pub use parts::{content, largest_array, parts};
pub use scanner::Scanner;

use crate::MAX_DEPTH;

#[derive(Clone, Debug)]
pub struct Envelope {
    path: Vec<Step>,
    /// As the user would write it.
    path_text: String,
    /// Whether a document with nothing at the path is itself a record.
    is_optional: bool,
    unwrap: Option<Unwrap>,
}

impl Envelope {
    pub fn new(Reading { record_path, unwrap, .. }: &Reading) -> Result<Option<Self>> {
        let parse = |text: &str| {
            let path = Path::parse(text).filter(|path| path.keys().all(|step| step.key().is_some()));
            let Path(path) = path.ok_or_else(|| {
                Error::config("it is not a path of keys and [*]").with_hint("write it as in $.features[*]")
            })?;
            if path.len() > MAX_DEPTH {
                return Err(Error::config(format!("it is over the limit of {MAX_DEPTH} steps")));
            }
            Ok(Self { path, path_text: text.to_owned(), is_optional: false, unwrap: *unwrap })
        };
        Ok(Some(match (record_path, unwrap) {
            (Some(path), _) => path.parse(parse)?,
            (None, None) => return Ok(None),
            (None, Some(Unwrap::CloudwatchLogs)) => parse("$")?,
            (None, Some(Unwrap::Cloudtrail)) => parse("$.Records[*]")?,
            (None, Some(Unwrap::Dynamodb)) => Self { is_optional: true, ..parse("$.Records[*]")? },
        }))
    }
}

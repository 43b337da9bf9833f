pub mod backfill;
pub mod cat;
pub mod classify;
pub mod compact;
pub mod convert;
pub mod crawl;
pub mod describe;
pub mod doctor;
pub mod files;
pub mod forget;
pub mod init;
pub mod invoke;
pub mod rebuild;
pub mod replay;
pub mod retype;
pub mod run;
pub mod schema;
pub mod status;
pub mod sync;
mod table;

use std::path::Path;

use lakereflex_core::config::{ConvertJob, Reading, Source, TextSettings, Unwrap, Written};
use lakereflex_core::{Error, Result};

const SOURCE_HINT: &str =
    "a source is a whole file or folder name; in place of a wildcard, use a capture such as raw/{name}.json";

#[derive(clap::Args)]
pub struct SourceArgs {
    /// Files, folders or S3 prefixes. They may have captures, as in raw/{type}/{yyyy}/
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<String>,
    /// Leave out the objects that match, as in '*.tmp' or 'old/'
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    #[command(flatten)]
    dialect: DialectArgs,
    /// The encoding of text that is not UTF-8, as in windows-1252
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// Where in each document the records are, as in '$.features[*]'
    #[arg(long, value_name = "PATH")]
    record_path: Option<String>,
    /// The envelope that the records come in: cloudtrail, cloudwatch_logs or dynamodb
    #[arg(long, value_name = "NAME")]
    unwrap: Option<Unwrap>,
}

#[derive(clap::Args)]
pub struct DialectArgs {
    /// What sets the cells of delimited text apart: one character, or `tab` [default: found in each file]
    #[arg(long, value_name = "CHAR")]
    delimiter: Option<String>,
    /// Whether delimited text has a header [default: found in each file]
    #[arg(long, value_name = "true|false", hide_possible_values = true)]
    header: Option<bool>,
}

#[derive(clap::Args)]
pub struct StackArgs {
    /// The CloudFormation stack's name
    #[arg(long, default_value = "lakereflex", value_name = "NAME")]
    stack: String,
}

impl SourceArgs {
    /// With no target yet.
    fn job(&self) -> Result<ConvertJob> {
        let source = |text: &String| {
            let source = Source::new(text, &self.exclude, Path::new("."))?;
            let path = Path::new(source.root.key());
            if source.root.bucket().is_none() && !path.is_dir() && !path.is_file() {
                let cause = if path.exists() { "is not a regular file or a folder" } else { "does not exist" };
                return Err(Error::other(format!("{} {cause}", source.root)).with_hint(SOURCE_HINT));
            }
            Ok(source)
        };
        let reading = Reading {
            text: TextSettings::new(self.dialect.delimiter.as_deref(), self.dialect.header, self.encoding.as_deref())?,
            record_path: self.record_path.as_deref().map(|path| Written::in_option("--record-path", path)),
            unwrap: self.unwrap,
        };
        let job = ConvertJob {
            sources: self.sources.iter().map(source).collect::<Result<_>>()?,
            reading,
            ..ConvertJob::default()
        };
        lakereflex_convert::check(std::slice::from_ref(&job)).map(|()| job)
    }
}

//! What classification finds. Objects that are alike have equal shapes, so nothing in one names its object.
use serde::{Deserialize, Serialize};

use lakereflex_schema::types::Field;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    #[default]
    Unknown,
    Json,
    Csv,
    Parquet,
    Orc,
    Avro,
    Apache,
    CombinedApache,
    Alb,
    Nlb,
    Elb,
    Cloudfront,
    S3Access,
    VpcFlow,
    Cloudtrail,
    Xml,
    Ion,
    Bson,
}

impl Format {
    /// Where a Glue crawler knows the format, this is its `classification`.
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }
}

/// How an engine takes delimited text apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Lines {
    pub delimiter: char,
    /// `None` if no cell is quoted.
    pub quote: Option<char>,
    pub has_backslash: bool,
    /// Titles and the header.
    pub skip: usize,
}

/// The reader that an engine needs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Reading {
    Json,
    Delimited(Lines),
    Parquet,
    Orc,
    /// With the writer's schema.
    Avro(String),
    /// A regular expression with a group for each column.
    Pattern(String),
    CloudTrail,
}

/// Why an object can be in no table as it is.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Obstacle {
    pub cause: String,
    /// If `convert` can read it, the options that it needs.
    pub convert_with: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    pub format: Format,
    /// Of the whole file, outermost first. A format's own inner codec does not count.
    pub compression: Vec<String>,
    pub reading: Option<Reading>,
    pub has_header: bool,
    /// Whether a quote stands in a cell that is not quoted.
    pub has_stray_quote: bool,
    pub(crate) fields: Vec<Field>,
    pub obstacle: Option<Obstacle>,
    /// What its table's users should know.
    pub notes: Vec<String>,
}

impl Shape {
    pub(crate) fn new(format: Format, reading: Reading, fields: Vec<Field>) -> Self {
        Self { format, reading: Some(reading), fields, ..Self::default() }
    }

    pub(crate) fn refused(format: Format, cause: impl Into<String>) -> Self {
        Self { format, obstacle: Some(Obstacle { cause: cause.into(), convert_with: None }), ..Self::default() }
    }

    /// The first obstacle stands.
    pub(crate) fn needs_converting(&mut self, cause: impl Into<String>, options: &str) {
        let converts = matches!(self.format, Format::Json | Format::Csv);
        self.obstacle
            .get_or_insert(Obstacle { cause: cause.into(), convert_with: converts.then(|| options.to_owned()) });
    }

    /// `None` for an object that can be in no table.
    pub(crate) fn usable(&self) -> Option<&Reading> {
        self.reading.as_ref().filter(|_| self.obstacle.is_none())
    }

    /// Only shapes of one family can share a table.
    pub(crate) fn family(&self) -> (Format, Option<(char, usize)>) {
        (
            self.format,
            if let Some(Reading::Delimited(lines)) = &self.reading {
                Some((lines.delimiter, lines.skip))
            } else {
                None
            },
        )
    }

    /// Each top-level column's name in the file, and its type.
    pub fn columns(&self) -> impl Iterator<Item = (&str, String)> {
        self.fields.iter().map(|field| (field.key.as_str(), field.kind.spelled()))
    }
}

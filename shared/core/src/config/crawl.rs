use std::path::Path;

use serde::Deserialize;

use super::{Source, TextSettings};
use crate::{Error, Location, Result};

/// A `[[crawl]]` entry as it is written.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CrawlSettings {
    pub root: String,
    #[serde(default)]
    pub exclude: Vec<String>,
    pub table_depth: Option<usize>,
    pub similarity: Option<f64>,
    pub max_tables: Option<usize>,
    pub prefix: Option<String>,
    #[serde(default)]
    pub adopt: bool,
    pub delimiter: Option<String>,
    pub header: Option<bool>,
    pub state: Option<String>,
}

/// A folder in which to find tables.
#[derive(Clone, Debug)]
pub struct CrawlJob {
    pub root: Location,
    source: Source,
    /// How many folders below the root every table is.
    pub table_depth: Option<usize>,
    /// The share of columns that sibling folders must have in common to be one table.
    pub similarity: f64,
    pub max_tables: usize,
    /// What every table's name starts with.
    pub prefix: String,
    /// Whether to take over the tables that others defined on its folders.
    pub adopt: bool,
    pub text: TextSettings,
    /// Takes our files in place of the usual folder.
    pub state: Option<Location>,
    /// As they were written, for options to be laid over.
    pub settings: CrawlSettings,
}

impl CrawlJob {
    pub fn new(settings: CrawlSettings, base: &Path) -> Result<Self> {
        let similarity = settings.similarity.unwrap_or(0.7);
        if !(0.0..=1.0).contains(&similarity) {
            return Err(Error::config(format!("the similarity {similarity} is not between 0 and 1")));
        }
        let source = Source::new(&settings.root, &settings.exclude, base)?;
        if !source.capture_names().is_empty() {
            return Err(Error::config(format!("the root `{}` is a folder, and takes no captures", settings.root)));
        }
        Ok(Self {
            root: source.root.as_folder(),
            source,
            table_depth: settings.table_depth,
            similarity,
            max_tables: settings.max_tables.unwrap_or(100),
            prefix: settings.prefix.clone().unwrap_or_default(),
            adopt: settings.adopt,
            text: TextSettings::new(settings.delimiter.as_deref(), settings.header, None)?,
            state: settings.state.as_deref().map(|state| Location::parse_in(state, base)).transpose()?,
            settings,
        })
    }

    /// Whether the user has left out the object at this path under the root.
    pub fn excludes(&self, path: &str) -> bool {
        self.source.excludes(path)
    }
}

/// A `[[partitions]]` entry: a table that someone else defined.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PartitionsJob {
    /// `NAME` or `DATABASE.NAME`.
    pub table: String,
}

pub(super) fn refuse_nesting(jobs: &[CrawlJob]) -> Result<()> {
    for (index, job) in jobs.iter().enumerate() {
        let nests =
            |other: &&CrawlJob| job.root.relative_to(&other.root).or(other.root.relative_to(&job.root)).is_some();
        if let Some(other) = jobs[..index].iter().find(nests) {
            return Err(Error::config(format!(
                "of the [[crawl]] roots {} and {}, one lies in the other",
                other.root, job.root
            )));
        }
    }
    Ok(())
}

use std::collections::BTreeSet;
use std::num::NonZeroU16;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;

use super::shape::{ByPath, Drift, Misfits, ShapeSettings};
use super::source::{Captures, Source};
use super::template::Template;
use super::{Compaction, SyncJob};
use crate::{Error, Location, Result, hive};

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    #[default]
    Snappy,
    Zstd,
}

impl FromStr for Compression {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "snappy" => Ok(Self::Snappy),
            "zstd" => Ok(Self::Zstd),
            _ => Err("expected `snappy` or `zstd`"),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TableFormat {
    #[default]
    Parquet,
    Delta,
}

impl TableFormat {
    pub fn name(self) -> &'static str {
        if self == Self::Delta { "delta" } else { "parquet" }
    }
}

impl FromStr for TableFormat {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        [Self::Parquet, Self::Delta]
            .into_iter()
            .find(|format| format.name() == text)
            .ok_or("expected `parquet` or `delta`")
    }
}

/// A `[[convert.target]]` as the user wrote it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TargetSettings {
    pub location: String,
    pub table: Option<String>,
    pub partition_by: Option<Vec<String>>,
    #[serde(default)]
    pub compression: Compression,
    #[serde(default)]
    pub format: TableFormat,
    pub compact: Option<bool>,
    pub file_mb: Option<NonZeroU16>,
    pub sort_by: Option<Vec<String>>,
    pub retention_hours: Option<u32>,
    pub quiet_minutes: Option<u32>,
    pub grace_minutes: Option<u32>,
    pub fold: Option<bool>,
    pub fold_mb: Option<u32>,
    pub max_tables: Option<usize>,
    pub weight: Option<NonZeroU16>,
    #[serde(rename = "where")]
    pub filter: Option<Spanned<String>>,
    pub select: Option<Vec<Spanned<String>>>,
    #[serde(default)]
    pub drop: Vec<Spanned<String>>,
    #[serde(default)]
    pub resolve: ByPath,
    #[serde(default)]
    pub rename: ByPath,
    pub choices: Option<Spanned<String>>,
    #[serde(default)]
    pub misfits: Misfits,
    #[serde(default)]
    pub drift: Drift,
    #[serde(default)]
    pub relationalize: bool,
    #[serde(default)]
    pub source_columns: bool,
}

/// Where a source's records go: one table, or one for each value of the captures.
#[derive(Clone, Debug)]
pub struct Target {
    /// The folder above any capture.
    pub root: Location,
    pub(super) rest: Template,
    pub(super) table: Option<Template>,
    pub partition_by: Option<Vec<String>>,
    pub compression: Compression,
    pub format: TableFormat,
    /// Whether a sweep merges its small files.
    pub compacts: bool,
    pub compaction: Compaction,
    /// How long a file stays once no version has it. Without one, the table's own setting holds.
    pub retention: Option<Duration>,
    /// How long a partition of plain Parquet must have had no new file before a sweep compacts it.
    pub quiet: Duration,
    /// How long queries get to finish with a folder of plain Parquet before its files change.
    pub grace: Duration,
    /// Whether a sweep makes one column of a field's whole numbers and fractions.
    pub folds: bool,
    /// In bytes, the largest table of plain Parquet for which it does so.
    pub fold_limit: u64,
    /// The config's entries, of which one may cover a Delta table of this target.
    pub sync: Arc<[SyncJob]>,
    pub max_tables: usize,
    pub weight: u16,
    pub shape: ShapeSettings,
    /// Where it stands in the config, if it is from one.
    pub line: Option<String>,
}

impl Target {
    /// `config` is the text that the settings came from, if any.
    pub fn new(settings: TargetSettings, sources: &[Source], config: &str, base: &Path) -> Result<Self> {
        let shape = ShapeSettings::new(&settings, config);
        if shape.select.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::config("`select` names no field").with_hint("leave it out to keep them all"));
        }
        let of_one_format = [
            ("retention_hours", settings.retention_hours, TableFormat::Delta),
            ("quiet_minutes", settings.quiet_minutes, TableFormat::Parquet),
            ("grace_minutes", settings.grace_minutes, TableFormat::Parquet),
            ("fold_mb", settings.fold_mb, TableFormat::Parquet),
        ];
        if let Some((key, _, format)) =
            of_one_format.iter().find(|(_, given, format)| given.is_some() && *format != settings.format)
        {
            return Err(Error::config(format!("`{key}` goes with format = \"{}\"", format.name())));
        }
        let location = Template(settings.location);
        let (root, rest) = location.split_folders();
        let table = settings.table.map(Template);
        let in_location: BTreeSet<_> = rest.captures().into_iter().collect();
        let last_folder = Template(rest.0.trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_owned());
        if in_location != table.as_ref().unwrap_or(&last_folder).captures().into_iter().collect() {
            return Err(Error::config(format!(
                "`table` and `location` must use the same captures in `{}`",
                location.0
            ))
            .with_hint("each table needs a name and a folder of its own, so give a `table` such as \"{type}\""));
        }
        let is_unknown = |name: &&&str| sources.iter().any(|source| !source.capture_names().contains(name));
        if let Some(name) = in_location.iter().find(is_unknown) {
            return Err(Error::config(format!("`{}` uses {{{name}}}, which the source does not capture", location.0)));
        }
        let root = Location::parse_in(root, base)?.as_folder();
        if shape.relationalize && root.join(&rest.0).ancestors().next().is_none() {
            return Err(Error::config(format!("{root} has no room beside it for the tables that relationalize makes"))
                .with_hint("give the table a folder in the bucket"));
        }
        Ok(Self {
            root,
            rest,
            table,
            partition_by: settings.partition_by,
            compression: settings.compression,
            format: settings.format,
            compacts: settings.compact.unwrap_or(true),
            compaction: Compaction {
                file_size: settings.file_mb.map_or(Compaction::default().file_size, Compaction::size_of),
                sort_by: settings.sort_by.unwrap_or_default(),
                compression: settings.compression,
            },
            retention: settings.retention_hours.map(|hours| Duration::from_hours(hours.into())),
            quiet: Duration::from_mins(settings.quiet_minutes.unwrap_or(60).into()),
            grace: Duration::from_mins(settings.grace_minutes.unwrap_or(10).into()),
            folds: settings.fold.unwrap_or(true),
            fold_limit: u64::from(settings.fold_mb.unwrap_or(1024)) << 20,
            sync: Arc::default(),
            max_tables: settings.max_tables.unwrap_or(100),
            weight: settings.weight.map_or(1, NonZeroU16::get),
            shape,
            line: None,
        })
    }

    /// With the default settings, for a table that no config names.
    pub fn at(table: &Location, format: TableFormat) -> Result<Self> {
        let settings = TargetSettings { location: "s3://bucket/".to_owned(), format, ..TargetSettings::default() };
        Ok(Self { root: table.clone(), ..Self::new(settings, &[], "", Path::new("."))? })
    }

    /// The same settings, for just this table.
    pub fn only_for(&self, table: &Location, name: &str) -> Self {
        Self {
            root: table.clone(),
            rest: Template(String::new()),
            table: Some(Template(name.to_owned())),
            ..self.clone()
        }
    }

    pub fn has_captures(&self) -> bool {
        !self.rest.0.is_empty()
    }

    /// The folder of the table for an object with these captures, and what to name it after.
    pub fn table_for(&self, captures: &Captures) -> (Location, String) {
        let folder = self.rest.fill(|name| captures.get(name).map(|value| hive::escape_segment(value)));
        let location = self.root.join(&folder.unwrap_or_default()).as_folder();
        let name = self.table.as_ref().and_then(|table| table.fill(|name| captures.get(name).cloned()));
        let name = name.unwrap_or_else(|| hive::unescape(location.name()).into_owned());
        (location, name)
    }
}

use std::path::Path;
use std::time::Duration;

use serde::Deserialize;

use crate::{Error, Location, Result, iceberg};

/// Twice the time that Athena gives a query by default.
const DEFAULT_GRACE_MINUTES: u32 = 60;

/// When a table's commits are published.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Publish {
    #[default]
    Commit,
    Schedule,
}

/// A `[[sync]]` entry as it is written.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SyncSettings {
    pub location: String,
    pub table: Option<String>,
    pub spectrum: Option<bool>,
    pub athena: Option<bool>,
    #[serde(default)]
    pub native: bool,
    #[serde(default)]
    pub publish: Publish,
    pub manifests: Option<String>,
    #[serde(default)]
    pub read_from: Vec<String>,
    #[serde(default)]
    pub omit_columns: Vec<String>,
    pub grace_minutes: Option<u32>,
    #[serde(default)]
    pub moved: bool,
    pub glue_table: Option<String>,
}

/// A table to publish, or a folder of them.
#[derive(Clone, Debug)]
pub struct SyncJob {
    pub location: Location,
    /// What the table is named after. In a folder of tables, what every name starts with.
    pub table: Option<String>,
    pub spectrum: bool,
    pub athena: bool,
    pub native: bool,
    pub publish: Publish,
    /// Takes our files in place of `location`.
    pub manifests: Location,
    /// The folders whose files a log may have us copy. `None` sets no limit.
    pub read_from: Option<Vec<Location>>,
    pub omit_columns: Vec<String>,
    /// How long a file stays after the last manifest listed it.
    pub grace: Duration,
    /// The Iceberg metadata file that was named in place of the folder.
    pub metadata: Option<Location>,
    /// The catalog's table whose pointer tells an Iceberg table's version, as `DATABASE.NAME` or `NAME`.
    pub glue_table: Option<String>,
    /// Whether an Iceberg table's recorded paths are to be rebased.
    pub is_moved: bool,
    /// Whether its settings are those of a whole folder of tables.
    pub is_one_of_many: bool,
}

impl SyncJob {
    pub fn new(settings: SyncSettings, base: &Path) -> Result<Self> {
        let folder = |text: &String| Ok(Location::parse_in(text, base)?.as_folder());
        let named = Location::parse_in(&settings.location, base)?;
        let metadata = iceberg::is_metadata_file(&named).then(|| named.clone());
        let location = metadata.as_ref().map_or(Some(named.as_folder()), iceberg::table_of).ok_or_else(|| {
            Error::config(format!("{named} does not lie in its table's metadata/ folder"))
                .with_hint("give the table's folder with its glue_table, or give the file to `lakereflex sync`")
        })?;
        let plain = Self::at(&location);
        let job = Self {
            table: settings.table,
            spectrum: settings.spectrum.unwrap_or(plain.spectrum),
            athena: settings.athena.unwrap_or(plain.athena),
            native: settings.native,
            publish: settings.publish,
            manifests: settings.manifests.as_ref().map_or(Ok(location.clone()), folder)?,
            read_from: Some(
                settings.read_from.iter().map(folder).chain([Ok(location.clone())]).collect::<Result<_>>()?,
            ),
            omit_columns: settings.omit_columns,
            grace: settings.grace_minutes.map_or(plain.grace, |minutes| Duration::from_mins(minutes.into())),
            metadata,
            glue_table: settings.glue_table,
            is_moved: settings.moved,
            ..plain
        };
        job.check().map(|()| job)
    }

    /// For a table that no entry covers.
    pub fn at(table: &Location) -> Self {
        Self {
            location: table.clone(),
            table: None,
            spectrum: true,
            athena: true,
            native: false,
            publish: Publish::default(),
            manifests: table.clone(),
            read_from: Some(vec![table.clone()]),
            omit_columns: Vec::new(),
            grace: Duration::from_mins(DEFAULT_GRACE_MINUTES.into()),
            metadata: None,
            glue_table: None,
            is_moved: false,
            is_one_of_many: false,
        }
    }

    pub fn check(&self) -> Result<()> {
        let (location, manifests) = (&self.location, &self.manifests);
        if !(self.spectrum || self.athena || self.native) {
            return Err(Error::config(format!("spectrum, athena and native are all off for {location}")));
        }
        if self.native && !self.omit_columns.is_empty() {
            return Err(Error::config(format!("the native table of {location} would show the omitted columns")));
        }
        if self.native && self.is_moved {
            return Err(Error::config(format!(
                "a native table of the moved {location} would read the original's files"
            )));
        }
        if let Some(name) = self.glue_table.as_ref().filter(|_| self.native || self.metadata.is_some()) {
            let other = if self.native { "another native table" } else { "a metadata file" };
            return Err(Error::config(format!("{location} follows the Glue table {name}, so it cannot have {other}")));
        }
        if location.bucket().is_some() != manifests.bucket().is_some() {
            return Err(Error::config(format!("of {location} and its manifests {manifests}, only one is on S3")));
        }
        if manifests.relative_to(location).is_some_and(|inner| !inner.is_empty() && !inner.starts_with('_')) {
            return Err(Error::config(format!("VACUUM could delete the manifests at {manifests}"))
                .with_hint(format!("choose a folder outside {location}, or one in it whose name starts with _")));
        }
        Ok(())
    }

    /// Whether it names an Iceberg table's version, and so is no folder of tables.
    pub fn is_one_table(&self) -> bool {
        self.metadata.is_some() || self.glue_table.is_some()
    }

    /// The job for the table at `root` alone, if this entry takes it in.
    pub fn for_table(&self, root: &Location) -> Option<Self> {
        let inner = root.relative_to(&self.location)?;
        if inner.split('/').any(|folder| folder.starts_with(['_', '.'])) || self.is_one_table() && !inner.is_empty() {
            return None;
        }
        let table = match (&self.table, inner.trim_end_matches('/')) {
            (table, "") => table.clone(),
            (None, inner) => Some(inner.to_owned()),
            (Some(start), inner) => Some(format!("{start}_{inner}")),
        };
        let is_one_of_many = self.is_one_of_many || !inner.is_empty();
        Some(Self {
            location: root.clone(),
            table,
            is_one_of_many,
            manifests: self.manifests.join(inner),
            ..self.clone()
        })
    }

    /// The job for the table at `root`, from the entry that names it most closely.
    pub fn closest(jobs: &[Self], root: &Location) -> Option<Self> {
        let fitting = jobs.iter().filter_map(|job| Some((job.location.key().len(), job.for_table(root)?)));
        fitting.max_by_key(|(depth, _)| *depth).map(|(_, job)| job)
    }
}

/// Two entries for one table would undo each other's work, and two tables would overwrite each other's manifests.
pub(super) fn refuse_clashes(jobs: &[SyncJob]) -> Result<()> {
    for (index, job) in jobs.iter().enumerate() {
        for other in &jobs[..index] {
            if job.location == other.location {
                return Err(Error::config(format!("two [[sync]] entries have the location {}", job.location)));
            }
            if job.manifests == other.manifests {
                return Err(Error::config(format!("two [[sync]] entries keep their manifests at {}", job.manifests))
                    .with_hint("give each entry a folder of its own"));
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    fn parse(entries: &[&str]) -> Result<Vec<SyncJob>> {
        let text: String = entries.iter().map(|entry| format!("[[sync]]\n{entry}\n")).collect();
        Ok(Config::parse(&text, Path::new("."))?.sync)
    }

    #[test]
    fn the_closest_entry_names_a_table() {
        let jobs = parse(&[
            "location = 's3://b/lake/own'\ntable = 'mine'",
            "location = 's3://b/lake/'\nmanifests = 's3://m/all'",
            "location = 's3://b/lake/eu/'\ntable = 'e'",
        ]);
        let jobs = jobs.unwrap();
        let job = |key| SyncJob::closest(&jobs, &Location::s3("b", key));
        for (key, name) in
            [("lake/own/", "mine"), ("lake/a/b/", "a/b"), ("lake/eu/t/", "e_t"), ("lake/owner/", "owner")]
        {
            assert_eq!(job(key).unwrap().table.unwrap(), name);
        }
        assert_eq!(job("lake/a/b/").unwrap().manifests, Location::s3("m", "all/a/b/"));
        assert!(job("lake/_tmp/t/").is_none() && job("lakes/t/").is_none());
    }

    #[test]
    fn mistakes_are_named() {
        let table = "location = 's3://b/t'";
        for (entries, expected) in [
            (vec![table, table], "two [[sync]] entries have"),
            (vec![table, "location = 's3://b/u'\nmanifests = 's3://b/t'"], "keep their manifests"),
            (vec!["location = 's3://b/t'\nmanifests = 's3://b/t/m'"], "VACUUM"),
            (vec!["location = 's3://b/t'\nmanifests = 'here'"], "only one is on S3"),
            (vec!["location = 's3://b/t'\nathena = false\nspectrum = false"], "all off"),
            (vec!["location = 's3://b/t'\nnative = true\nmoved = true"], "the original's files"),
            (vec!["location = 's3://b/t'\nnative = true\nglue_table = 'd.t'"], "another native table"),
            (vec!["location = 's3://b/t/metadata/v1.metadata.json'\nglue_table = 'd.t'"], "a metadata file"),
            (vec!["location = 's3://b/t/v1.metadata.json'"], "metadata/ folder"),
            (vec!["location = 's3://b/t'\npublish = 'daily'"], "`commit` or `schedule`"),
        ] {
            let error = parse(&entries).unwrap_err();
            assert!(error.to_string().contains(expected), "{error}");
        }
    }
}

//! From what users call a table to its folder, and the config's settings for it.
use lakereflex_core::catalog::{Table, TableName, register};
use lakereflex_core::config::{Config, ConvertJob, Target};
use lakereflex_core::{Error, Kind, Location, Result};
use lakereflex_schema::names;
use lakereflex_tables::published_from;

use crate::existing::{Existing, no_table};
use crate::roster::Roster;
use crate::{Converter, Ledger};

/// A converted table's folder.
pub struct Named {
    pub root: Location,
    /// Has the default settings if the config has no target for the table.
    pub target: Target,
    /// The config's entries that fill it, each with only its target for that.
    pub jobs: Vec<ConvertJob>,
}

/// Of the table that an entry shows, which is not its location for a table of manifests.
pub fn folder_of_entry(entry: &Table) -> Option<Location> {
    published_from(entry).or_else(|| register::home_of(entry))
}

impl Named {
    /// `None` if no job fills this table.
    pub(crate) fn in_jobs(jobs: &[ConvertJob], root: &Location) -> Option<Self> {
        let with_target = |job: &ConvertJob| {
            let target = job.targets.iter().find(|target| target.is_table(root))?;
            Some(ConvertJob { targets: vec![target.clone()], ..job.clone() })
        };
        let jobs: Vec<_> = jobs.iter().filter_map(with_target).collect();
        Some(Self { root: root.clone(), target: jobs.first()?.targets[0].clone(), jobs })
    }

    /// The entry that takes an object to this table.
    pub(crate) fn job_for(&self, object: &Location) -> Option<&ConvertJob> {
        let fills = |job: &&ConvertJob| {
            let mut captures = job.sources.iter().filter_map(|source| source.matches(object));
            captures.any(|captures| job.targets[0].table_for(&captures).0 == self.root)
        };
        self.jobs.iter().find(fills)
    }

    pub(crate) async fn open<'a>(&'a self, converter: &'a Converter) -> Result<Existing<'a>> {
        let table = Existing::read(&converter.services, &self.target, self.root.clone()).await?;
        let table = table.ok_or_else(|| no_table(&self.root))?;
        table.ledger.check_not_moved().map_err(|error| error.context(&self.root)).map(|()| table)
    }
}

impl Converter {
    /// The config's tables, also those of targets with no captures that do not exist yet.
    pub async fn all_tables(&self, jobs: &[ConvertJob]) -> Result<Vec<Named>> {
        let mut roots = std::collections::BTreeSet::new();
        for target in jobs.iter().flat_map(|job| &job.targets) {
            roots.extend(Roster::read(&*self.services.store, target).await?.tables());
        }
        Ok(roots.iter().filter_map(|root| Named::in_jobs(jobs, root)).collect())
    }

    pub fn table_name(&self, text: &str) -> TableName {
        let given = TableName::parse(text, &self.options.database);
        TableName { table: names::safe(&given.table), ..given }
    }

    /// The folder of the table that the embedded catalog, or else Glue, has under a name.
    pub(crate) async fn folder_in_catalog(&self, name: &TableName) -> Result<Option<Location>> {
        let entry = match self.services.embedded.table(name).await? {
            None => self
                .services
                .glue
                .table(name)
                .await
                .or_else(|error| if error.kind() == Kind::Config { Ok(None) } else { Err(error) })?,
            found => found,
        };
        Ok(entry.and_then(|entry| folder_of_entry(&entry.value)))
    }

    /// `text` is a folder, the name of one of the config's targets, or a name in the catalog.
    pub async fn folder_of(&self, config: &Config, text: &str) -> Result<Location> {
        let folder = Location::parse(text)?;
        if text.contains('/') {
            return Ok(folder.as_folder());
        }
        let (name, plain) = (self.table_name(text), config.targets().filter(|target| !target.has_captures()));
        let mut tables = plain.map(|target| target.table_for(&Default::default()));
        match tables.find(|(_, own)| self.plain_name(own) == name) {
            Some((root, _)) => Ok(root),
            None if folder.is_folder() => Ok(folder),
            None => self.folder_in_catalog(&name).await?.ok_or_else(|| {
                Error::config(format!("`{text}` is no folder, and no table of the config or the catalog"))
                    .with_hint("give the table's location, or its --database")
            }),
        }
    }

    /// `None` if the config has no target for the folder, and no converted table is there.
    pub async fn named_at(&self, config: &Config, root: Location) -> Result<Option<Named>> {
        if let Some(named) = Named::in_jobs(&config.convert, &root) {
            return Ok(Some(named));
        }
        let Some(ledger) = Ledger::read(&*self.services.store, &root).await? else { return Ok(None) };
        let mut target = Target::at(&root, ledger.value.format())?;
        target.sync = config.sync.clone().into();
        Ok(Some(Named { root, target, jobs: Vec::new() }))
    }

    pub async fn named(&self, config: &Config, text: &str) -> Result<Named> {
        let root = self.folder_of(config, text).await?;
        self.named_at(config, root.clone()).await?.ok_or_else(|| no_table(root))
    }
}

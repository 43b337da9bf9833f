//! The catalog's tables that lie at or under a root, or that we keep above it.
use lakereflex_core::catalog::register::home_of;
use lakereflex_core::catalog::{Parameters, Table};
use lakereflex_core::config::CrawlJob;
use lakereflex_core::{Location, Result, Services};

/// Says how a table came to be kept by crawling: [`CREATED`] or [`ADOPTED`].
pub const KEPT: &str = "lakereflex.crawl";
pub const CREATED: &str = "created";
pub const ADOPTED: &str = "adopted";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    /// One of our other jobs, or a table format with a log.
    Managed,
    Someone,
    Adopted,
    Us,
}

#[derive(Clone, Debug)]
pub struct Known {
    pub name: String,
    pub folder: Location,
    pub owner: Owner,
}

impl Owner {
    /// Whether the job may change a table of theirs.
    pub fn is_kept(self, job: &CrawlJob) -> bool {
        self >= Self::Adopted || self == Self::Someone && job.adopt
    }
}

pub fn owner(Table { parameters, .. }: &Table) -> Owner {
    let is_managed = |parameters: &Parameters| {
        ["lakereflex.id", "lakereflex.sync.source", "table_type"].iter().any(|key| parameters.contains_key(*key))
    };
    match parameters.get(KEPT).map(String::as_str) {
        Some(CREATED) => Owner::Us,
        Some(_) => Owner::Adopted,
        None if is_managed(parameters) => Owner::Managed,
        None => Owner::Someone,
    }
}

#[derive(Clone, Debug, Default)]
pub struct Tables {
    /// Of several on one folder, ours is the last.
    pub near: Vec<Known>,
    /// Of the whole database.
    pub names: Vec<String>,
}

impl Tables {
    pub async fn read(services: &Services, database: &str, job: &CrawlJob) -> Result<Self> {
        let all = services.catalog_for(&job.root).tables(database).await?;
        let known = |(name, table): &(String, lakereflex_core::state::Stored<Table>)| {
            let (folder, owner) = (home_of(&table.value)?, owner(&table.value));
            let is_near = folder.relative_to(&job.root).is_some()
                || owner >= Owner::Adopted && job.root.relative_to(&folder).is_some();
            is_near.then(|| Known { name: name.clone(), folder, owner })
        };
        let mut near: Vec<_> = all.iter().filter_map(known).collect();
        near.sort_by_key(|known| (known.folder.clone(), known.owner));
        Ok(Self { near, names: all.into_iter().map(|(name, _)| name).collect() })
    }

    /// The innermost table that an object or folder lies in.
    pub fn holding(&self, location: &Location) -> Option<&Known> {
        self.near.iter().rfind(|known| location.relative_to(&known.folder).is_some())
    }
}

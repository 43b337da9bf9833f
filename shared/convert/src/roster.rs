//! The tables that one target's captures have made, which the cap on new tables counts.
use lakereflex_core::config::Target;
use lakereflex_core::state::{self, STATE_FOLDER};
use lakereflex_core::store::{Store, Version};
use lakereflex_core::{Error, Kind, Location, Result, hive};
use lakereflex_schema::names;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
struct Document {
    /// Folders under the target's root, oldest first.
    tables: Vec<String>,
}

pub struct Roster<'a> {
    target: &'a Target,
    document: Document,
    version: Option<Version>,
}

fn location(target: &Target) -> Location {
    target.root.join(&format!("{STATE_FOLDER}tables.json"))
}

impl<'a> Roster<'a> {
    /// A target with no captures has its one table, at no cost.
    pub async fn read(store: &dyn Store, target: &'a Target) -> Result<Self> {
        if !target.has_captures() {
            return Ok(Self { target, document: Document { tables: vec![String::new()] }, version: None });
        }
        let (document, version) =
            state::read(store, &location(target)).await?.map(|stored| (stored.value, stored.version)).unzip();
        Ok(Self { target, document: document.unwrap_or_default(), version })
    }

    pub fn tables(&self) -> impl Iterator<Item = Location> {
        self.document.tables.iter().map(|folder| self.target.root.join(folder))
    }

    /// How many earlier tables would have the same name, as `Click` and `click` do. An error if there is no room for `table`.
    pub fn namesakes(&self, table: &Location) -> Result<usize> {
        let earlier: Vec<_> = self.tables().take_while(|other| other != table).collect();
        if earlier.len() == self.document.tables.len() && earlier.len() >= self.target.max_tables {
            return Err(Error::config(format!(
                "a new table at {table} would pass max_tables = {}",
                self.target.max_tables
            ))
            .with_hint("check the source's captures, or raise the target's max_tables"));
        }
        let name =
            |table: &Location| names::safe(&hive::unescape(table.relative_to(&self.target.root).unwrap_or_default()));
        Ok(earlier.iter().filter(|other| name(other) == name(table)).count())
    }

    /// Lists a new table, whose name was chosen for so many `namesakes`.
    pub async fn admit(mut self, store: &dyn Store, table: &Location, namesakes: usize) -> Result<()> {
        if self.namesakes(table)? == namesakes {
            if self.tables().any(|other| other == *table) {
                return Ok(());
            }
            self.document.tables.extend(table.relative_to(&self.target.root).map(str::to_owned));
            if state::write(store, &location(self.target), &self.document, self.version.as_ref()).await?.is_some() {
                return Ok(());
            }
        }
        Err(Error::new(Kind::Conflict, format!("other runs keep changing {}", location(self.target))))
    }
}

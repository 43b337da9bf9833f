//! Commits to a Delta log. Each is a conditional write of the next version, so it is safe only beside writers
//! that commit in the same way.
mod actions;
mod checkpoint;
mod compact;
mod erase;
mod loads;
mod retype;
mod settings;
mod vacuum;
mod writable;

use std::collections::HashSet;

use actions::{Commit, Past};
use futures::{StreamExt, TryStreamExt, stream};
use lakereflex_core::store::Condition;
use lakereflex_core::{Error, Kind, Location, Result, Services, state};
pub use loads::Load;
pub use settings::Definition;

use super::{LOG_FOLDER, Table, exists, log, since};
use crate::{At, Head};

/// With the backoff, several minutes.
const ATTEMPTS: u32 = 200;
const COMMITS_AT_ONCE: usize = 16;

/// A table's log, up to the newest version that has been seen.
pub struct Log<'a> {
    services: &'a Services,
    root: Location,
    /// `None` before the first commit.
    pub head: Option<Head>,
}

impl<'a> Log<'a> {
    /// For work that reads it whole.
    pub fn new(services: &'a Services, root: &Location) -> Self {
        Self { services, root: root.clone(), head: None }
    }

    /// `known` saves reading what came before it.
    pub async fn read(services: &'a Services, root: &Location, known: Option<Head>) -> Result<Self> {
        let mut log = Self { head: known, ..Self::new(services, root) };
        log.refresh().await.map(|()| log)
    }

    pub fn next_version(&self) -> u64 {
        self.head.as_ref().map_or(0, |head| head.version() + 1)
    }

    async fn refresh(&mut self) -> Result<()> {
        let store = &self.services.store;
        if let Some(known) = self.head.take()
            && let Some((head, _)) = since(store, &known).await?
        {
            self.head = Some(head);
        } else if exists(&**store, &self.root).await? {
            self.open().await?;
        }
        Ok(())
    }

    pub async fn open(&mut self) -> Result<Table> {
        let table = Table::open(&self.services.store, &self.root, At::Latest).await?;
        self.head = Some(table.head.clone());
        Ok(table)
    }

    fn commit_file(&self, version: u64) -> Location {
        self.root.join(&format!("{LOG_FOLDER}{}.json", log::padded(version)))
    }

    /// What the commits from `first` to the newest one did, together.
    async fn past(&self, first: u64) -> Result<Past> {
        let read = async |version| {
            let at = self.commit_file(version);
            let gone = || Error::bad_data(format!("{at} has expired, so it is unknown what was committed since"));
            Past::parse(&self.root, &self.services.store.get(&at).await?.ok_or_else(gone)?.0)
                .map_err(|error| error.context(&at))
        };
        let commits = stream::iter(first..self.next_version()).map(read).buffered(COMMITS_AT_ONCE);
        let none = Past { loads: HashSet::new(), removed: HashSet::new() };
        commits.try_fold(none, async |all, more| Ok(all.and(more))).await
    }

    /// Gives `false`, and reads on, if another writer took the version.
    async fn try_commit(&mut self, commit: Commit, attempt: u32) -> Result<bool> {
        let (Services { store, clock, .. }, version) = (self.services, self.next_version());
        let body = commit.into_body(&**clock);
        if state::put(&**store, &self.commit_file(version), body, Condition::Absent).await?.is_some() {
            // The commit stands whatever becomes of this, and `maintain` reports what keeps failing.
            let _ = self.checkpoint_after(version).await;
            return Ok(true);
        }
        // Someone has committed, so the table moves on and a long wait would help nobody.
        tokio::time::sleep(clock.backoff(attempt.min(5))).await;
        self.refresh().await.map(|()| false)
    }

    fn contested(&self) -> Error {
        Error::new(Kind::Unavailable, format!("other writers keep committing to {}", self.root))
    }
}

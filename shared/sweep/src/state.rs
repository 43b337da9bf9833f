//! What one sweep leaves for the next. Times are in seconds since the Unix epoch.
use std::collections::{BTreeMap, BTreeSet};

use lakereflex_core::state;
use lakereflex_core::store::{Store, Version};
use lakereflex_core::{Error, Kind, Location, Result};
use serde::{Deserialize, Serialize};

use crate::tails::Tails;

#[derive(Default, Serialize, Deserialize)]
pub struct State {
    pub sources: BTreeMap<String, SourceState>,
    pub chores: BTreeMap<String, Turn>,
    /// Rises with each piece of work that is begun, so that the one which has waited longest goes first.
    pub turns: u64,
    /// Whether the last sweep ended among its sources.
    pub owes_chores: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SourceState {
    /// Older objects are history.
    pub since: u64,
    pub recent: Pass,
    pub whole: Pass,
    pub tails: Tails,
    /// The keys of objects that failed for a cause that may pass.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub failed: BTreeSet<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Pass {
    pub turn: u64,
    /// When the last pass that came to its end began.
    pub done: u64,
    /// The objects that it left as history.
    pub history: u64,
    pub open: Option<Cursor>,
}

/// A pass that is under way.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Cursor {
    pub began: u64,
    /// The objects up to this path are dealt with.
    pub after: String,
    /// How often those that come next were begun.
    pub tries: u8,
    /// The objects up to this path are taken one at a time, since sweeps keep ending among them.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub suspect_until: String,
    pub history: u64,
    pub found: Tails,
}

/// Of work that is done in one piece.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Turn {
    pub turn: u64,
    /// When it last began and then succeeded.
    pub done: u64,
    pub rests_until: u64,
}

/// Where the sweeps of a config keep their place.
pub fn state_beside(config: &Location) -> Location {
    let folder = config.ancestors().next().unwrap_or_else(|| config.clone());
    folder.join(&format!("{}sweep/{}.json", state::STATE_FOLDER, config.name()))
}

pub struct Kept<'a> {
    store: &'a dyn Store,
    at: &'a Location,
    version: Option<Version>,
    pub state: State,
}

impl<'a> Kept<'a> {
    pub async fn read(store: &'a dyn Store, at: &'a Location) -> Result<Self> {
        let (state, version) = state::read(store, at).await?.map(|stored| (stored.value, stored.version)).unzip();
        Ok(Self { store, at, version, state: state.unwrap_or_default() })
    }

    pub fn next_turn(&mut self) -> u64 {
        self.state.turns += 1;
        self.state.turns
    }

    pub async fn save(&mut self) -> Result<()> {
        let saved = state::write(self.store, self.at, &self.state, self.version.as_ref()).await?;
        self.version = Some(saved.ok_or_else(|| Error::new(Kind::Conflict, "another sweep is under way"))?);
        Ok(())
    }
}

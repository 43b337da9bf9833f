//! Lists a folder in several stretches at once.
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt, future};
use serde::{Deserialize, Serialize};

use super::{Entry, Store};
use crate::state::STATE_FOLDER;
use crate::{Location, Result};

/// A listing this short is over before its folders could be found.
const FIRST_PAGE: usize = 1_000;
const STRETCHES: usize = 8;
const MAX_LEVELS: usize = 4;

/// The objects whose paths in a folder sort after one path, and up to another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stretch {
    pub after: String,
    until: Option<String>,
}

impl Stretch {
    pub fn list<'a>(&'a self, store: &'a dyn Store, root: &'a Location) -> BoxStream<'a, Result<Entry>> {
        let end = self.until.as_ref().map(|end| root.join(end));
        let is_before_end = move |entry: &Entry| future::ok(end.as_ref().is_none_or(|end| entry.location <= *end));
        store.list_after(root, &self.after).try_take_while(is_before_end).boxed()
    }
}

/// Cuts what follows `after` into stretches of about as many folders.
pub async fn stretches(store: &dyn Store, root: &Location, after: &str) -> Result<Vec<Stretch>> {
    let mut folders = vec![root.clone()];
    for _ in 0..MAX_LEVELS {
        if (1..STRETCHES).contains(&folders.len()) {
            let inner = future::try_join_all(folders.iter().map(|folder| store.folders(folder))).await?.concat();
            if inner.len() < folders.len() {
                break;
            }
            folders = inner;
        }
    }
    let paths: Vec<_> =
        folders.iter().filter_map(|folder| folder.relative_to(root)).filter(|path| *path > after).collect();
    let cuts = paths.iter().copied().step_by(paths.len().div_ceil(STRETCHES).max(1)).skip(1);
    let ends = cuts.clone().map(|cut| Some(cut.to_owned())).chain([None]);
    Ok([after].into_iter().chain(cuts).zip(ends).map(|(after, until)| Stretch { after: after.into(), until }).collect())
}

/// Gives `take` every object under `root`, in any order.
pub async fn each(store: &dyn Store, root: &Location, mut take: impl FnMut(Entry)) -> Result<()> {
    let path = |entry: &Entry| entry.location.relative_to(root).unwrap_or_default().to_owned();
    let first: Vec<_> = store.list(root).take(FIRST_PAGE).try_collect().await?;
    let last = first.get(FIRST_PAGE - 1).map(path);
    first.into_iter().for_each(&mut take);
    let Some(last) = last else { return Ok(()) };
    let rest = stretches(store, root, &last).await?;
    stream::select_all(rest.iter().map(|stretch| stretch.list(store, root))).map_ok(take).try_collect().await
}

/// A table's objects without our state, whose receipts alone are as many as its sources.
pub fn outside_state<'a>(store: &'a dyn Store, table: &'a Location) -> BoxStream<'a, Result<Entry>> {
    /// Sorts right after everything in the state's folder.
    const AFTER_STATE: &str = "_lakereflex0";
    let state = table.join(STATE_FOLDER);
    let before = store.list(table).try_take_while(move |entry| future::ok(entry.location < state));
    before.chain(store.list_after(table, AFTER_STATE)).boxed()
}

//! Lists a folder in several stretches at once.
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt, future};
use lakereflex_core::store::{Entry, Store};
use lakereflex_core::{Location, Result};

/// A listing this short is over before its folders could be found.
const FIRST_PAGE: usize = 1_000;
const STRETCHES: usize = 8;
const MAX_LEVELS: usize = 4;

/// Paths of folders that cut what follows `after` into stretches of about as many folders.
async fn cuts(store: &dyn Store, root: &Location, after: &str) -> Result<Vec<String>> {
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
    Ok(paths.iter().step_by(paths.len().div_ceil(STRETCHES).max(1)).skip(1).map(|path| path.to_string()).collect())
}

/// Gives `take` every object under `root`, in any order.
pub async fn each(store: &dyn Store, root: &Location, mut take: impl FnMut(Entry)) -> Result<()> {
    let path = |entry: &Entry| entry.location.relative_to(root).unwrap_or_default().to_owned();
    let first: Vec<_> = store.list(root).take(FIRST_PAGE).try_collect().await?;
    let last = first.get(FIRST_PAGE - 1).map(path);
    first.into_iter().for_each(&mut take);
    let Some(last) = last else { return Ok(()) };
    let starts = [vec![last.clone()], cuts(store, root, &last).await?].concat();
    let stretch = |index: usize| -> BoxStream<Result<Entry>> {
        let end = starts.get(index + 1).map(|end| root.join(end));
        let is_before_end = move |entry: &Entry| future::ok(end.as_ref().is_none_or(|end| entry.location <= *end));
        store.list_after(root, &starts[index]).try_take_while(is_before_end).boxed()
    };
    stream::select_all((0..starts.len()).map(stretch)).map_ok(take).try_collect().await
}

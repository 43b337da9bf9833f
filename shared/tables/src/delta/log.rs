//! The names of the files in `_delta_log/`.
use futures::{StreamExt, TryStreamExt, future};
use lakereflex_core::store::{Entry, Store, Version};
use lakereflex_core::{Location, Result};

pub const LOG_FOLDER: &str = "_delta_log/";
const DIGITS: usize = 20;

/// A log file's name, version and second of writing. If they no longer hold, the log is not the one that was read.
pub type Anchor = (String, Version, u64);

pub fn padded(version: u64) -> String {
    format!("{version:0DIGITS$}")
}

fn split(name: &str) -> Option<(u64, &str)> {
    let (digits, rest) = name.split_at_checked(DIGITS)?;
    Some((digits.parse().ok().filter(|_| digits.bytes().all(|byte| byte.is_ascii_digit()))?, rest))
}

pub fn commit_version(file: &Location) -> Option<u64> {
    split(file.name()).filter(|(_, rest)| *rest == ".json").map(|(version, _)| version)
}

/// The version of a commit or checkpoint.
pub fn version_of(file: &Entry) -> Option<u64> {
    let (version, rest) = split(file.location.name())?;
    (rest == ".json" || rest.starts_with(".checkpoint.")).then_some(version)
}

/// The table that `file` is a commit of.
pub fn table_of_commit(file: &Location) -> Option<Location> {
    commit_version(file)?;
    let mut above = file.ancestors();
    above.next().filter(|folder| folder.name() == LOG_FOLDER.trim_end_matches('/'))?;
    above.next()
}

/// The commit of a version, which sorts after its checkpoints, or else one of those.
pub fn anchor(listing: &[Entry], version: u64) -> Option<Anchor> {
    let file = listing.iter().rfind(|file| version_of(file) == Some(version))?;
    Some((file.location.name().to_owned(), file.version.clone(), file.modified.as_secs()))
}

/// The numbered files whose names sort after `after`. It stops short of `_sidecars/` and the like.
pub async fn list(store: &dyn Store, root: &Location, after: &str) -> Result<Vec<Entry>> {
    let folder = root.join(LOG_FOLDER);
    let name = |file: &Entry| file.location.relative_to(&folder).unwrap_or_default().to_owned();
    let numbered = store.list_after(&folder, after).try_take_while(|file| future::ok(name(file).as_str() < ":"));
    numbered
        .try_filter(|file| future::ready(split(&name(file)).is_some_and(|(_, rest)| !rest.contains('/'))))
        .try_collect()
        .await
}

pub async fn exists(store: &dyn Store, root: &Location) -> Result<bool> {
    Ok(store.list(&root.join(LOG_FOLDER)).next().await.transpose()?.is_some())
}

pub async fn has_commits_after(store: &dyn Store, root: &Location, version: u64) -> Result<bool> {
    let later = list(store, root, &padded(version.saturating_add(1))).await?;
    Ok(later.iter().any(|file| version_of(file).is_some()))
}

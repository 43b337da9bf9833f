//! Deletes the copies and Spectrum manifests that nothing has listed for a whole grace period.
use std::collections::{BTreeMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use lakereflex_core::{Error, Lease, Result, state};
use serde::{Deserialize, Serialize};

use super::index::SHARDS_AT_ONCE;
use super::run::Run;
use super::state::State;
use super::switch::WRITES_AT_ONCE;

#[derive(Default, Serialize, Deserialize)]
struct Unlisted {
    /// By path, a time at which the file was no longer listed.
    since: BTreeMap<String, u64>,
}

/// While a switch is unfinished, the index does not tell what the manifests list.
pub fn is_due(run: &Run, state: &State) -> bool {
    let has_aged = state.unlisted_since.is_some_and(|since| since + run.job.grace.as_secs() <= run.now());
    has_aged && !state.unfinished && state.published.is_some()
}

/// Gives the number of files that it deleted.
pub async fn tidy(run: &Run<'_>) -> Result<u64> {
    let (services, at) = (run.services, &run.folders.state);
    let Some(free) = Lease::<State>::read_when_free(services, at)
        .await?
        .filter(|free| free.value.table == run.job.location.to_string() && is_due(run, &free.value))
    else {
        return Ok(0);
    };
    let Some(mut lease) = Lease::take(services, at, free.value.clone(), Some(free.version)).await? else {
        return Ok(0);
    };
    let (deleted, unlisted_since) = lease.keep(delete_aged(run, &free.value)).await?;
    lease.release(State { unlisted_since, ..free.value }).await.map(|()| deleted)
}

async fn delete_aged(run: &Run<'_>, state: &State) -> Result<(u64, Option<u64>)> {
    let (store, folders, index) = (run.store(), &run.folders, run.index());
    let mut unlisted: HashSet<_> = store
        .list(&folders.copies)
        .chain(store.list(&folders.spectrum))
        .map_ok(|file| file.location)
        .try_collect()
        .await?;
    let count = state.published.as_ref().filter(|_| !unlisted.is_empty()).map_or(0, |published| published.shards.len());
    let mut shards = stream::iter(0..count).map(|number| index.read(number)).buffer_unordered(SHARDS_AT_ONCE);
    while let Some(shard) = shards.try_next().await? {
        let damaged = || Error::bad_data(format!("{} is damaged", folders.index)).with_hint("run sync --full");
        for partition in shard.ok_or_else(damaged)?.value.partitions {
            let copies = partition
                .files
                .iter()
                .filter_map(|file| file.served.copy())
                .map(|copy| folders.copies.join(&copy.name));
            for listed in copies.chain(partition.spectrum.map(|name| folders.spectrum.join(&name))) {
                unlisted.remove(&listed);
            }
        }
    }
    let (earlier, version) =
        state::read::<Unlisted>(store, &folders.unlisted).await?.map(|read| (read.value, read.version)).unzip();
    let (earlier, mut waiting, mut aged) = (earlier.unwrap_or_default(), Unlisted::default(), Vec::new());
    for file in &unlisted {
        let path = file.relative_to(&folders.own).unwrap_or_default();
        match earlier.since.get(path).copied().unwrap_or(state.changed_at) {
            since if since + run.job.grace.as_secs() <= run.now() => aged.push(file),
            since => drop(waiting.since.insert(path.to_owned(), since)),
        }
    }
    stream::iter(&aged).map(|file| store.delete(file)).buffer_unordered(WRITES_AT_ONCE).try_collect::<()>().await?;
    if waiting.since != earlier.since {
        state::write(store, &folders.unlisted, &waiting, version.as_ref()).await?;
    }
    Ok((aged.len() as u64, waiting.since.into_values().min()))
}

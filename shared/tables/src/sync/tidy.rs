//! Deletes the copies and Spectrum manifests that nothing has listed for a whole grace period.
use std::collections::{BTreeMap, HashMap};

use futures::{StreamExt, TryStreamExt, stream};
use lakereflex_core::store::{Version, abandon_uploads};
use lakereflex_core::{Error, Kind, Lease, Location, Result, state};
use serde::{Deserialize, Serialize};

use super::index::{Listed, SHARDS_AT_ONCE};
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

/// The paths in our folder that a partition's manifests depend on.
fn listed<'a>(run: &'a Run, partition: &'a Listed) -> impl Iterator<Item = Location> {
    let copies =
        partition.files.iter().filter_map(|file| file.served.copy()).map(|copy| run.folders.copies.join(&copy.name));
    copies.chain(partition.spectrum.iter().map(|name| run.folders.spectrum.join(name)))
}

fn path<'a>(run: &Run, file: &'a Location) -> &'a str {
    file.relative_to(&run.folders.own).unwrap_or_default()
}

/// A damaged record counts as empty, which only lets files stay longer.
async fn read_unlisted(run: &Run<'_>) -> Result<(Unlisted, Option<Version>)> {
    let at = &run.folders.unlisted;
    let Some((body, version)) = run.store().get(at).await? else { return Ok(Default::default()) };
    match state::parse(&body, at) {
        Err(error) if error.kind() == Kind::BadData => Ok((Unlisted::default(), Some(version))),
        parsed => Ok((parsed?, Some(version))),
    }
}

/// A file that is listed again, as after a RESTORE, gets a whole grace period the next time that it is not.
pub async fn forget_listed(run: &Run<'_>, partitions: &[Listed]) -> Result<()> {
    let (mut unlisted, version) = read_unlisted(run).await?;
    let before = unlisted.since.len();
    for file in partitions.iter().filter(|_| before > 0).flat_map(|partition| listed(run, partition)) {
        unlisted.since.remove(path(run, &file));
    }
    if unlisted.since.len() < before {
        state::write(run.store(), &run.folders.unlisted, &unlisted, version.as_ref()).await?;
    }
    Ok(())
}

async fn delete_aged(run: &Run<'_>, state: &State) -> Result<(u64, Option<u64>)> {
    let (store, folders, index) = (run.store(), &run.folders, run.index());
    let files = store.list(&folders.copies).chain(store.list(&folders.spectrum));
    let mut unlisted: HashMap<_, _> =
        files.map_ok(|file| (file.location, file.modified.as_secs())).try_collect().await?;
    let count = state.published.as_ref().filter(|_| !unlisted.is_empty()).map_or(0, |published| published.shards.len());
    let mut shards = stream::iter(0..count).map(|number| index.read(number)).buffer_unordered(SHARDS_AT_ONCE);
    while let Some(shard) = shards.try_next().await? {
        let damaged = || Error::bad_data(format!("{} is damaged", folders.index)).with_hint("run sync --full");
        for file in shard.ok_or_else(damaged)?.value.partitions.iter().flat_map(|partition| listed(run, partition)) {
            unlisted.remove(&file);
        }
    }
    let ((earlier, version), mut waiting, mut aged) = (read_unlisted(run).await?, Unlisted::default(), Vec::new());
    for (file, written) in &unlisted {
        // A manifest that was written again was listed again.
        let noted = earlier.since.get(path(run, file)).copied().filter(|since| since >= written);
        match noted.unwrap_or(state.changed_at) {
            since if since + run.job.grace.as_secs() <= run.now() => aged.push(file),
            since => _ = waiting.since.insert(path(run, file).to_owned(), since),
        }
    }
    stream::iter(&aged).map(|file| store.delete(file)).buffer_unordered(WRITES_AT_ONCE).try_collect::<()>().await?;
    if waiting.since != earlier.since {
        state::write(store, &folders.unlisted, &waiting, version.as_ref()).await?;
    }
    let abandoned = abandon_uploads(run.services, &folders.own, |_| true).await?;
    Ok((aged.len() as u64 + abandoned, waiting.since.into_values().min()))
}

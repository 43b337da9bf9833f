use futures::{StreamExt, TryStreamExt, stream};
use lakereflex_core::config::SyncJob;
use lakereflex_core::store::Store;
use lakereflex_core::{Location, Result};

use super::folders::Folders;
use crate::delta;

const FOLDERS_AT_ONCE: usize = 16;

/// The table at an entry's location, or else those under it. No table is looked for inside another.
pub async fn tables(store: &dyn Store, job: &SyncJob) -> Result<Vec<Location>> {
    let look = async |folder: Location| match delta::exists(store, &folder).await? {
        true => Ok((Some(folder), Vec::new())),
        false => store.folders(&folder).await.map(|inner| (None, inner)),
    };
    let (mut found, mut level) = (Vec::new(), vec![job.location.clone()]);
    while !level.is_empty() {
        let seen: Vec<_> =
            stream::iter(std::mem::take(&mut level)).map(look).buffered(FOLDERS_AT_ONCE).try_collect().await?;
        for (table, inner) in seen {
            found.extend(table);
            level.extend(inner.into_iter().filter(|folder| job.for_table(folder).is_some()));
        }
    }
    // A published table whose log is gone must be marked as stale.
    if found.is_empty() && store.head(&Folders::new(&job.manifests).state).await?.is_some() {
        found.push(job.location.clone());
    }
    Ok(found)
}

use futures::{StreamExt, TryStreamExt, stream};
use lakereflex_core::config::SyncJob;
use lakereflex_core::iceberg::METADATA_FOLDER;
use lakereflex_core::{Error, Location, Result};

use super::{Publisher, entries};
use crate::{delta, iceberg};

const FOLDERS_AT_ONCE: usize = 16;

/// The table at an entry's location, or else those under it. No table is looked for inside another.
pub async fn tables(Publisher { services, options }: &Publisher, job: &SyncJob) -> Result<Vec<Location>> {
    let store = &*services.store;
    if job.is_one_table() {
        return Ok(vec![job.location.clone()]);
    }
    let look = async |folder: Location| {
        if delta::exists(store, &folder).await? {
            return Ok((Some(folder), Vec::new()));
        }
        let inner = store.folders(&folder).await?;
        let is_table = inner.contains(&folder.join(METADATA_FOLDER)) && iceberg::exists(store, &folder).await?;
        Ok::<_, Error>(if is_table { (Some(folder), Vec::new()) } else { (None, inner) })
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
    if found != [job.location.clone()] {
        let published = services.catalog_for(&job.location).tables(&options.database).await?;
        let sources = published.iter().filter_map(|(_, table)| entries::source(&table.value));
        found.extend(sources.filter(|source| job.for_table(source).is_some()));
    }
    Ok(found)
}

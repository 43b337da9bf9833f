//! Which version of a table a run publishes: the one that its folder tells, or a catalog's pointer.
use std::time::Duration;

use lakereflex_core::catalog::TableName;
use lakereflex_core::iceberg::{Numbered, numbered};
use lakereflex_core::{Error, Location, Result};

use super::entries::{Engine, Entry};
use super::native::is_own;
use super::run::Run;
use crate::iceberg::{self, Metadata, Told};
use crate::{At, Head, Source, Table, delta};

/// A commit that has not landed so long after its file was written has failed.
const COMMIT_TIME: Duration = Duration::from_mins(15);

pub async fn open(run: &Run<'_>, entries: &[Entry<'_>]) -> Result<Table> {
    let (job, store) = (run.job, &run.services.store);
    let source = Source { root: job.location.clone(), metadata: job.metadata.clone(), is_moved: job.is_moved };
    let native = entries.iter().find(|entry| entry.engine == Engine::Native).and_then(|entry| {
        let table = entry.table()?;
        Some((&entry.name, table, iceberg::pointer_of(table, &job.location)?))
    });
    let metadata = match (&job.glue_table, native) {
        (Some(name), _) => {
            let name = TableName::parse(name, &run.options.database);
            from_catalog(run, &iceberg::pointer(run.catalog(), &name, &job.location).await?).await?
        }
        (None, Some((name, table, pointer)))
            if job.metadata.is_some() || !delta::exists(run.store(), &job.location).await? =>
        {
            let told = match &job.metadata {
                Some(file) => Told::Version(Metadata::read(run.store(), file).await?.into()),
                None => iceberg::told(run.store(), &job.location).await?,
            };
            match is_own(table) {
                true => told.into_version(&job.location)?,
                false => after_catalog_commit(run, name, &pointer, told).await?,
            }
        }
        _ => return Table::open(store, &source, At::Latest).await,
    };
    Ok(Table::Iceberg(iceberg::Table::open(store, &source, metadata, At::Latest).await?.into()))
}

async fn from_catalog(run: &Run<'_>, pointer: &Location) -> Result<Metadata> {
    Ok(Metadata { is_from_catalog: true, ..Metadata::read(run.store(), pointer).await? })
}

/// Whichever of the catalog's version and the folder's has the other among its ancestors.
async fn after_catalog_commit(run: &Run<'_>, name: &TableName, pointer: &Location, told: Told) -> Result<Metadata> {
    let folders = match told {
        Told::Version(folders) if folders.descends_from(pointer) => return Ok(*folders),
        Told::Version(folders) => Some(folders),
        Told::InCatalog(_) | Told::Nothing => None,
    };
    let choose = format!(
        "to follow the folder, drop {name} from the catalog; to follow {name}, use --glue-table {name} in place of --native"
    );
    let theirs = from_catalog(run, pointer).await.map_err(|error| error.context(name).with_hint(&choose))?;
    let Some(folders) = folders.filter(|folders| folders.file != *pointer) else { return Ok(theirs) };
    // A log keeps only the last versions.
    let oldest = theirs.document.metadata_log.first().map(|earlier| earlier.timestamp_ms);
    if theirs.descends_from(&folders.file) || oldest.is_some_and(|oldest| folders.document.last_updated_ms < oldest) {
        return Ok(theirs);
    }
    let (root, ours, theirs) = (&run.job.location, folders.file.name(), pointer.name());
    let cause = format!("{root} has forked: its folder is at {ours}, and a commit through {name} led to {theirs}");
    Err(Error::bad_data(cause).with_hint(choose))
}

/// Whether the table may have had a commit since `head` was read.
pub async fn may_have_moved(run: &Run<'_>, head: &Head) -> Result<bool> {
    let Some(version) = &head.iceberg else {
        return delta::has_commits_after(run.store(), &head.root, head.version()).await;
    };
    match numbered(version.metadata.file.name()) {
        _ if version.metadata.is_from_catalog => Ok(true),
        _ if run.job.metadata.is_some() => Ok(false),
        Some(Numbered::InFolder(number)) => iceberg::has_next(run.store(), &head.root, number).await,
        _ => Ok(true),
    }
}

/// Whether `file` was written on top of `head`, for a commit that may yet move the catalog's pointer.
pub async fn is_pending(run: &Run<'_>, file: &Location, head: &Head) -> Result<bool> {
    let has_pointer = run.job.glue_table.is_some() || run.job.native;
    let Some(version) = head.iceberg.as_ref().filter(|version| has_pointer && version.metadata.file != *file) else {
        return Ok(false);
    };
    let Some(written) = Metadata::read_if_there(run.store(), file).await? else { return Ok(false) };
    let is_recent = written.document.last_updated_ms / 1000 > run.now().saturating_sub(COMMIT_TIME.as_secs()) as i64;
    Ok(is_recent && written.descends_from(&version.metadata.file))
}

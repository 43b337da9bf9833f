//! Which version of a table a run publishes: the one that its folder tells, or a catalog's pointer.
use lakereflex_core::catalog::TableName;
use lakereflex_core::iceberg::{Numbered, numbered};
use lakereflex_core::{Error, Location, Result};

use super::entries::{Engine, Entry};
use super::native::{is_own, own_pointer};
use super::run::Run;
use super::state::{Published, State};
use crate::head::Mark;
use crate::iceberg::{self, Metadata, Told};
use crate::{At, Head, Source, Table, delta};

pub async fn open(run: &Run<'_>, state: &State, entries: &[Entry<'_>]) -> Result<Table> {
    let (job, store) = (run.job, &run.services.store);
    let source = Source {
        root: job.location.clone(),
        metadata: job.metadata.clone(),
        is_moved: job.is_moved,
        read_from: job.read_from.clone(),
    };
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
            if is_own(table) {
                let metadata = told.into_version(&job.location)?;
                // A commit through our own entry looks like one through another catalog until its pointer moves.
                let is_under_way = |theirs: &Metadata| theirs.may_yet_follow(&metadata.file, run.services.clock.now());
                if job.metadata.is_none() {
                    iceberg::check_not_taken_over(run.store(), &job.location, &metadata, is_under_way).await?;
                }
                metadata
            } else {
                let mut known = [own_pointer(table), None];
                if let Some(Published { mark: Mark::Iceberg(mark), .. }) = &state.published {
                    known[1] = mark.in_folder.as_deref();
                }
                after_catalog_commit(run, (name, &pointer), told, known).await?
            }
        }
        _ => return Table::open(store, &source, At::Latest).await,
    };
    Ok(Table::Iceberg(iceberg::Table::open(store, &source, metadata, At::Latest).await?.into()))
}

async fn from_catalog(run: &Run<'_>, pointer: &Location) -> Result<Metadata> {
    Ok(Metadata { is_from_catalog: true, in_folder: None, ..Metadata::read(run.store(), pointer).await? })
}

/// Whichever of the catalog's version and the folder's has gone on from the other. `known` are names of the folder's
/// versions that were published before the catalog's commit.
async fn after_catalog_commit(
    run: &Run<'_>,
    (name, pointer): (&TableName, &Location),
    told: Told,
    known: [Option<&str>; 2],
) -> Result<Metadata> {
    let is_new = |folders: &Metadata| !known.contains(&Some(folders.file.name()));
    let folders = match told {
        Told::Version(folders) if is_new(&folders) && folders.descends_from(pointer) => return Ok(*folders),
        Told::Version(folders) => Some(folders),
        Told::InCatalog(_) | Told::Nothing => None,
    };
    let choose = format!(
        "to follow the folder, drop {name} from the catalog; to follow {name}, use --glue-table {name} in place of --native"
    );
    let theirs = from_catalog(run, pointer).await.map_err(|error| error.context(name).with_hint(&choose))?;
    let Some(folders) = folders else { return Ok(theirs) };
    if !is_new(&folders) || folders.file == *pointer || theirs.descends_from(&folders.file) {
        return Ok(Metadata { in_folder: folders.in_folder, ..theirs });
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
    let written = Metadata::read_if_there(run.store(), file).await?;
    Ok(written.is_some_and(|written| written.may_yet_follow(&version.metadata.file, run.services.clock.now())))
}

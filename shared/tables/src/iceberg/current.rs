//! Which metadata file is a table's current one.
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future};
use lakereflex_core::catalog::{Catalog, Table, TableName};
use lakereflex_core::iceberg::{ENDINGS, METADATA_FOLDER, Numbered, VERSION_HINT, numbered, stem};
use lakereflex_core::store::{Entry, Store};
use lakereflex_core::{Error, Location, Result};

use super::Metadata;
use crate::paths::absolute;

/// The catalog's parameter that names the current metadata file.
pub const POINTER: &str = "metadata_location";
/// A catalog's files sort before nearly all manifests, so this many names are sure to have one.
const NAMES_TRIED: usize = 1_000;
/// How far past a folder's version a catalog's numbers are looked for. Manifests' names lie among them.
const CATALOG_NUMBERS: u64 = 10_000;

/// What a table's folder tells.
pub enum Told {
    Version(Box<Metadata>),
    /// It has only a catalog's metadata files, such as this one.
    InCatalog(Location),
    Nothing,
}

impl Told {
    pub fn into_version(self, root: &Location) -> Result<Metadata> {
        match self {
            Self::Version(metadata) => Ok(*metadata),
            Self::InCatalog(file) => {
                Err(untold(format!("{root} is an Iceberg table that belongs to a metastore"), &file))
            }
            Self::Nothing => Err(Error::bad_data(format!(
                "there is no Delta or Iceberg table at {root}: it has no commit in _delta_log/, \
                 and no metadata file in {METADATA_FOLDER}"
            ))),
        }
    }
}

fn untold(what: String, file: &Location) -> Error {
    Error::bad_data(format!("{what}, so its folder cannot tell which version is current")).with_hint(format!(
        "name its Glue table with --glue-table DATABASE.TABLE, or glue_table in the config; \
         or give the metadata file that its metastore points at in place of the folder. The highest-numbered is {file}, \
         which may be left from a failed commit or a dropped table"
    ))
}

/// The numbered files directly in `folder`.
fn versions<'a>(
    folder: &'a Location,
    listing: BoxStream<'a, Result<Entry>>,
) -> BoxStream<'a, Result<(Numbered, Location)>> {
    let version = move |file: Entry| {
        let number = file.location.relative_to(folder).filter(|name| !name.contains('/')).and_then(numbered);
        future::ok(number.map(|number| (number, file.location)))
    };
    listing.try_filter_map(version).boxed()
}

async fn highest_in_catalog(folder: &Location, listing: BoxStream<'_, Result<Entry>>) -> Result<Option<Location>> {
    let found: Vec<_> = versions(folder, listing).try_collect().await?;
    let in_catalog =
        |(number, file)| if let Numbered::InCatalog(number) = number { Some((number, file)) } else { None };
    Ok(found.into_iter().filter_map(in_catalog).max().map(|(_, file)| file))
}

pub async fn exists(store: &dyn Store, root: &Location) -> Result<bool> {
    let folder = root.join(METADATA_FOLDER);
    let listing = store.list(&folder).take(NAMES_TRIED).chain(store.list_after(&folder, "v").take(NAMES_TRIED));
    Ok(versions(&folder, listing.boxed()).try_next().await?.is_some())
}

async fn read_stem(store: &dyn Store, folder: &Location, stem: &str) -> Result<Option<Metadata>> {
    for ending in ENDINGS {
        if let Some(metadata) = Metadata::read_if_there(store, &folder.join(&format!("{stem}{ending}"))).await? {
            return Ok(Some(metadata));
        }
    }
    Ok(None)
}

/// Whether the folder's version `number` has been followed by another.
pub async fn has_next(store: &dyn Store, root: &Location, number: u64) -> Result<bool> {
    let next = ENDINGS.map(|ending| root.join(&format!("{METADATA_FOLDER}v{}{ending}", number.saturating_add(1))));
    Ok(future::try_join_all(next.iter().map(|file| store.head(file))).await?.iter().any(Option::is_some))
}

/// The version that the hint names, unless it lags. It holds a number, or a metadata file's name.
async fn hinted(store: &dyn Store, root: &Location, folder: &Location) -> Result<Option<Metadata>> {
    let Some((hint, _)) = store.get(&folder.join(VERSION_HINT)).await? else { return Ok(None) };
    let hint = String::from_utf8_lossy(&hint);
    let hint = hint.trim_start_matches('\u{feff}').trim();
    let hint = stem(hint).unwrap_or(hint);
    match hint.strip_prefix('v').unwrap_or(hint).parse() {
        Ok(number) if has_next(store, root, number).await? => Ok(None),
        Ok(number) => read_stem(store, folder, &format!("v{number}")).await,
        Err(_) if hint.len() < 200 && hint.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) => {
            read_stem(store, folder, hint).await
        }
        Err(_) => Ok(None),
    }
}

/// Without regard to any catalog that may have taken the table over.
pub async fn told(store: &dyn Store, root: &Location) -> Result<Told> {
    let folder = root.join(METADATA_FOLDER);
    if let Some(metadata) = hinted(store, root, &folder).await? {
        return Ok(Told::Version(metadata.into()));
    }
    let higher = |highest: Option<_>, (number, file)| {
        future::ok(if let Numbered::InFolder(number) = number { highest.max(Some((number, file))) } else { highest })
    };
    if let Some((_, file)) = versions(&folder, store.list_after(&folder, "v")).try_fold(None, higher).await? {
        return Ok(Told::Version(Metadata::read(store, &file).await?.into()));
    }
    let first = store.list(&folder).take(NAMES_TRIED).boxed();
    Ok(highest_in_catalog(&folder, first).await?.map_or(Told::Nothing, Told::InCatalog))
}

/// Refuses a version on top of which someone has committed, or tried to, through a catalog.
pub async fn check_not_taken_over(
    store: &dyn Store,
    root: &Location,
    ours: &Metadata,
    is_excused: impl Fn(&Metadata) -> bool,
) -> Result<()> {
    let (folder, updated) = (root.join(METADATA_FOLDER), ours.document.last_updated_ms);
    let number = match numbered(ours.file.name()) {
        Some(Numbered::InFolder(number) | Numbered::InCatalog(number)) => number,
        None => 0,
    };
    let end = folder.join(&number.saturating_add(CATALOG_NUMBERS).min(99_999).to_string());
    let listing = store.list(&folder).try_take_while(move |file| future::ok(file.location < end));
    let highest = highest_in_catalog(&folder, listing.boxed()).await?.filter(|file| *file != ours.file);
    let Some(file) = highest else { return Ok(()) };
    let Some(theirs) = Metadata::read_if_there(store, &file).await? else { return Ok(()) };
    // A log that goes back to our time without naming our version is of another line, or of the files that the
    // folder's versions are copies of.
    let is_cut_short = theirs.document.metadata_log.iter().all(|earlier| earlier.timestamp_ms > updated);
    let is_later = theirs.descends_from(&ours.file) || theirs.document.last_updated_ms > updated && is_cut_short;
    match is_later && theirs.id() == ours.id() && !is_excused(&theirs) {
        true => Err(untold(format!("{root} was written through a metastore after {}", ours.file.name()), &file)),
        false => Ok(()),
    }
}

/// The current version of a table that is only a folder.
pub async fn current(store: &dyn Store, root: &Location) -> Result<Metadata> {
    let metadata = told(store, root).await?.into_version(root)?;
    check_not_taken_over(store, root, &metadata, |_| false).await.map(|()| metadata)
}

/// The metadata file that a catalog's table points at, if it is on the same kind of storage as `root`.
pub fn pointer_of(table: &Table, root: &Location) -> Option<Location> {
    let file = absolute(root, table.parameters.get(POINTER)?)?;
    crate::paths::locate(root, &file.to_string()).ok()
}

/// The current metadata file of the table at `root`, which the catalog has as `name`.
pub async fn pointer(catalog: &dyn Catalog, name: &TableName, root: &Location) -> Result<Location> {
    let table = catalog.table(name).await?.ok_or_else(|| Error::bad_data(format!("there is no table {name}")))?.value;
    pointer_of(&table, root).ok_or_else(|| match table.parameters.get(POINTER) {
        Some(file) => {
            Error::bad_data(format!("the table {name} points at {file}, which is not stored where {root} is"))
        }
        None => Error::bad_data(format!("the table {name} is not an Iceberg table: it has no {POINTER}")),
    })
}

//! A snapshot's manifest list, and the live entries of its manifests.
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use lakereflex_core::store::Store;
use lakereflex_core::{Error, Kind, Location, Result, blocking};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Version;
use super::avro::{self, Datum, Record, Tuple};
use super::delete_files::{DeleteFile, Deleting};
use super::deletes::FILE_PATH_ID;
use super::metadata::{Metadata, Snapshot};
use super::partitions::{Place, Places};
use super::paths::Paths;
use crate::parquet_file::{reading, unreadable};
use crate::reader::missing;

/// Writers aim at 8 MB for each.
const MANIFESTS_AT_ONCE: usize = 16;
const ADDED: i64 = 1;
const DELETED: i64 = 2;

/// A manifest that may have live entries.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub at: Location,
    pub spec: i64,
    pub is_of_deletes: bool,
    /// That of the commit which wrote it, so no entry has a higher one.
    pub sequence: i64,
    /// The positions in the spec at which some entry has an empty string.
    pub has_empty_value: Vec<usize>,
    live: Option<i64>,
    length: Option<i64>,
}

#[derive(Deserialize)]
struct Summary {
    #[serde(default)]
    lower_bound: Datum,
}

#[derive(Deserialize)]
struct Listed {
    manifest_path: String,
    #[serde(default)]
    manifest_length: Datum,
    partition_spec_id: Datum,
    #[serde(default)]
    content: Datum,
    #[serde(default)]
    sequence_number: Datum,
    #[serde(default, alias = "added_data_files_count")]
    added_files_count: Datum,
    #[serde(default, alias = "existing_data_files_count")]
    existing_files_count: Datum,
    partitions: Option<Vec<Record<Summary>>>,
    #[serde(default)]
    key_metadata: Datum,
}

fn encrypted() -> Error {
    Error::bad_data("its files are encrypted by Iceberg, which is not supported")
}

async fn get(store: &dyn Store, at: &Location) -> Result<Bytes> {
    Ok(store.get(at).await?.ok_or_else(|| missing(at))?.0)
}

pub async fn list(
    store: &dyn Store,
    paths: &Paths,
    metadata: &Metadata,
    snapshot: Option<&Snapshot>,
) -> Result<Vec<Manifest>> {
    let Some(snapshot) = snapshot else { return Ok(Vec::new()) };
    let manifests = as_listed(store, paths, snapshot).await?;
    // A list that was cut between two blocks is still valid Avro.
    let (lacking, Some(list)) = (shortfall(snapshot, &manifests), &snapshot.manifest_list) else {
        return Ok(manifests);
    };
    if lacking == 0 {
        return Ok(manifests);
    }
    // Writers carry totals on from the parent's, so one that was wrong once stays wrong by as much.
    let inherited = match snapshot.parent().map(|id| metadata.snapshot(id)) {
        None => Some(0),
        Some(None) => None,
        Some(Some(parent)) => match as_listed(store, paths, parent).await {
            Err(error) if error.kind() == Kind::BadData => None,
            earlier => Some(shortfall(parent, &earlier?)),
        },
    };
    match inherited.is_some_and(|inherited| lacking > inherited) {
        true => {
            Err(unreadable(&paths.locate(list)?, format!("it lacks {lacking} of the files that its snapshot counts")))
        }
        false => Ok(manifests),
    }
}

/// How many more files the snapshot's summary counts than these manifests have, as far as both tell.
fn shortfall(snapshot: &Snapshot, manifests: &[Manifest]) -> u64 {
    let lacking = |of_deletes| {
        let mut alike = manifests.iter().filter(|manifest| manifest.is_of_deletes == of_deletes);
        let left = alike.try_fold(snapshot.total(of_deletes)?, |left, manifest| left.checked_sub(manifest.live?));
        u64::try_from(left?).ok()
    };
    [false, true].into_iter().filter_map(lacking).sum()
}

async fn as_listed(store: &dyn Store, paths: &Paths, snapshot: &Snapshot) -> Result<Vec<Manifest>> {
    let list = match snapshot {
        Snapshot { key_id: Some(_), .. } => return Err(encrypted()),
        Snapshot { manifest_list: Some(list), .. } => paths.locate(list)?,
        Snapshot { manifests: Some(inline), .. } => {
            let manifests: Vec<_> = inline.iter().map(|path| unlisted(store, paths, path)).collect();
            return stream::iter(manifests).buffered(MANIFESTS_AT_ONCE).try_collect().await;
        }
        _ => return Err(Error::bad_data("its snapshot has no manifest list")),
    };
    let body = get(store, &list).await?;
    let listed = blocking(move || reading(&list, || avro::records::<Listed>(&body))).await?;
    let manifest = |listed: Listed| {
        if listed.key_metadata.has_bytes() {
            return Err(encrypted());
        }
        let counts = listed.added_files_count.integer().zip(listed.existing_files_count.integer());
        let summaries = listed.partitions.iter().flatten().enumerate();
        let empty = summaries.filter(|(_, Record(summary))| summary.lower_bound.text() == Some(""));
        Ok(Manifest {
            at: paths.locate(&listed.manifest_path)?,
            spec: listed.partition_spec_id.integer().unwrap_or(0),
            is_of_deletes: listed.content.integer().is_some_and(|content| content != 0),
            sequence: listed.sequence_number.integer().unwrap_or(0),
            has_empty_value: empty.map(|(position, _)| position).collect(),
            live: counts.map(|(added, existing)| added.saturating_add(existing)),
            length: listed.manifest_length.integer(),
        })
    };
    listed
        .into_iter()
        .map(manifest)
        .filter(|manifest| !matches!(manifest, Ok(Manifest { live: Some(0), .. })))
        .collect()
}

/// Without a list, only its own header tells a manifest's spec.
async fn unlisted(store: &dyn Store, paths: &Paths, path: &str) -> Result<Manifest> {
    let at = paths.locate(path)?;
    let body = get(store, &at).await?;
    let spec = reading(&at, || avro::header_text(&body, "partition-spec-id"))?;
    let spec = spec.map_or(Ok(0), |text| text.parse()).map_err(|cause| unreadable(&at, cause))?;
    Ok(Manifest { at, spec, is_of_deletes: false, sequence: 0, has_empty_value: Vec::new(), live: None, length: None })
}

#[derive(Deserialize)]
struct Bound {
    key: Datum,
    value: Datum,
}

/// Bounds are most of a manifest, and matter only for delete files.
trait Bounds: DeserializeOwned + Default {
    fn of_file_path(&self) -> Option<&str> {
        None
    }
}

impl Bounds for Datum {}

impl Bounds for Option<Vec<Record<Bound>>> {
    fn of_file_path(&self) -> Option<&str> {
        self.iter().flatten().find(|Record(bound)| bound.key.integer() == Some(FILE_PATH_ID))?.0.value.text()
    }
}

#[derive(Deserialize)]
struct File<B> {
    #[serde(default)]
    content: Datum,
    file_path: String,
    file_format: String,
    partition: Tuple,
    file_size_in_bytes: i64,
    #[serde(default)]
    lower_bounds: B,
    #[serde(default)]
    upper_bounds: B,
    #[serde(default)]
    key_metadata: Datum,
    equality_ids: Option<Vec<Datum>>,
    #[serde(default)]
    referenced_data_file: Datum,
    #[serde(default)]
    content_offset: Datum,
    #[serde(default)]
    content_size_in_bytes: Datum,
}

#[derive(Deserialize)]
#[serde(bound = "B: Bounds")]
struct Stored<B> {
    status: Datum,
    #[serde(default)]
    sequence_number: Datum,
    data_file: Record<File<B>>,
}

/// A data file as a manifest lists it.
#[derive(PartialEq, Eq, Hash)]
pub struct Data {
    pub path: String,
    pub size: u64,
    pub sequence: i64,
}

#[derive(PartialEq, Eq, Hash)]
pub enum Entry {
    Data(Data),
    Delete(Arc<DeleteFile>),
}

fn entry<B: Bounds>(file: &File<B>, sequence: i64, place: &Place, places: &Places, paths: &Paths) -> Result<Entry> {
    let malformed = |what| Error::bad_data(format!("its entry for {} has no valid {what}", file.file_path));
    let number =
        |datum: &Datum, what| datum.integer().and_then(|n| u64::try_from(n).ok()).ok_or_else(|| malformed(what));
    let (path, size) =
        (paths.normal(&file.file_path)?, file.file_size_in_bytes.try_into().map_err(|_| malformed("size"))?);
    let is = |format| file.file_format.eq_ignore_ascii_case(format);
    let named = file.referenced_data_file.text();
    let deleting = match file.content.integer().unwrap_or(0) {
        _ if file.key_metadata.has_bytes() => return Err(encrypted()),
        1 if is("puffin") => {
            named.ok_or_else(|| malformed("referenced_data_file"))?;
            let offset = number(&file.content_offset, "content_offset")?;
            Deleting::Vector(offset, offset + number(&file.content_size_in_bytes, "content_size_in_bytes")?)
        }
        _ if !is("parquet") => {
            let (path, format) = (&file.file_path, file.file_format.to_uppercase());
            return Err(Error::bad_data(format!("its file {path} is {format}, and only Parquet is supported")));
        }
        0 => return Ok(Entry::Data(Data { path, size, sequence })),
        1 => Deleting::Positions,
        2 => {
            let ids = file.equality_ids.iter().flatten().map(Datum::integer).collect::<Option<Vec<_>>>();
            Deleting::Equal(ids.filter(|ids| !ids.is_empty()).ok_or_else(|| malformed("equality_ids"))?)
        }
        _ => return Err(malformed("content")),
    };
    let is_equality = matches!(deleting, Deleting::Equal(_));
    // Bounds that were cut short differ, since the upper one is rounded up.
    let bounded = file.lower_bounds.of_file_path().filter(|lower| Some(*lower) == file.upper_bounds.of_file_path());
    let only_from = named.or(bounded).filter(|_| !is_equality).map(|path| paths.normal(path)).transpose()?;
    let scope = (!(is_equality && places.is_unpartitioned())).then(|| place.scope.clone());
    Ok(Entry::Delete(DeleteFile { path, size, sequence, scope, only_from, deleting }.into()))
}

fn entries<B: Bounds>(version: &Version, manifest: &Manifest, body: &[u8]) -> Result<Vec<(Entry, Place)>> {
    // Counts tell better where the list has them, since tools that rewrite a manifest's paths leave its length.
    if let Some(length) = manifest.length.filter(|length| manifest.live.is_none() && *length > body.len() as i64) {
        return Err(unreadable(&manifest.at, format!("it has {} of its {length} bytes", body.len())));
    }
    let stored = reading(&manifest.at, || avro::records::<Stored<B>>(body))?;
    let places = Places::new(version, manifest.spec)?;
    let live = stored.into_iter().filter(|stored| stored.status.integer() != Some(DELETED)).map(|stored| {
        let (Record(file), is_added) = (&stored.data_file, stored.status.integer() == Some(ADDED));
        let inherited = (is_added || manifest.sequence == 0).then_some(manifest.sequence);
        let sequence = stored.sequence_number.integer().or(inherited);
        let sequence = sequence.ok_or_else(|| unreadable(&manifest.at, "an existing entry has no sequence number"))?;
        let place = places.place(&file.partition.0).map_err(|cause| unreadable(&manifest.at, cause))?;
        Ok((entry(file, sequence, &place, &places, &version.paths)?, place))
    });
    let live: Vec<_> = live.collect::<Result<_>>()?;
    // A file that was cut between two blocks is still valid Avro.
    match manifest.live.filter(|count| *count > live.len() as i64) {
        Some(count) => Err(unreadable(&manifest.at, format!("it has {} of its {count} live entries", live.len()))),
        None => Ok(live),
    }
}

/// Gives `take` each live entry.
pub async fn read(
    store: &dyn Store,
    version: &Arc<Version>,
    manifests: Vec<Manifest>,
    mut take: impl FnMut(Entry, Place) -> Result<()>,
) -> Result<()> {
    let one = async |manifest: Manifest| {
        let (body, version) = (get(store, &manifest.at).await?, version.clone());
        blocking(move || match manifest.is_of_deletes {
            true => entries::<Option<Vec<Record<Bound>>>>(&version, &manifest, &body),
            false => entries::<Datum>(&version, &manifest, &body),
        })
        .await
    };
    let mut read = stream::iter(manifests).map(one).buffered(MANIFESTS_AT_ONCE);
    while let Some(entries) = read.try_next().await? {
        entries.into_iter().try_for_each(|(entry, place)| take(entry, place))?;
    }
    Ok(())
}

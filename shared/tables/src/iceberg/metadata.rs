//! A table's metadata file: as much of it as a reader needs.
use std::collections::HashMap;
use std::io::Read;
use std::time::Duration;

use flate2::read::MultiGzDecoder;
use lakereflex_core::store::Store;
use lakereflex_core::{Error, Location, Result, blocking};
use serde::Deserialize;
use serde_json::Value;

use crate::At;
use crate::parquet_file::unreadable;
use crate::paths::absolute;
use crate::reader::missing;

const NEWEST_FORMAT: u64 = 3;
/// A commit that has not landed so long after its file was written has failed.
const COMMIT_TIME: Duration = Duration::from_mins(15);
const MAX_BYTES: u64 = 512 << 20;
const MAX_PARSED_BYTES: u64 = 1024 << 20;

/// Snapshot ids are signed, but some hand-made ones are not.
type Id = i128;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Snapshot {
    snapshot_id: Id,
    parent_snapshot_id: Option<Id>,
    pub schema_id: Option<i64>,
    pub manifest_list: Option<String>,
    /// In early tables of format 1, in place of a list.
    pub manifests: Option<Vec<String>>,
    pub key_id: Option<String>,
    summary: Option<Totals>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Totals {
    total_data_files: Option<Value>,
    total_delete_files: Option<Value>,
}

impl Snapshot {
    pub fn id(&self) -> u64 {
        self.snapshot_id as u64
    }

    pub fn parent(&self) -> Option<u64> {
        self.parent_snapshot_id.filter(|id| *id != -1).map(|id| id as u64)
    }

    /// Its live data files or delete files, as its writer has counted them.
    pub fn total(&self, of_deletes: bool) -> Option<i64> {
        let totals = self.summary.as_ref()?;
        (if of_deletes { &totals.total_delete_files } else { &totals.total_data_files })
            .as_ref()?
            .as_str()?
            .parse()
            .ok()
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Spec {
    pub spec_id: i64,
    pub fields: Vec<SpecField>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SpecField {
    /// Absent for a transform of several columns.
    pub source_id: Option<i64>,
    pub transform: String,
}

impl SpecField {
    /// The column whose value this is.
    pub fn identity(&self) -> Option<i64> {
        self.source_id.filter(|_| self.transform.eq_ignore_ascii_case("identity"))
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct BecameCurrent {
    timestamp_ms: i64,
    snapshot_id: Id,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Earlier {
    pub timestamp_ms: i64,
    metadata_file: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Header {
    format_version: u64,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Document {
    format_version: u64,
    table_uuid: Option<String>,
    pub location: String,
    pub last_updated_ms: i64,
    #[serde(default)]
    pub schemas: Vec<Value>,
    schema: Option<Value>,
    current_schema_id: Option<i64>,
    #[serde(default)]
    partition_specs: Vec<Spec>,
    partition_spec: Option<Vec<SpecField>>,
    #[serde(default)]
    pub default_spec_id: i64,
    #[serde(default)]
    properties: HashMap<String, Value>,
    current_snapshot_id: Option<Id>,
    #[serde(default)]
    snapshots: Vec<Snapshot>,
    #[serde(default)]
    snapshot_log: Vec<BecameCurrent>,
    #[serde(default)]
    pub metadata_log: Vec<Earlier>,
}

#[derive(Debug)]
pub struct Metadata {
    pub file: Location,
    pub document: Document,
    /// Whether a catalog's pointer led here.
    pub is_from_catalog: bool,
    /// The name of the folder's own version: this one, or the one that the catalog went on from.
    pub in_folder: Option<String>,
}

/// About the most memory that JSON takes as a tree, which for a small packed file could be any amount.
fn parsed_size(text: &[u8]) -> u64 {
    let weight = |byte: &u8| match byte {
        b'{' => 640,
        b'[' => 128,
        b',' => 32,
        _ => 0,
    };
    text.iter().map(weight).sum()
}

fn parse(body: &[u8]) -> Result<Document, String> {
    let mut unpacked = Vec::new();
    let is_packed = body.starts_with(&[0x1f, 0x8b]);
    if is_packed {
        MultiGzDecoder::new(body).take(MAX_BYTES + 1).read_to_end(&mut unpacked).map_err(|cause| cause.to_string())?;
    }
    let text = if is_packed { &unpacked } else { body };
    if text.len() as u64 > MAX_BYTES {
        return Err(format!("it holds over {} MiB", MAX_BYTES >> 20));
    }
    if is_packed && parsed_size(text) > MAX_PARSED_BYTES {
        return Err(format!("it unpacks to more JSON values than the limit of {} MiB holds", MAX_PARSED_BYTES >> 20));
    }
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let parsed = serde_json::from_slice::<Document>(text);
    // A newer format need not have the fields that these do.
    let version = match &parsed {
        Ok(document) => Some(document.format_version),
        Err(_) => serde_json::from_slice::<Header>(text).ok().map(|header| header.format_version),
    };
    if let Some(version) = version.filter(|version| !(1..=NEWEST_FORMAT).contains(version)) {
        return Err(format!("it has Iceberg's format version {version}, and lakereflex reads 1 to {NEWEST_FORMAT}"));
    }
    let mut document = parsed.map_err(|cause| format!("it is not Iceberg's table metadata: {cause}"))?;
    // Early tables of format 1 have only their one schema and spec.
    if document.current_schema_id.is_none() {
        document.schemas.extend(document.schema.take());
    }
    if let Some(fields) = document.partition_spec.take().filter(|_| document.partition_specs.is_empty()) {
        document.partition_specs.push(Spec { spec_id: document.default_spec_id, fields });
    }
    Ok(document)
}

impl Metadata {
    pub async fn read_if_there(store: &dyn Store, file: &Location) -> Result<Option<Self>> {
        let (Some((body, _)), file) = (store.get(file).await?, file.clone()) else { return Ok(None) };
        blocking(move || {
            let document = parse(&body).map_err(|cause| unreadable(&file, cause))?;
            Ok(Some(Self { in_folder: Some(file.name().to_owned()), file, document, is_from_catalog: false }))
        })
        .await
    }

    pub async fn read(store: &dyn Store, file: &Location) -> Result<Self> {
        Self::read_if_there(store, file).await?.ok_or_else(|| missing(file))
    }

    /// Format 1 need not have an id.
    pub fn id(&self) -> &str {
        self.document.table_uuid.as_ref().unwrap_or(&self.document.location)
    }

    /// The folder that it says the table is in, on the storage of `near`.
    pub fn recorded_root(&self, near: &Location) -> Result<Location> {
        let location = &self.document.location;
        let root = absolute(near, location).filter(|root| root.bucket().is_some() == near.bucket().is_some());
        root.filter(|root| root.name_node() == near.name_node()).map(|root| root.as_folder()).ok_or_else(|| {
            Error::bad_data(format!(
                "{} is in no metadata/ folder, and its table is elsewhere, at {location}",
                self.file
            ))
        })
    }

    /// Whether `file`, in the same folder, is among the versions that led to this one, as far back as its log goes.
    pub fn descends_from(&self, file: &Location) -> bool {
        let is_it = |earlier: &Earlier| earlier.metadata_file.rsplit('/').next() == Some(file.name());
        file.ancestors().next() == self.file.ancestors().next() && self.document.metadata_log.iter().any(is_it)
    }

    /// Whether it was written on top of `parent`, so lately that its commit may yet land. `now` is since the epoch.
    pub fn may_yet_follow(&self, parent: &Location, now: Duration) -> bool {
        let written = Duration::from_millis(self.document.last_updated_ms.try_into().unwrap_or(0));
        let last = self.document.metadata_log.last().and_then(|earlier| earlier.metadata_file.rsplit('/').next());
        written + COMMIT_TIME > now && last == Some(parent.name())
    }

    pub fn property(&self, name: &str) -> Option<&str> {
        self.document.properties.get(name)?.as_str()
    }

    /// With no id, the current one.
    pub fn schema(&self, id: Option<i64>) -> Result<&Value> {
        let (schemas, id) = (&self.document.schemas, id.or(self.document.current_schema_id));
        let found = schemas.iter().rfind(|schema| id.is_none_or(|id| schema["schema-id"].as_i64().unwrap_or(0) == id));
        found.ok_or_else(|| unreadable(&self.file, format!("it lacks the schema {}", id.unwrap_or(0))))
    }

    pub fn spec(&self, id: i64) -> Result<&Spec> {
        let found = self.document.partition_specs.iter().find(|spec| spec.spec_id == id);
        found.ok_or_else(|| unreadable(&self.file, format!("it lacks the partition spec {id}")))
    }

    pub fn snapshot(&self, id: u64) -> Option<&Snapshot> {
        self.document.snapshots.iter().find(|snapshot| snapshot.id() == id)
    }

    /// `None` for a table that has no snapshot yet.
    pub fn snapshot_at(&self, at: At) -> Result<Option<&Snapshot>> {
        let Document { current_snapshot_id, snapshot_log, .. } = &self.document;
        let found = match at {
            At::Latest => {
                let Some(id) = current_snapshot_id.filter(|id| *id != -1) else { return Ok(None) };
                self.snapshot(id as u64).ok_or_else(|| unreadable(&self.file, format!("it lacks the snapshot {id}")))
            }
            At::Version(id) => self.snapshot(id).ok_or_else(|| {
                let current = current_snapshot_id.filter(|id| *id != -1).map(|id| format!("; the current one is {id}"));
                Error::config(format!("it has no snapshot with the id {id}{}", current.unwrap_or_default()))
            }),
            At::Time(time) => {
                let became = snapshot_log.iter().rfind(|became| became.timestamp_ms <= time);
                became.and_then(|became| self.snapshot(became.snapshot_id as u64)).ok_or_else(|| {
                    let time = arrow::temporal_conversions::timestamp_ms_to_datetime(time).unwrap_or_default();
                    Error::config(format!("it has no snapshot that can be read as of {time} UTC"))
                })
            }
        };
        found.map(Some)
    }

    /// Whether the snapshot `earlier` is `later`, or led to it through snapshots that have not expired.
    pub fn leads_to(&self, earlier: u64, later: u64) -> bool {
        let parent = |snapshot: &Snapshot| (snapshot.id(), snapshot.parent());
        let parents: HashMap<_, _> = self.document.snapshots.iter().map(parent).collect();
        let line = std::iter::successors(Some(later), |id| *parents.get(id)?);
        parents.contains_key(&earlier) && line.take(parents.len()).any(|id| id == earlier)
    }
}

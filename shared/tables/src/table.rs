//! A table of either format: which files are live at a version, and which changed since another.
use std::collections::BTreeSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use lakereflex_core::iceberg::is_metadata_file;
use lakereflex_core::store::Store;
use lakereflex_core::{Error, Location, Result, blocking};

use crate::iceberg::{DeleteFile, Metadata};
use crate::rows::Rows;
use crate::{DataFile, Head, Partitions, Values, delta, iceberg, literal};

const FILES_AT_ONCE: usize = 8;

/// Which version of a table to read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum At {
    #[default]
    Latest,
    /// For Iceberg, a snapshot's id.
    Version(u64),
    /// Milliseconds since the Unix epoch.
    Time(i64),
}

impl At {
    /// ISO 8601, in UTC unless it has an offset.
    pub fn parse_time(text: &str) -> Result<Self> {
        let millis = literal::parse_micros(text).map(|micros| micros.div_euclid(1000));
        millis
            .map(Self::Time)
            .ok_or_else(|| Error::config(format!("`{text}` is not a time such as 2027-01-04T09:30:00Z")))
    }
}

/// Where a table is.
#[derive(Clone, Debug)]
pub struct Source {
    pub root: Location,
    /// An Iceberg table's metadata file, in place of the one that its folder tells.
    pub metadata: Option<Location>,
    /// Whether an Iceberg table's recorded paths are to be rebased on `root`.
    pub is_moved: bool,
    /// The folders whose files may be read. `None` sets no limit.
    pub read_from: Option<Vec<Location>>,
}

impl Source {
    pub fn folder(root: &Location) -> Self {
        Self { root: root.as_folder(), metadata: None, is_moved: false, read_from: None }
    }

    /// From a table's folder, or one of its metadata files.
    pub async fn at(store: &dyn Store, at: &Location) -> Result<Self> {
        if !is_metadata_file(at) {
            return Ok(Self::folder(at));
        }
        let root = match lakereflex_core::iceberg::table_of(at) {
            Some(root) => root,
            None => Metadata::read(store, at).await?.recorded_root(at)?,
        };
        Ok(Self { metadata: Some(at.clone()), ..Self::folder(&root) })
    }
}

pub async fn exists(store: &dyn Store, root: &Location) -> Result<bool> {
    Ok(delta::exists(store, root).await? || iceberg::exists(store, root).await?)
}

/// One version of a table.
pub enum Table {
    Delta(Box<delta::Table>),
    Iceberg(Box<iceberg::Table>),
}

impl Table {
    /// A folder that has both kinds of metadata is a Delta table, whose Iceberg metadata follows its log.
    pub async fn open(store: &Arc<dyn Store>, source: &Source, at: At) -> Result<Self> {
        let metadata = match &source.metadata {
            Some(file) => Metadata::read(&**store, file).await?,
            None if delta::exists(&**store, &source.root).await? => {
                let read_from = source.read_from.as_deref().map(Into::into);
                return Ok(Self::Delta(delta::Table::open_within(store, &source.root, read_from, at).await?.into()));
            }
            None => iceberg::current(&**store, &source.root).await?,
        };
        Ok(Self::Iceberg(iceberg::Table::open(store, source, metadata, at).await?.into()))
    }

    pub fn head(&self) -> &Head {
        match self {
            Self::Delta(table) => &table.head,
            Self::Iceberg(table) => &table.head,
        }
    }

    pub async fn files(&self) -> Result<Partitions> {
        match self {
            Self::Delta(table) => table.files().await,
            Self::Iceberg(table) => table.files().await,
        }
    }

    /// For each file. Where Iceberg's delete files may apply, only reading them tells.
    pub async fn deleted_rows(
        &self,
        store: &Arc<dyn Store>,
        files: impl Iterator<Item = &DataFile>,
    ) -> Result<Vec<u64>> {
        let rows = Rows::new(store, self.head());
        let count = async |file: &DataFile| {
            if file.delete_groups().is_empty() {
                return Ok(file.rows_in_vector());
            }
            let (rows, file) = (rows.clone(), file.clone());
            blocking(move || Ok(rows.deleted(&file, &rows.open(&file)?)?.len())).await
        };
        let counts = stream::iter(files).map(count).buffered(FILES_AT_ONCE).try_collect().await;
        counts.map_err(|error| self.head().named(error))
    }
}

/// What was committed after a known version.
pub enum Changes {
    /// For a table that has no manifests to keep.
    None,
    Delta(delta::Changes),
    Iceberg(iceberg::Changes),
}

impl Changes {
    pub fn touched(&self) -> BTreeSet<Values> {
        match self {
            Self::None => BTreeSet::new(),
            Self::Delta(changes) => changes.touched.clone(),
            Self::Iceberg(changes) => changes.touched.clone(),
        }
    }

    /// Takes the touched partitions, with the delete files that applied in them, to the newest version.
    /// `None` means that they do not agree with the changes.
    pub fn apply(self, before: Partitions, deletes: Vec<Arc<DeleteFile>>) -> Result<Option<Partitions>> {
        match self {
            Self::None => Ok(Some(before)),
            Self::Delta(changes) => changes.apply(before),
            Self::Iceberg(changes) => changes.apply(before, deletes),
        }
    }
}

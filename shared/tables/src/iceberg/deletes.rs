//! Works out which rows of a data file its delete files and deletion vector name.
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::Int64Type;
use arrow::row::{RowConverter, Rows, SortField};
use foldhash::fast::RandomState;
use lakereflex_core::{Error, Result};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::Version;
use crate::DataFile;
use crate::conform::Finder;
use crate::parquet_file::{ParquetFile, unreadable};
use crate::paths::locate;
use crate::reader::Reader;
use crate::rows::live_rows;
use crate::schema::{Field, Type};

pub const FILE_PATH_ID: i64 = 2_147_483_546;
const POSITION_ID: i64 = 2_147_483_545;
const VECTOR_MAGIC: [u8; 4] = [0xd1, 0xd3, 0x39, 0x64];
/// Of delete files that are kept for the other data files of their partition.
const KEPT_BYTES: usize = 128 << 20;

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deleting {
    Positions,
    /// The start and end of its blob.
    Vector(u64, u64),
    /// Rows that equal one of its own in the fields with these ids.
    Equal(Vec<i64>),
}

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DeleteFile {
    pub path: String,
    pub size: u64,
    pub sequence: i64,
    /// That of its partition. `None` is every partition.
    pub scope: Option<String>,
    /// The one data file that it deletes from, where the manifest tells.
    pub only_from: Option<String>,
    pub deleting: Deleting,
}

/// What a delete file holds.
#[derive(Default)]
struct Held {
    positions: HashMap<String, RoaringTreemap>,
    keys: Vec<Rows>,
}

type Slot = OnceLock<Result<Arc<Held>>>;

#[derive(Default)]
struct Kept {
    files: HashMap<Arc<DeleteFile>, Arc<Slot>>,
    bytes: usize,
}

pub struct DeleteReader {
    reader: Reader,
    version: Arc<Version>,
    kept: Mutex<Kept>,
}

impl DeleteReader {
    pub fn new(reader: Reader, version: Arc<Version>) -> Self {
        Self { reader, version, kept: Mutex::default() }
    }

    pub fn positions(&self, file: &DataFile, parquet: &ParquetFile) -> Result<RoaringTreemap> {
        let (mut deleted, mut by_ids) = (RoaringTreemap::new(), BTreeMap::<_, Vec<_>>::new());
        let has_vector = file.delete_files().iter().any(|delete| matches!(delete.deleting, Deleting::Vector(..)));
        for delete in file.delete_files() {
            match &delete.deleting {
                Deleting::Vector(start, end) => deleted |= self.vector(delete, *start..*end)?,
                // A vector holds all earlier positions.
                Deleting::Positions if has_vector => {}
                Deleting::Positions => {
                    if let Some(positions) = self.held(delete)?.positions.get(&*file.path) {
                        deleted |= positions;
                    }
                }
                Deleting::Equal(ids) => by_ids.entry(ids).or_default().push(self.held(delete)?),
            }
        }
        deleted.remove_range(parquet.rows()..);
        for (ids, held) in by_ids {
            let doomed = held.iter().flat_map(|held| &held.keys).flatten().map(|key| key.data());
            let (doomed, mut position): (HashSet<_, RandomState>, _) = (doomed.collect(), 0);
            keys(parquet.clone(), &file.columns(&self.key_columns(ids)?), |keys| {
                let hits = keys.iter().zip(position..).filter(|(key, _)| doomed.contains(key.data()));
                deleted.extend(hits.map(|(_, position)| position));
                position += keys.num_rows() as u64;
            })?;
        }
        Ok(deleted)
    }

    /// A column still counts after it was dropped.
    fn key_columns(&self, ids: &[i64]) -> Result<Vec<Field>> {
        let unknown = |id| Error::bad_data(format!("an equality delete is on the field {id}, which no schema has"));
        ids.iter().map(|id| self.version.column(*id)?.ok_or_else(|| unknown(id))).collect()
    }

    fn vector(&self, delete: &DeleteFile, blob: Range<u64>) -> Result<RoaringTreemap> {
        let at = locate(self.version.paths.root(), &delete.path)?;
        let blob = self.reader.range(&at, blob)?;
        let parse = || {
            let (length, rest) = blob.split_first_chunk()?;
            let (body, checksum) = rest.split_last_chunk()?;
            let is_whole = u32::from_be_bytes(*length) as usize == body.len()
                && u32::from_be_bytes(*checksum) == crc32fast::hash(body);
            RoaringTreemap::deserialize_from(body.strip_prefix(&VECTOR_MAGIC).filter(|_| is_whole)?).ok()
        };
        parse().ok_or_else(|| unreadable(&at, "a deletion vector in it is damaged"))
    }

    /// Threads that want the same file wait for one reading of it.
    fn held(&self, delete: &Arc<DeleteFile>) -> Result<Arc<Held>> {
        let kept = || self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        let slot = kept().files.entry(delete.clone()).or_default().clone();
        let read = || {
            let (held, mut kept) = (self.read(delete)?, kept());
            let positions = held.positions.iter().map(|(path, positions)| path.len() + positions.serialized_size());
            kept.bytes += positions.chain(held.keys.iter().map(Rows::size)).sum::<usize>();
            if kept.bytes > KEPT_BYTES {
                *kept = Kept::default();
            }
            Ok(Arc::new(held))
        };
        slot.get_or_init(read).clone()
    }

    fn read(&self, delete: &DeleteFile) -> Result<Held> {
        let (paths, mut held) = (&self.version.paths, Held::default());
        let at = locate(paths.root(), &delete.path)?;
        let parquet = ParquetFile::open(&self.reader, at.clone(), delete.size)?;
        let columns = match &delete.deleting {
            Deleting::Equal(ids) => self.key_columns(ids)?,
            _ => vec![
                Field::new("file_path", Some(FILE_PATH_ID), Type::String),
                Field::new("pos", Some(POSITION_ID), Type::Long),
            ],
        };
        // Read as null, it would delete the wrong rows.
        let finder = Finder::new(parquet.fields());
        if let Some(column) = columns.iter().find(|column| finder.position(column).is_none()) {
            return Err(unreadable(&at, format!("it is a delete file, and lacks the column `{}`", column.name)));
        }
        if let Deleting::Equal(_) = delete.deleting {
            return keys(parquet, &columns, |keys| held.keys.push(keys)).map(|()| held);
        }
        live_rows(parquet, &columns, RoaringTreemap::new(), |batch| {
            let (files, positions) = (batch.column(0).as_string::<i32>(), batch.column(1).as_primitive::<Int64Type>());
            let rows: Vec<_> = files.iter().zip(positions).filter_map(|(file, row)| file.zip(row)).collect();
            for run in rows.chunk_by(|a, b| a.0 == b.0) {
                held.positions.entry(paths.normal(run[0].0)?).or_default().extend(run.iter().map(|row| row.1 as u64));
            }
            Ok(())
        })?;
        Ok(held)
    }
}

/// Gives `take` every row's values of `columns`, as bytes that are equal where the values are. Null equals null.
fn keys(parquet: ParquetFile, columns: &[Field], mut take: impl FnMut(Rows)) -> Result<()> {
    let at = parquet.location().clone();
    let convert = |batch: RecordBatch| {
        let leaves = batch.columns().iter().map(leaf).collect::<Result<Vec<_>, _>>()?;
        let fields = leaves.iter().map(|leaf| SortField::new(leaf.data_type().clone())).collect();
        RowConverter::new(fields)?.convert_columns(&leaves)
    };
    live_rows(parquet, columns, RoaringTreemap::new(), |batch| {
        convert(batch).map(&mut take).map_err(|cause| unreadable(&at, cause))
    })
}

/// The one field inside structs. It is null where any of them is.
fn leaf(column: &ArrayRef) -> Result<ArrayRef, arrow::error::ArrowError> {
    let Some(inner) = column.as_struct_opt().and_then(|outer| outer.columns().first()) else {
        return Ok(column.clone());
    };
    let nulls = NullBuffer::union(column.nulls(), inner.nulls());
    leaf(&make_array(inner.to_data().into_builder().nulls(nulls).build()?))
}

//! Works out which rows of a data file its delete files and deletion vector name.
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::Int64Type;
use arrow::row::{RowConverter, Rows, SortField};
use foldhash::fast::RandomState;
use lakereflex_core::{Error, Location, Result};
use parking_lot::Mutex;
use roaring::RoaringTreemap;

use super::Version;
use super::delete_files::{DeleteFile, DeleteGroup, Deleting};
use crate::DataFile;
use crate::conform::Finder;
use crate::parquet_file::{ParquetFile, unreadable};
use crate::reader::Reader;
use crate::rows::live_rows;
use crate::schema::{Field, Type};

pub const FILE_PATH_ID: i64 = 2_147_483_546;
const POSITION_ID: i64 = 2_147_483_545;
const VECTOR_MAGIC: [u8; 4] = [0xd1, 0xd3, 0x39, 0x64];
/// Of delete files that are kept for the other data files of their partition.
const KEPT_BYTES: usize = 128 << 20;
/// Beyond its own bytes, in a hash map.
const BYTES_PER_KEY: usize = 48;
/// Of a bitmap, for each run of 65,536 rows that it reaches into.
const BYTES_PER_RUN: usize = 64;
const FILES_AT_ONCE: usize = 8;
const MAX_GROUP_BYTES: usize = 512 << 20;

/// The memory that one group's files have taken so far.
#[derive(Default)]
struct Taken(AtomicUsize);

impl Taken {
    fn add(&self, bytes: usize, at: &Location) -> Result<()> {
        if self.0.fetch_add(bytes, Ordering::Relaxed) + bytes <= MAX_GROUP_BYTES {
            return Ok(());
        }
        let limit = MAX_GROUP_BYTES >> 20;
        Err(Error::bad_data(format!("with {at}, the deletes of one partition take over the limit of {limit} MiB"))
            .with_hint("compact the table with its own engine, which applies them"))
    }
}

fn bytes_of(keys: &Rows) -> usize {
    keys.size() + keys.num_rows() * BYTES_PER_KEY
}

/// What one delete file holds.
enum Content {
    /// By data file.
    Positions(HashMap<String, RoaringTreemap>),
    Vector(RoaringTreemap),
    Keys(Vec<Rows>),
}

type ReachOfKeys = HashMap<Box<[u8]>, i64, RandomState>;

/// What a group of delete files holds, each part with its reach.
#[derive(Default)]
struct Held {
    positions: HashMap<String, Vec<(i64, RoaringTreemap)>>,
    vectors: Vec<(i64, RoaringTreemap)>,
    /// By the ids of their fields.
    keys: BTreeMap<Vec<i64>, ReachOfKeys>,
    bytes: usize,
}

impl Held {
    /// Files come in falling order of reach.
    fn add(&mut self, file: &DeleteFile, content: Content) {
        match (content, &file.deleting) {
            (Content::Keys(batches), Deleting::Equal(ids)) => {
                let keys = self.keys.entry(ids.clone()).or_default();
                self.bytes += batches.iter().map(bytes_of).sum::<usize>();
                batches.iter().flatten().for_each(|key| _ = keys.entry(key.data().into()).or_insert(file.reach()));
            }
            (Content::Keys(_), _) => {}
            (Content::Vector(positions), _) => {
                self.bytes += positions.serialized_size();
                self.vectors.push((file.reach(), positions));
            }
            (Content::Positions(by_file), _) => {
                for (path, positions) in by_file {
                    self.bytes += path.len() + positions.serialized_size();
                    self.positions.entry(path).or_default().push((file.reach(), positions));
                }
            }
        }
    }
}

type Slot = OnceLock<Result<Arc<Held>>>;

#[derive(Default)]
struct Kept {
    /// By each group's digest.
    groups: HashMap<String, Arc<Slot>>,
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
        let (mut deleted, Some(listing)) = (RoaringTreemap::new(), &file.iceberg) else {
            return Ok(RoaringTreemap::new());
        };
        let held = listing.deletes.iter().map(|group| self.held(group)).collect::<Result<Vec<_>>>()?;
        let applies = |(reach, _): &&(i64, _)| *reach >= listing.sequence;
        let mut parts: Vec<_> = held.iter().flat_map(|held| &held.vectors).filter(applies).collect();
        // A vector holds all earlier positions.
        if parts.is_empty() {
            parts.extend(held.iter().filter_map(|held| held.positions.get(&*file.path)).flatten().filter(applies));
        }
        parts.into_iter().for_each(|(_, positions)| deleted |= positions);
        deleted.remove_range(parquet.rows()..);
        for (ids, doomed) in held.iter().flat_map(|held| &held.keys) {
            let mut position = 0;
            keys(parquet.clone(), &file.columns(&self.key_columns(ids)?), |keys| {
                let hits =
                    keys.iter().zip(position..).filter(|(key, _)| doomed.get(key.data()) >= Some(&listing.sequence));
                deleted.extend(hits.map(|(_, position)| position));
                position += keys.num_rows() as u64;
                Ok(())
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
        let at = self.version.paths.allowed(&delete.path)?;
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

    /// Threads that want the same group wait for one reading of it.
    fn held(&self, group: &DeleteGroup) -> Result<Arc<Held>> {
        let (kept, name) = (|| self.kept.lock(), group.digest_for(i64::MIN));
        let slot = kept().groups.entry(name.unwrap_or_default().to_owned()).or_default().clone();
        let read = || {
            let (mut held, taken) = (Held::default(), Taken::default());
            for files in group.files.chunks(FILES_AT_ONCE) {
                let read: Vec<_> = thread::scope(|scope| {
                    let threads: Vec<_> = files.iter().map(|file| scope.spawn(|| self.read(file, &taken))).collect();
                    threads.into_iter().map(|thread| thread.join()).collect()
                });
                for (file, content) in files.iter().zip(read) {
                    held.add(file, content.map_err(|_| Error::bad_data(format!("{} is damaged", file.path)))??);
                }
            }
            let mut kept = kept();
            if kept.bytes > KEPT_BYTES {
                kept.groups.retain(|other, _| Some(other.as_str()) == name);
                kept.bytes = 0;
            }
            // A group that is over the budget alone stays while the small ones of its data files are read.
            kept.bytes += held.bytes.min(KEPT_BYTES / 2);
            Ok(Arc::new(held))
        };
        slot.get_or_init(read).clone()
    }

    fn read(&self, delete: &DeleteFile, taken: &Taken) -> Result<Content> {
        if let Deleting::Vector(start, end) = delete.deleting {
            return self.vector(delete, start..end).map(Content::Vector);
        }
        let paths = &self.version.paths;
        let at = paths.allowed(&delete.path)?;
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
            let mut all = Vec::new();
            let keep = |keys| taken.add(bytes_of(&keys), &at).map(|()| all.push(keys));
            return keys(parquet, &columns, keep).map(|()| Content::Keys(all));
        }
        let mut by_file = HashMap::<_, RoaringTreemap>::new();
        live_rows(parquet, &columns, RoaringTreemap::new(), |batch| {
            let (files, positions) = (batch.column(0).as_string::<i32>(), batch.column(1).as_primitive::<Int64Type>());
            let rows: Vec<_> = files.iter().zip(positions).filter_map(|(file, row)| file.zip(row)).collect();
            for run in rows.chunk_by(|a, b| a.0 == b.0) {
                let runs = run.chunk_by(|a, b| a.1 >> 16 == b.1 >> 16).count();
                taken.add(run[0].0.len() + runs * BYTES_PER_RUN + run.len() * size_of::<u16>(), &at)?;
                by_file.entry(paths.normal(run[0].0)?).or_default().extend(run.iter().map(|row| row.1 as u64));
            }
            Ok(())
        })?;
        Ok(Content::Positions(by_file))
    }
}

/// Gives `take` every row's values of `columns`, as bytes that are equal where the values are. Null equals null.
fn keys(parquet: ParquetFile, columns: &[Field], mut take: impl FnMut(Rows) -> Result<()>) -> Result<()> {
    let at = parquet.location().clone();
    let convert = |batch: RecordBatch| {
        let leaves = batch.columns().iter().map(leaf).collect::<Result<Vec<_>, _>>()?;
        let fields = leaves.iter().map(|leaf| SortField::new(leaf.data_type().clone())).collect();
        RowConverter::new(fields)?.convert_columns(&leaves)
    };
    live_rows(parquet, columns, RoaringTreemap::new(), |batch| {
        take(convert(batch).map_err(|cause| unreadable(&at, cause))?)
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

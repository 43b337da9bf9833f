//! The live rows of a table's data files.
use std::sync::Arc;

use arrow::array::{BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::compute::filter_record_batch;
use futures::{StreamExt, TryStreamExt, stream};
use lakereflex_core::store::Store;
use lakereflex_core::{Error, Location, Result};
use parquet::arrow::ProjectionMask;
use roaring::RoaringTreemap;

use crate::conform::{Finder, conform_struct, message};
use crate::iceberg::DeleteReader;
use crate::parquet_file::{ParquetFile, unreadable};
use crate::paths::{ReadFrom, allowed, only_from};
use crate::reader::{Reader, missing};
use crate::schema::Field;
use crate::{DataFile, Head, small_files};

const GETS_AT_ONCE: usize = 16;

/// Reads the files of one version. Its calls block.
#[derive(Clone)]
pub struct Rows {
    reader: Reader,
    root: Location,
    read_from: ReadFrom,
    delete_files: Option<Arc<DeleteReader>>,
}

impl Rows {
    pub fn new(store: &Arc<dyn Store>, head: &Head) -> Self {
        let reader = Reader::new(store);
        let delete_files = head.iceberg.clone().map(|version| DeleteReader::new(reader.clone(), version).into());
        Self { reader, root: head.root.clone(), read_from: head.read_from.clone(), delete_files }
    }

    /// For a table with no log.
    pub fn plain(store: &Arc<dyn Store>, root: &Location) -> Self {
        Self { reader: Reader::new(store), root: root.clone(), read_from: only_from(root), delete_files: None }
    }

    pub fn open(&self, file: &DataFile) -> Result<ParquetFile> {
        ParquetFile::open(&self.reader, allowed(&self.root, &file.path, &self.read_from)?, file.size)
    }

    /// Gives `take` a file's live rows, in order, as `columns`.
    pub fn read(
        &self,
        file: &DataFile,
        columns: &[Field],
        mut take: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        self.any(file, columns, |batch| take(batch).map(|()| false)).map(drop)
    }

    /// Stops after the first batch that passes the `test`, and says whether one did.
    pub fn any(
        &self,
        file: &DataFile,
        columns: &[Field],
        test: impl FnMut(RecordBatch) -> Result<bool>,
    ) -> Result<bool> {
        let parquet = self.open(file)?;
        let deleted = self.deleted(file, &parquet)?;
        any_live_batch(parquet, &file.columns(columns), deleted, test)
    }

    /// As `read`, for files that are small, have no deleted rows, and lack no column that their partition has.
    pub fn read_small(
        &self,
        files: &[DataFile],
        columns: &[Field],
        take: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        // On disk each takes a thread, and there is no latency to hide.
        let at_once = if self.root.bucket().is_some() { GETS_AT_ONCE } else { 1 };
        let get = async |file: &DataFile| {
            let at = allowed(&self.root, &file.path, &self.read_from)?;
            let (body, _) = self.reader.store.get(&at).await?.ok_or_else(|| missing(&at))?;
            Ok::<_, Error>((at, body))
        };
        small_files::read(
            self.reader.wait(stream::iter(files).map(get).buffered(at_once).try_collect())?,
            columns,
            take,
        )
    }

    /// The positions of a file's deleted rows.
    pub fn deleted(&self, file: &DataFile, parquet: &ParquetFile) -> Result<RoaringTreemap> {
        match (&file.deletes, &self.delete_files) {
            (Some(vector), _) => vector
                .positions(&self.reader, &self.root, &self.read_from)
                .map_err(|error| error.context(format!("the deletion vector of {}", parquet.location()))),
            (None, Some(delete_files)) => delete_files.positions(file, parquet),
            (None, None) => Ok(RoaringTreemap::new()),
        }
    }
}

/// Gives `take` the rows of a file that are not `deleted`, in order, as `columns`.
pub fn live_rows(
    parquet: ParquetFile,
    columns: &[Field],
    deleted: RoaringTreemap,
    mut take: impl FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    any_live_batch(parquet, columns, deleted, |batch| take(batch).map(|()| false)).map(drop)
}

fn any_live_batch(
    parquet: ParquetFile,
    columns: &[Field],
    deleted: RoaringTreemap,
    mut test: impl FnMut(RecordBatch) -> Result<bool>,
) -> Result<bool> {
    let (at, mut deleted) = (parquet.location().clone(), deleted.into_iter().peekable());
    let finder = Finder::new(parquet.fields());
    finder.check_can_find(columns).map_err(|cause| unreadable(&at, cause))?;
    let wanted = ProjectionMask::roots(
        parquet.metadata.parquet_schema(),
        columns.iter().filter_map(|column| finder.position(column)),
    );
    let mut start = 0;
    for batch in parquet.batches(wanted)? {
        let batch = conform_struct(columns, &batch?.into()).map_err(|cause| unreadable(&at, message(cause)))?;
        let batch = RecordBatch::from(batch);
        let end = start + batch.num_rows() as u64;
        let mut kept = BooleanBufferBuilder::new(batch.num_rows());
        kept.append_n(batch.num_rows(), true);
        while let Some(position) = deleted.next_if(|position| *position < end) {
            kept.set_bit((position - start) as usize, false);
        }
        let kept = BooleanArray::new(kept.finish(), None);
        if test(filter_record_batch(&batch, &kept).map_err(|cause| unreadable(&at, cause))?)? {
            return Ok(true);
        }
        start = end;
    }
    match deleted.next() {
        Some(position) => {
            Err(unreadable(&at, format!("it has {start} rows, and its deletion vector names row {position}")))
        }
        None => Ok(false),
    }
}

use arrow::array::{BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::compute::filter_record_batch;
use lakereflex_core::{Location, Result};
use parquet::arrow::ProjectionMask;

use crate::DataFile;
use crate::conform::{Finder, conform_struct, message};
use crate::parquet_file::{ParquetFile, unreadable};
use crate::reader::Reader;
use crate::schema::Field;

/// Gives `take` the rows of `file` that are not deleted, in order, as `columns`.
pub fn live_rows(
    reader: &Reader,
    root: &Location,
    (file, parquet): (&DataFile, ParquetFile),
    columns: &[Field],
    mut take: impl FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    let at = parquet.location().clone();
    let deleted = file.deletes.as_ref().map(|vector| vector.positions(reader, root)).transpose();
    let mut deleted = deleted
        .map_err(|error| error.context(format!("the deletion vector of {at}")))?
        .into_iter()
        .flatten()
        .peekable();
    let finder = Finder::new(parquet.fields());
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
        take(filter_record_batch(&batch, &kept).map_err(|cause| unreadable(&at, cause))?)?;
        start = end;
    }
    match deleted.next() {
        Some(position) => {
            Err(unreadable(&at, format!("it has {start} rows, and its deletion vector names row {position}")))
        }
        None => Ok(()),
    }
}

//! Reads a run of small Parquet files as the row groups of one. Setting up a reader costs more than such a file's rows.
use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use lakereflex_core::damage::{check_parquet_footer, check_parquet_pages, contained};
use lakereflex_core::{Location, Result};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::{
    ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy, RowGroupMetaData,
};
use parquet::file::serialized_reader::SerializedPageReader;

use crate::conform::{conform_struct, message};
use crate::parquet_file::{reading, row_count, typed, unreadable};
use crate::schema::Field;

const BATCH_ROWS: usize = 8192;

struct Whole {
    at: Location,
    body: Arc<Bytes>,
    footer: ParquetMetaData,
}

/// Files of one schema, at least one.
struct Alike<'a>(&'a [Whole]);

struct Pages(std::vec::IntoIter<ParquetResult<Box<dyn PageReader>>>);

impl Iterator for Pages {
    type Item = ParquetResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}

impl PageIterator for Pages {}

impl RowGroups for Alike<'_> {
    fn num_rows(&self) -> usize {
        self.row_groups().fold(0, |sum, group| sum.saturating_add(group.num_rows() as usize))
    }

    fn column_chunks(&self, column: usize) -> ParquetResult<Box<dyn PageIterator>> {
        let pages = |file: &Whole, group: &RowGroupMetaData| {
            let pages =
                SerializedPageReader::new(file.body.clone(), group.column(column), group.num_rows() as usize, None)?;
            Ok(Box::new(pages) as Box<dyn PageReader>)
        };
        let chunks =
            self.0.iter().flat_map(|file| file.footer.row_groups().iter().map(move |group| pages(file, group)));
        Ok(Box::new(Pages(chunks.collect::<Vec<_>>().into_iter())))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(self.0.iter().flat_map(|file| file.footer.row_groups()))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.0[0].footer
    }
}

impl Alike<'_> {
    fn batches(&self) -> ParquetResult<ParquetRecordBatchReader> {
        let first = typed(self.metadata().clone())?;
        let levels = parquet_to_arrow_field_levels(
            first.parquet_schema(),
            ProjectionMask::all(),
            Some(first.schema().fields()),
        )?;
        ParquetRecordBatchReader::try_new_with_row_groups(&levels, self, BATCH_ROWS, None)
    }
}

fn footer(body: &Bytes) -> Result<ParquetMetaData, Box<dyn std::error::Error>> {
    check_parquet_footer(body)?;
    let options = ParquetMetaDataOptions::new().with_column_stats_policy(ParquetStatisticsPolicy::SkipAll);
    let footer = ParquetMetaDataReader::new().with_metadata_options(Some(options)).parse_and_finish(body)?;
    for (start, length) in footer.row_groups().iter().flat_map(|group| group.columns()).map(|chunk| chunk.byte_range())
    {
        check_parquet_pages(
            body.get(start as usize..(start + length) as usize).ok_or("a column lies outside the file")?,
        )?;
    }
    row_count(&footer)?;
    Ok(footer)
}

/// Gives `take` all rows of these files, in order, as `columns`.
pub fn read(
    files: Vec<(Location, Bytes)>,
    columns: &[Field],
    mut take: impl FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    let parse =
        |(at, body): (Location, Bytes)| Ok(Whole { footer: reading(&at, || footer(&body))?, at, body: body.into() });
    let files = files.into_iter().map(parse).collect::<Result<Vec<_>>>()?;
    for run in files.chunk_by(|a, b| a.footer.file_metadata().schema() == b.footer.file_metadata().schema()) {
        let failed = |cause: String| match run.len() {
            1 => unreadable(&run[0].at, cause),
            count => unreadable(&run[0].at, format!("in it, or in one of the {} files after it: {cause}", count - 1)),
        };
        let (alike, mut rows) = (Alike(run), 0);
        let damaged = |cause: &str| failed(cause.to_owned());
        let mut batches = contained(|| alike.batches()).map_err(damaged)?.map_err(|cause| failed(cause.to_string()))?;
        while let Some(batch) = contained(|| batches.next()).map_err(damaged)? {
            let batch = batch
                .and_then(|batch| conform_struct(columns, &batch.into()))
                .map_err(|cause| failed(message(cause)))?;
            let batch = RecordBatch::from(batch);
            rows += batch.num_rows();
            take(batch)?;
        }
        if rows != alike.num_rows() {
            return Err(failed(format!("there are {rows} rows where the footers say {}", alike.num_rows())));
        }
    }
    Ok(())
}

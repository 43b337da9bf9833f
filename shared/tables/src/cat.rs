use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::error::ArrowError;
use futures::{StreamExt, future, stream};
use lakereflex_core::store::{Entry, Store};
use lakereflex_core::{Error, Result, blocking};
use parquet::arrow::ProjectionMask;
use tokio::sync::mpsc;

use crate::conform::exact_cast;
use crate::parquet_file::ParquetFile;
use crate::reader::Reader;
use crate::rows::{Rows, live_rows};
use crate::schema::Schema;
use crate::{Head, Partitions, Values, json};

/// Files that are read while an earlier one is written, each up to a few batches ahead.
const FILES_AHEAD: usize = 8;
const BATCHES_AHEAD: usize = 8;

type Take<'a> = &'a mut dyn FnMut(RecordBatch) -> Result<()>;
/// Gives the batches of one file, and blocks.
type Reading = Box<dyn FnOnce(Take) -> Result<()> + Send>;

/// Writes the rows of a table's files as JSON Lines, without the `omitted` columns.
pub async fn cat(
    store: &Arc<dyn Store>,
    (head, files): (&Head, Partitions),
    omitted: &[String],
    out: &mut impl Write,
) -> Result<()> {
    let named = |error| head.named(error);
    head.schema.check_has(omitted).map_err(named)?;
    let columns = head.schema.data_columns(omitted).map_err(named)?;
    let shared = Arc::new((Rows::new(store, head), head.clone(), columns));
    let files = files.into_iter().flat_map(|(values, files)| files.into_iter().map(move |file| (values.clone(), file)));
    let readings = files.map(|(values, file)| {
        let shared = shared.clone();
        Box::new(move |take: Take| {
            let (rows, head, columns) = &*shared;
            let mut read = || {
                let parquet = rows.open(&file)?;
                let deleted = rows.deleted(&file, &parquet)?;
                live_rows(parquet, &file.columns(columns), deleted, |batch| {
                    take(with_keys(&batch, &head.schema, &values).map_err(Error::bad_data)?)
                })
            };
            read().map_err(|error| head.named(error))
        }) as Reading
    });
    write_lines(Box::new(readings), out).await
}

/// Writes the rows of Parquet files as JSON Lines.
pub async fn cat_parquet(store: &Arc<dyn Store>, files: Vec<Entry>, out: &mut impl Write) -> Result<()> {
    let readings = files.into_iter().map(|file| {
        let reader = Reader::new(store);
        Box::new(move |take: Take| {
            let parquet = ParquetFile::open(&reader, file.location, file.size)?;
            parquet.batches(ProjectionMask::all())?.try_for_each(|batch| take(batch?))
        }) as Reading
    });
    write_lines(Box::new(readings), out).await
}

/// Text takes longer to make than Parquet does to decode, so each batch is a task of its own.
async fn write_lines(readings: Box<dyn Iterator<Item = Reading> + Send + '_>, out: &mut impl Write) -> Result<()> {
    let mut started = stream::iter(readings)
        .map(|read| {
            let (sender, texts) = mpsc::channel(BATCHES_AHEAD);
            let reading = tokio::spawn(blocking(move || {
                read(&mut |batch| {
                    sender.blocking_send(tokio::spawn(async move { json::lines(&batch) })).map_err(Error::other)
                })
            }));
            future::ready((texts, reading))
        })
        .buffered(FILES_AHEAD)
        .boxed();
    while let Some((mut texts, reading)) = started.next().await {
        while let Some(text) = texts.recv().await {
            out.write_all(&text.await.map_err(Error::other)?.map_err(Error::bad_data)?)?;
        }
        reading.await.map_err(Error::other)??;
    }
    Ok(())
}

/// Puts the partition's values among the columns, where the schema has them.
fn with_keys(batch: &RecordBatch, schema: &Schema, values: &Values) -> Result<RecordBatch, ArrowError> {
    let mut held = batch.schema_ref().fields().iter().zip(batch.columns()).peekable();
    let mut columns = Vec::<(&str, ArrayRef)>::new();
    for column in &schema.columns {
        if let Some((_, array)) = held.next_if(|(field, _)| *field.name() == column.name) {
            columns.push((&column.name, array.clone()));
        } else if let Some((_, value)) = schema.partition_keys.iter().zip(values).find(|(key, _)| *key == column) {
            let repeated: StringArray = std::iter::repeat_n(value.as_deref(), batch.num_rows()).collect();
            columns.push((&column.name, exact_cast(&repeated, &column.kind.arrow())?));
        }
    }
    RecordBatch::try_from_iter(columns)
}

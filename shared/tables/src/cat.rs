use std::io::Write;
use std::sync::Arc;

use crate::reader::Reader;
use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::error::ArrowError;
use futures::{StreamExt, TryStreamExt, stream};
use lakereflex_core::store::{Entry, Store};
use lakereflex_core::{Error, Result, blocking};
use parquet::arrow::ProjectionMask;
use tokio::sync::mpsc;

use crate::conform::exact_cast;
use crate::parquet_file::ParquetFile;
use crate::rows::live_rows;
use crate::schema::Schema;
use crate::{Values, delta, json};

/// Files that are read while an earlier one is written, each up to a few batches ahead.
const FILES_AHEAD: usize = 8;
const BATCHES_AHEAD: usize = 8;

/// Writes the table's rows as JSON Lines, without the `omitted` columns.
pub async fn cat(table: &delta::Table, omitted: &[String], out: &mut impl Write) -> Result<()> {
    let named = |error| table.head.named(error);
    table.head.schema.check_has(omitted).map_err(named)?;
    let (schema, columns) =
        (Arc::new(table.head.schema.clone()), Arc::new(table.head.schema.data_columns(omitted).map_err(named)?));
    let files = table
        .files()
        .await?
        .into_iter()
        .flat_map(|(values, files)| files.into_iter().map(move |file| (values.clone(), file)));
    let start = |(values, file): (Values, crate::DataFile)| {
        let (reader, root, schema, columns) =
            (table.reader().clone(), table.head.root.clone(), schema.clone(), columns.clone());
        let (sender, lines) = mpsc::channel(BATCHES_AHEAD);
        let reading = tokio::spawn(blocking(move || {
            let parquet = ParquetFile::open(&reader, file.location(&root)?, file.size)?;
            live_rows(&reader, &root, (&file, parquet), &columns, |batch| {
                let text = with_keys(&batch, &schema, &values).and_then(|batch| json::lines(&batch));
                sender.blocking_send(text.map_err(Error::bad_data)?).map_err(Error::other)
            })
        }));
        async move { Ok::<_, Error>((lines, reading)) }
    };
    let mut started = stream::iter(files).map(start).buffered(FILES_AHEAD);
    while let Some((mut lines, reading)) = started.try_next().await? {
        while let Some(text) = lines.recv().await {
            out.write_all(&text)?;
        }
        reading.await.map_err(Error::other)?.map_err(named)?;
    }
    Ok(())
}

/// Writes the rows of one Parquet file as JSON Lines, and gives `out` back.
pub async fn cat_parquet<W: Write + Send + 'static>(store: &Arc<dyn Store>, file: &Entry, mut out: W) -> Result<W> {
    let (reader, at, size) = (Reader::new(store), file.location.clone(), file.size);
    blocking(move || {
        for batch in ParquetFile::open(&reader, at, size)?.batches(ProjectionMask::all())? {
            out.write_all(&json::lines(&batch?).map_err(Error::bad_data)?)?;
        }
        Ok(out)
    })
    .await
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

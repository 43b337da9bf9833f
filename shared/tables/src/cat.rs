use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::error::ArrowError;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use lakereflex_core::store::{Entry, Store};
use lakereflex_core::{Error, Location, Result};
use parquet::arrow::ProjectionMask;

use crate::conform::exact_cast;
use crate::parquet_file::ParquetFile;
use crate::read_ahead::{Take, read_ahead};
use crate::reader::Reader;
use crate::rows::Rows;
use crate::schema::Schema;
use crate::{Head, Partitions, Values, json};

const BATCHES_AT_ONCE: usize = 8;

/// Writes the rows of a table's files as JSON Lines, without the `omitted` columns.
pub async fn cat(
    store: &Arc<dyn Store>,
    table: (&Head, Partitions),
    omitted: &[String],
    out: &mut impl Write,
) -> Result<()> {
    let schema = table.0.schema.clone();
    let render = move |rows: RecordBatch, values: &Values| {
        with_keys(&rows, &schema, values).and_then(|rows| json::lines(&rows)).map_err(Error::bad_data)
    };
    cat_as(store, table, omitted, render, out).await
}

/// Writes what `render` makes of each batch of rows, which lack the partition's keys.
pub async fn cat_as(
    store: &Arc<dyn Store>,
    (head, files): (&Head, Partitions),
    omitted: &[String],
    render: impl Fn(RecordBatch, &Values) -> Result<Vec<u8>> + Send + Sync + 'static,
    out: &mut impl Write,
) -> Result<()> {
    let named = |error| head.named(error);
    head.schema.check_has(omitted).map_err(named)?;
    let shared = Arc::new((Rows::new(store, head), head.schema.data_columns(omitted).map_err(named)?));
    let files =
        files.into_iter().flat_map(|(values, files)| files.into_iter().zip(std::iter::repeat(Arc::new(values))));
    let batches = read_ahead(files.map(move |(file, values)| {
        let shared = shared.clone();
        (file.size, move |take: Take<_>| shared.0.read(&file, &shared.1, |rows| take((rows, values.clone()))))
    }));
    write_lines(batches, render, out).await.map_err(named)
}

/// Writes the rows of Parquet files as JSON Lines.
pub async fn cat_parquet(store: &Arc<dyn Store>, files: Vec<Entry>, out: &mut impl Write) -> Result<()> {
    let files = files.into_iter().map(|file| (file.location, file.size, Values::new())).collect();
    cat_files(store, files, |rows, _| json::lines(&rows).map_err(Error::bad_data), out).await
}

/// Writes what `render` makes of each batch of rows. Each file comes with its size and its partition.
pub async fn cat_files(
    store: &Arc<dyn Store>,
    files: Vec<(Location, u64, Values)>,
    render: impl Fn(RecordBatch, &Values) -> Result<Vec<u8>> + Send + Sync + 'static,
    out: &mut impl Write,
) -> Result<()> {
    let reader = Reader::new(store);
    let batches = read_ahead(files.into_iter().map(move |(at, size, values)| {
        let (reader, values) = (reader.clone(), Arc::new(values));
        (size, move |take: Take<_>| {
            let mut batches = ParquetFile::open(&reader, at, size)?.batches(ProjectionMask::all())?;
            batches.try_for_each(|rows| take((rows?, values.clone())))
        })
    }));
    write_lines(batches, render, out).await
}

/// Text takes longer to make than Parquet does to decode, so each batch is a task of its own.
async fn write_lines(
    batches: BoxStream<'static, Result<(RecordBatch, Arc<Values>)>>,
    render: impl Fn(RecordBatch, &Values) -> Result<Vec<u8>> + Send + Sync + 'static,
    out: &mut impl Write,
) -> Result<()> {
    let render = Arc::new(render);
    let start = move |batch: Result<(RecordBatch, Arc<Values>)>| {
        let render = render.clone();
        tokio::spawn(async move { batch.and_then(|(rows, values)| render(rows, &values)) })
    };
    let mut texts = batches.map(start).buffered(BATCHES_AT_ONCE).boxed();
    while let Some(text) = texts.try_next().await.map_err(Error::other)? {
        out.write_all(&text?)?;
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

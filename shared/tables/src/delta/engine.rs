//! delta_kernel's reads, sent through our `Store`.
use std::io::{BufReader, Cursor, Read};
use std::sync::{Arc, LazyLock};

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use arrow::json::ReaderBuilder;
use bytes::Bytes;
use delta_kernel::engine::arrow_conversion::TryFromArrow;
use delta_kernel::engine::arrow_expression::ArrowEvaluationHandler;
use delta_kernel::engine::arrow_utils as kernel_arrow;
use delta_kernel::history_manager::error::LogHistoryError;
use delta_kernel::schema::{SchemaRef, StructType};
use delta_kernel::{
    EngineData, EvaluationHandler, FileDataReadResultIterator, FileMeta, FileSlice, FilteredEngineData, JsonHandler,
    KernelError, KernelResult, KernelResultIterator, ParquetFooter, ParquetHandler, PredicateRef, StorageHandler,
};
use futures::future;
use lakereflex_core::store::Entry;
use lakereflex_core::{Error, Location, Result};
use parking_lot::Mutex;
use parquet::arrow::ProjectionMask;
use url::Url;

use super::{LOG_FOLDER, head, log, paths};
use crate::parquet_file::{ParquetFile, unreadable};
use crate::paths::{ReadFrom, allowed};
use crate::reader::{Reader, missing};

/// The kernel sees every table here, since a URL cannot spell every key.
#[expect(clippy::expect_used, reason = "the text is fixed")]
pub static ROOT: LazyLock<Url> = LazyLock::new(|| Url::parse("table://root/").expect("a valid URL"));

/// Smaller commits are fetched whole and side by side. Larger ones are streamed.
const SMALL_COMMIT: u64 = 1 << 20;
const COMMITS_AT_ONCE: usize = 16;

type Items<T> = Box<dyn KernelResultIterator<T>>;
type Listing = (String, Arc<[Entry]>);

#[derive(Clone)]
pub struct Engine {
    reader: Reader,
    root: Location,
    pub read_from: ReadFrom,
    uses_hint: bool,
    /// The log after some name. One listing serves every question, so the answers agree.
    listing: Arc<Mutex<Option<Listing>>>,
}

fn passed(error: Error) -> KernelError {
    KernelError::generic_err(error)
}

/// Our own errors come back as they were. Whatever the kernel itself finds is a fault of the table.
pub fn kernel_error(root: &Location, error: impl Into<delta_kernel::Error>) -> Error {
    let of_table = |text: String| Error::bad_data(text.replace(ROOT.as_str(), &root.to_string()));
    let error = match error.into() {
        delta_kernel::Error::Kernel(error) => error,
        delta_kernel::Error::Delta(error) => {
            match std::error::Error::source(&error).and_then(|cause| cause.downcast_ref()) {
                Some(KernelError::MissingVersion(version)) => KernelError::MissingVersion(*version),
                _ => return of_table(error.to_string()),
            }
        }
        other => return of_table(other.to_string()),
    };
    let text = match error {
        KernelError::Backtraced { source, .. } => return kernel_error(root, *source),
        KernelError::GenericError { source } => match source.downcast::<Error>() {
            Ok(ours) => return *ours,
            Err(other) => other.to_string(),
        },
        KernelError::MaxCatalogVersion(_) => return head::catalog_managed(),
        KernelError::LogHistory(error) if matches!(*error, LogHistoryError::TimestampOutOfRange { .. }) => {
            return Error::config(error);
        }
        KernelError::MissingVersion(version) => format!("its log lacks version {version}"),
        KernelError::FileNotFound(file) => format!("{file} is missing"),
        KernelError::Generic(text) | KernelError::Unsupported(text) => text,
        other => other.to_string(),
    };
    of_table(text)
}

fn read_only<T>() -> KernelResult<T> {
    Err(KernelError::unsupported("this engine only reads"))
}

fn flattened<T, I: Iterator<Item = Result<T>>>(items: Result<I>) -> impl Iterator<Item = Result<T>> {
    let (items, error) = items.map_or_else(|error| (None, Some(Err(error))), |items| (Some(items), None));
    items.into_iter().flatten().chain(error)
}

impl Engine {
    pub fn new(reader: Reader, root: Location, read_from: ReadFrom) -> Self {
        Self { reader, root, read_from, uses_hint: true, listing: Arc::default() }
    }

    pub fn without_hint(&self) -> Self {
        Self { uses_hint: false, ..self.clone() }
    }

    pub fn root(&self) -> &Location {
        &self.root
    }

    pub fn error(&self, error: impl Into<delta_kernel::Error>) -> Error {
        kernel_error(&self.root, error)
    }

    pub fn locate(&self, url: &Url) -> Result<Location> {
        let uri = url.as_str().strip_prefix(ROOT.as_str()).unwrap_or(url.as_str());
        allowed(&self.root, &paths::normal(&self.root, uri)?, &self.read_from)
    }

    pub fn listing(&self, after: &str) -> Result<Vec<Entry>> {
        let mut kept = self.listing.lock();
        let (_, files) = match &*kept {
            Some(listing) if listing.0.as_str() <= after => listing,
            _ => kept.insert((
                after.to_owned(),
                self.reader.wait(log::list(&*self.reader.store, &self.root, after))?.into(),
            )),
        };
        Ok(files.iter().filter(|file| file.location.name() > after).cloned().collect())
    }

    /// The batches of each JSON file, one file after another.
    pub fn json_files(
        &self,
        files: &[FileMeta],
        schema: SchemaRef,
    ) -> impl Iterator<Item = impl Iterator<Item = Result<RecordBatch>> + Send + use<>> + Send + use<> {
        let groups: Vec<_> = files.chunks(COMMITS_AT_ONCE).map(<[_]>::to_vec).collect();
        let (fetcher, engine) = (self.clone(), self.clone());
        let fetched = groups.into_iter().flat_map(move |files| {
            let bodies = fetcher.reader.wait(future::join_all(files.iter().map(|file| fetcher.small_body(file))));
            files.into_iter().zip(bodies)
        });
        fetched.map(move |(file, body)| flattened(body.and_then(|body| engine.json_batches(&file, body, &schema))))
    }

    async fn small_body(&self, file: &FileMeta) -> Result<Option<Bytes>> {
        if file.size > SMALL_COMMIT {
            return Ok(None);
        }
        let at = self.locate(&file.location)?;
        match self.reader.store.get(&at).await?.ok_or_else(|| missing(&at))? {
            // No writer commits nothing, so the actions were lost.
            (body, _) if body.trim_ascii().is_empty() => Err(unreadable(&at, "it is empty")),
            (body, _) => Ok(Some(body)),
        }
    }

    fn json_batches(
        &self,
        file: &FileMeta,
        body: Option<Bytes>,
        schema: &SchemaRef,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        let at = self.locate(&file.location)?;
        let text: Box<dyn Read + Send> = match body {
            Some(body) => Box::new(Cursor::new(body)),
            None => self.reader.stream(&at)?,
        };
        let fields = kernel_arrow::json_arrow_schema(schema).map_err(|error| self.error(error))?;
        let order = kernel_arrow::build_json_reorder_indices(schema).map_err(|error| self.error(error))?;
        let builder = ReaderBuilder::new(Arc::new(fields)).with_coerce_primitive(true);
        let batches = builder.build(BufReader::with_capacity(1 << 16, text)).map_err(Error::other)?;
        let url = file.location.to_string();
        Ok(batches.map(move |batch| match batch {
            Ok(batch) => kernel_arrow::fixup_json_read(batch, &order, &url)
                .map(Into::into)
                .map_err(|cause| unreadable(&at, cause)),
            Err(ArrowError::IoError(_, cause)) => Err(cause.into()),
            Err(cause) => Err(unreadable(&at, cause)),
        }))
    }

    fn parquet_file(&self, file: &FileMeta) -> Result<ParquetFile> {
        ParquetFile::open(&self.reader, self.locate(&file.location)?, file.size)
    }

    fn parquet_batches(
        &self,
        file: &FileMeta,
        schema: SchemaRef,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        let (parquet, url) = (self.parquet_file(file)?, file.location.to_string());
        let at = parquet.location().clone();
        let (order, columns) =
            kernel_arrow::parquet_read_plan(&schema, &parquet.metadata).map_err(|cause| unreadable(&at, cause))?;
        Ok(parquet.batches(columns.unwrap_or_else(ProjectionMask::all))?.map(move |batch| {
            let fixed = kernel_arrow::fixup_parquet_read(batch?, &order, None, Some(&url), Some(&schema));
            fixed.map(Into::into).map_err(|cause| unreadable(&at, cause))
        }))
    }
}

fn engine_data(
    batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
) -> KernelResult<FileDataReadResultIterator> {
    let data = |batch| Box::new(delta_kernel::engine::arrow_data::ArrowEngineData::new(batch)) as Box<dyn EngineData>;
    Ok(Box::new(batches.map(move |batch| batch.map(data).map_err(passed))))
}

pub fn file_meta(log_file: &Entry) -> KernelResult<FileMeta> {
    let mut url = ROOT.join(LOG_FOLDER)?;
    url.path_segments_mut()
        .map_err(|()| KernelError::generic("not a folder"))?
        .pop_if_empty()
        .push(log_file.location.name());
    Ok(FileMeta::new(url, log_file.modified.as_millis() as i64, log_file.size))
}

impl StorageHandler for Engine {
    fn list_from(&self, path: &Url, end: Option<&Url>) -> KernelResult<Items<FileMeta>> {
        let end = end.map(|end| self.locate(end)).transpose().map_err(passed)?;
        let files = self.listing(path.path().rsplit('/').next().unwrap_or_default()).map_err(passed)?.into_iter();
        let files = files.take_while(move |file| end.as_ref().is_none_or(|end| file.location < *end));
        Ok(Box::new(files.map(|file| file_meta(&file))))
    }

    fn read_files(&self, files: Vec<FileSlice>) -> KernelResult<Items<Bytes>> {
        let engine = self.clone();
        Ok(Box::new(files.into_iter().map(move |(url, range)| {
            let (store, at) = (&engine.reader.store, engine.locate(&url).map_err(passed)?);
            let body = match range {
                _ if !engine.uses_hint && at.name() == "_last_checkpoint" => None,
                Some(range) => engine.reader.wait(store.range(&at, range)).map_err(passed)?,
                None => engine.reader.wait(store.get(&at)).map_err(passed)?.map(|(body, _)| body),
            };
            body.ok_or_else(|| KernelError::file_not_found(at))
        })))
    }

    fn head(&self, path: &Url) -> KernelResult<FileMeta> {
        let at = self.locate(path).map_err(passed)?;
        let file = self.reader.wait(self.reader.store.head(&at)).map_err(passed)?;
        let file = file.ok_or_else(|| KernelError::file_not_found(at))?;
        Ok(FileMeta::new(path.clone(), file.modified.as_millis() as i64, file.size))
    }

    fn copy_atomic(&self, _: &Url, _: &Url) -> KernelResult<()> {
        read_only()
    }

    fn put(&self, _: &Url, _: Bytes, _: bool) -> KernelResult<()> {
        read_only()
    }

    fn delete(&self, _: &Url) -> KernelResult<()> {
        read_only()
    }
}

impl JsonHandler for Engine {
    fn parse_json(&self, texts: Box<dyn EngineData>, schema: SchemaRef) -> KernelResult<Box<dyn EngineData>> {
        kernel_arrow::parse_json(texts, schema)
    }

    fn read_json_files(
        &self,
        files: &[FileMeta],
        schema: SchemaRef,
        _: Option<PredicateRef>,
    ) -> KernelResult<FileDataReadResultIterator> {
        engine_data(self.json_files(files, schema).flatten())
    }

    fn write_json_file(
        &self,
        _: &Url,
        _: Box<dyn KernelResultIterator<FilteredEngineData> + '_>,
        _: bool,
    ) -> KernelResult<u64> {
        read_only()
    }
}

impl ParquetHandler for Engine {
    fn read_parquet_files(
        &self,
        files: &[FileMeta],
        schema: SchemaRef,
        _: Option<PredicateRef>,
    ) -> KernelResult<FileDataReadResultIterator> {
        let (engine, files) = (self.clone(), files.to_vec());
        engine_data(files.into_iter().flat_map(move |file| flattened(engine.parquet_batches(&file, schema.clone()))))
    }

    fn read_parquet_footer(&self, file: &FileMeta) -> KernelResult<ParquetFooter> {
        let parquet = self.parquet_file(file).map_err(passed)?;
        Ok(ParquetFooter { schema: Arc::new(StructType::try_from_arrow(parquet.metadata.schema().as_ref())?) })
    }

    fn write_parquet_file(&self, _: Url, _: Items<Box<dyn EngineData>>) -> KernelResult<u64> {
        read_only()
    }
}

impl delta_kernel::Engine for Engine {
    fn evaluation_handler(&self) -> Arc<dyn EvaluationHandler> {
        Arc::new(ArrowEvaluationHandler)
    }

    fn storage_handler(&self) -> Arc<dyn StorageHandler> {
        Arc::new(self.clone())
    }

    fn json_handler(&self) -> Arc<dyn JsonHandler> {
        Arc::new(self.clone())
    }

    fn parquet_handler(&self) -> Arc<dyn ParquetHandler> {
        Arc::new(self.clone())
    }
}

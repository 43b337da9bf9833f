//! Reads Parquet by ranges: the footer, and then the wanted columns of one row group at a time.
use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, FieldRef, Fields, Schema, TimeUnit};
use bytes::Bytes;
use lakereflex_core::damage::{check_parquet_footer, check_parquet_pages, contained};
use lakereflex_core::{Error, Location, Result, digest};
use parquet::DecodeResult;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::push_decoder::{ParquetPushDecoder, ParquetPushDecoderBuilder};
use parquet::basic::Type as PhysicalType;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};

use crate::reader::Reader;

/// Holds most footers, and a small file whole.
const TAIL: u64 = 128 << 10;
/// A gap that takes less time to read than another request does.
const GAP: u64 = 256 << 10;
/// Ranges are joined up to this size, and read side by side.
const JOINED: u64 = 16 << 20;
const FOOTER_END: usize = 16 << 10;
const BATCH_ROWS: usize = 2048;

#[derive(Clone)]
pub struct ParquetFile {
    reader: Reader,
    at: Location,
    pub size: u64,
    tail: Bytes,
    pub metadata: ArrowReaderMetadata,
}

pub fn unreadable(at: &Location, cause: impl Display) -> Error {
    Error::bad_data(format!("cannot read {at}: {cause}"))
}

/// Runs a library on a file's bytes. Its errors and its panics are the file's fault.
pub fn reading<T, E: Display>(at: &Location, read: impl FnOnce() -> Result<T, E>) -> Result<T> {
    contained(read).map_err(|cause| unreadable(at, cause))?.map_err(|cause| unreadable(at, cause))
}

impl ParquetFile {
    /// `recorded` is the size that the table gives, which some writers get wrong.
    pub fn open(reader: &Reader, at: Location, recorded: u64) -> Result<Self> {
        let read_tail = |size: u64, length: u64| reader.range(&at, size.saturating_sub(length)..size);
        // Asking for one byte more shows whether the file ends where it should.
        let (mut size, mut tail) = (recorded, reader.part(&at, recorded.saturating_sub(TAIL)..recorded + 1)?);
        if tail.len() as u64 != recorded.min(TAIL) {
            size = reader.size(&at)?;
            tail = read_tail(size, TAIL)?;
        }
        if size == 0 {
            return Err(unreadable(&at, "it is empty"));
        }
        let mut footer = ParquetMetaDataReader::new();
        let mut parse =
            |tail: &Bytes| reading(&at, || check_parquet_footer(tail).map(|()| footer.try_parse_sized(tail, size)));
        let mut parsed = parse(&tail)?;
        if let Err(ParquetError::NeedMoreData(length)) = parsed {
            tail = read_tail(size, length as u64)?;
            parsed = parse(&tail)?;
        }
        let metadata = reading(&at, || parsed.and_then(|()| typed(footer.finish()?)))?;
        row_count(metadata.metadata()).map_err(|cause| unreadable(&at, cause))?;
        Ok(Self { reader: reader.clone(), at, size, tail, metadata })
    }

    pub fn location(&self) -> &Location {
        &self.at
    }

    /// Tells this file from another that had its name and size.
    pub fn footer_digest(&self) -> String {
        digest(&self.tail[self.tail.len().saturating_sub(FOOTER_END)..])
    }

    pub fn rows(&self) -> u64 {
        self.metadata.metadata().row_groups().iter().map(|group| group.num_rows() as u64).sum()
    }

    pub fn fields(&self) -> &Fields {
        self.metadata.schema().fields()
    }

    pub fn batches(self, columns: ProjectionMask) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send> {
        let builder = ParquetPushDecoderBuilder::new_with_metadata(self.metadata.clone());
        let mut decoder =
            Some(reading(&self.at, || builder.with_projection(columns).with_batch_size(BATCH_ROWS).build())?);
        Ok(std::iter::from_fn(move || {
            let batch = self.next_batch(decoder.as_mut()?);
            decoder.take_if(|_| batch.is_err());
            batch.transpose()
        }))
    }

    fn next_batch(&self, decoder: &mut ParquetPushDecoder) -> Result<Option<RecordBatch>> {
        loop {
            match reading(&self.at, || decoder.try_decode())? {
                DecodeResult::Data(batch) => return Ok(Some(batch)),
                DecodeResult::Finished => return Ok(None),
                DecodeResult::NeedsData(ranges) => {
                    let chunks = self.read(&ranges)?;
                    reading(&self.at, || chunks.iter().try_for_each(|chunk| check_parquet_pages(chunk)))?;
                    reading(&self.at, || decoder.push_ranges(ranges, chunks))?;
                }
            }
        }
    }

    fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if ranges.iter().any(|range| range.start > range.end || range.end > self.size) {
            return Err(unreadable(&self.at, "a column lies outside the file"));
        }
        let tail_start = self.size - self.tail.len() as u64;
        let mut wanted: Vec<_> = ranges.iter().filter(|range| range.start < tail_start && !range.is_empty()).collect();
        wanted.sort_by_key(|range| range.start);
        let mut joined = Vec::<Range<u64>>::new();
        for range in wanted {
            match joined.last_mut().filter(|last| range.start <= last.end + GAP && range.end - last.start <= JOINED) {
                Some(last) => last.end = last.end.max(range.end),
                None => joined.push(range.clone()),
            }
        }
        let mut parts = self.reader.ranges(&self.at, &joined)?;
        joined.push(tail_start..self.size);
        parts.push(self.tail.clone());
        let cut = |range: &Range<u64>| {
            let found =
                joined.iter().zip(&parts).find(|(whole, _)| whole.start <= range.start && range.end <= whole.end);
            let slice = |(whole, part): (&Range<u64>, &Bytes)| {
                part.slice((range.start - whole.start) as usize..(range.end - whole.start) as usize)
            };
            found.map(slice).unwrap_or_default()
        };
        Ok(ranges.iter().map(cut).collect())
    }
}

pub fn row_count(footer: &ParquetMetaData) -> Result<i64, &'static str> {
    let add = |sum: i64, group: &RowGroupMetaData| sum.checked_add(group.num_rows()).filter(|_| group.num_rows() >= 0);
    footer.row_groups().iter().try_fold(0, add).ok_or("its footer has no valid number of rows")
}

/// Types come from Parquet's own schema, as they do in the engines.
pub fn typed(footer: ParquetMetaData) -> parquet::errors::Result<ArrowReaderMetadata> {
    let (footer, options) = (Arc::new(footer), ArrowReaderOptions::new().with_skip_arrow_metadata(true));
    let plain = ArrowReaderMetadata::try_new(footer.clone(), options.clone())?;
    let leaves = plain.parquet_schema().columns();
    let mut is_int96 = leaves.iter().map(|leaf| leaf.physical_type() == PhysicalType::INT96);
    if !is_int96.clone().any(|is_int96| is_int96) {
        return Ok(plain);
    }
    let fields: Fields = plain.schema().fields().iter().map(|field| int96_as_micros(field, &mut is_int96)).collect();
    ArrowReaderMetadata::try_new(footer, options.with_schema(Arc::new(Schema::new(fields))))
}

/// As nanoseconds, which is the default, a date such as 9999-12-31 wraps around.
fn int96_as_micros(field: &FieldRef, is_int96: &mut impl Iterator<Item = bool>) -> FieldRef {
    let kind = match field.data_type() {
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| int96_as_micros(field, is_int96)).collect())
        }
        DataType::List(element) => DataType::List(int96_as_micros(element, is_int96)),
        DataType::Map(entries, sorted) => DataType::Map(int96_as_micros(entries, is_int96), *sorted),
        _ if is_int96.next() == Some(true) => DataType::Timestamp(TimeUnit::Microsecond, None),
        leaf => leaf.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(kind))
}

//! One column chunk: a dictionary page if it pays, and one data page.
use std::ops::Range;

use bytes::Bytes;
use lakereflex_core::Result;
use lakereflex_core::config::Compression;
use parquet::basic::{self, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use serde::{Deserialize, Serialize};

use super::bounds::Bounds;
use super::codec::Codec;
use super::levels::Frame;
use super::scalar::Encodable;
use super::{parquet_error, rle};
use crate::batch::{Rows, Strings};

/// All that a footer says of a chunk, but for its name and place in the file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChunkInfo {
    /// Within the pages that it was encoded with.
    pub range: Range<usize>,
    dictionary_size: usize,
    uncompressed_size: usize,
    levels: usize,
    nulls: usize,
    bounds: Bounds,
}

impl ChunkInfo {
    pub fn metadata(
        &self,
        column: ColumnDescPtr,
        compression: Compression,
        offset: usize,
    ) -> Result<ColumnChunkMetaData> {
        let has_dictionary = self.dictionary_size > 0;
        let encodings =
            [Encoding::PLAIN, Encoding::RLE].into_iter().chain(has_dictionary.then_some(Encoding::RLE_DICTIONARY));
        let statistics = self.bounds.statistics(column.physical_type(), self.nulls as u64);
        ColumnChunkMetaData::builder(column)
            .set_compression(match compression {
                Compression::Snappy => basic::Compression::SNAPPY,
                Compression::Zstd => basic::Compression::ZSTD(basic::ZstdLevel::default()),
            })
            .set_encodings(encodings.collect())
            .set_num_values(self.levels as i64)
            .set_total_compressed_size(self.range.len() as i64)
            .set_total_uncompressed_size(self.uncompressed_size as i64)
            .set_dictionary_page_offset(has_dictionary.then_some(offset as i64))
            .set_data_page_offset((offset + self.dictionary_size) as i64)
            .set_statistics(statistics)
            .build()
            .map_err(parquet_error)
    }
}

/// Appends chunks to `pages`. Its other buffers are kept for the next chunk.
pub struct Encoder {
    pub(super) pages: Vec<u8>,
    pub compression: Compression,
    codec: Codec,
    body: Vec<u8>,
    compressed: Vec<u8>,
    definitions: Vec<u8>,
    numbers: Vec<u16>,
}

impl Encoder {
    pub fn new(compression: Compression) -> Self {
        let codec = Codec::new(compression);
        Self {
            pages: vec![],
            compression,
            codec,
            body: vec![],
            compressed: vec![],
            definitions: vec![],
            numbers: vec![],
        }
    }

    pub(super) fn reserve(&mut self, text_size: usize) {
        self.pages.reserve(text_size / 2);
        self.compressed.clear();
        self.compressed.reserve(text_size / 2);
    }

    /// Encodes the `values` at `rows`. A map's keys have no `rows`.
    pub(super) fn chunk<V: Encodable>(&mut self, frame: &Frame, rows: Option<&Rows>, values: &V) -> Result<ChunkInfo> {
        match values.dictionary(&mut self.numbers) {
            Some(distinct) => self.with_dictionary(frame, rows, &distinct),
            None => {
                let mut info = self.begin(frame, values.count(), values.bounds());
                frame.write_levels(rows, &mut self.definitions, &mut self.body);
                let tail = values.write_plain(&mut self.body);
                self.write_data_page(&mut info, Encoding::PLAIN, tail)?;
                Ok(info)
            }
        }
    }

    /// One string at every position.
    pub(super) fn constant(&mut self, frame: &Frame, text: &str) -> Result<ChunkInfo> {
        self.numbers.clear();
        self.numbers.resize(frame.indexes.len(), 0);
        self.with_dictionary(frame, Some(&Rows::all(frame.indexes.len())), &Strings::from_iter([text]))
    }

    fn with_dictionary<V: Encodable>(&mut self, frame: &Frame, rows: Option<&Rows>, distinct: &V) -> Result<ChunkInfo> {
        let mut info = self.begin(frame, self.numbers.len(), distinct.bounds());
        let num_values = distinct.count() as u32;
        let tail = distinct.write_plain(&mut self.body);
        self.write_page(&mut info, tail, |buf| Page::DictionaryPage {
            buf,
            num_values,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        })?;
        info.dictionary_size = info.range.len();

        frame.write_levels(rows, &mut self.definitions, &mut self.body);
        let width = (num_values - 1).bit_width().max(1);
        self.body.push(width as u8);
        rle::write(&self.numbers, width, &mut self.body);
        self.write_data_page(&mut info, Encoding::RLE_DICTIONARY, &[])?;
        Ok(info)
    }

    fn begin(&self, frame: &Frame, values: usize, bounds: Bounds) -> ChunkInfo {
        let (start, levels) = (self.pages.len(), frame.definitions.len());
        ChunkInfo {
            range: start..start,
            dictionary_size: 0,
            uncompressed_size: 0,
            levels,
            nulls: levels - values,
            bounds,
        }
    }

    fn write_data_page(&mut self, info: &mut ChunkInfo, encoding: Encoding, tail: &[u8]) -> Result<()> {
        let (num_values, def_level_encoding, rep_level_encoding) = (info.levels as u32, Encoding::RLE, Encoding::RLE);
        self.write_page(info, tail, |buf| Page::DataPage {
            buf,
            num_values,
            encoding,
            def_level_encoding,
            rep_level_encoding,
            statistics: None,
        })
    }

    /// Writes `body`, which it empties, and then `tail`.
    fn write_page(&mut self, info: &mut ChunkInfo, tail: &[u8], page: impl FnOnce(Bytes) -> Page) -> Result<()> {
        self.codec.compress(&self.body, tail, &mut self.compressed)?;
        let compressed = Bytes::from(std::mem::take(&mut self.compressed));
        let mut sink = TrackedWrite::new(&mut self.pages);
        let page = CompressedPage::new(page(compressed.clone()), self.body.len() + tail.len());
        let written = SerializedPageWriter::new(&mut sink).write_page(page).map_err(parquet_error)?;
        sink.into_inner().map_err(parquet_error)?;
        // The page is gone, so this takes the buffer back without a copy.
        self.compressed = compressed.into();
        self.body.clear();
        info.range.end = self.pages.len();
        info.uncompressed_size += written.uncompressed_size;
        Ok(())
    }
}

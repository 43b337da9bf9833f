//! Groups a partition's pieces into row groups and files, and writes the footers.
use std::sync::Arc;

use bytes::Bytes;
use lakereflex_core::Result;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData};

use super::layout::{FileLayout, InFolder};
use super::parquet_error;
use super::row_group::{RowGroup, fit};
use crate::batch::Batch;
use crate::{Blob, Piece};

const MAGIC: &[u8] = b"PAR1";
const MAX_FILE_SIZE: usize = 512 << 20;
/// A footer is held in memory, here and in every reader.
const MAX_CHUNKS_PER_FILE: usize = 30_000;

/// The pieces of one row group.
pub struct Assembly(Vec<Piece>);

pub struct FilePlan {
    pub row_groups: Vec<Assembly>,
}

impl FilePlan {
    /// Pieces that are not sealed are merged until they stand for `row_group_text` bytes of input.
    pub fn split(pieces: Vec<Piece>, layout: &FileLayout, row_group_text: usize) -> Vec<Self> {
        let (mut row_groups, mut room) = (Vec::<Assembly>::new(), 0usize);
        for piece in pieces {
            let left = room.checked_sub(piece.text_size.max(1)).filter(|_| piece.pages.is_none());
            room =
                left.unwrap_or(if piece.pages.is_some() { 0 } else { row_group_text.saturating_sub(piece.text_size) });
            match row_groups.last_mut().filter(|_| left.is_some()) {
                Some(open) => open.0.push(piece),
                None => row_groups.push(Assembly(vec![piece])),
            }
        }
        let most_groups = (MAX_CHUNKS_PER_FILE / layout.schema.num_columns()).max(1);
        let (mut files, mut size) = (Vec::<Self>::new(), 0);
        for row_group in row_groups {
            let group_size = row_group.staged_size();
            match files
                .last_mut()
                .filter(|file| file.row_groups.len() < most_groups && size + group_size <= MAX_FILE_SIZE)
            {
                Some(file) => file.row_groups.push(row_group),
                None => {
                    files.push(Self { row_groups: vec![row_group] });
                    size = 0;
                }
            }
            size += group_size;
        }
        files
    }
}

impl Assembly {
    pub fn staged_size(&self) -> usize {
        self.0.iter().map(|piece| piece.batch.size() + piece.pages.as_ref().map_or(0, Blob::size)).sum()
    }

    /// `source` goes in every row's `_source`.
    pub fn encode(self, layout: &FileLayout, source: &str, in_folder: &[InFolder]) -> Result<RowGroup> {
        let (mut batch, mut pages) = (Batch::default(), Bytes::new());
        if let [only] = &self.0[..] {
            batch = only.load()?;
            pages = only.pages.as_ref().map(Blob::load).transpose()?.unwrap_or_default();
        } else {
            self.0.iter().try_for_each(|piece| piece.load().map(|more| batch.append(&more)))?;
        }
        fit(&batch, &pages, layout, source, in_folder)
    }
}

/// Learns where each row group lands as the file's bytes go by.
pub struct Footer {
    layout: Arc<FileLayout>,
    row_groups: Vec<RowGroupMetaData>,
    offset: usize,
}

impl Footer {
    pub fn new(layout: Arc<FileLayout>) -> Self {
        Self { layout, row_groups: Vec::new(), offset: MAGIC.len() }
    }

    /// Gives the file's next bytes.
    pub fn add(&mut self, row_group: RowGroup) -> Result<Vec<Bytes>> {
        let mut bytes = Vec::from_iter(self.row_groups.is_empty().then_some(Bytes::from_static(MAGIC)));
        let (start, mut columns) = (self.offset, Vec::new());
        for ((info, pages), column) in row_group.chunks.into_iter().zip(self.layout.schema.columns()) {
            columns.push(info.metadata(column.clone(), self.layout.compression, self.offset)?);
            self.offset += pages.len();
            bytes.push(pages);
        }
        let metadata = RowGroupMetaData::builder(self.layout.schema.clone())
            .set_num_rows(row_group.rows.into())
            .set_total_byte_size(columns.iter().map(|column| column.uncompressed_size()).sum())
            .set_column_metadata(columns)
            .set_ordinal(self.row_groups.len() as i16)
            .set_file_offset(start as i64);
        self.row_groups.push(metadata.build().map_err(parquet_error)?);
        Ok(bytes)
    }

    /// Gives the file's last bytes.
    pub fn finish(&mut self) -> Result<Bytes> {
        let rows = self.row_groups.iter().map(RowGroupMetaData::num_rows).sum();
        // Readers built on parquet-mr ignore string statistics unless they can parse this.
        let writer = concat!("lakereflex version ", env!("CARGO_PKG_VERSION"), " (build release)");
        let file = FileMetaData::new(1, rows, Some(writer.to_owned()), None, self.layout.schema.clone(), None);
        let mut bytes = Vec::new();
        let metadata = ParquetMetaData::new(file, std::mem::take(&mut self.row_groups));
        ParquetMetaDataWriter::new(&mut bytes, &metadata).finish().map_err(parquet_error)?;
        Ok(bytes.into())
    }
}

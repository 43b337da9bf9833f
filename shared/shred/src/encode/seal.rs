//! Encodes a batch's values before their columns are known, and decodes the few that turn out to need changing.
use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use lakereflex_core::Result;
use lakereflex_core::config::Compression;
use parquet::column::reader::ColumnReaderImpl;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::{ColumnDescriptor, ColumnPath, Type};

use super::chunk::{ChunkInfo, Encoder};
use super::levels::Frame;
use super::parquet_error;
use super::scalar::Scalars;
use crate::batch::{Batch, Leaf, Rows, Slot};

pub type Sealed = ChunkInfo;

impl Encoder {
    /// Swaps the batch's values for places in the pages that this gives. Lists, objects and exact texts stay.
    pub fn seal(&mut self, batch: &mut Batch, text_size: usize) -> Result<&[u8]> {
        self.pages.clear();
        // Memory counts only once it is touched, and growing by doubling would touch twice as much.
        self.reserve(text_size);
        self.seal_slot(&mut batch.root, &Frame::root(batch.rows))?;
        Ok(&self.pages)
    }

    fn seal_slot(&mut self, slot: &mut Slot, frame: &Frame) -> Result<()> {
        self.seal_leaf(&mut slot.strings, frame)?;
        self.seal_leaf(&mut slot.booleans, frame)?;
        // Together they will most likely be merged, which would mean encoding them twice.
        if slot.integers.is_none() || slot.doubles.is_none() {
            self.seal_leaf(&mut slot.integers, frame)?;
            self.seal_leaf(&mut slot.doubles, frame)?;
        }
        if let Some(list) = &mut slot.list {
            let inner = frame.of_items(&list.rows, &list.items, true);
            self.seal_slot(&mut list.items.values, &inner)?;
        }
        if let Some(object) = &mut slot.object {
            let inner = frame.of_fields(&object.rows);
            object.fields.iter_mut().try_for_each(|field| self.seal_slot(&mut field.slot, &inner))?;
            if let Some(entries) = &mut object.entries {
                let inner = frame.of_items(&object.rows, entries, false);
                self.seal_slot(&mut entries.values, &inner)?;
            }
        }
        Ok(())
    }

    fn seal_leaf<V: Scalars>(&mut self, leaf: &mut Option<Box<Leaf<V>>>, frame: &Frame) -> Result<()> {
        if let Some(leaf) = leaf {
            let sealed = self.chunk(frame, Some(&leaf.rows), &leaf.values)?;
            leaf.sealed = Some(Box::new(sealed));
            leaf.clear();
        }
        Ok(())
    }
}

/// What the leaves of a sealed batch point into.
pub struct SealedPages {
    pub bytes: Bytes,
    pub compression: Compression,
}

impl SealedPages {
    /// The leaf with its positions and values, decoded if it is sealed.
    pub fn unseal<'a, V: Scalars>(&self, leaf: &'a Leaf<V>, frame: &Frame) -> Result<Cow<'a, Leaf<V>>> {
        let Some(sealed) = &leaf.sealed else { return Ok(Cow::Borrowed(leaf)) };
        let physical = Type::primitive_type_builder("sealed", V::PHYSICAL).build().map_err(parquet_error)?;
        let (present, repeated) = (i16::from(frame.level) + 1, i16::from(frame.repetitions.max));
        let column = Arc::new(ColumnDescriptor::new(Arc::new(physical), present, repeated, ColumnPath::from("sealed")));
        let metadata = sealed.metadata(column.clone(), self.compression, sealed.range.start)?;
        let pages = SerializedPageReader::new(Arc::new(self.bytes.clone()), &metadata, frame.definitions.len(), None)
            .map_err(parquet_error)?;
        let (mut definitions, mut values) = (Vec::new(), Vec::new());
        ColumnReaderImpl::<V::Parquet>::new(column, Box::new(pages))
            .read_records(frame.definitions.len(), Some(&mut definitions), Some(&mut Vec::new()), &mut values)
            .map_err(parquet_error)?;
        let mut rows = Rows::default();
        for (position, &index) in frame.indexes.iter().enumerate() {
            if definitions[index as usize] == present {
                rows.push(position as u32);
            }
        }
        Ok(Cow::Owned(Leaf { rows, values: V::from_parquet(values), sealed: None }))
    }
}

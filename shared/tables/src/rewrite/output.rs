//! Fills one new file after another.
use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use lakereflex_core::config::Compression;
use lakereflex_core::store::body;
use lakereflex_core::{Location, Result};

use super::NewFile;
use crate::parquet_out::ParquetOut;
use crate::reader::Reader;

pub struct Output {
    pub reader: Reader,
    pub root: Location,
    pub compression: Compression,
    pub file_size: u64,
    pub next_path: Box<dyn Fn() -> String + Send>,
    /// With whether it has a NaN.
    pub open: Option<(ParquetOut, bool)>,
    pub done: Vec<NewFile>,
}

/// Parquet's bounds pass over NaN, which Spark sorts above every number.
fn has_nan(values: &dyn Array) -> bool {
    match values.data_type() {
        DataType::Float32 => values.as_primitive::<Float32Type>().values().iter().any(|value| value.is_nan()),
        DataType::Float64 => values.as_primitive::<Float64Type>().values().iter().any(|value| value.is_nan()),
        DataType::Struct(_) => values.as_struct().columns().iter().any(|inner| has_nan(inner)),
        _ => false,
    }
}

impl Output {
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let (out, has_any_nan) = match &mut self.open {
            _ if batch.num_rows() == 0 => return Ok(()),
            Some(open) => open,
            none => none.insert((ParquetOut::new(batch.schema(), self.compression)?, false)),
        };
        out.write(batch)?;
        *has_any_nan |= batch.columns().iter().any(|column| has_nan(column));
        if out.is_full(self.file_size)? { self.close() } else { Ok(()) }
    }

    pub fn close(&mut self) -> Result<()> {
        let Some((out, has_nan)) = self.open.take() else { return Ok(()) };
        let (written, path) = (out.finish()?, (self.next_path)());
        self.reader.wait(self.reader.store.upload(&self.root.join(&path), body(written.file)))?;
        self.done.push(NewFile::new(path, written.size, &written.footer, has_nan));
        Ok(())
    }
}

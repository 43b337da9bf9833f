//! Parquet back to the records that it was made from.
mod patch;
mod retype;
mod view;

use std::fmt::NumBuffer;

use arrow_array::RecordBatch;
use lakereflex_core::Result;
use lakereflex_schema::Column;
use patch::Patch;
pub use retype::retyped;
use view::Records;

use crate::InFolder;

/// The records of some of a table's rows, as JSON Lines.
pub fn record_lines(rows: RecordBatch, columns: &[Column], in_folder: &[InFolder]) -> Result<Vec<u8>> {
    let (from_folder, mut lines) = (in_folder.iter().map(folder_text).collect::<Vec<_>>(), Vec::new());
    let (count, records) = (rows.num_rows(), Records::new(&rows.into(), columns)?);
    for row in 0..count {
        let mut patch = Patch::default();
        records.rescued(row).for_each(|(pointer, text)| patch.insert(pointer, text));
        in_folder.iter().zip(&from_folder).for_each(|(field, text)| patch.insert_member_if_absent(&field.key, text));
        records.write(row, &patch, &mut lines);
        lines.push(b'\n');
    }
    Ok(lines)
}

fn folder_text(field: &InFolder) -> String {
    if field.is_string { serde_json::Value::from(field.value.as_str()).to_string() } else { field.value.clone() }
}

pub(crate) fn write_boolean(value: bool, out: &mut Vec<u8>) {
    out.extend_from_slice(if value { b"true" } else { b"false" });
}

pub(crate) fn write_integer(value: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(value.format_into(&mut NumBuffer::new()).as_bytes());
}

pub(crate) fn write_double(value: f64, out: &mut Vec<u8>) {
    match value {
        f64::INFINITY => out.extend_from_slice(b"Infinity"),
        f64::NEG_INFINITY => out.extend_from_slice(b"-Infinity"),
        _ => out.extend_from_slice(zmij::Buffer::new().format(value).as_bytes()),
    }
}

pub(crate) fn write_string(value: &str, out: &mut Vec<u8>) {
    // Writing a string to memory cannot fail.
    let _ = serde_json::to_writer(out, value);
}

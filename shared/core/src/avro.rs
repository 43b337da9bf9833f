//! Opens Avro files. The library has one rule for names and one limit for the whole process, so every job must come here.
use std::io::Read;

use apache_avro::validator::{RecordFieldNameValidator, set_record_field_name_validator};
use apache_avro::{Reader, Schema};

use crate::damage::contained;

/// A block is unpacked whole.
pub const MAX_BLOCK: usize = 128 << 20;

/// Java's Avro takes any letter in a name, and an Iceberg partition's fields are named after the table's columns.
struct AnyName;

impl RecordFieldNameValidator for AnyName {
    fn validate(&self, _: &str) -> apache_avro::AvroResult<()> {
        Ok(())
    }
}

/// Each can be set once only, and then stays.
fn set_up() {
    let _ = set_record_field_name_validator(Box::new(AnyName));
    apache_avro::util::max_allocation_bytes(MAX_BLOCK);
}

pub fn writer_schema(file: impl Read) -> Result<Schema, String> {
    set_up();
    contained(|| Reader::new(file).map(|reader| reader.writer_schema().clone()))?.map_err(|cause| cause.to_string())
}

pub fn parse_schema(text: &str) -> Result<Schema, String> {
    set_up();
    contained(|| Schema::parse_str(text))?.map_err(|cause| cause.to_string())
}

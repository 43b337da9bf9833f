//! Opens Avro files. The library checks field names by one rule for the whole process, so every job must come here.
use std::io::Read;

use apache_avro::validator::{RecordFieldNameValidator, set_record_field_name_validator};
use apache_avro::{AvroResult, Reader, Schema};

/// Java's Avro takes any letter in a name, and an Iceberg partition's fields are named after the table's columns.
struct AnyName;

impl RecordFieldNameValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

/// It can be set once only, and then stays.
fn take_any_name() {
    let _ = set_record_field_name_validator(Box::new(AnyName));
}

pub fn open<R: Read>(file: R) -> AvroResult<Reader<'static, R>> {
    take_any_name();
    Reader::new(file)
}

pub fn parse_schema(text: &str) -> AvroResult<Schema> {
    take_any_name();
    Schema::parse_str(text)
}

//! Parquet and ORC, whose schema is in their footer.
use std::cell::Cell;
use std::io::{self, Cursor};

use arrow::datatypes::{DataType, Fields};
use bytes::Bytes;
use lakereflex_core::Result;
use orc_rust::reader::ChunkReader;
use orc_rust::schema::{DataType as OrcType, NamedColumn};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::statistics::Statistics;

use super::object::{BLOCK, Object};
use crate::shape::{Format, Reading, Shape};
use lakereflex_schema::types::{Field, Type};

const MAX_FOOTER: u64 = 128 << 20;

/// What the last bytes of a file gave.
enum Footer {
    Read(Shape),
    /// This many are needed.
    Longer(u64),
    Damaged(String),
}

async fn from_footer(
    object: &mut Object<'_>,
    format: Format,
    mut length: u64,
    read: fn(&Bytes, u64) -> Footer,
) -> Result<Option<Shape>> {
    loop {
        let Some(tail) = object.tail(length).await? else { return Ok(None) };
        let cause = match read(&tail, object.size) {
            Footer::Read(shape) => return Ok(Some(shape)),
            Footer::Longer(needed) if needed > MAX_FOOTER => {
                format!("its footer is over the limit of {} MiB", MAX_FOOTER >> 20)
            }
            Footer::Longer(needed) if needed >= length => {
                length = needed + 1;
                continue;
            }
            Footer::Longer(_) => "it is cut short".to_owned(),
            Footer::Damaged(cause) => format!("its footer is missing or damaged: {cause}"),
        };
        return Ok(Some(Shape::refused(format, cause)));
    }
}

pub async fn parquet(object: &mut Object<'_>, first_read: u64) -> Result<Option<Shape>> {
    from_footer(object, Format::Parquet, first_read, |tail, size| {
        let mut reader = ParquetMetaDataReader::new();
        match reader.try_parse_sized(tail, size).and_then(|()| parquet_fields(&reader.finish()?)) {
            Ok(fields) => Footer::Read(Shape::new(Format::Parquet, Reading::Parquet, fields)),
            Err(ParquetError::NeedMoreData(needed)) => Footer::Longer(needed as u64),
            Err(cause) => Footer::Damaged(cause.to_string()),
        }
    })
    .await
}

fn parquet_fields(footer: &ParquetMetaData) -> parquet::errors::Result<Vec<Field>> {
    let schema = parquet_to_arrow_schema(footer.file_metadata().schema_descr(), None)?;
    Ok(Leaves { footer, next: 0 }.fields(schema.fields()))
}

/// Goes through a file's leaf columns in order.
struct Leaves<'a> {
    footer: &'a ParquetMetaData,
    next: usize,
}

impl Leaves<'_> {
    fn fields(&mut self, fields: &Fields) -> Vec<Field> {
        fields.iter().map(|field| Field::new(field.name(), self.kind(field.data_type()))).collect()
    }

    fn kind(&mut self, held: &DataType) -> Type {
        match held {
            DataType::Struct(fields) => Type::Struct(self.fields(fields)),
            DataType::List(element) => Type::List(self.kind(element.data_type()).into()),
            DataType::Map(entries, _) => match self.kind(entries.data_type()).children()[..] {
                [key, value] => Type::Map(key.clone().into(), value.clone().into()),
                _ => Type::Unreadable("a map with no values".to_owned()),
            },
            leaf => {
                self.next += 1;
                self.leaf(leaf)
            }
        }
    }

    fn leaf(&self, held: &DataType) -> Type {
        Type::leaf(match held {
            DataType::Null => return Type::Unknown,
            DataType::Boolean => "boolean",
            DataType::Int8 => "tinyint",
            DataType::Int16 | DataType::UInt8 => "smallint",
            DataType::Int32 | DataType::UInt16 => "int",
            DataType::Int64 => "bigint",
            DataType::UInt32 if self.fits_signed() => "int",
            DataType::UInt64 if self.fits_signed() => "bigint",
            DataType::Float32 => "float",
            DataType::Float64 => "double",
            DataType::Utf8 => "string",
            DataType::Binary | DataType::FixedSizeBinary(_) => "binary",
            DataType::Date32 => "date",
            DataType::Timestamp(..) => "timestamp",
            DataType::Decimal128(precision, scale) | DataType::Decimal256(precision @ ..=38, scale) => {
                return Type::Leaf(format!("decimal({precision},{scale})"));
            }
            other => return Type::Unreadable(other.to_string().to_lowercase()),
        })
    }

    /// Engines read an unsigned column as signed, which is right only if no value has its top bit set.
    fn fits_signed(&self) -> bool {
        self.footer.row_groups().iter().all(|group| {
            match group.columns().get(self.next - 1).and_then(|chunk| chunk.statistics()) {
                Some(Statistics::Int32(bounds)) => {
                    bounds.min_opt().into_iter().chain(bounds.max_opt()).all(|bound| *bound >= 0)
                }
                Some(Statistics::Int64(bounds)) => {
                    bounds.min_opt().into_iter().chain(bounds.max_opt()).all(|bound| *bound >= 0)
                }
                _ => group.num_rows() == 0,
            }
        })
    }
}

/// A file of which only the end is at hand.
struct Tail<'a> {
    bytes: &'a Bytes,
    size: u64,
    /// How much of the end a read asked for in vain.
    needed: Cell<Option<u64>>,
}

impl ChunkReader for Tail<'_> {
    type T = Cursor<Bytes>;

    fn len(&self) -> u64 {
        self.size
    }

    fn get_read(&self, offset: u64) -> io::Result<Self::T> {
        let from_end = self.size.checked_sub(offset).ok_or(io::ErrorKind::UnexpectedEof)?;
        let start = self.bytes.len().checked_sub(from_end as usize).ok_or(io::ErrorKind::UnexpectedEof);
        self.needed.set(start.is_err().then_some(from_end));
        Ok(Cursor::new(self.bytes.slice(start?..)))
    }

    /// The library's own would first allocate whatever length the file claims.
    fn get_bytes(&self, offset: u64, length: u64) -> io::Result<Bytes> {
        let rest = self.get_read(offset)?.into_inner();
        (length <= rest.len() as u64).then(|| rest.slice(..length as usize)).ok_or(io::ErrorKind::UnexpectedEof.into())
    }
}

pub async fn orc(object: &mut Object<'_>) -> Result<Option<Shape>> {
    from_footer(object, Format::Orc, BLOCK, |bytes, size| {
        let mut tail = Tail { bytes, size, needed: Cell::new(None) };
        match (orc_rust::reader::metadata::read_metadata(&mut tail), tail.needed.get()) {
            (Ok(footer), _) => {
                Footer::Read(Shape::new(Format::Orc, Reading::Orc, orc_fields(footer.root_data_type().children())))
            }
            (_, Some(needed)) => Footer::Longer(needed),
            (Err(cause), None) => Footer::Damaged(cause.to_string()),
        }
    })
    .await
}

fn orc_fields(columns: &[NamedColumn]) -> Vec<Field> {
    columns.iter().map(|column| Field::new(column.name(), orc_kind(column.data_type()))).collect()
}

fn orc_kind(held: &OrcType) -> Type {
    Type::leaf(match held {
        OrcType::Boolean { .. } => "boolean",
        OrcType::Byte { .. } => "tinyint",
        OrcType::Short { .. } => "smallint",
        OrcType::Int { .. } => "int",
        OrcType::Long { .. } => "bigint",
        OrcType::Float { .. } => "float",
        OrcType::Double { .. } => "double",
        OrcType::String { .. } | OrcType::Varchar { .. } | OrcType::Char { .. } => "string",
        OrcType::Binary { .. } => "binary",
        OrcType::Date { .. } => "date",
        OrcType::Timestamp { .. } => "timestamp",
        // Hive 0.11 stored none, and meant these.
        OrcType::Decimal { precision: 0, .. } => "decimal(38,18)",
        OrcType::Decimal { precision, scale, .. } => return Type::Leaf(format!("decimal({precision},{scale})")),
        OrcType::Struct { children, .. } => return Type::Struct(orc_fields(children)),
        OrcType::List { child, .. } => return Type::List(orc_kind(child).into()),
        OrcType::Map { key, value, .. } => return Type::Map(orc_kind(key).into(), orc_kind(value).into()),
        OrcType::TimestampWithLocalTimezone { .. } => {
            return Type::Unreadable("a timestamp with local time zone".to_owned());
        }
        OrcType::Union { .. } => return Type::Unreadable("a union".to_owned()),
    })
}

//! Parquet and ORC, whose schema is in their footer.
use arrow::datatypes::{DataType, Fields};
use bytes::Bytes;
use lakereflex_core::Result;
use lakereflex_core::damage::{check_parquet_footer, contained};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::statistics::Statistics;

use super::object::{BLOCK, Object};
use crate::shape::{Format, Reading, Shape};
use lakereflex_schema::types::{Field, Type};

const MAX_FOOTER: u64 = 128 << 20;

/// What the last bytes of a file gave.
pub enum Footer {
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
        let read = || reader.try_parse_sized(tail, size).and_then(|()| parquet_fields(&reader.finish()?));
        match check_parquet_footer(tail).and_then(|()| Ok(contained(read)?)) {
            Ok(Ok(fields)) => Footer::Read(Shape::new(Format::Parquet, Reading::Parquet, fields)),
            Ok(Err(ParquetError::NeedMoreData(needed))) => Footer::Longer(needed as u64),
            Ok(Err(cause)) => Footer::Damaged(cause.to_string()),
            Err(cause) => Footer::Damaged(cause),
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

pub async fn orc(object: &mut Object<'_>) -> Result<Option<Shape>> {
    from_footer(object, Format::Orc, BLOCK, super::orc::footer).await
}

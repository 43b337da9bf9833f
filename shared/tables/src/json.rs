//! Rows as JSON Lines. Arrow's writer does all but the values that it would lose or refuse.
use std::sync::Arc;

use arrow::array::{Array, AsArray, PrimitiveArray, RecordBatch};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, FieldRef, Float32Type, Float64Type, TimeUnit, TimestampMicrosecondType,
};
use arrow::error::ArrowError;
use arrow::json::writer::{
    Encoder, EncoderFactory, EncoderOptions, LineDelimited, NullableEncoder, WriterBuilder, make_encoder,
};
use arrow::temporal_conversions::as_datetime;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

pub fn lines(batch: &RecordBatch) -> Result<Vec<u8>, ArrowError> {
    let builder = WriterBuilder::new().with_explicit_nulls(true).with_encoder_factory(Arc::new(Encoders));
    let mut writer = builder.build::<_, LineDelimited>(Vec::new());
    writer.write(batch)?;
    Ok(writer.into_inner())
}

struct With<F>(F);

impl<F: FnMut(usize, &mut Vec<u8>)> Encoder for With<F> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        self.0(row, out);
    }
}

fn boxed<'a>(encode: impl FnMut(usize, &mut Vec<u8>) + 'a) -> Box<dyn Encoder + 'a> {
    Box::new(With(encode))
}

fn write(value: impl Serialize, out: &mut Vec<u8>) {
    // A number or a string always goes into a `Vec`.
    let _ = serde_json::to_writer(out, &value);
}

fn write_float(value: impl Serialize + Copy + Into<f64>, out: &mut Vec<u8>) {
    match value.into() {
        f64::INFINITY => write("Infinity", out),
        f64::NEG_INFINITY => write("-Infinity", out),
        wide if wide.is_nan() => write("NaN", out),
        _ => write(value, out),
    }
}

#[derive(Debug)]
struct Encoders;

impl EncoderFactory for Encoders {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        options: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder = match array.data_type() {
            DataType::Float32 => {
                let values = array.as_primitive::<Float32Type>();
                boxed(move |row, out| write_float(values.value(row), out))
            }
            DataType::Float64 => {
                let values = array.as_primitive::<Float64Type>();
                boxed(move |row, out| write_float(values.value(row), out))
            }
            DataType::Binary => {
                let values = array.as_binary::<i32>();
                boxed(move |row, out| write(BASE64_STANDARD.encode(values.value(row)), out))
            }
            DataType::Date32 => return check_in_calendar(field, array.as_primitive::<Date32Type>()),
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                return check_in_calendar(field, array.as_primitive::<TimestampMicrosecondType>());
            }
            DataType::Map(..) => map_encoder(field, array, options)?,
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, array.nulls().cloned())))
    }
}

/// Arrow would print its error in the value's place.
fn check_in_calendar<'a, T>(
    field: &FieldRef,
    times: &PrimitiveArray<T>,
) -> Result<Option<NullableEncoder<'a>>, ArrowError>
where
    T: ArrowPrimitiveType<Native: Into<i64>>,
{
    match times.iter().flatten().all(|time| as_datetime::<T>(time.into()).is_some()) {
        true => Ok(None),
        false => Err(ArrowError::JsonError(format!("`{}` has a time that is over 260,000 years away", field.name()))),
    }
}

/// A key that is not a string stands as its JSON text.
fn map_encoder<'a>(
    field: &'a FieldRef,
    array: &'a dyn Array,
    options: &'a EncoderOptions,
) -> Result<Box<dyn Encoder + 'a>, ArrowError> {
    let map = array.as_map();
    let (mut keys, mut values) =
        (make_encoder(field, map.keys(), options)?, make_encoder(field, map.values(), options)?);
    Ok(boxed(move |row, out| {
        let entries = map.value_offsets()[row] as usize..map.value_offsets()[row + 1] as usize;
        out.push(b'{');
        for entry in entries.clone() {
            out.extend((entry > entries.start).then_some(b','));
            let start = out.len();
            keys.encode(entry, out);
            if out.get(start) != Some(&b'"') {
                let text = out.split_off(start);
                write(String::from_utf8_lossy(&text), out);
            }
            out.push(b':');
            if values.is_null(entry) { out.extend(b"null") } else { values.encode(entry, out) }
        }
        out.push(b'}');
    }))
}

//! A file's statistics as Delta's log has them, from its Parquet footer.
use std::cmp::Ordering;

use arrow::temporal_conversions::{date32_to_datetime, timestamp_ms_to_datetime};
use parquet::basic::{LogicalType, TimeUnit};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescriptor;
use serde_json::{Value, json};

/// Delta's default. Each costs every reader of the log.
const COLUMNS: usize = 32;

#[derive(PartialEq, PartialOrd)]
enum Bound<'a> {
    Integer(i64),
    Float(f64),
    Text(&'a str),
}

fn bounds(chunk: &Statistics) -> Option<[Bound<'_>; 2]> {
    Some(match chunk {
        Statistics::Int32(own) => [own.min_opt()?, own.max_opt()?].map(|value| Bound::Integer((*value).into())),
        Statistics::Int64(own) => [own.min_opt()?, own.max_opt()?].map(|value| Bound::Integer(*value)),
        Statistics::Float(own) => [own.min_opt()?, own.max_opt()?].map(|value| Bound::Float((*value).into())),
        Statistics::Double(own) => [own.min_opt()?, own.max_opt()?].map(|value| Bound::Float(*value)),
        Statistics::ByteArray(own) => [own.min_opt()?.as_utf8().ok()?, own.max_opt()?.as_utf8().ok()?].map(Bound::Text),
        _ => return None,
    })
}

/// The log has milliseconds, so a greatest time is rounded up.
fn as_logged(column: &ColumnDescriptor, bound: &Bound, is_max: bool) -> Option<Value> {
    let in_calendar = |text: String| (!text.starts_with(['+', '-'])).then_some(Value::from(text));
    match (column.logical_type_ref(), bound) {
        (None | Some(LogicalType::Integer { .. }), Bound::Integer(value)) => Some(json!(value)),
        (None, Bound::Float(value)) => value.is_finite().then(|| json!(value)),
        (Some(LogicalType::String), Bound::Text(text)) => Some(json!(text)),
        (Some(LogicalType::Date), Bound::Integer(days)) => {
            in_calendar(date32_to_datetime((*days).try_into().ok()?)?.date().to_string())
        }
        (Some(LogicalType::Timestamp(kind)), Bound::Integer(micros)) if kind.unit == TimeUnit::MICROS => {
            let time = timestamp_ms_to_datetime(micros.checked_add(if is_max { 999 } else { 0 })?.div_euclid(1000))?;
            let zone = if kind.is_adjusted_to_u_t_c { "Z" } else { "" };
            in_calendar(format!("{}{zone}", time.format("%Y-%m-%dT%H:%M:%S%.3f")))
        }
        _ => None,
    }
}

fn set(section: &mut Value, column: &ColumnDescriptor, value: Value) {
    *column.path().parts().iter().fold(section, |outer, name| &mut outer[name]) = value;
}

/// With `has_nan`, floating-point columns get no bounds.
pub fn of(footer: &ParquetMetaData, has_nan: bool) -> Value {
    let (mut least, mut greatest, mut nulls) = (json!({}), json!({}), json!({}));
    let columns = footer.file_metadata().schema_descr().columns().iter().enumerate();
    for (index, column) in columns.filter(|(_, column)| column.max_rep_level() == 0).take(COLUMNS) {
        let chunks =
            || footer.row_groups().iter().map(|group| (group.num_rows() as u64, group.column(index).statistics()));
        if let Some(count) = chunks().map(|(_, chunk)| chunk?.null_count_opt()).sum::<Option<u64>>() {
            set(&mut nulls, column, count.into());
        }
        let with_values = chunks().filter(|(rows, chunk)| chunk.and_then(Statistics::null_count_opt) != Some(*rows));
        let Some(all) = with_values.map(|(_, chunk)| bounds(chunk?)).collect::<Option<Vec<_>>>() else { continue };
        let order = |a: &&Bound, b: &&Bound| a.partial_cmp(b).unwrap_or(Ordering::Equal);
        let ends = all.iter().flatten().min_by(order).zip(all.iter().flatten().max_by(order));
        let ends = ends.filter(|(min, _)| !(has_nan && matches!(min, Bound::Float(_))));
        if let Some((min, max)) =
            ends.and_then(|(min, max)| as_logged(column, min, false).zip(as_logged(column, max, true)))
        {
            set(&mut least, column, min);
            set(&mut greatest, column, max);
        }
    }
    json!({"numRecords": footer.file_metadata().num_rows(), "minValues": least, "maxValues": greatest, "nullCount": nulls})
}

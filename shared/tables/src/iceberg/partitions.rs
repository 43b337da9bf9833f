//! Which of Iceberg's partition fields become the catalog's keys, and the values that files have for them.
use arrow::datatypes::{Decimal128Type, DecimalType};
use arrow::temporal_conversions::{
    date32_to_datetime, time64us_to_time, timestamp_ns_to_datetime, timestamp_us_to_datetime,
};
use lakereflex_core::{Error, Result};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Version;
use super::avro::Datum;
use super::manifests::Manifest;
use super::metadata::{Metadata, Spec, SpecField};
use crate::Values;
use crate::conform::TIME_OF_DAY;
use crate::schema::{Field, Type};

/// One of Iceberg's partitions: a spec with values. Several may share a partition of the catalog.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    /// The same for two files just if a delete file in one's partition is in the other's.
    pub scope: String,
    /// By field id, the columns that have one value in the whole partition.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub identities: Vec<(i64, Option<String>)>,
}

impl Place {
    /// `None` if its spec lacks a key.
    pub fn values(&self, keys: &[Field]) -> Option<Values> {
        let value = |key: &Field| Some(self.identities.iter().find(|(id, _)| Some(*id) == key.id)?.1.clone());
        keys.iter().map(value).collect()
    }
}

/// Why a key would give wrong rows. As a plain column it gives the right ones.
fn obstacle(column: &Field, metadata: &Metadata, manifests: &[Manifest]) -> Result<Option<&'static str>> {
    match column.kind {
        Type::Instant | Type::LocalTime | Type::NanoInstant | Type::NanoLocalTime => {
            return Ok(Some("engines cut a timestamp key to the millisecond"));
        }
        Type::Binary | Type::Other(_) => return Ok(Some("engines take no key of its type")),
        _ => {}
    }
    for manifest in manifests.iter().filter(|manifest| !manifest.is_of_deletes) {
        match metadata.spec(manifest.spec)?.fields.iter().position(|field| field.identity() == column.id) {
            None => return Ok(Some("some files were written under a partition spec without it")),
            Some(position) if column.kind == Type::String && manifest.has_empty_value.contains(&position) => {
                return Ok(Some("it has an empty value, which engines would read as null"));
            }
            Some(_) => {}
        }
    }
    Ok(None)
}

/// The keys, and a remark on each identity partition that is none.
pub fn keys(columns: &[Field], metadata: &Metadata, manifests: &[Manifest]) -> Result<(Vec<Field>, Vec<String>)> {
    let (mut keys, mut remarks) = (Vec::new(), Vec::new());
    for id in metadata.spec(metadata.document.default_spec_id)?.fields.iter().filter_map(SpecField::identity) {
        let Some(column) = columns.iter().find(|column| column.id == Some(id) && !keys.contains(*column)) else {
            continue;
        };
        let is_last = keys.len() + 1 == columns.len();
        match obstacle(column, metadata, manifests)?.or(is_last.then_some("a table needs a column that is not")) {
            Some(why) => remarks.push(format!("`{}` is not a partition key, since {why}", column.name)),
            None => keys.push(column.clone()),
        }
    }
    Ok((keys, remarks))
}

/// Reads the partition values of one spec.
pub struct Places<'a> {
    spec: &'a Spec,
    /// For each field whose values are of its column's type, that type.
    kinds: Vec<Option<Type>>,
}

impl<'a> Places<'a> {
    pub fn new(version: &'a Version, spec: i64) -> Result<Self> {
        let spec = version.metadata.spec(spec)?;
        let kind = |field: &SpecField| {
            let keeps_type = field.identity().is_some() || field.transform.starts_with("truncate");
            let Some(id) = field.source_id.filter(|_| keeps_type) else { return Ok(None) };
            Ok(version.column(id)?.and_then(|column| Some(crate::schema::by_id(&[column], id)?.kind.clone())))
        };
        Ok(Self { spec, kinds: spec.fields.iter().map(kind).collect::<Result<_>>()? })
    }

    pub fn is_unpartitioned(&self) -> bool {
        self.spec.fields.iter().all(|field| field.transform == "void")
    }

    pub fn place(&self, tuple: &[Datum]) -> Result<Place> {
        let id = self.spec.spec_id;
        if tuple.len() != self.kinds.len() {
            return Err(Error::bad_data(format!("a file's partition does not have the fields of the spec {id}")));
        }
        let (mut scope, mut identities) = (vec![Some(id.to_string())], Vec::new());
        for ((field, kind), datum) in self.spec.fields.iter().zip(&self.kinds).zip(tuple) {
            let value = match (kind, datum) {
                (_, Datum::Null) => None,
                (None | Some(Type::Other(_)), _) => Some(format!("{datum:?}")),
                (Some(kind), _) => Some(text(kind, datum).ok_or_else(|| {
                    Error::bad_data(format!("a file's partition has {datum:?} for a column of {}", kind.hive()))
                })?),
            };
            identities.extend(field.identity().filter(|_| kind.is_some()).map(|id| (id, value.clone())));
            scope.push(value);
        }
        Ok(Place { scope: serde_json::to_string(&scope).map_err(Error::other)?, identities })
    }
}

/// As the column's type spells it now, though the file may be from before a promotion.
fn text(kind: &Type, datum: &Datum) -> Option<String> {
    Some(match (kind, datum) {
        (Type::Boolean, Datum::Boolean(value)) => value.to_string(),
        (Type::Int | Type::Long, Datum::Integer(value)) => value.to_string(),
        (Type::Float, Datum::Float(value)) => format!("{:?}", *value as f32).replace("inf", "Infinity"),
        (Type::Double, Datum::Float(value)) => format!("{value:?}").replace("inf", "Infinity"),
        (Type::Date, Datum::Integer(days)) => date32_to_datetime((*days).try_into().ok()?)?.date().to_string(),
        (Type::TimeOfDay, Datum::Integer(micros)) => time64us_to_time(*micros)?.format(TIME_OF_DAY).to_string(),
        (Type::Instant | Type::LocalTime, Datum::Integer(micros)) => timestamp_us_to_datetime(*micros)?.to_string(),
        (Type::NanoInstant | Type::NanoLocalTime, Datum::Integer(nanos)) => {
            timestamp_ns_to_datetime(*nanos)?.to_string()
        }
        (Type::Decimal(precision, scale), Datum::Bytes(bytes)) if (1..=16).contains(&bytes.len()) => {
            let sign = i128::from(bytes[0] as i8 >> 7);
            let value = bytes.iter().fold(sign, |value, byte| value << 8 | i128::from(*byte));
            Decimal128Type::format_decimal(value, *precision, *scale as i8)
        }
        (Type::Uuid, Datum::Bytes(bytes)) => {
            Uuid::from_slice(bytes).or_else(|_| Uuid::try_parse_ascii(bytes)).ok()?.to_string()
        }
        (Type::Binary, Datum::Bytes(bytes)) => hex::encode(bytes),
        (Type::String, _) => datum.text()?.to_owned(),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_spelled_as_its_column_is_now() {
        let unique = "f79c3e09-677c-4bbd-a479-3f349cb785e7";
        for (kind, datum, expected) in [
            (Type::Uuid, Datum::Bytes(hex::decode(unique.replace('-', "")).unwrap()), unique),
            (Type::Uuid, Datum::Bytes(unique.to_uppercase().into()), unique),
            (Type::Decimal(5, 2), Datum::Bytes(vec![0xff, 0x6a]), "-1.50"),
            (Type::Decimal(20, 2), Datum::Bytes([[0xff; 8].as_slice(), &[0x6a]].concat()), "-1.50"),
            (Type::Decimal(5, 2), Datum::Bytes(vec![0, 0x96]), "1.50"),
            (Type::Float, Datum::Float(0.1_f32.into()), "0.1"),
            (Type::Double, Datum::Float(0.1_f32.into()), "0.10000000149011612"),
            (Type::Double, Datum::Float(f64::NEG_INFINITY), "-Infinity"),
            (Type::Date, Datum::Integer(-1), "1969-12-31"),
        ] {
            assert_eq!(text(&kind, &datum).as_deref(), Some(expected));
        }
        assert_eq!(text(&Type::Long, &Datum::Bytes(vec![1])), None);
    }
}

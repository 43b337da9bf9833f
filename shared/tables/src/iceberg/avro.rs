//! Reads Avro files into our own types, whatever their writers named the records and made optional.
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::marker::PhantomData;

use apache_avro::error::Details;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::Name;
use apache_avro::types::Value;
use apache_avro::{Codec, Schema};
use lakereflex_core::avro::{MAX_BLOCK, parse_schema};
use serde::de::value::StrDeserializer;
use serde::de::{DeserializeOwned, DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};

/// A manifest has one for each column or row group.
const MAX_ELEMENTS: usize = 200_000;
const MAX_RECORDS: usize = 1_000_000;
const MAX_UNPACKED: usize = 512 << 20;
const MARKER: usize = 16;

type Failure = Box<dyn std::error::Error>;

/// A value of a primitive type, or null. Text is bytes.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Datum {
    #[default]
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Bytes(Vec<u8>),
    /// An array or a record, which is passed over.
    Nested,
}

impl Datum {
    pub fn integer(&self) -> Option<i64> {
        if let Self::Integer(value) = self { Some(*value) } else { None }
    }

    /// Some writers give empty bytes for none.
    pub fn has_bytes(&self) -> bool {
        matches!(self, Self::Bytes(bytes) if !bytes.is_empty())
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Bytes(bytes) = self { str::from_utf8(bytes).ok() } else { None }
    }
}

struct AnyDatum;

impl<'de> Visitor<'de> for AnyDatum {
    type Value = Datum;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E>(self) -> Result<Datum, E> {
        Ok(Datum::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Datum, E> {
        Ok(Datum::Boolean(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Datum, E> {
        Ok(Datum::Integer(value))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Datum, E> {
        Ok(Datum::Float(value))
    }

    fn visit_str<E>(self, value: &str) -> Result<Datum, E> {
        Ok(Datum::Bytes(value.into()))
    }

    fn visit_string<E>(self, value: String) -> Result<Datum, E> {
        Ok(Datum::Bytes(value.into()))
    }

    fn visit_byte_buf<E>(self, value: Vec<u8>) -> Result<Datum, E> {
        Ok(Datum::Bytes(value))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Datum, A::Error> {
        for _ in 0..=MAX_ELEMENTS {
            if elements.next_element::<Datum>()?.is_none() {
                return Ok(Datum::Nested);
            }
        }
        Err(Error::custom(format!("it has an array of over {MAX_ELEMENTS} elements")))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Datum, A::Error> {
        while fields.next_entry_seed(Among(&[]), PhantomData::<Datum>)?.is_some() {}
        Ok(Datum::Nested)
    }
}

impl<'de> Deserialize<'de> for Datum {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyDatum)
    }
}

/// Reads a field's name, and gives it if it is one of these.
struct Among(&'static [&'static str]);

impl Visitor<'_> for Among {
    type Value = Option<&'static str>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a field's name")
    }

    fn visit_str<E>(self, name: &str) -> Result<Self::Value, E> {
        Ok(self.0.iter().copied().find(|known| *known == name))
    }
}

impl<'de> DeserializeSeed<'de> for Among {
    type Value = Option<&'static str>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_identifier(self)
    }
}

/// The fields of a record that a struct knows. The library cannot skip a nested record in serde's own way.
struct Known<A>(A, &'static [&'static str]);

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Known<A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, A::Error> {
        while let Some(name) = self.0.next_key_seed(Among(self.1))? {
            match name {
                Some(name) => return seed.deserialize(StrDeserializer::new(name)).map(Some),
                None => drop(self.0.next_value::<Datum>()?),
            }
        }
        Ok(None)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.0.next_value_seed(seed)
    }
}

impl<'de, A: MapAccess<'de>> Deserializer<'de> for Known<A> {
    type Error = A::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, A::Error> {
        visitor.visit_map(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, A::Error> {
        visitor.visit_map(Known(self.0, fields))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

/// A struct from a record of any name. The library would want that of the struct.
pub struct Record<T>(pub T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Record<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Fields<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for Fields<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a record")
            }

            fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<T, A::Error> {
                T::deserialize(Known(fields, &[]))
            }
        }
        deserializer.deserialize_any(Fields(PhantomData)).map(Self)
    }
}

/// The values of a record, in order.
pub struct Tuple(pub Vec<Datum>);

impl<'de> Deserialize<'de> for Tuple {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Values;
        impl<'de> Visitor<'de> for Values {
            type Value = Tuple;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a record of primitive values")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Tuple, A::Error> {
                let values = std::iter::from_fn(|| fields.next_entry_seed(Among(&[]), PhantomData).transpose());
                values.map(|entry| Ok(entry?.1)).collect::<Result<_, _>>().map(Tuple)
            }
        }
        deserializer.deserialize_any(Values)
    }
}

/// Reads past the header, up to its marker.
fn header(file: &mut &[u8]) -> Result<HashMap<String, String>, Failure> {
    *file = file.strip_prefix(b"Obj\x01").ok_or("it is not Avro")?;
    let schema = parse_schema(r#"{"type":"map","values":"bytes"}"#)?;
    let Value::Map(entries) = GenericDatumReader::builder(&schema).build()?.read_value(file)? else {
        return Ok([].into());
    };
    let text = |(key, value)| match value {
        Value::Bytes(bytes) => Some((key, String::from_utf8_lossy(&bytes).into_owned())),
        _ => None,
    };
    Ok(entries.into_iter().filter_map(text).collect())
}

pub fn header_text(mut file: &[u8], key: &str) -> Result<Option<String>, Failure> {
    Ok(header(&mut file)?.remove(key))
}

/// Whether its values take no bytes. Those must not repeat, or a small file could claim any number of them.
fn is_void<'a>(schema: &'a Schema, void: &mut HashSet<&'a Name>) -> Result<bool, Failure> {
    let repeats = || Err("it repeats a type whose values take no bytes".into());
    let (name, is_it) = match schema {
        Schema::Null => return Ok(true),
        Schema::Ref { name } if void.contains(name) => return repeats(),
        Schema::Array(array) if is_void(&array.items, void)? => return repeats(),
        Schema::Map(map) => return is_void(&map.types, void).map(|_| false),
        Schema::Union(union) => {
            return union.variants().iter().try_fold(false, |_, one| is_void(one, void).map(|_| false));
        }
        Schema::Fixed(fixed) => (&fixed.name, fixed.size == 0),
        Schema::Record(record) => {
            let each = record.fields.iter().map(|field| is_void(&field.schema, void));
            (&record.name, !each.collect::<Result<Vec<_>, _>>()?.contains(&false))
        }
        _ => return Ok(false),
    };
    void.extend(is_it.then_some(name));
    Ok(is_it)
}

/// The library's own reader takes an empty block for the end, and does not tell how much it has unpacked.
pub fn records<T: DeserializeOwned>(mut file: &[u8]) -> Result<Vec<T>, Failure> {
    let (header, cut) = (header(&mut file)?, "it is cut short");
    let schema = parse_schema(header.get("avro.schema").ok_or("it has no schema")?)?;
    is_void(&schema, &mut HashSet::new())?;
    let codec = header.get("avro.codec").map_or("null", String::as_str);
    let codec: Codec = codec.parse().map_err(|_| format!("its codec `{codec}` is not supported"))?;
    let (reader, long) =
        (GenericDatumReader::builder(&schema).build()?, GenericDatumReader::builder(&Schema::Long).build()?);
    let (marker, mut records, mut unpacked) = (file.split_off(..MARKER).ok_or(cut)?, Vec::new(), 0);
    while !file.is_empty() {
        let mut number = || long.read_deser::<i64>(&mut file).ok().and_then(|n| usize::try_from(n).ok()).ok_or(cut);
        let (count, length) = (number()?, number()?);
        let mut block = file.split_off(..length).ok_or(cut)?.to_vec();
        if file.split_off(..MARKER).ok_or(cut)? != marker {
            return Err("a block does not end in its marker".into());
        }
        codec.decompress(&mut block).map_err(|cause| match cause.details() {
            Details::MemoryAllocation { .. } => format!("it has a block over the limit of {} MiB", MAX_BLOCK >> 20),
            _ => cause.to_string(),
        })?;
        unpacked += block.len();
        if unpacked > MAX_UNPACKED || count > MAX_RECORDS - records.len() {
            return Err(format!("it is over the limit of {MAX_RECORDS} entries or {} MiB", MAX_UNPACKED >> 20).into());
        }
        let mut rest = &block[..];
        for _ in 0..count {
            records.push(reader.read_deser::<Record<T>>(&mut rest)?.0);
        }
        if !rest.is_empty() {
            return Err("a block holds more than its records".into());
        }
    }
    Ok(records)
}

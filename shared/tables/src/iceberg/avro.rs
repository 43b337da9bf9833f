//! Reads Avro files into our own types, whatever their writers named the records and made optional.
use std::fmt;
use std::marker::PhantomData;

use apache_avro::AvroResult;
use lakereflex_core::avro::open;
use serde::de::value::StrDeserializer;
use serde::de::{DeserializeOwned, DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};

/// A manifest has one for each column or row group. Nulls take no bytes, so a small file could claim any number.
const MAX_ELEMENTS: usize = 200_000;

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

pub fn header_text(mut file: &[u8], key: &str) -> AvroResult<Option<String>> {
    Ok(open(&mut file)?.user_metadata().get(key).map(|value| String::from_utf8_lossy(value).into_owned()))
}

pub fn records<T: DeserializeOwned>(mut file: &[u8]) -> AvroResult<Vec<T>> {
    let records = open(&mut file)?.into_deser_iter().map(|record| record.map(|Record(fields)| fields));
    let records = records.collect::<AvroResult<_>>()?;
    // The library takes an empty block for the end.
    if file.is_empty() { Ok(records) } else { Err(Error::custom("it goes on after an empty block")) }
}

//! What differs between the four types of column.
use parquet::basic::Type;
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};

use super::bounds::Bounds;
use super::dictionary;
use crate::batch::{Strings, Values};

pub trait Encodable: Sized {
    fn count(&self) -> usize;
    /// The distinct values, if a dictionary pays.
    fn dictionary(&self, numbers: &mut Vec<u16>) -> Option<Self>;
    /// Appends the plain encoding, or gives it if the values are held that way.
    fn write_plain(&self, out: &mut Vec<u8>) -> &[u8];
    fn bounds(&self) -> Bounds;
}

/// Values that can be sealed, and read again.
pub trait Scalars: Values + Encodable {
    type Parquet: DataType;
    const PHYSICAL: Type;

    fn from_parquet(values: Vec<<Self::Parquet as DataType>::T>) -> Self;
    fn write_json(&self, index: usize, out: &mut Vec<u8>);
}

impl Encodable for Vec<bool> {
    fn count(&self) -> usize {
        self.len()
    }

    fn dictionary(&self, _: &mut Vec<u16>) -> Option<Self> {
        None
    }

    fn write_plain(&self, out: &mut Vec<u8>) -> &[u8] {
        out.extend(self.chunks(8).map(|bits| bits.iter().rev().fold(0, |byte, &bit| byte << 1 | u8::from(bit))));
        &[]
    }

    fn bounds(&self) -> Bounds {
        Bounds::of_booleans(self)
    }
}

impl Scalars for Vec<bool> {
    type Parquet = BoolType;
    const PHYSICAL: Type = Type::BOOLEAN;

    fn from_parquet(values: Vec<bool>) -> Self {
        values
    }

    fn write_json(&self, index: usize, out: &mut Vec<u8>) {
        crate::records::write_boolean(self[index], out);
    }
}

impl Encodable for Vec<i64> {
    fn count(&self) -> usize {
        self.len()
    }

    fn dictionary(&self, numbers: &mut Vec<u16>) -> Option<Self> {
        dictionary::build(self.iter().copied(), numbers)
    }

    fn write_plain(&self, out: &mut Vec<u8>) -> &[u8] {
        out.extend(self.iter().flat_map(|value| value.to_le_bytes()));
        &[]
    }

    fn bounds(&self) -> Bounds {
        Bounds::of_integers(self)
    }
}

impl Scalars for Vec<i64> {
    type Parquet = Int64Type;
    const PHYSICAL: Type = Type::INT64;

    fn from_parquet(values: Vec<i64>) -> Self {
        values
    }

    fn write_json(&self, index: usize, out: &mut Vec<u8>) {
        crate::records::write_integer(self[index], out);
    }
}

impl Encodable for Vec<f64> {
    fn count(&self) -> usize {
        self.len()
    }

    fn dictionary(&self, numbers: &mut Vec<u16>) -> Option<Self> {
        let distinct = dictionary::build(self.iter().map(|value| value.to_bits()), numbers)?;
        Some(distinct.into_iter().map(f64::from_bits).collect())
    }

    fn write_plain(&self, out: &mut Vec<u8>) -> &[u8] {
        out.extend(self.iter().flat_map(|value| value.to_le_bytes()));
        &[]
    }

    fn bounds(&self) -> Bounds {
        Bounds::of_doubles(self)
    }
}

impl Scalars for Vec<f64> {
    type Parquet = DoubleType;
    const PHYSICAL: Type = Type::DOUBLE;

    fn from_parquet(values: Vec<f64>) -> Self {
        values
    }

    fn write_json(&self, index: usize, out: &mut Vec<u8>) {
        crate::records::write_double(self[index], out);
    }
}

impl Encodable for Strings {
    fn count(&self) -> usize {
        self.len()
    }

    fn dictionary(&self, numbers: &mut Vec<u16>) -> Option<Self> {
        let keys = self.iter_with_rest().map(|(text, rest)| dictionary::Text::new(text, rest));
        Some(dictionary::build(keys, numbers)?.into_iter().map(|key| key.bytes).collect())
    }

    fn write_plain(&self, _: &mut Vec<u8>) -> &[u8] {
        self.plain()
    }

    fn bounds(&self) -> Bounds {
        Bounds::of_strings(self.iter())
    }
}

impl Scalars for Strings {
    type Parquet = ByteArrayType;
    const PHYSICAL: Type = Type::BYTE_ARRAY;

    fn from_parquet(values: Vec<ByteArray>) -> Self {
        values.iter().map(ByteArray::data).collect()
    }

    fn write_json(&self, index: usize, out: &mut Vec<u8>) {
        crate::records::write_string(&String::from_utf8_lossy(self.get(index)), out);
    }
}

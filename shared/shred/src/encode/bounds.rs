//! The least and greatest value of a column chunk, by which engines skip row groups.
use parquet::basic::Type;
use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};
use serde::{Deserialize, Serialize};

/// Longer bounds would swell the footer, and prune no better.
const MAX_STRING: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Bounds {
    Unknown,
    Booleans(bool, bool),
    Integers(i64, i64),
    Doubles(f64, f64),
    Strings { min: String, max: String, is_exact: (bool, bool) },
}

impl Bounds {
    pub fn of_booleans(values: &[bool]) -> Self {
        if values.is_empty() { Self::Unknown } else { Self::Booleans(!values.contains(&false), values.contains(&true)) }
    }

    pub fn of_integers(values: &[i64]) -> Self {
        let (min, max) =
            values.iter().fold((i64::MAX, i64::MIN), |(min, max), &value| (min.min(value), max.max(value)));
        if values.is_empty() { Self::Unknown } else { Self::Integers(min, max) }
    }

    /// Engines order NaN differently, so a chunk that has one gets no bounds. Zeros are widened to both signs.
    pub fn of_doubles(values: &[f64]) -> Self {
        let (mut min, mut max, mut has_nan) = (f64::INFINITY, f64::NEG_INFINITY, false);
        for &value in values {
            min = if value < min { value } else { min };
            max = if value > max { value } else { max };
            has_nan |= value.is_nan();
        }
        if has_nan || values.is_empty() {
            return Self::Unknown;
        }
        Self::Doubles(if min == 0.0 { -0.0 } else { min }, if max == 0.0 { 0.0 } else { max })
    }

    pub fn of_strings<'a>(mut values: impl Iterator<Item = &'a [u8]>) -> Self {
        // Most values are settled by their first eight bytes, with no call to compare the rest.
        let start = |value: &[u8]| value.first_chunk().map(|start| u64::from_be_bytes(*start));
        let Some(first) = values.next() else { return Self::Unknown };
        let (mut min, mut max, mut inner) = (first, first, 0..0);
        for value in values {
            if !start(value).is_some_and(|start| inner.contains(&start)) {
                (min, max) = (min.min(value), max.max(value));
                inner = start(min).zip(start(max)).map_or(0..0, |(min, max)| min.saturating_add(1)..max);
            }
        }
        let (Ok(min), Ok(max)) = (str::from_utf8(min), str::from_utf8(max)) else { return Self::Unknown };
        let is_exact = (min.len() <= MAX_STRING, max.len() <= MAX_STRING);
        let max = if is_exact.1 { Some(max.to_owned()) } else { above(shorten(max)) };
        max.map_or(Self::Unknown, |max| Self::Strings { min: shorten(min).to_owned(), max, is_exact })
    }

    pub fn statistics(&self, physical: Type, nulls: u64) -> Statistics {
        fn of<T>(bounds: Option<(T, T)>, nulls: u64) -> ValueStatistics<T> {
            let (min, max) = bounds.unzip();
            ValueStatistics::new(min, max, None, Some(nulls), false)
        }
        match (self, physical) {
            (&Self::Booleans(min, max), _) => Statistics::Boolean(of(Some((min, max)), nulls)),
            (&Self::Integers(min, max), Type::INT32) => {
                Statistics::Int32(of(Some((min as i32, max as i32)), nulls).with_backwards_compatible_min_max(true))
            }
            (&Self::Integers(min, max), _) => {
                Statistics::Int64(of(Some((min, max)), nulls).with_backwards_compatible_min_max(true))
            }
            (&Self::Doubles(min, max), _) => {
                Statistics::Double(of(Some((min, max)), nulls).with_backwards_compatible_min_max(true))
            }
            (Self::Strings { min, max, is_exact }, _) => {
                let bounds = (ByteArray::from(min.as_str()), ByteArray::from(max.as_str()));
                Statistics::ByteArray(
                    of(Some(bounds), nulls).with_min_is_exact(is_exact.0).with_max_is_exact(is_exact.1),
                )
            }
            (Self::Unknown, Type::BOOLEAN) => Statistics::Boolean(of(None, nulls)),
            (Self::Unknown, Type::INT32) => Statistics::Int32(of(None, nulls)),
            (Self::Unknown, Type::FLOAT) => Statistics::Float(of(None, nulls)),
            (Self::Unknown, Type::FIXED_LEN_BYTE_ARRAY) => Statistics::FixedLenByteArray(of(None, nulls)),
            (Self::Unknown, Type::INT64) => Statistics::Int64(of(None, nulls)),
            (Self::Unknown, Type::DOUBLE) => Statistics::Double(of(None, nulls)),
            (Self::Unknown, _) => Statistics::ByteArray(of(None, nulls)),
        }
    }
}

fn shorten(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_STRING)]
}

/// A string greater than every one that starts with `prefix`.
fn above(prefix: &str) -> Option<String> {
    let raise = |(at, last): (usize, char)| Some(format!("{}{}", &prefix[..at], (last..=char::MAX).nth(1)?));
    prefix.char_indices().rev().find_map(raise)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shortened_bounds_still_enclose_the_values() {
        for value in ["é".repeat(100), "a\u{10FFFF}".repeat(30), "\u{D7FF}".repeat(40)] {
            let Bounds::Strings { min, max, is_exact } = Bounds::of_strings([value.as_bytes()].into_iter()) else {
                panic!()
            };
            assert!(min < value && value < max && is_exact == (false, false), "{min} {max}");
        }
    }

    #[test]
    fn nan_leaves_no_bounds() {
        assert_eq!(Bounds::of_doubles(&[1.0, f64::NAN]), Bounds::Unknown);
    }
}

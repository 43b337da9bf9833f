//! The types that JSON does not have. Each value is one `i128`: a whole number, a decimal without its point,
//! days or microseconds since the epoch, or the bits of a float.
use std::fmt::NumBuffer;
use std::io::Write;

use jiff::SignedDuration;
use lakereflex_schema::{Kind, TimeFormat};

use crate::batch::Cell;
use crate::json::is_same_number;
use crate::time::{EPOCH, SECOND, number_to_seconds, parse_nanos};

const DAY: i128 = 86_400;
/// The years 1 to 9999, in seconds.
const CALENDAR: std::ops::Range<i128> = -62_135_596_800..253_402_300_800;

/// A value, and whether it is exact and not merely the nearest.
pub type Fit<T> = Option<(T, bool)>;

/// The number times ten to the power of `scale`, rounded half away from zero.
pub fn parse_decimal(text: &[u8], scale: u8) -> Fit<i128> {
    let text = str::from_utf8(text).ok()?.trim();
    let (mantissa, power) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let count = (whole.len() + fraction.len()) as i64;
    let kept = whole.len() as i64 + i64::from(power.parse::<i32>().ok()?) + i64::from(scale);
    let (mut value, mut rounds_up, mut is_exact) = (0i128, false, true);
    for (place, byte) in (0..).zip(whole.bytes().chain(fraction.bytes())) {
        let digit = char::from(byte).to_digit(10)?;
        if place < kept {
            value = value.checked_mul(10)?.checked_add(digit.into())?;
        } else {
            rounds_up |= place == kept && digit >= 5;
            is_exact &= digit == 0;
        }
    }
    if value != 0 && kept > count {
        value = value.checked_mul(10i128.checked_pow((kept - count).try_into().ok()?)?)?;
    }
    let value = value.checked_add(rounds_up.into())?;
    (count > 0).then_some((if mantissa.starts_with('-') { -value } else { value }, is_exact))
}

fn to_decimal(cell: &Cell, scale: u8) -> Fit<i128> {
    let unit = 10i128.pow(scale.into());
    match *cell {
        Cell::Integer(value) => Some((unit.checked_mul(value.into())?, true)),
        // Fifteen digits survive a double, so this is the number that was written.
        Cell::Double(value)
            if let scaled = (value * unit as f64).round()
                && scale < 16
                && scaled.abs() < 1e15
                && scaled / unit as f64 == value =>
        {
            Some(((scaled as i64).into(), true))
        }
        _ => parse_decimal(&cell.text()?, scale),
    }
}

/// Only a whole number fits.
pub fn to_integer(cell: &Cell) -> Option<i64> {
    to_decimal(cell, 0).filter(|(_, is_exact)| *is_exact)?.0.try_into().ok()
}

pub fn to_double(cell: &Cell) -> Fit<f64> {
    match *cell {
        Cell::Double(value) => Some((value, true)),
        Cell::Integer(value) => Some((value as f64, value.unsigned_abs() <= 1 << 53)),
        _ => {
            let text = cell.text()?;
            let written = text.trim_ascii().strip_prefix(b"+").unwrap_or(text.trim_ascii());
            let value = fast_float2::parse::<f64, _>(written).ok().filter(|value| value.is_finite())?;
            Some((value, is_same_number(zmij::Buffer::new().format_finite(value).as_bytes(), written)))
        }
    }
}

pub fn to_boolean(cell: &Cell) -> Option<bool> {
    match cell {
        Cell::Boolean(value) => Some(*value),
        Cell::Text(text) if text.trim_ascii().eq_ignore_ascii_case(b"true") => Some(true),
        Cell::Text(text) if text.trim_ascii().eq_ignore_ascii_case(b"false") => Some(false),
        _ => to_integer(cell).filter(|number| matches!(number, 0 | 1)).map(|number| number == 1),
    }
}

pub fn cast(cell: &Cell, kind: Kind, format: &TimeFormat) -> Fit<i128> {
    let whole = |bits: u32| {
        let range = -(1 << (bits - 1))..1 << (bits - 1);
        to_integer(cell).filter(|value| range.contains(value)).map(|value| (value.into(), true))
    };
    let time = |unit: i128| {
        let nanos = parse_nanos(&cell.text()?, !matches!(cell, Cell::Text(_) | Cell::Time(_)), format)?;
        let is_in_calendar = (CALENDAR.start * SECOND..CALENDAR.end * SECOND).contains(&nanos);
        let value = nanos.div_euclid(unit);
        is_in_calendar.then_some((value, value * unit == nanos))
    };
    match kind {
        Kind::Tinyint => whole(8),
        Kind::Smallint => whole(16),
        Kind::Int => whole(32),
        Kind::Timestamp => time(1_000),
        Kind::Date => time(DAY * SECOND),
        Kind::Decimal(precision, scale) => {
            to_decimal(cell, scale).filter(|(value, _)| value.unsigned_abs() < 10u128.pow(precision.into()))
        }
        Kind::Float => {
            let (wide, is_exact) = to_double(cell).filter(|(wide, _)| (*wide as f32).is_finite())?;
            let reads_back = zmij::Buffer::new().format_finite(wide as f32).parse() == Ok(wide);
            Some(((wide as f32).to_bits().into(), is_exact && reads_back))
        }
        Kind::Boolean | Kind::Bigint | Kind::Double | Kind::String | Kind::Struct => None,
    }
}

pub fn seconds(kind: Kind, value: i128) -> Option<i64> {
    match kind {
        Kind::Timestamp => Some((value as i64).div_euclid(1_000_000)),
        Kind::Date => Some((value * DAY) as i64),
        Kind::Decimal(_, scale) => number_to_seconds((value / 10i128.pow(scale.into())).try_into().ok()?),
        Kind::Float => None,
        _ => number_to_seconds(value as i64),
    }
}

/// Without quotes.
pub fn write(kind: Kind, value: i128, out: &mut Vec<u8>) {
    let civil = |micros: i128| EPOCH.saturating_add(SignedDuration::from_micros(micros as i64));
    // Writing to memory cannot fail.
    let _ = match kind {
        Kind::Timestamp => write!(out, "{}Z", civil(value)),
        Kind::Date => write!(out, "{}", civil(value * DAY * 1_000_000).date()),
        Kind::Float => out.write_all(zmij::Buffer::new().format(f32::from_bits(value as u32)).as_bytes()),
        Kind::Decimal(_, scale @ 1..) => {
            let (unit, sign) = (10u128.pow(scale.into()), if value < 0 { "-" } else { "" });
            let (whole, fraction) = (value.unsigned_abs() / unit, value.unsigned_abs() % unit);
            write!(out, "{sign}{whole}.{fraction:0width$}", width = usize::from(scale))
        }
        _ => out.write_all(value.format_into(&mut NumBuffer::new()).as_bytes()),
    };
}

pub fn write_json(kind: Kind, value: i128, out: &mut Vec<u8>) {
    out.extend(kind.is_time().then_some(b'"'));
    write(kind, value, out);
    out.extend(kind.is_time().then_some(b'"'));
}

#[cfg(test)]
mod tests {
    use lakereflex_schema::Action;

    use super::*;

    #[test]
    fn casts_give_the_value_or_say_that_it_is_only_the_nearest() {
        let text = |text: &'static str| Cell::Text(text.as_bytes().into());
        for (hint, cell, expected) in [
            ("decimal(5,2)", Cell::Double(19.99), Some(("19.99", true))),
            ("decimal(5,2)", Cell::Double(-1.005), Some(("-1.01", false))),
            ("decimal(5,2)", text(" -.5 "), Some(("-0.50", true))),
            ("decimal(5,2)", text("12e1"), Some(("120.00", true))),
            ("decimal(5,2)", text("4e-9"), Some(("0.00", false))),
            ("decimal(5,2)", Cell::Double(999.995), None),
            ("decimal(5,2)", text("1,5"), None),
            ("decimal(5,2)", text("."), None),
            ("decimal(5,2)", Cell::Double(f64::NAN), None),
            ("decimal(38,0)", Cell::Digits(b"18446744073709551616"), Some(("18446744073709551616", true))),
            ("decimal(38,38)", Cell::Integer(i64::MAX), None),
            ("tinyint", Cell::Double(-128.0), Some(("-128", true))),
            ("tinyint", Cell::Integer(128), None),
            ("int", Cell::Double(1.5), None),
            ("int", Cell::Boolean(true), None),
            ("float", Cell::Double(0.1), Some(("0.1", true))),
            ("float", Cell::Integer(16_777_217), Some(("16777216.0", false))),
            ("timestamp", text("2027-01-04T23:30:00.5-08:00"), Some(("2027-01-05T07:30:00.5Z", true))),
            ("timestamp", text("1969-12-31T23:59:59.9999999Z"), Some(("1969-12-31T23:59:59.999999Z", false))),
            ("timestamp", text("9999-12-31 23:59:59"), Some(("9999-12-31T23:59:59Z", true))),
            ("timestamp", text("2027-01-04T10:00[Europe/Paris]"), None),
            ("timestamp", Cell::Double(1_799_020_800.25), Some(("2027-01-04T00:00:00.25Z", true))),
            ("timestamp:ms", Cell::Integer(1), Some(("1970-01-01T00:00:00.001Z", true))),
            ("timestamp:s", Cell::Integer(1_799_020_800_000), None),
            ("timestamp:%d/%b/%Y:%T %z", text("04/Jan/2027:10:00:00 +0100"), Some(("2027-01-04T09:00:00Z", true))),
            ("date:%d.%m.%Y", text("4.1.2027"), Some(("2027-01-04", true))),
            ("date", text("9999-12-31"), Some(("9999-12-31", true))),
            ("date", text("2027-01-04T10:00:00Z"), Some(("2027-01-04", false))),
            ("date", text("0000-00-00"), None),
        ] {
            let Some(Action::Cast(kind, format)) = Action::parse(hint) else { panic!("{hint}") };
            let written = cast(&cell, kind, &format).map(|(value, is_exact)| {
                let mut out = Vec::new();
                write(kind, value, &mut out);
                (String::from_utf8(out).unwrap(), is_exact)
            });
            assert_eq!(written, expected.map(|(text, is_exact)| (text.to_owned(), is_exact)), "{hint} {cell:?}");
        }
    }
}

//! Times as records write them. Nanoseconds and seconds count from the epoch.
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use lakereflex_core::{Error, Result};
use lakereflex_schema::{TimeFormat, TimeUnit};

use crate::typed::parse_decimal;

pub const SECOND: i128 = 1_000_000_000;
pub const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// Tells seconds, milliseconds, microseconds and nanoseconds apart by size, which is right from 1977 to 5138.
/// Compact dates such as 20270104 and 20270104120000 would be epochs of the 1970s or of 2600, and are read as dates.
/// `in_nanos` scales the number, with any fraction, by a power of ten.
fn usual_epoch(whole: i64, in_nanos: impl FnOnce(u8) -> Option<i128>) -> Option<i128> {
    let compact = |digits: i64| parse_iso(format!("{}T{:06}", digits / 1_000_000, digits % 1_000_000).as_bytes());
    match whole {
        19_000_000..22_000_000 => compact(whole * 1_000_000),
        190_000_000_000..220_000_000_000 => compact(whole * 100),
        19_000_000_000_000..22_000_000_000_000 => compact(whole),
        _ => in_nanos(match whole.unsigned_abs() {
            ..100_000_000_000 => 9,
            100_000_000_000..100_000_000_000_000 => 6,
            100_000_000_000_000..100_000_000_000_000_000 => 3,
            _ => 0,
        }),
    }
}

/// `is_number` says that the text was not in quotes.
pub fn parse_nanos(text: &[u8], is_number: bool, format: &TimeFormat) -> Option<i128> {
    let text = text.trim_ascii();
    let scaled = |power| parse_decimal(text, power).map(|(nanos, _)| nanos);
    let epoch = || usual_epoch(scaled(0)?.try_into().ok()?, scaled);
    match format {
        TimeFormat::Epoch(power) => scaled(*power),
        TimeFormat::Pattern(pattern) => parse_by_pattern(pattern, text),
        TimeFormat::Usual if is_number => epoch(),
        TimeFormat::Usual => parse_iso(text).or_else(|| match str::from_utf8(text).ok()?.rsplit_once(' ') {
            Some((time, "UTC")) => parse_iso(time.as_bytes()),
            Some((time, offset)) => parse_iso(format!("{time}{offset}").as_bytes()),
            // A shorter one is more likely a year or a code.
            None => text.split(|byte| *byte == b'.').next().filter(|whole| whole.len() > 8).and_then(|_| epoch()),
        }),
    }
}

fn whole_seconds(nanos: i128) -> Option<i64> {
    nanos.div_euclid(SECOND).try_into().ok()
}

pub fn number_to_seconds(number: i64) -> Option<i64> {
    usual_epoch(number, |power| Some(i128::from(number) * 10i128.pow(power.into()))).and_then(whole_seconds)
}

/// ISO 8601, also with a space before its zone, or a number in quotes.
pub fn parse_time(text: &[u8]) -> Option<i64> {
    parse_nanos(text, false, &TimeFormat::Usual).and_then(whole_seconds)
}

/// A time with no offset is taken as UTC.
fn parse_iso(text: &[u8]) -> Option<i128> {
    let pieces = Pieces::parse(text).ok()?;
    let time = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    // The rules of named zones are not at hand.
    let offset = pieces.to_numeric_offset().or(pieces.time_zone_annotation().is_none().then_some(Offset::UTC))?;
    Some(nanos(time, offset))
}

/// A `Timestamp` stops short of 9999-12-31, which databases use for "no end".
fn nanos(time: DateTime, offset: Offset) -> i128 {
    time.duration_since(EPOCH).as_nanos() - i128::from(offset.seconds()) * SECOND
}

fn parse_by_pattern(pattern: &str, text: &[u8]) -> Option<i128> {
    let parts = strtime::parse(pattern, text).ok()?;
    let offset = parts.offset().or(parts.iana_time_zone().is_none().then_some(Offset::UTC))?;
    Some(nanos(parts.to_datetime().ok()?, offset))
}

/// What the pattern writes must read back as a time.
pub fn check_pattern(pattern: &str) -> Result<()> {
    let sample = Timestamp::UNIX_EPOCH.to_zoned_datetime(jiff::tz::TimeZone::UTC);
    let is_usable =
        strtime::format(pattern, &sample).is_ok_and(|text| parse_by_pattern(pattern, text.as_bytes()).is_some());
    is_usable.ok_or_else(|| {
        Error::config("its pattern must give a whole date, and any zone as an offset")
            .with_hint("write s, ms, us or ns for an epoch, or a strftime pattern such as %d/%m/%Y %H:%M:%S %z")
    })
}

pub fn time_label(seconds: i64, unit: TimeUnit) -> Option<String> {
    let time = Offset::UTC.to_datetime(Timestamp::from_second(seconds).ok()?);
    let format = match unit {
        TimeUnit::Year => "%Y",
        TimeUnit::Month => "%Y-%m",
        TimeUnit::Day => "%Y-%m-%d",
        TimeUnit::Hour => "%Y-%m-%d-%H",
    };
    (time.year() > 0).then(|| time.strftime(format).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_taken_in_utc() {
        for (text, expected) in [
            ("2027-01-04T23:30:00.123456Z", Some("2027-01-04-23")),
            ("2027-01-04T23:30:00-08:00", Some("2027-01-05-07")),
            ("2027-01-04T00:15:00+0530", Some("2027-01-03-18")),
            ("2027-01-04 09:00:00", Some("2027-01-04-09")),
            ("2027-01-04 09:00:00 UTC", Some("2027-01-04-09")),
            ("1969-12-31T23:59:59.5Z", Some("1969-12-31-23")),
            ("2027-01-04", Some("2027-01-04-00")),
            ("1799020800", Some("2027-01-04-00")),
            ("1799020800.25", Some("2027-01-04-00")),
            ("1799020800000", Some("2027-01-04-00")),
            ("1799020800000000000", Some("2027-01-04-00")),
            ("2027-01-04 10:00:00 +0100", Some("2027-01-04-09")),
            ("20270104", Some("2027-01-04-00")),
            ("202701041259", Some("2027-01-04-12")),
            ("20270104120000", Some("2027-01-04-12")),
            ("20271304120000", None),
            ("01/04/2027", None),
            ("2027-02-30", None),
            ("", None),
        ] {
            let label = parse_time(text.as_bytes()).and_then(|seconds| time_label(seconds, TimeUnit::Hour));
            assert_eq!(label.as_deref(), expected, "{text}");
        }
    }
}

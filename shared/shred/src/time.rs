//! Times as records write them, in seconds since the epoch.
use jiff::Timestamp;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use lakereflex_schema::TimeUnit;

/// Tells seconds, milliseconds, microseconds and nanoseconds apart by size, which is right from 1977 to 5138.
/// Compact dates such as 20270104 and 20270104120000 would be epochs of the 1970s or of 2600, and are read as dates.
pub fn number_to_seconds(number: i64) -> Option<i64> {
    let compact = |digits: i64| parse_iso(format!("{}T{:06}", digits / 1_000_000, digits % 1_000_000).as_bytes());
    match number {
        19_000_000..22_000_000 => compact(number * 1_000_000),
        190_000_000_000..220_000_000_000 => compact(number * 100),
        19_000_000_000_000..22_000_000_000_000 => compact(number),
        _ => Some(match number.unsigned_abs() {
            ..100_000_000_000 => number,
            100_000_000_000..100_000_000_000_000 => number.div_euclid(1_000),
            100_000_000_000_000..100_000_000_000_000_000 => number.div_euclid(1_000_000),
            _ => number.div_euclid(1_000_000_000),
        }),
    }
}

/// ISO 8601, also with a space before its zone, or a number in quotes.
pub fn parse_time(text: &[u8]) -> Option<i64> {
    parse_iso(text).or_else(|| match str::from_utf8(text).ok()?.trim().rsplit_once(' ') {
        Some((time, "UTC")) => parse_iso(time.as_bytes()),
        Some((time, offset)) => parse_iso(format!("{time}{offset}").as_bytes()),
        // A shorter one is more likely a year or a code.
        None => str::from_utf8(text)
            .ok()?
            .split('.')
            .next()
            .filter(|whole| whole.len() > 8)?
            .parse()
            .ok()
            .and_then(number_to_seconds),
    })
}

/// A time with no offset is taken as UTC.
fn parse_iso(text: &[u8]) -> Option<i64> {
    let pieces = Pieces::parse(text).ok()?;
    let time = pieces.date().to_datetime(pieces.time().unwrap_or_default().with().subsec_nanosecond(0).build().ok()?);
    Some(pieces.to_numeric_offset().unwrap_or(Offset::UTC).to_timestamp(time).ok()?.as_second())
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

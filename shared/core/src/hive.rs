//! Hive's `key=value` folder convention.
use std::borrow::Cow;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode_byte, utf8_percent_encode};

use crate::digest;

/// The value that engines read as null.
pub const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// With a key of 50 bytes, the folder's name still fits a file system's 255.
const MAX_ESCAPED_VALUE: usize = 200;

/// Hive's own set, with `~`, since Spectrum skips names that end in it, and what tools mangle in URLs.
#[rustfmt::skip]
const ESCAPED: &AsciiSet = &CONTROLS
    .add(b'"').add(b'#').add(b'%').add(b'\'').add(b'*').add(b'/').add(b':').add(b'=').add(b'?').add(b'\\')
    .add(b'{').add(b'}').add(b'[').add(b']').add(b'^').add(b'~').add(b'<').add(b'>').add(b'|').add(b'`');

pub fn escape(value: &str) -> String {
    let mut escaped = String::with_capacity(value.len());
    for character in value.chars() {
        if character.is_ascii() {
            escaped.extend(utf8_percent_encode(character.encode_utf8(&mut [0; 4]), ESCAPED));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Text as one path segment that is neither `..` nor hidden from engines.
pub fn escape_segment(value: &str) -> String {
    let escaped = escape(value);
    match escaped.strip_prefix(['.', '_']) {
        Some(rest) => format!("{}{rest}", percent_encode_byte(escaped.as_bytes()[0])),
        None => escaped,
    }
}

/// An escaped value as it is or, if that is too long for a file's name, its start and its digest.
pub fn shortened(escaped: String) -> String {
    // An escaped first character adds two bytes.
    if escaped.len() <= MAX_ESCAPED_VALUE + 2 {
        return escaped;
    }
    // No escaped value has a `^`.
    format!("{}^{}", &escaped[..escaped.floor_char_boundary(64)], digest(escaped.as_bytes()))
}

/// Whether Glue, a folder name and the engines all give this value back.
pub fn is_usable_value(value: &str) -> bool {
    !value.is_empty()
        && value != NULL_PARTITION
        && !value.contains(char::is_control)
        && (value.len() * 3 <= MAX_ESCAPED_VALUE || escape(value).len() <= MAX_ESCAPED_VALUE)
}

/// One value of the wrong type fails every query of the table.
pub fn is_of_type(value: &str, kind: &str) -> bool {
    match kind.to_lowercase().as_str() {
        _ if value == NULL_PARTITION => true,
        "tinyint" => value.parse::<i8>().is_ok(),
        "smallint" => value.parse::<i16>().is_ok(),
        "int" | "integer" => value.parse::<i32>().is_ok(),
        "bigint" => value.parse::<i64>().is_ok(),
        "boolean" => value.to_lowercase().parse::<bool>().is_ok(),
        "date" => jiff::civil::Date::strptime("%Y-%m-%d", value).is_ok(),
        "timestamp" => !value.contains('T') && value.parse::<jiff::civil::DateTime>().is_ok(),
        kind if ["float", "double", "decimal"].iter().any(|number| kind.starts_with(number)) => {
            value.parse::<f64>().is_ok()
        }
        _ => true,
    }
}

/// `a=1/b=2/`, or nothing for a table with no partition keys.
pub fn folder<'a>(keys: impl IntoIterator<Item = &'a str>, values: &[String]) -> String {
    keys.into_iter().zip(values).map(|(key, value)| format!("{key}={}/", escape(value))).collect()
}

pub fn unescape(text: &str) -> Cow<'_, str> {
    percent_decode_str(text).decode_utf8().unwrap_or(Cow::Borrowed(text))
}

/// The `key=value` folders above an object, outermost first.
pub fn folder_values(object_key: &str) -> impl Iterator<Item = (&str, Cow<'_, str>)> {
    let folders = object_key.rsplit_once('/').map_or("", |(folders, _)| folders);
    folders
        .split('/')
        .filter_map(|folder| folder.split_once('='))
        .filter(|(key, _)| !key.is_empty())
        .map(|(key, value)| (key, unescape(value)))
}

/// The partition that a table's file lies in, from its path under the table.
pub fn values(path: &str) -> Vec<String> {
    folder_values(path).map(|(_, value)| value.into_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_stays_one_folder_and_comes_back() {
        for value in ["../../etc", "a/b", "50%", "%2F", "a=b", "東京 1", "x~", "c:\\d"] {
            let folder = folder(["k"], &[value.to_owned()]);
            assert_eq!(folder.matches('/').count(), 1, "{folder}");
            let key = format!("{folder}file");
            assert_eq!(folder_values(&key).collect::<Vec<_>>(), [("k", value.into())]);
        }
    }

    #[test]
    fn a_segment_is_never_a_parent_or_hidden() {
        assert_eq!(escape_segment(".."), "%2E.");
        assert_eq!(escape_segment("_lakereflex"), "%5Flakereflex");
        assert_eq!(escape_segment("page-view"), "page-view");
    }
}

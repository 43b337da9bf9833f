//! Formats that are recognised, and get no table.
use std::sync::LazyLock;

use regex_lite::Regex;

use crate::shape::{Format, Shape};

/// Its version marker, or a struct whose first field's name is no JSON string, after any comments.
static ION: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"^(?://.*\n\s*|/\*(?s:.*?)\*/\s*)*(?:\$ion_1_\d|(?:\w+::\s*)*\{\s*(?:[A-Za-z_$]\w*|'[^']*')\s*:)").ok()
});

pub fn is_binary(bytes: &[u8]) -> bool {
    bytes.iter().take(1024).any(|byte| *byte < b'\t' && *byte != 1)
}

fn is_bson(bytes: &[u8]) -> bool {
    let Some((length, [kind, rest @ ..])) = bytes.split_first_chunk() else { return false };
    let length = u32::from_le_bytes(*length) as usize;
    let has_name = rest.iter().position(|byte| *byte < b' ').is_some_and(|end| rest[end] == 0 && end + 7 <= length);
    (8..=16 << 20).contains(&length)
        && matches!(kind, 1..=0x13 | 0x7f | 0xff)
        && has_name
        && bytes.get(length - 1).is_none_or(|end| *end == 0)
}

/// Parquet and ORC come here only from inside a compressed file.
pub fn binary_format(bytes: &[u8]) -> Option<Format> {
    match bytes {
        [0xe0, 0x01, _, 0xea, ..] => Some(Format::Ion),
        [b'P', b'A', b'R', b'1', 0x15, ..] => Some(Format::Parquet),
        [b'O', b'R', b'C', rest @ ..] if is_binary(rest) => Some(Format::Orc),
        _ => is_bson(bytes).then_some(Format::Bson),
    }
}

pub fn text_format(text: &[u8]) -> Option<Format> {
    let start = String::from_utf8_lossy(&text[..text.len().min(4096)]);
    match text {
        // A header such as `<TICKER>,<DATE>` closes no element.
        [b'<', ..] if ["<?xml", "</", "/>", "xmlns"].iter().any(|mark| start.contains(mark)) => Some(Format::Xml),
        [b'{', b'"', ..] => None,
        _ => ION.as_ref()?.is_match(&start).then_some(Format::Ion),
    }
}

pub fn only_recognised(format: Format) -> Shape {
    let cause = match format {
        Format::Xml => "it is XML, which gets no table",
        Format::Ion => "it is Ion, or JSON with its keys not in double quotes, which gets no table",
        Format::Bson => "it is BSON, which gets no table",
        _ => "it is compressed as a whole, which engines cannot read of Parquet or ORC",
    };
    Shape::refused(format, cause)
}

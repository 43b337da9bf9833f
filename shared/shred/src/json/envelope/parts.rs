//! The members and elements of a value, as stretches of its text.
use std::borrow::Cow;
use std::ops::Range;

use crate::json::skip::skip_value;
use crate::json::{PADDING, Reason, Step, after_colon, skip_space, string};

/// The content of the string at `quote`, and the position after it.
pub fn content(text: &[u8], quote: usize) -> Step<(Cow<'_, [u8]>, usize)> {
    let end = string::plain_end(text, quote + 1);
    if text[end] == b'"' {
        return Ok((text[quote + 1..end].into(), end + 1));
    }
    let mut content = Vec::new();
    string::unescape(text, quote, &mut content).map(|string| (content.into(), string.end))
}

/// The key at `quote`, and the start of its value.
pub fn key(text: &[u8], quote: usize) -> Step<(Cow<'_, [u8]>, usize)> {
    if text[quote] != b'"' {
        return Err(Reason::ExpectedKey.at(quote));
    }
    let (key, end) = content(text, quote)?;
    Ok((key, skip_space(text, after_colon(text, end)?)))
}

pub struct Part<'a> {
    /// Empty for an element.
    pub key: Cow<'a, [u8]>,
    /// Where its key begins.
    pub start: usize,
    pub value: Range<usize>,
}

/// Of the object or array at `start`. A part that is cut short or broken reaches to its fault, and is the last.
pub fn parts(text: &[u8], start: usize) -> impl Iterator<Item = Part<'_>> {
    let mut next = matches!(text[start], b'{' | b'[').then(|| skip_space(text, start + 1));
    std::iter::from_fn(move || {
        let at = next.take().filter(|at| !matches!(text[*at], b'}' | b']'))?;
        let (key, value) = if text[start] == b'{' { key(text, at).ok()? } else { (Cow::default(), at) };
        let end = skip_value(text, value, 0);
        let comma = end.ok().map(|end| skip_space(text, end)).filter(|after| text[*after] == b',');
        next = comma.map(|comma| skip_space(text, comma + 1));
        Some(Part { key, start: at, value: value..end.unwrap_or_else(|fault| fault.at) })
    })
}

/// The path of an array of objects that takes up most of a document, or of its start.
pub fn largest_array(document: &[u8]) -> Option<String> {
    let text = [document, &[0; PADDING]].concat();
    let (mut at, mut path) = (skip_space(&text, 0), "$".to_owned());
    for _ in 0..8 {
        let part = parts(&text, at).find(|part| part.value.len() * 2 > document.len()).filter(|_| text[at] == b'{')?;
        path += &format!(".{}", lakereflex_schema::spelled_key(&String::from_utf8_lossy(&part.key)));
        at = part.value.start;
        if text[at] == b'[' {
            let objects = parts(&text, at).take(2).filter(|element| text[element.value.start] == b'{');
            return (objects.count() == 2).then(|| path + "[*]");
        }
    }
    None
}

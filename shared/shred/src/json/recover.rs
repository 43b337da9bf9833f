//! Finds the end of a broken record, so that its neighbours are kept and none of its parts is taken for one.
use super::skip::skip_value;
use super::{Framing, Text, before_blanks, skip_blanks, skip_space};

enum InLine {
    NextRecord(usize),
    LineEnd(usize),
}

/// Always past `start`. `None` if that takes more input to tell.
pub fn end_of_broken(text: Text, start: usize, framing: Framing) -> Option<usize> {
    let found = match (framing, text.bytes[start]) {
        (Framing::InArray, _) => next_element(text, start),
        (_, b'{') => next_joined_object(text, start)?,
        _ => InLine::LineEnd(line_end(text, start)),
    };
    let end = match found {
        InLine::NextRecord(next) => next,
        InLine::LineEnd(end) if matches!(text.bytes[start], b'{' | b'[') => end_of_lines(text, start, end),
        InLine::LineEnd(end) => end,
    };
    (end < text.len() || text.is_last).then_some(end.max(start + 1))
}

pub fn line_end(text: Text, from: usize) -> usize {
    memchr::memchr2(b'\n', b'\r', &text.content()[from..]).map_or(text.len(), |found| from + found)
}

/// Objects run together with no line breaks, as Firehose writes them. The next one is an object
/// that stands where no nested value can, and that only further objects follow.
fn next_joined_object(text: Text, start: usize) -> Option<InLine> {
    const FOLLOWERS_CHECKED: usize = 8;
    let bytes = text.bytes;
    for found in memchr::memchr3_iter(b'{', b'\n', b'\r', &text.content()[start + 1..]) {
        let candidate = start + 1 + found;
        if bytes[candidate] != b'{' {
            return Some(InLine::LineEnd(candidate));
        }
        if b":,[".contains(&bytes[before_blanks(bytes, candidate) - 1])
            || bytes[skip_space(bytes, candidate + 1)] != b'"'
        {
            continue;
        }
        let mut at = candidate;
        for _ in 0..FOLLOWERS_CHECKED {
            match skip_value(bytes, at, 0) {
                Ok(end) => at = skip_blanks(bytes, end),
                Err(fault) if text.may_go_on(fault) => return None,
                Err(_) => break,
            }
            if bytes[at] != b'{' {
                break;
            }
        }
        if at >= text.len() && !text.is_last {
            return None;
        }
        if at > candidate && (at >= text.len() || b"{\r\n".contains(&bytes[at])) {
            return Some(InLine::NextRecord(candidate));
        }
    }
    Some(InLine::LineEnd(text.len()))
}

/// Counts brackets along one line of an array. A quote ends a string only before punctuation, which survives a stray one.
fn next_element(text: Text, start: usize) -> InLine {
    let bytes = text.bytes;
    let (mut at, mut depth, mut in_string) = (start, 0usize, false);
    while at < text.len() {
        let next = || bytes[skip_blanks(bytes, at + 1)];
        match bytes[at] {
            b'\n' | b'\r' => return InLine::LineEnd(at),
            b'\\' if in_string && bytes[at + 1] >= b' ' => at += 1,
            b'"' => in_string = !(in_string && b",:}]".contains(&next())),
            _ if in_string => {}
            b'{' | b'[' => depth += 1,
            b',' | b']' if depth == 0 => return InLine::NextRecord(at),
            b',' if depth == 1 && bytes[start] == b'{' && next() == b'{' => return InLine::NextRecord(at),
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        at += 1;
    }
    InLine::LineEnd(text.len())
}

/// A pretty-printed record goes on while lines are indented further than its first, up to its closing bracket.
fn end_of_lines(text: Text, start: usize, first_line_end: usize) -> usize {
    let bytes = text.bytes;
    let line_start = |at| memchr::memrchr2(b'\n', b'\r', &bytes[..at]).map_or(0, |end| end + 1);
    let indent = skip_blanks(bytes, line_start(start)) - line_start(start);
    let closer = if bytes[start] == b'{' { b'}' } else { b']' };
    let mut is_pretty = skip_blanks(bytes, start + 1) == first_line_end;
    let mut end = first_line_end;
    loop {
        let next = skip_space(bytes, end);
        if next >= text.len() {
            return text.len();
        }
        let is_deeper = next - line_start(next) > indent;
        let goes_on = match bytes[next] {
            byte if byte == closer && !is_deeper => return next + 1,
            b'{' => is_pretty && is_deeper,
            b'"' => is_pretty || is_deeper,
            _ => is_pretty && is_deeper,
        };
        if !goes_on {
            return end;
        }
        is_pretty = true;
        end = line_end(text, next);
    }
}

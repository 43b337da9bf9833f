//! Finds the end of a broken record, so that its neighbours are kept and none of its parts is taken for one.
use super::skip::skip_value;
use super::{Framing, Text, before_blanks, last_token_byte, skip_blanks, skip_space, string};

/// Values that follow one another for so long, with no bracket closing around them, are taken for records.
const CONVINCING_RUN: usize = 64 << 10;

enum InLine {
    NextRecord(usize),
    LineEnd(usize),
}

/// Always past `start`. `None` if that takes more input to tell.
pub fn end_of_broken(text: Text, start: usize, framing: Framing) -> Option<usize> {
    let found = if framing == Framing::InArray { next_element(text, start) } else { next_joined_object(text, start) };
    let end = match found? {
        InLine::NextRecord(next) => next,
        InLine::LineEnd(end) if matches!(text.bytes[start], b'{' | b'[') => end_of_lines(text, start, end, framing),
        InLine::LineEnd(end) => end,
    };
    (skip_space(text.bytes, end) < text.len() || text.is_last).then_some(end.max(start + 1))
}

pub fn line_end(text: Text, from: usize) -> usize {
    memchr::memchr2(b'\n', b'\r', &text.content()[from..]).map_or(text.len(), |found| from + found)
}

/// Where whole objects, from `first` on and along one line, stop following one another. `None` if that takes more input.
fn end_of_run(text: Text, first: usize, separator: Option<u8>) -> Option<usize> {
    let (bytes, mut at) = (text.bytes, first);
    while bytes[at] == b'{' && at - first < CONVINCING_RUN {
        match skip_value(bytes, at, 0) {
            Ok(end) => at = skip_blanks(bytes, end),
            Err(fault) if text.may_go_on(fault) => return None,
            Err(_) => break,
        }
        if Some(bytes[at]) == separator {
            at = skip_blanks(bytes, at + 1);
        }
    }
    (skip_space(bytes, (at + 1).min(text.len())) < text.len() || text.is_last).then_some(at)
}

/// Objects run together with no line breaks, as Firehose writes them. The next one stands where no nested
/// value can. An object that a broken string or a line of a log merely quotes is not one.
fn next_joined_object(text: Text, start: usize) -> Option<InLine> {
    let (bytes, mut checked_until) = (text.bytes, 0);
    for found in memchr::memchr3_iter(b'{', b'\n', b'\r', &text.content()[start + 1..]) {
        let candidate = start + 1 + found;
        if bytes[candidate] != b'{' {
            return Some(InLine::LineEnd(candidate));
        }
        let may_be_nested = b":,[".contains(&bytes[before_blanks(bytes, candidate) - 1]);
        if candidate < checked_until || may_be_nested || bytes[skip_blanks(bytes, candidate + 1)] != b'"' {
            continue;
        }
        checked_until = end_of_run(text, candidate, None)?;
        let follower = bytes[checked_until];
        let is_record = if bytes[start] == b'{' {
            checked_until >= text.len() || b"{\r\n".contains(&follower)
        } else {
            let is_several = skip_value(bytes, candidate, 0).is_ok_and(|end| bytes[skip_blanks(bytes, end)] == b'{');
            (is_several || !b" \t=|\"'".contains(&bytes[candidate - 1])) && !b",]}\":".contains(&follower)
        };
        if checked_until > candidate && is_record {
            return Some(InLine::NextRecord(candidate));
        }
    }
    Some(InLine::LineEnd(text.len()))
}

/// Counts brackets along one line of an array. A quote ends a string only before punctuation, which survives
/// most stray ones. For when the count goes wrong, objects that start like the broken one are tried too.
fn next_element(text: Text, start: usize) -> Option<InLine> {
    let bytes = text.bytes;
    let first_key = skip_blanks(bytes, start + 1);
    let opening =
        (bytes[start] == b'{' && bytes[first_key] == b'"').then(|| string::skip(bytes, first_key).ok()).flatten();
    let (mut at, mut depth, mut in_string, mut checked_until) = (start, 0usize, false, 0);
    while at < text.len() {
        let next = if bytes[at] == b',' || bytes[at] == b'"' { skip_blanks(bytes, at + 1) } else { at };
        if bytes[at] == b','
            && next >= checked_until
            && opening.is_some_and(|end| bytes[next..].starts_with(&bytes[start..end]))
        {
            checked_until = end_of_run(text, next, Some(b','))?;
            let after = skip_space(bytes, (checked_until + 1).min(text.len()));
            let closes_the_array = bytes[checked_until] == b']' && (after >= text.len() || bytes[after] == b'[');
            if checked_until > next && (bytes[checked_until] == b'{' || checked_until >= text.len() || closes_the_array)
            {
                return Some(InLine::NextRecord(at));
            }
        }
        match bytes[at] {
            b'\n' | b'\r' => return Some(InLine::LineEnd(at)),
            b'\\' if in_string && bytes[at + 1] >= b' ' => at += 1,
            b'"' => in_string = !(in_string && b",:}]".contains(&bytes[next])),
            _ if in_string => {}
            b'{' | b'[' => depth += 1,
            b',' | b']' if depth == 0 => return Some(InLine::NextRecord(at)),
            b',' if depth == 1 && bytes[start] == b'{' && bytes[next] == b'{' => return Some(InLine::NextRecord(at)),
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        at += 1;
    }
    Some(InLine::LineEnd(text.len()))
}

/// A record on several lines goes on to a bracket that is indented no further than its own.
fn end_of_lines(text: Text, start: usize, first_line_end: usize, framing: Framing) -> usize {
    let bytes = text.bytes;
    let line_start = |at| memchr::memrchr2(b'\n', b'\r', &bytes[..at]).map_or(0, |end| end + 1);
    let (opener, closer) = if bytes[start] == b'{' { (b'{', b'}') } else { (b'[', b']') };
    let (mut end, mut next) = (first_line_end, skip_space(bytes, first_line_end));
    let is_alone = skip_blanks(bytes, start + 1) == end;
    // Only the blanks before a record are sure to be in its chunk.
    let blanks = start - before_blanks(bytes, start);
    let indent = match is_alone && bytes[next] == b'"' {
        // Printers differ on where such a bracket goes, but not on indenting the members further.
        true => blanks.max((next - line_start(next)).saturating_sub(1)),
        false => {
            blanks
                + usize::from(if start == blanks { text.lead.opens_array } else { bytes[start - blanks - 1] == b'[' })
        }
    };
    let is_deeper = |at: usize| at - line_start(at) > indent;
    let leaves_open = matches!(bytes[before_blanks(bytes, end) - 1], b'{' | b'[' | b':');
    if next < text.len() && !is_alone && !(is_deeper(next) && (leaves_open || bytes[next] != opener)) {
        return end;
    }
    // With no indentation at all, only the token before a bracket tells that it opens a nested value.
    let is_flat = is_alone && bytes[next] == b'"' && !is_deeper(next) && framing != Framing::InArray;
    while next < text.len() {
        if is_flat {
            if bytes[next] == opener && !matches!(last_token_byte(bytes, next), Some(b'[' | b':' | b',')) {
                return end;
            }
        } else if !is_deeper(next) {
            let closers = bytes[next..].iter().take_while(|byte| b"]}".contains(byte)).count();
            if let Some(own) = bytes[next..next + closers].iter().position(|&byte| byte == closer) {
                return next + own + 1;
            }
            if next + closers == text.len() && !text.is_last {
                break;
            }
            let first = if bytes[next] == b',' { skip_blanks(bytes, next + 1) } else { next };
            let ends_the_array = framing == Framing::InArray && bytes[next] == b']' && next - line_start(next) < indent;
            if bytes[first] == opener || ends_the_array {
                return end;
            }
        }
        end = line_end(text, next);
        next = skip_space(bytes, end);
    }
    text.len()
}

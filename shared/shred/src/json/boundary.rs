//! Guesses where to cut a text so that threads can parse the pieces apart. A wrong guess costs only time.
use super::skip::skip_value;
use super::{Framing, Text, before_blanks, last_token_byte, skip_space};

const FIRST_WINDOW: usize = 32 << 10;

/// The start of a record near the end of the text.
pub fn guess_boundary(text: Text, framing: Framing) -> Option<usize> {
    let mut window = FIRST_WINDOW;
    loop {
        let from = text.len().saturating_sub(window);
        let new_line = || memchr::memmem::rfind(&text.content()[from..], b"\n{").map(|found| from + found + 1);
        let found = if framing == Framing::Values { new_line() } else { None };
        match found.or_else(|| last_of_a_run(text, from, framing)) {
            Some(start) => return Some(before_blanks(text.bytes, start)).filter(|&cut| cut > 0),
            None if from == 0 => return None,
            None => window *= 8,
        }
    }
}

/// Looks for values that follow one another from early in the window to its end, with no bracket closing around them.
fn last_of_a_run(text: Text, from: usize, framing: Framing) -> Option<usize> {
    let bytes = text.bytes;
    let (mut at, latest) = (from, from + (text.len() - from) / 2);
    while at < latest {
        let first = at + memchr::memchr2(b'{', b'[', &bytes[at..latest])?;
        at = first + 1;
        let follows_a_record = match framing {
            Framing::Values => matches!(last_token_byte(bytes, first), Some(b'}' | b']')),
            _ => last_token_byte(bytes, first) == Some(b','),
        };
        if !follows_a_record {
            continue;
        }
        let mut start = first;
        at = loop {
            match skip_value(bytes, start, 0) {
                Ok(end) => start = skip_space(bytes, end),
                Err(fault) if text.may_go_on(fault) => return (start > first).then_some(start),
                Err(fault) => break fault.at.max(at),
            }
            if bytes[start] == b',' {
                start = skip_space(bytes, start + 1);
            }
            // Batches written as one array each.
            if bytes[start] == b']' && bytes[skip_space(bytes, start + 1)] == b'[' {
                start = skip_space(bytes, skip_space(bytes, start + 1) + 1);
            }
        };
    }
    None
}

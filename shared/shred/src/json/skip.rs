use super::{Reason, Step, after_colon, literal, number, skip_space, string};
use crate::MAX_DEPTH;

/// Checks the value at `start`, which lies `depth` levels down, and gives the position after it.
pub fn skip_value(text: &[u8], start: usize, depth: usize) -> Step {
    let (mut at, mut closers) = (start, Vec::new());
    loop {
        if closers.last() == Some(&b'}') {
            if text[at] != b'"' {
                return Err(Reason::ExpectedKey.at(at));
            }
            at = skip_space(text, after_colon(text, string::skip(text, at)?)?);
        }
        at = match text[at] {
            b'"' => string::skip(text, at)?,
            b't' => literal(text, at, b"true")?,
            b'f' => literal(text, at, b"false")?,
            b'n' => literal(text, at, b"null")?,
            b'{' | b'[' if depth + closers.len() >= MAX_DEPTH => return Err(Reason::TooDeep.at(at)),
            opener @ (b'{' | b'[') => {
                let closer = if opener == b'{' { b'}' } else { b']' };
                at = skip_space(text, at + 1);
                if text[at] != closer {
                    closers.push(closer);
                    continue;
                }
                at + 1
            }
            _ => number::parse(text, at)?.1,
        };
        loop {
            let Some(&closer) = closers.last() else { return Ok(at) };
            at = skip_space(text, at) + 1;
            match text[at - 1] {
                b',' => break,
                byte if byte == closer => drop(closers.pop()),
                _ => return Err(Reason::ExpectedComma.at(at - 1)),
            }
        }
        at = skip_space(text, at);
    }
}

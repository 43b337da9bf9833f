use wide::u8x16;

use super::{Reason, Step, block};

const BLOCK: usize = 32;

/// A bit for each quote, backslash and control character. `wide` makes this SSE2 on x86-64 and NEON on arm64.
#[inline(always)]
fn special_bytes(bytes: &[u8; BLOCK]) -> u32 {
    let half = |at| {
        let bytes = u8x16::from_array(block(bytes, at));
        let is_control = bytes.min(u8x16::splat(0x1f)).simd_eq(bytes);
        (bytes.simd_eq(u8x16::splat(b'"')) | bytes.simd_eq(u8x16::splat(b'\\')) | is_control).to_bitmask() as u32
    };
    half(0) | half(16) << 16
}

/// The first byte from `at` on that is not plain string content.
#[inline(always)]
pub fn plain_end(text: &[u8], mut at: usize) -> usize {
    loop {
        match special_bytes(&block(text, at)) {
            0 => at += BLOCK,
            found => return at + found.trailing_zeros() as usize,
        }
    }
}

pub struct Unescaped {
    /// The position after the closing quote.
    pub end: usize,
    /// A lone surrogate, which UTF-8 cannot hold, became U+FFFD.
    pub is_lossy: bool,
}

/// Appends the content of the string whose opening quote is at `quote`.
#[inline(always)]
pub fn unescape(text: &[u8], quote: usize, out: &mut Vec<u8>) -> Step<Unescaped> {
    let at = copy_plain(text, quote + 1, out);
    if text[at] == b'"' { Ok(Unescaped { end: at + 1, is_lossy: false }) } else { unescape_rest(text, at, out) }
}

/// Copying whole blocks and dropping the excess beats a copy of the exact length.
#[inline(always)]
fn copy_plain(text: &[u8], mut at: usize, out: &mut Vec<u8>) -> usize {
    loop {
        let bytes = block(text, at);
        let start = out.len();
        out.extend_from_slice(&bytes);
        let found = special_bytes(&bytes);
        if found != 0 {
            let plain = found.trailing_zeros() as usize;
            out.truncate(start + plain);
            return at + plain;
        }
        at += BLOCK;
    }
}

#[inline(never)]
fn unescape_rest(text: &[u8], mut at: usize, out: &mut Vec<u8>) -> Step<Unescaped> {
    let mut is_lossy = false;
    loop {
        match text[at] {
            b'"' => return Ok(Unescaped { end: at + 1, is_lossy }),
            b'\\' => {}
            _ => return Err(Reason::ControlCharacter.at(at)),
        }
        while text[at] == b'\\' {
            let (character, end) = escape(text, at)?;
            is_lossy |= character.is_none();
            let mut bytes = [0; 4];
            let end_of_out = out.len() + character.unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf8(&mut bytes).len();
            out.extend_from_slice(&bytes);
            out.truncate(end_of_out);
            at = end;
        }
        at = copy_plain(text, at, out);
    }
}

/// The position after the string whose opening quote is at `quote`.
pub fn skip(text: &[u8], quote: usize) -> Step {
    let mut at = quote + 1;
    loop {
        at = plain_end(text, at);
        match text[at] {
            b'"' => return Ok(at + 1),
            b'\\' => at = escape(text, at)?.1,
            _ => return Err(Reason::ControlCharacter.at(at)),
        }
    }
}

/// The character of the escape at `at`, or `None` for a lone surrogate, and the position after it.
#[inline(always)]
fn escape(text: &[u8], at: usize) -> Step<(Option<char>, usize)> {
    let [_, letter, digits @ ..] = block::<6>(text, at);
    let character = match letter {
        b'u' => {
            let unit = hex(digits).ok_or_else(|| Reason::Escape.at(at))?;
            return Ok(char::from_u32(unit).map_or_else(|| surrogate(text, at, unit), |one| (Some(one), at + 6)));
        }
        b'"' | b'\\' | b'/' => letter,
        b'n' => b'\n',
        b't' => b'\t',
        b'r' => b'\r',
        b'b' => 0x08,
        b'f' => 0x0c,
        _ => return Err(Reason::Escape.at(at)),
    };
    Ok((Some(char::from(character)), at + 2))
}

#[inline(never)]
fn surrogate(text: &[u8], at: usize, high: u32) -> (Option<char>, usize) {
    let [slash, letter, digits @ ..] = block::<6>(text, at + 6);
    match hex(digits) {
        Some(low @ 0xDC00..=0xDFFF) if high < 0xDC00 && [slash, letter] == *b"\\u" => {
            (char::from_u32(0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00)), at + 12)
        }
        _ => (None, at + 6),
    }
}

#[inline(always)]
fn hex(digits: [u8; 4]) -> Option<u32> {
    const VALUES: [i8; 256] = {
        let (mut values, mut byte) = ([-1; 256], 0);
        while byte < 256 {
            if let Some(value) = (byte as u8 as char).to_digit(16) {
                values[byte] = value as i8;
            }
            byte += 1;
        }
        values
    };
    let [a, b, c, d] = digits.map(|digit| i32::from(VALUES[usize::from(digit)]));
    u32::try_from(a << 12 | b << 8 | c << 4 | d).ok()
}

use std::hint::select_unpredictable;

use wide::u8x16;

use super::{Reason, Step, block};

const BLOCK: usize = 32;

/// A bit for each quote, backslash and control character. `wide` makes this SSE2 on x86-64 and NEON on arm64.
#[inline(always)]
fn special_bytes(bytes: &[u8; BLOCK]) -> u32 {
    let half = |at| {
        let bytes = u8x16::from_array(block(bytes, at));
        let is_control = bytes.min(u8x16::splat(0x1f)).simd_eq(bytes);
        (bytes.simd_eq(u8x16::splat(b'"')) | bytes.simd_eq(u8x16::splat(b'\\')) | is_control).to_bitmask()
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

/// Text with many escapes is ruled by mispredicted branches. So this finds all escapes of a window at
/// once, and decodes the usual ones with no branch, into a buffer whose length stays in a register.
#[inline(never)]
fn unescape_rest(text: &[u8], mut at: usize, out: &mut Vec<u8>) -> Step<Unescaped> {
    const WINDOW: usize = 2 * BLOCK;
    const FLUSH_AT: usize = 384;
    // `len` stays below this. Taking it modulo that shows the compiler so, which drops the bounds checks.
    const ROOM: usize = 512;
    let (mut buffer, mut len, mut is_lossy) = ([0; ROOM + WINDOW], 0, false);
    loop {
        if len >= FLUSH_AT {
            out.extend_from_slice(&buffer[..len]);
            len = 0;
        }
        let window = &text[at..at + 2 * WINDOW];
        let mut specials =
            u64::from(special_bytes(&block(window, 0))) | u64::from(special_bytes(&block(window, BLOCK))) << BLOCK;
        let mut from = 0;
        loop {
            buffer[len % ROOM..][..WINDOW].copy_from_slice(&window[from % WINDOW..][..WINDOW]);
            if specials == 0 {
                len += WINDOW.saturating_sub(from);
                at += from.max(WINDOW);
                break;
            }
            let special = specials.trailing_zeros() as usize;
            len += special - from;
            let bytes = block(window, special);
            let (code, width) = usual_escape(bytes);
            if code & !0x7FF == 0xD800 || code > 0xFFFF || bytes[0] != b'\\' {
                at += special;
                out.extend_from_slice(&buffer[..len]);
                match bytes[0] {
                    b'"' => return Ok(Unescaped { end: at + 1, is_lossy }),
                    b'\\' => {}
                    _ => return Err(Reason::ControlCharacter.at(at)),
                }
                let (character, end) = escape(text, at)?;
                is_lossy |= character.is_none();
                (at, len) = (end, character.unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf8(&mut buffer).len());
                break;
            }
            let (utf8, size) = utf8_of(code);
            buffer[len % ROOM..][..4].copy_from_slice(&utf8.to_le_bytes());
            (len, from) = (len + size, special + width);
            // The escaped byte may be special too.
            specials &= !(0b11 << special);
        }
    }
}

/// For a character below U+10000: its bytes, the first lowest, and their number.
#[inline(always)]
fn utf8_of(code: u32) -> (u32, usize) {
    let two = 0x80C0 | code >> 6 | (code & 0x3F) << 8;
    let three = 0x8080E0 | code >> 12 | (code >> 6 & 0x3F) << 8 | (code & 0x3F) << 16;
    let bytes = select_unpredictable(code < 0x80, code, select_unpredictable(code < 0x800, two, three));
    (bytes, 1 + usize::from(code >= 0x80) + usize::from(code >= 0x800))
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
fn escape(text: &[u8], at: usize) -> Step<(Option<char>, usize)> {
    let (code, width) = usual_escape(block(text, at));
    if code > 0xFFFF {
        return Err(Reason::Escape.at(at));
    }
    if (0xD800..=0xDBFF).contains(&code)
        && text[at + width] == b'\\'
        && let (low @ 0xDC00..=0xDFFF, _) = usual_escape(block(text, at + width))
    {
        return Ok((char::from_u32(0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00)), at + 2 * width));
    }
    Ok((char::from_u32(code), at + width))
}

/// The UTF-16 unit of an escape, or something above 0xFFFF if it is malformed, and the escape's length.
#[inline(always)]
fn usual_escape([_, letter, digits @ ..]: [u8; 6]) -> (u32, usize) {
    static DIGITS: [i8; 256] = table(
        b"0123456789abcdefABCDEF",
        [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 10, 11, 12, 13, 14, 15],
    );
    static LETTERS: [i8; 256] = table(b"\"\\/bfnrt", *b"\"\\/\x08\x0c\n\r\t");
    let [a, b, c, d] = digits.map(|digit| DIGITS[usize::from(digit)] as u32);
    select_unpredictable(letter == b'u', (a << 12 | b << 8 | c << 4 | d, 6), (LETTERS[usize::from(letter)] as u32, 2))
}

/// Every other byte gives -1.
const fn table<const N: usize>(bytes: &[u8; N], values: [u8; N]) -> [i8; 256] {
    let (mut table, mut index) = ([-1; 256], 0);
    while index < N {
        table[bytes[index] as usize] = values[index] as i8;
        index += 1;
    }
    table
}

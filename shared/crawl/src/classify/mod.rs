//! Tells an object's format, compression and columns from its first block, and from its footer if it has one.
mod avro;
mod columnar;
mod delimited;
mod json;
mod logs;
mod object;
mod orc;
mod others;

use std::io::{Cursor, Read};

use bytes::Bytes;
use lakereflex_core::config::TextSettings;
use lakereflex_core::store::Store;
use lakereflex_core::{Location, Result};
use lakereflex_shred::delimited::opens_as_json;
use lakereflex_shred::{Codec, MAX_RECORD_BYTES, Unpacked, as_text, other_format, unpack};
use object::{BLOCK, Object};

use crate::shape::{Format, Shape};

/// How much text a block of the object may unpack to.
const TEXT_PER_BYTE: usize = 2;

/// The start of an object's content.
pub struct Sample {
    bytes: Vec<u8>,
    is_whole: bool,
}

/// A name is no proof, but it tells which end to read first.
fn starts_at_footer(at: &Location, size: u64) -> bool {
    size > object::TAIL && at.key().ends_with(".parquet")
}

/// The bytes that [`classify`] is expected to hold.
pub fn first_read(at: &Location, size: u64) -> u32 {
    (if starts_at_footer(at, size) { object::TAIL } else { size.min(BLOCK) }) as u32
}

/// `None` if the object is gone. `size` is only a hint, and may be zero. An error is the store's, never the content's.
pub async fn classify(store: &dyn Store, at: &Location, size: u64, text: &TextSettings) -> Result<Option<Shape>> {
    let mut object = Object::new(store, at, size);
    if starts_at_footer(at, size) {
        match columnar::parquet(&mut object, object::TAIL).await? {
            Some(shape) if shape.obstacle.is_some() => {}
            found => return Ok(found),
        }
    }
    let mut wanted = BLOCK;
    loop {
        let Some((head, is_whole)) = object.head(wanted).await? else { return Ok(None) };
        match &head[..] {
            [b'P', b'A', b'R', b'1' | b'E', second, ..] if !second.is_ascii_graphic() => {
                return columnar::parquet(&mut object, BLOCK).await;
            }
            [b'O', b'R', b'C', rest @ ..] if others::is_binary(rest) => return columnar::orc(&mut object).await,
            _ => {}
        }
        match by_start(head, is_whole, wanted as usize * TEXT_PER_BYTE, at.name(), text) {
            Some(shape) => return Ok(Some(shape)),
            None if wanted as usize > MAX_RECORD_BYTES => {
                let cause = format!("its first record is over the limit of {} MiB", MAX_RECORD_BYTES >> 20);
                return Ok(Some(Shape::refused(Format::Unknown, cause)));
            }
            None => wanted *= 6,
        }
    }
}

/// As much as `content` gives, up to `limit`. An error is expected of one that is cut off.
fn sample(content: impl Read, is_whole: bool, limit: usize) -> Result<Sample, String> {
    let mut bytes = Vec::new();
    match content.take(limit as u64).read_to_end(&mut bytes) {
        Err(error) if is_whole => Err(error.to_string()),
        _ => Ok(Sample { is_whole: is_whole && bytes.len() < limit, bytes }),
    }
}

/// `None` means that the first record goes on past `head`.
fn by_start(head: Bytes, is_whole: bool, limit: usize, name: &str, text: &TextSettings) -> Option<Shape> {
    let (content, codecs) = match unpack(Box::new(Cursor::new(head)), name) {
        Ok(Unpacked { content, codecs, .. }) => (sample(content, is_whole, limit), codecs),
        Err(error) => (Err(is_whole.then(|| error.to_string())?), Vec::new()),
    };
    let mut shape = match content {
        Ok(content) => by_content(content, name, text)?,
        Err(cause) => Shape::refused(Format::Unknown, cause),
    };
    shape.compression = codecs.iter().map(|codec| codec.name().to_lowercase()).collect();
    if let Some(cause) = compression_obstacle(&codecs, name, shape.format) {
        shape.needs_converting(cause, "");
    }
    Some(shape)
}

fn by_content(content: Sample, name: &str, settings: &TextSettings) -> Option<Shape> {
    let bytes = &content.bytes;
    if bytes.starts_with(b"Obj\x01") {
        return avro::shape(&content);
    }
    if let Some(format) = others::binary_format(bytes) {
        return Some(others::only_recognised(format));
    }
    if let Some(other) = other_format(bytes) {
        return Some(Shape::refused(Format::Unknown, format!("it is {other}, which no engine reads")));
    }
    let is_utf16 = matches!(bytes[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
    let text = if is_utf16 {
        sample(as_text(Box::new(Cursor::new(content.bytes)), None), true, usize::MAX).ok()?.bytes
    } else {
        content.bytes
    };
    let mut shape = by_text(&Sample { bytes: text, is_whole: content.is_whole }, name, settings)?;
    if is_utf16 {
        shape.needs_converting("it is UTF-16, and engines read UTF-8", "");
    }
    Some(shape)
}

fn by_text(text: &Sample, name: &str, settings: &TextSettings) -> Option<Shape> {
    let start = text.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text.bytes).trim_ascii_start();
    if start.is_empty() {
        return text.is_whole.then(|| Shape::refused(Format::Unknown, "it is empty"));
    }
    if let Some(format) = others::text_format(start) {
        return Some(others::only_recognised(format));
    }
    if opens_as_json(start) {
        return logs::cloudtrail(start).or_else(|| json::shape(text));
    }
    let unknown = || Shape::refused(Format::Unknown, "it is in no format that lakereflex knows");
    if !text.is_whole && !others::is_binary(start) && memchr::memchr2(b'\n', b'\r', start).is_none() {
        return None;
    }
    let under_a_title = || json::shape(text).filter(|shape| !shape.fields.is_empty());
    Some(
        logs::shape(start, text.is_whole)
            .or_else(|| delimited::shape(text, name, settings))
            .or_else(under_a_title)
            .unwrap_or_else(unknown),
    )
}

/// Engines tell compression by a file's name alone.
fn compression_obstacle(codecs: &[Codec], name: &str, format: Format) -> Option<String> {
    const ENDINGS: [(Codec, &str); 4] =
        [(Codec::Gzip, ".gz"), (Codec::Zstd, ".zst"), (Codec::Bzip2, ".bz2"), (Codec::HadoopSnappy, ".snappy")];
    let named = ENDINGS.iter().find(|(_, ending)| name.ends_with(ending));
    match (codecs, named) {
        ([], Some((_, ending))) if format != Format::Avro => {
            Some(format!("its name ends in {ending}, but it is not compressed"))
        }
        ([], _) => None,
        _ if format == Format::Avro => {
            Some("it is compressed as a whole, which engines cannot read of Avro".to_owned())
        }
        ([codec], Some((named, _))) if codec == named => None,
        ([codec], _) => Some(match ENDINGS.iter().find(|(known, _)| known == codec) {
            Some((_, ending)) => {
                format!("it is {}, which engines see only in a name that ends in {ending}", codec.name())
            }
            None => {
                format!("it is {} in a layout other than Hadoop's, which is the one that engines read", codec.name())
            }
        }),
        _ => Some("it is compressed twice".to_owned()),
    }
}

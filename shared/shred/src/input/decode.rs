use std::io::{self, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use lakereflex_core::{Error, Result};

use super::snappy;

pub type Reader = Box<dyn Read + Send>;

/// Firehose gzips what CloudWatch Logs has already gzipped.
const MAX_LAYERS: usize = 2;
/// Reaches the signature of a tar archive.
const HEAD: u64 = 264;
const BUFFER: usize = 64 << 10;

/// Decompresses by content, not by name, and turns UTF-16 with a byte order mark into UTF-8.
/// Only raw Snappy, which has no signature, is told by `name`. Also says whether it was compressed.
pub fn decode(mut input: Reader, name: &str) -> Result<(Reader, bool)> {
    let mut layers = 0;
    let plain = loop {
        let mut head = Vec::new();
        input.by_ref().take(HEAD).read_to_end(&mut head)?;
        if let Some(format) = other_format(&head) {
            return Err(Error::bad_data(format!("it is not JSON, but {format}")));
        }
        let whole = Cursor::new(head.clone()).chain(input);
        let buffered = |whole| BufReader::with_capacity(BUFFER, whole);
        let is_raw_snappy = layers == 0 && name.ends_with(".snappy") && !starts_as_text(&head);
        input = match &head[..] {
            _ if layers == MAX_LAYERS => break whole,
            [0x1f, 0x8b, ..] => named("gzip", flate2::bufread::MultiGzDecoder::new(buffered(whole))),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                named("zstd", zstd::Decoder::new(whole)?)
            }
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => named("bzip2", bzip2::bufread::MultiBzDecoder::new(buffered(whole))),
            head if head.starts_with(b"\xff\x06\0\0sNaPpY") => named("Snappy", snap::read::FrameDecoder::new(whole)),
            head => match snappy::Layout::detect(head, is_raw_snappy) {
                Some(layout) => named("Snappy", snappy::Blocks::new(buffered(whole), layout)),
                None => break whole,
            },
        };
        layers += 1;
    };
    Ok((Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).build(plain)), layers > 0))
}

fn other_format(head: &[u8]) -> Option<&'static str> {
    Some(match head {
        [b'P', b'K', 3, 4, ..] => "a ZIP archive",
        [b'P', b'A', b'R', b'1', 0x15, ..] => "Parquet",
        [0xfd, b'7', b'z', b'X', b'Z', ..] => "compressed with xz",
        [0x04, 0x22, 0x4d, 0x18, ..] => "compressed with LZ4",
        // The files in one would otherwise be read, with their headers as broken records.
        _ if matches!(head.get(257..), Some(b"ustar\x000" | b"ustar  ")) && head.contains(&0) => "a tar archive",
        _ => return None,
    })
}

fn named(codec: &'static str, decoder: impl Read + Send + 'static) -> Reader {
    Box::new(Named { codec, decoder })
}

/// Blames the codec for its own errors, and lets those of the store beneath it through.
struct Named<R> {
    codec: &'static str,
    decoder: R,
}

impl<R: Read> Read for Named<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.decoder.read(buffer).map_err(|error| {
            if error.raw_os_error().is_some() || error.get_ref().is_some_and(|inner| inner.is::<Error>()) {
                return error;
            }
            io::Error::other(Error::bad_data(format!("its {} compression is damaged: {error}", self.codec)))
        })
    }
}

/// None of these second bytes is the tag of a literal, with which raw Snappy begins after its length.
fn starts_as_text(head: &[u8]) -> bool {
    matches!(head, [] | [b'{' | b'[', b'"' | b'{' | b'\n' | b'\r', ..])
}

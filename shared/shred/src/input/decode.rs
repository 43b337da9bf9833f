use std::io::{self, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use lakereflex_core::{Error, Result};

use super::snappy;

pub type Reader = Box<dyn Read + Send>;

/// Firehose gzips what CloudWatch Logs has already gzipped.
const MAX_LAYERS: usize = 2;
const BUFFER: usize = 64 << 10;

/// Decompresses by content, not by name, and turns UTF-16 with a byte order mark into UTF-8.
/// Only raw Snappy, which has no signature, is told by `name`. Also says whether it was compressed.
pub fn decode(mut input: Reader, name: &str) -> Result<(Reader, bool)> {
    let mut layers = 0;
    while layers < MAX_LAYERS {
        let mut head = Vec::new();
        input.by_ref().take(16).read_to_end(&mut head)?;
        let whole = Cursor::new(head.clone()).chain(input);
        let buffered = |whole| BufReader::with_capacity(BUFFER, whole);
        input = match &head[..] {
            [0x1f, 0x8b, ..] => named("gzip", flate2::bufread::MultiGzDecoder::new(buffered(whole))),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                named("zstd", zstd::Decoder::new(whole)?)
            }
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => named("bzip2", bzip2::bufread::MultiBzDecoder::new(buffered(whole))),
            head if head.starts_with(b"\xff\x06\0\0sNaPpY") => named("Snappy", snap::read::FrameDecoder::new(whole)),
            head => {
                match snappy::Layout::detect(head, layers == 0 && name.ends_with(".snappy") && !starts_as_text(head)) {
                    Some(layout) => named("Snappy", snappy::Blocks::new(buffered(whole), layout)),
                    None => {
                        input = Box::new(whole);
                        break;
                    }
                }
            }
        };
        layers += 1;
    }
    Ok((Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).build(input)), layers > 0))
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

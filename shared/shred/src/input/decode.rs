use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use lakereflex_core::{Error, Result};

use super::snappy;

pub type Reader = Box<dyn Read + Send>;

/// Firehose gzips what CloudWatch Logs has already gzipped.
const MAX_LAYERS: usize = 2;
/// Reaches the signature of a tar archive.
const HEAD: u64 = 264;
const BUFFER: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Codec {
    Gzip,
    Zstd,
    Bzip2,
    Lz4,
    HadoopSnappy,
    OtherSnappy,
}

impl Codec {
    pub fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
            Self::Bzip2 => "bzip2",
            Self::Lz4 => "LZ4",
            Self::HadoopSnappy | Self::OtherSnappy => "Snappy",
        }
    }
}

pub struct Unpacked {
    pub content: Reader,
    /// Outermost first.
    pub codecs: Vec<Codec>,
    /// The content's first bytes, which it gives too.
    pub head: Vec<u8>,
}

/// Decompresses by content, not by name. Only raw Snappy, which has no signature, is told by `name`.
pub fn unpack(mut input: Reader, name: &str) -> Result<Unpacked> {
    let mut codecs = Vec::new();
    loop {
        let mut head = Vec::new();
        input.by_ref().take(HEAD).read_to_end(&mut head)?;
        let whole = Cursor::new(head.clone()).chain(input);
        let buffered = |whole| BufReader::with_capacity(BUFFER, whole);
        let is_raw_snappy =
            codecs.is_empty() && name.ends_with(".snappy") && !starts_as_text(&head) && other_format(&head).is_none();
        let (codec, decoder): (_, Reader) = match &head[..] {
            _ if codecs.len() == MAX_LAYERS => return Ok(Unpacked { content: Box::new(whole), codecs, head }),
            [0x1f, 0x8b, ..] => (Codec::Gzip, Box::new(flate2::bufread::MultiGzDecoder::new(buffered(whole)))),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                (Codec::Zstd, Box::new(zstd::Decoder::new(whole)?))
            }
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => {
                (Codec::Bzip2, Box::new(bzip2::bufread::MultiBzDecoder::new(buffered(whole))))
            }
            [0x04, 0x22, 0x4d, 0x18, ..] => {
                (Codec::Lz4, Box::new(Lz4Frames(lz4_flex::frame::FrameDecoder::new(buffered(whole)))))
            }
            start if start.starts_with(b"\xff\x06\0\0sNaPpY") => {
                (Codec::OtherSnappy, Box::new(snap::read::FrameDecoder::new(whole)))
            }
            start => match snappy::Layout::detect(start, is_raw_snappy) {
                Some(layout @ snappy::Layout::Hadoop) => {
                    (Codec::HadoopSnappy, Box::new(snappy::Blocks::new(buffered(whole), layout)))
                }
                Some(layout) => (Codec::OtherSnappy, Box::new(snappy::Blocks::new(buffered(whole), layout))),
                None => return Ok(Unpacked { content: Box::new(whole), codecs, head }),
            },
        };
        input = named(codec.name(), decoder);
        codecs.push(codec);
    }
}

/// UTF-8, from UTF-16 with a byte order mark or from the encoding that is given.
pub fn as_text(content: Reader, encoding: Option<&'static Encoding>) -> Reader {
    let encoding = encoding.filter(|encoding| *encoding != encoding_rs::UTF_8);
    Box::new(
        DecodeReaderBytesBuilder::new()
            .encoding(encoding)
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(encoding.is_some())
            .build(content),
    )
}

/// What the content is, if it is a container or a binary format.
pub fn other_format(head: &[u8]) -> Option<&'static str> {
    Some(match head {
        [b'P', b'K', 3, 4, ..] => "a ZIP archive",
        [b'P', b'A', b'R', b'1', 0x15, ..] => "Parquet",
        [b'O', b'b', b'j', 1, ..] => "Avro",
        [0xfd, b'7', b'z', b'X', b'Z', ..] => "compressed with xz",
        // The files in one would otherwise be read, with their headers as broken records.
        _ if matches!(head.get(257..263), Some(b"ustar\0" | b"ustar ")) && head.contains(&0) => "a tar archive",
        _ => return None,
    })
}

/// The library ends its stream with each frame, and joined files have several.
struct Lz4Frames<R: Read>(lz4_flex::frame::FrameDecoder<BufReader<R>>);

impl<R: Read> Read for Lz4Frames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let was_over = self.0.get_mut().fill_buf()?.is_empty();
            match self.0.read(buffer)? {
                0 if !was_over && !buffer.is_empty() => {}
                count => return Ok(count),
            }
        }
    }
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

use lakereflex_core::config::Compression;
use lakereflex_core::{Error, Result};

use super::rle::write_varint;

/// Snappy looks back no further than this, so slices of this size compress as well apart as together.
const SNAPPY_BLOCK: usize = 64 << 10;

/// Random ids and hashes are where Snappy is slowest and saves least. After a block that shrinks
/// by less than an eighth, this many are stored as they are before it is tried again.
const STORED_AFTER_POOR_BLOCK: usize = 15;

pub struct Codec {
    engine: Engine,
    scratch: Vec<u8>,
}

enum Engine {
    Snappy(Box<snap::raw::Encoder>),
    Zstd(zstd::bulk::Compressor<'static>),
}

impl Codec {
    pub fn new(compression: Compression) -> Self {
        let engine = match compression {
            Compression::Snappy => Engine::Snappy(Box::new(snap::raw::Encoder::new())),
            Compression::Zstd => Engine::Zstd(zstd::bulk::Compressor::default()),
        };
        Self { engine, scratch: Vec::new() }
    }

    /// Compresses `head` and then `tail` as one page, into `out`.
    pub fn compress(&mut self, head: &[u8], tail: &[u8], out: &mut Vec<u8>) -> Result<()> {
        out.clear();
        match &mut self.engine {
            // A Snappy stream is its length and then its blocks, so the parts need not be copied together first.
            Engine::Snappy(snappy) => {
                write_varint(head.len() + tail.len(), out);
                let mut to_store = 0;
                for block in head.chunks(SNAPPY_BLOCK).chain(tail.chunks(SNAPPY_BLOCK)) {
                    if to_store > 0 {
                        to_store -= 1;
                        write_literal(block, out);
                        continue;
                    }
                    self.scratch.resize(self.scratch.len().max(snap::raw::max_compress_len(block.len())), 0);
                    let size = snappy.compress(block, &mut self.scratch).map_err(Error::other)?;
                    let own_length = self.scratch.iter().take_while(|byte| **byte >= 0x80).count() + 1;
                    out.extend_from_slice(&self.scratch[own_length..size]);
                    if block.len() == SNAPPY_BLOCK && size > SNAPPY_BLOCK / 8 * 7 {
                        to_store = STORED_AFTER_POOR_BLOCK;
                    }
                }
            }
            Engine::Zstd(zstd) => {
                self.scratch.clear();
                self.scratch.extend_from_slice(head);
                self.scratch.extend_from_slice(tail);
                out.reserve(zstd::zstd_safe::compress_bound(self.scratch.len()));
                zstd.compress_to_buffer(&self.scratch, out)?;
            }
        }
        Ok(())
    }
}

fn write_literal(block: &[u8], out: &mut Vec<u8>) {
    const LITERAL_WITH_TWO_LENGTH_BYTES: u8 = 61 << 2;
    out.push(LITERAL_WITH_TWO_LENGTH_BYTES);
    out.extend_from_slice(&((block.len() - 1) as u16).to_le_bytes());
    out.extend_from_slice(block);
}

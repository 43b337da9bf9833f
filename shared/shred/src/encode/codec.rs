use lakereflex_core::config::Compression;
use lakereflex_core::{Error, Result};

use super::rle::write_varint;

/// Snappy looks back no further than this, so slices of this size compress as well apart as together.
const SNAPPY_BLOCK: usize = 64 << 10;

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
                for block in head.chunks(SNAPPY_BLOCK).chain(tail.chunks(SNAPPY_BLOCK)) {
                    self.scratch.resize(self.scratch.len().max(snap::raw::max_compress_len(block.len())), 0);
                    let size = snappy.compress(block, &mut self.scratch).map_err(Error::other)?;
                    let own_length = self.scratch.iter().take_while(|byte| **byte >= 0x80).count() + 1;
                    out.extend_from_slice(&self.scratch[own_length..size]);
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

//! Snappy outside its own frame format: the block layouts of Hadoop and of snappy-java, and one raw block.
use std::io::{self, BufRead, Cursor, Read};

use lakereflex_core::Error;

const JAVA_MAGIC: &[u8] = b"\x82SNAPPY\0";
/// A block is unpacked whole.
const MAX_BLOCK: usize = 64 << 20;

#[derive(Clone, Copy)]
pub enum Layout {
    /// The unpacked size of a group, then its blocks, each after its packed size.
    Hadoop,
    /// A header, which joined files repeat, then blocks, each after its packed size.
    Java,
    Raw,
}

impl Layout {
    pub fn detect(head: &[u8], is_named_snappy: bool) -> Option<Self> {
        let size = |at: usize| Some(u32::from_be_bytes(*head.get(at..)?.first_chunk()?) as usize);
        let is_hadoop = || {
            let (group, packed) = (size(0)?, size(4)?);
            let block = snap::raw::decompress_len(&head[8..]).ok()?;
            Some(head[0] == 0 && (1..=group).contains(&block) && packed <= snap::raw::max_compress_len(block))
        };
        if head.starts_with(JAVA_MAGIC) {
            Some(Self::Java)
        } else if is_hadoop() == Some(true) {
            Some(Self::Hadoop)
        } else {
            is_named_snappy.then_some(Self::Raw)
        }
    }
}

pub struct Blocks<R> {
    input: R,
    layout: Layout,
    left_in_group: usize,
    block: Cursor<Vec<u8>>,
}

impl<R: BufRead> Blocks<R> {
    pub fn new(input: R, layout: Layout) -> Self {
        Self { input, layout, left_in_group: 0, block: Cursor::default() }
    }

    fn word(&mut self) -> io::Result<[u8; 4]> {
        let mut word = [0; 4];
        self.input.read_exact(&mut word).map(|()| word)
    }

    /// Reads a header, or unpacks one block.
    fn advance(&mut self) -> io::Result<()> {
        let packed_size = match self.layout {
            Layout::Raw => usize::MAX,
            Layout::Hadoop if self.left_in_group == 0 => {
                self.left_in_group = u32::from_be_bytes(self.word()?) as usize;
                return Ok(());
            }
            Layout::Hadoop | Layout::Java => match self.word()? {
                word if JAVA_MAGIC.starts_with(&word) => return self.input.read_exact(&mut [0; 12]),
                word => u32::from_be_bytes(word) as usize,
            },
        };
        let mut packed = Vec::new();
        self.input
            .by_ref()
            .take(packed_size.min(snap::raw::max_compress_len(MAX_BLOCK)) as u64)
            .read_to_end(&mut packed)?;
        if snap::raw::decompress_len(&packed)? > MAX_BLOCK {
            let limit = format!("it has a Snappy block over the limit of {} MiB", MAX_BLOCK >> 20);
            return Err(io::Error::other(Error::bad_data(limit).with_hint("write it in Snappy's frame format")));
        }
        self.block = Cursor::new(snap::raw::Decoder::new().decompress_vec(&packed)?);
        self.left_in_group = self.left_in_group.saturating_sub(self.block.get_ref().len());
        Ok(())
    }
}

impl<R: BufRead> Read for Blocks<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.block.fill_buf()?.is_empty() && (self.left_in_group > 0 || !self.input.fill_buf()?.is_empty()) {
            self.advance()?;
        }
        self.block.read(buffer)
    }
}

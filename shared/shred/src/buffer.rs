use std::ops::{Deref, DerefMut};

use lakereflex_core::Result;
use memmap2::{MmapMut, MmapOptions};

/// Below this, a call to the kernel costs more than it saves.
const LARGE: usize = 256 << 10;

/// Zeroed bytes that are about to be filled. A large buffer's pages are mapped in one call,
/// which on a virtual machine is several times cheaper than a fault for each.
pub enum Buffer {
    Heap(Vec<u8>),
    Mapped(MmapMut),
}

impl Buffer {
    /// `start`, and then zeros up to `len`.
    pub fn starting_with(start: &[u8], len: usize) -> Result<Self> {
        let mut buffer = if len < LARGE {
            Self::Heap(vec![0; len])
        } else {
            Self::Mapped(MmapOptions::new().len(len).populate().map_anon()?)
        };
        buffer[..start.len()].copy_from_slice(start);
        Ok(buffer)
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Mapped(bytes) => bytes,
        }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Mapped(bytes) => bytes,
        }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

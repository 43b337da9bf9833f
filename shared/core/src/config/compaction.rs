use std::num::NonZeroU16;

use super::Compression;

/// How a table's small files are merged.
#[derive(Clone, Debug)]
pub struct Compaction {
    /// In bytes.
    pub file_size: u64,
    pub sort_by: Vec<String>,
    pub compression: Compression,
}

impl Default for Compaction {
    fn default() -> Self {
        Self { file_size: 128 << 20, sort_by: Vec::new(), compression: Compression::default() }
    }
}

impl Compaction {
    pub fn size_of(mib: NonZeroU16) -> u64 {
        u64::from(mib.get()) << 20
    }
}

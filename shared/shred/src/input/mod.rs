//! An object's bytes as UTF-8 text, in chunks.
mod chunks;
mod decode;
mod snappy;

pub use chunks::{Chunk, Chunks};
pub use decode::{Codec, Unpacked, as_text, other_format, unpack};

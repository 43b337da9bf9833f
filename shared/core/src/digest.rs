use sha2::{Digest, Sha256};

/// A name for some content, of 32 hexadecimal digits. Stored names depend on it, so it never changes.
pub fn digest(content: &[u8]) -> String {
    hex::encode(&Sha256::digest(content)[..16])
}

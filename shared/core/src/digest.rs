use sha2::{Digest, Sha256};

/// A name for some content, of 32 hexadecimal digits. Stored names depend on it, so it never changes.
pub fn digest(content: &[u8]) -> String {
    let mut start = [0; 16];
    start.copy_from_slice(&Sha256::digest(content)[..16]);
    format!("{:032x}", u128::from_be_bytes(start))
}

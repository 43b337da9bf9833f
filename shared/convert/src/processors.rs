use lakereflex_core::{Error, Result, blocking};

use crate::shares::Permit;

/// Work on less input than this costs about as much as starting a thread, and leaves little behind.
pub const TINY: u64 = 64 << 10;

/// Runs work that parses or encodes, for as long as it holds its share of the processors.
///
/// glibc keeps freed memory for each living thread, and hands that of an ended thread to the next new one.
/// So work on the many threads of a pool would hold several times the memory that it does on fresh ones.
pub async fn run<T: Send + 'static>(
    turn: Permit,
    input_size: u64,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    blocking(move || {
        let _turn = turn;
        if input_size < TINY {
            return work();
        }
        std::thread::Builder::new()
            .spawn(work)?
            .join()
            .map_err(|_| Error::other("an internal error stopped the conversion"))?
    })
    .await
}

use std::sync::Arc;

use lakereflex_core::{Error, Result, blocking};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Work on less input than this costs about as much as starting a thread, and leaves little behind.
const TINY: u64 = 64 << 10;

/// Shares out the threads that parse and encode, and with them the memory that each takes.
#[derive(Clone)]
pub struct Processors(Arc<Semaphore>);

pub struct Turn(OwnedSemaphorePermit);

impl Processors {
    pub fn new(threads: usize) -> Self {
        Self(Arc::new(Semaphore::new(threads)))
    }

    pub async fn take(&self, threads: usize) -> Result<Turn> {
        self.0.clone().acquire_many_owned(threads as u32).await.map(Turn).map_err(Error::other)
    }
}

impl Turn {
    /// glibc keeps freed memory for each living thread, and hands that of an ended thread to the next new one.
    /// So work on the many threads of a pool would hold several times the memory that it does on fresh ones.
    pub async fn run<T: Send + 'static>(
        self,
        input_size: u64,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        blocking(move || {
            let Self(_permit) = self;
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
}

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use lakereflex_core::{Error, Result};
use parking_lot::Mutex;

use crate::buffer::Buffer;

/// Holds a run's staged bytes: in memory up to one budget for all sources and partitions, then in a temporary file.
pub struct Spool {
    state: Mutex<State>,
}

struct State {
    memory_left: usize,
    file: Option<Arc<File>>,
    file_len: u64,
}

#[derive(Clone)]
pub struct Blob(Place);

#[derive(Clone)]
enum Place {
    Memory(Bytes),
    Disk { file: Arc<File>, start: u64, len: usize },
}

fn failed(error: std::io::Error) -> Error {
    Error::from(error)
        .context(format!("cannot use a temporary file in {}", std::env::temp_dir().display()))
        .with_hint("set TMPDIR to a folder with room for the Parquet output")
}

impl Spool {
    pub fn new(memory_budget: usize) -> Self {
        Self { state: Mutex::new(State { memory_left: memory_budget, file: None, file_len: 0 }) }
    }

    /// Copies, so that the caller's buffer stays warm for its next use.
    pub fn keep(&self, bytes: &[u8]) -> Result<Blob> {
        let mut state = self.state.lock();
        if let Some(left) = state.memory_left.checked_sub(bytes.len()) {
            state.memory_left = left;
            drop(state);
            return Ok(Blob(Place::Memory(Bytes::from_owner(Buffer::starting_with(bytes, bytes.len())?))));
        }
        let file = match &state.file {
            Some(file) => file.clone(),
            None => state.file.insert(Arc::new(tempfile::tempfile().map_err(failed)?)).clone(),
        };
        let start = state.file_len;
        state.file_len += bytes.len() as u64;
        drop(state);
        file.write_all_at(bytes, start).map_err(failed)?;
        Ok(Blob(Place::Disk { file, start, len: bytes.len() }))
    }
}

impl Blob {
    pub fn size(&self) -> usize {
        match &self.0 {
            Place::Memory(bytes) => bytes.len(),
            Place::Disk { len, .. } => *len,
        }
    }

    pub fn load(&self) -> Result<Bytes> {
        match &self.0 {
            Place::Memory(bytes) => Ok(bytes.clone()),
            Place::Disk { file, start, len } => {
                let mut bytes = vec![0; *len];
                file.read_exact_at(&mut bytes, *start).map_err(failed)?;
                Ok(bytes.into())
            }
        }
    }
}

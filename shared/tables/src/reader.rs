use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::future;
use lakereflex_core::store::{Opened, Store};
use lakereflex_core::{Error, Location, Result};
use tokio::runtime::Handle;

/// A store for libraries that block. It must be called off the async threads.
#[derive(Clone)]
pub struct Reader {
    pub store: Arc<dyn Store>,
    runtime: Handle,
}

pub fn missing(at: &Location) -> Error {
    Error::bad_data(format!("{at} is missing"))
}

impl Reader {
    pub fn new(store: &Arc<dyn Store>) -> Self {
        Self { store: store.clone(), runtime: Handle::current() }
    }

    pub fn wait<T>(&self, request: impl Future<Output = T>) -> T {
        self.runtime.block_on(request)
    }

    pub fn stream(&self, at: &Location) -> Result<Box<dyn Read + Send>> {
        match self.wait(self.store.open(at, None))? {
            Opened::Object(object) => Ok(object.reader),
            _ => Err(missing(at)),
        }
    }

    pub fn size(&self, at: &Location) -> Result<u64> {
        Ok(self.wait(self.store.head(at))?.ok_or_else(|| missing(at))?.size)
    }

    /// As much of a range as the file holds.
    pub fn part(&self, at: &Location, range: Range<u64>) -> Result<Bytes> {
        self.wait(self.store.range(at, range))?.ok_or_else(|| missing(at))
    }

    pub fn range(&self, at: &Location, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() { Ok(Bytes::new()) } else { Ok(self.ranges(at, &[range])?.remove(0)) }
    }

    /// Each range whole.
    pub fn ranges(&self, at: &Location, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let read = async |range: &Range<u64>| {
            let part = self.store.range(at, range.clone()).await?.ok_or_else(|| missing(at))?;
            let short = || Error::bad_data(format!("{at} is shorter than its table says"));
            (part.len() as u64 == range.end - range.start).then_some(part).ok_or_else(short)
        };
        self.wait(future::try_join_all(ranges.iter().map(read)))
    }
}

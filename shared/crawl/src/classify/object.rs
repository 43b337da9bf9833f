use bytes::Bytes;
use lakereflex_core::store::Store;
use lakereflex_core::{Error, Kind, Location, Result};

/// The most that one read takes, unless a footer or a first record is larger.
pub const BLOCK: u64 = 1_000_000;
/// Holds most Parquet footers.
pub const TAIL: u64 = 64_000;

/// An object's two ends, each read once.
pub struct Object<'a> {
    store: &'a dyn Store,
    at: &'a Location,
    pub size: u64,
    head: Bytes,
    is_whole: bool,
}

impl<'a> Object<'a> {
    pub fn new(store: &'a dyn Store, at: &'a Location, size: u64) -> Self {
        Self { store, at, size, head: Bytes::new(), is_whole: false }
    }

    /// The first bytes, and whether they are all. `None` if the object is gone.
    pub async fn head(&mut self, length: u64) -> Result<Option<(Bytes, bool)>> {
        if !self.is_whole && length > self.head.len() as u64 {
            let Some(more) = self.store.range(self.at, self.head.len() as u64..length).await? else { return Ok(None) };
            self.head = if self.head.is_empty() { more } else { [&self.head[..], &more].concat().into() };
            self.is_whole = (self.head.len() as u64) < length;
            self.size = if self.is_whole { self.head.len() as u64 } else { self.size };
        }
        Ok(Some((self.head.clone(), self.is_whole)))
    }

    /// About the last `length` bytes, after which `size` is true. `None` if the object is gone.
    pub async fn tail(&mut self, length: u64) -> Result<Option<Bytes>> {
        if self.is_whole {
            return Ok(Some(self.head.clone()));
        }
        for _ in 0..2 {
            // One byte more shows whether the object still ends where a listing or an event said.
            let start = (self.size + 1).saturating_sub(length);
            match self.store.range(self.at, start..self.size + 1).await? {
                Some(tail) if start + tail.len() as u64 == self.size && !tail.is_empty() => return Ok(Some(tail)),
                _ => match self.store.head(self.at).await? {
                    Some(object) if object.size == 0 => return Ok(Some(Bytes::new())),
                    Some(object) => self.size = object.size,
                    None => return Ok(None),
                },
            }
        }
        Err(Error::new(Kind::Conflict, format!("{} keeps changing", self.at)))
    }
}

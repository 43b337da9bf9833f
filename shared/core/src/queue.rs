use async_trait::async_trait;

use crate::Result;
use crate::store::Entry;

/// A function's queue of events.
#[async_trait]
pub trait Queue: Send + Sync {
    /// Tells the function of these objects, as if they had just been created.
    async fn announce(&self, objects: &[Entry]) -> Result<()>;

    /// About how many messages no function has taken yet.
    async fn waiting(&self) -> Result<u64>;
}

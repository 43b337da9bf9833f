use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::store::Version;
use crate::{Error, Kind, Location, Result, Services, state};

const LENGTH: Duration = Duration::from_secs(30);
/// The rest of the lease covers a request that is still in flight, and clocks that differ.
const WORKING_TIME: Duration = Duration::from_secs(15);
/// With the backoff, long enough to outlast the lease of a holder that crashed.
const ATTEMPTS: u32 = 40;

#[derive(Serialize, Deserialize)]
struct Holding {
    holder: String,
    expires: u64,
}

/// A short turn at something that has no conditional write of its own.
pub struct Lease<'a> {
    services: &'a Services,
    at: &'a Location,
    holder: String,
    version: Version,
}

impl<'a> Lease<'a> {
    /// Runs `work` while no other run holds the lease at `at`. Work that takes too long is cut off.
    pub async fn hold<T>(services: &'a Services, at: &'a Location, work: impl Future<Output = Result<T>>) -> Result<T> {
        let (lease, taken) = Self::acquire(services, at).await?;
        let left = (taken + WORKING_TIME).saturating_sub(services.clock.now());
        let ran_out = || Error::new(Kind::Unavailable, format!("the lease {at} ran out"));
        if left.is_zero() {
            return Err(ran_out());
        }
        // After a failure a request may still land, so the lease is left to expire.
        let value = tokio::time::timeout(left, work).await.map_err(|_| ran_out())??;
        lease.release().await?;
        Ok(value)
    }

    async fn acquire(services: &'a Services, at: &'a Location) -> Result<(Self, Duration)> {
        let (store, clock) = (&*services.store, &services.clock);
        for attempt in 0..ATTEMPTS {
            let held = state::read::<Holding>(store, at).await?;
            let now = clock.now();
            if held.as_ref().is_none_or(|held| held.value.expires <= now.as_secs()) {
                let mine = Holding { holder: clock.token(), expires: (now + LENGTH).as_secs() };
                if let Some(version) = state::write(store, at, &mine, held.as_ref().map(|held| &held.version)).await? {
                    return Ok((Self { services, at, holder: mine.holder, version }, now));
                }
            }
            tokio::time::sleep(clock.backoff(attempt)).await;
        }
        Err(Error::new(Kind::Conflict, format!("other runs keep holding the lease {at}")))
    }

    async fn release(self) -> Result<()> {
        let expired = Holding { holder: self.holder, expires: 0 };
        state::write(&*self.services.store, self.at, &expired, Some(&self.version)).await.map(drop)
    }
}

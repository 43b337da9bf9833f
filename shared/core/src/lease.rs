use std::pin::pin;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, sleep_until};

use crate::state::Stored;
use crate::store::Version;
use crate::{Error, Kind, Location, Result, Services, state};

const LENGTH: Duration = Duration::from_secs(30);
/// The rest of the lease covers a request that is still in flight, and clocks that differ.
const WORKING_TIME: Duration = Duration::from_secs(15);
const RENEW_AFTER: Duration = Duration::from_secs(4);
/// With the backoff, long enough to outlast the lease of a holder that crashed.
const ATTEMPTS: u32 = 40;

#[derive(Serialize, Deserialize)]
struct Holding<T> {
    holder: String,
    expires: u64,
    #[serde(flatten)]
    value: T,
}

#[derive(Serialize, Deserialize)]
pub struct Nothing {}

/// A turn at something that has no conditional write of its own. The lease's file can hold a document too.
pub struct Lease<'a, T = Nothing> {
    services: &'a Services,
    at: &'a Location,
    holding: Holding<T>,
    version: Option<Version>,
    renewed: Instant,
}

fn contested(at: &Location) -> Error {
    Error::new(Kind::Conflict, format!("other runs keep holding the lease {at}"))
}

fn ran_out(at: &Location) -> Error {
    Error::new(Kind::Unavailable, format!("the lease {at} ran out"))
}

/// Time comes first, so that a process that was frozen sends nothing more.
async fn until<R>(end: Instant, work: impl Future<Output = R>) -> Option<R> {
    if Instant::now() >= end {
        return None;
    }
    tokio::select! {
        biased;
        () = sleep_until(end) => None,
        value = work => Some(value),
    }
}

impl<'a> Lease<'a> {
    /// Runs `work` while no other run holds the lease at `at`.
    pub async fn hold<R>(services: &'a Services, at: &'a Location, work: impl Future<Output = Result<R>>) -> Result<R> {
        for attempt in 0..ATTEMPTS {
            let free = Self::read_when_free(services, at).await?.map(|free| free.version);
            if let Some(mut lease) = Self::take(services, at, Nothing {}, free).await? {
                // After a failure a request may still land, so the lease is left to expire.
                let value = lease.keep(work).await?;
                return lease.release(Nothing {}).await.map(|()| value);
            }
            sleep(services.clock.backoff(attempt)).await;
        }
        Err(contested(at))
    }
}

impl<'a, T: Serialize + DeserializeOwned> Lease<'a, T> {
    /// The document, once no run holds the lease.
    pub async fn read_when_free(services: &Services, at: &Location) -> Result<Option<Stored<T>>> {
        for attempt in 0..ATTEMPTS {
            match state::read::<Holding<T>>(&*services.store, at).await? {
                Some(held) if held.value.expires > services.clock.now().as_secs() => {}
                free => return Ok(free.map(|free| Stored { value: free.value.value, version: free.version })),
            }
            sleep(services.clock.backoff(attempt)).await;
        }
        Err(contested(at))
    }

    /// Takes the lease and stores `value`, unless another run has had a turn since the version `free` was read.
    pub async fn take(
        services: &'a Services,
        at: &'a Location,
        value: T,
        free: Option<Version>,
    ) -> Result<Option<Self>> {
        let holding = Holding { holder: services.clock.token(), expires: 0, value };
        let mut lease = Self { services, at, holding, version: free, renewed: Instant::now() };
        Ok(lease.renew().await?.then_some(lease))
    }

    /// Runs `work`, and renews the lease meanwhile. The work is cut off if the lease is not renewed in time.
    pub async fn keep<R>(&mut self, work: impl Future<Output = Result<R>>) -> Result<R> {
        let (at, mut work) = (self.at, pin!(work));
        loop {
            if let Some(done) = until(self.renewed + RENEW_AFTER, &mut work).await {
                return done;
            }
            let end = self.renewed + WORKING_TIME;
            let mut renewal = pin!(self.renew());
            let race = async {
                tokio::select! {
                    biased;
                    renewed = &mut renewal => (renewed, None),
                    done = &mut work => (renewal.await, Some(done)),
                }
            };
            let (renewed, done) = until(end, race).await.ok_or_else(|| ran_out(at))?;
            if !renewed? {
                return Err(ran_out(at));
            }
            if let Some(done) = done {
                return done;
            }
        }
    }

    /// Lets go and stores `value`. A run that has taken the lease meanwhile finds the earlier document.
    pub async fn release(mut self, value: T) -> Result<()> {
        (self.holding.expires, self.holding.value) = (0, value);
        self.write().await.map(drop)
    }

    async fn renew(&mut self) -> Result<bool> {
        let began = Instant::now();
        self.holding.expires = (self.services.clock.now() + LENGTH).as_secs();
        let is_held = self.write().await?;
        if is_held {
            self.renewed = began;
        }
        Ok(is_held)
    }

    async fn write(&mut self) -> Result<bool> {
        let written = state::write(&*self.services.store, self.at, &self.holding, self.version.as_ref()).await?;
        Ok(written.map(|version| self.version = Some(version)).is_some())
    }
}

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// The jobs' only source of wall time and randomness, so that tests can drive both.
pub trait Clock: Send + Sync {
    /// Time since the Unix epoch.
    fn now(&self) -> Duration;

    fn random(&self) -> u64;

    /// A name that no other run will pick.
    fn token(&self) -> String {
        format!("{:016x}", self.random())
    }

    /// A growing, jittered pause of at most two seconds, so that rivals do not retry in step.
    fn backoff(&self, attempt: u32) -> Duration {
        let ceiling = (20u64 << attempt.min(7)).min(2000);
        Duration::from_millis(ceiling / 2 + self.random() % (ceiling / 2))
    }
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Duration {
        SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
    }

    fn random(&self) -> u64 {
        use std::hash::{BuildHasher, RandomState};
        RandomState::new().hash_one(self.now())
    }
}

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use lakereflex_core::{Error, Result};
use tokio::time::Instant;

const REQUESTS: u64 = 20_000;

#[derive(Clone, Copy)]
pub struct Limits {
    pub deadline: Option<Instant>,
    /// No more work is begun after so many requests to the store.
    pub requests: u64,
    /// In seconds since the Unix epoch. Without one, history is what came before a sweep first saw the source.
    pub history_ends: Option<u64>,
}

fn setting<T: FromStr<Err: Display>>(name: &str) -> Result<Option<T>> {
    let text = std::env::var(name).ok().filter(|text| !text.is_empty());
    text.map(|text| text.parse().map_err(|cause| Error::config(format!("{name}: {cause}")))).transpose()
}

impl Limits {
    /// Those of the function.
    pub fn from_env(time_left: Option<Duration>) -> Result<Self> {
        let since = setting::<jiff::Timestamp>("LAKEREFLEX_SWEEP_SINCE")?;
        Ok(Self {
            deadline: time_left.map(|left| Instant::now() + left * 9 / 10),
            requests: setting("LAKEREFLEX_SWEEP_REQUESTS")?.unwrap_or(REQUESTS),
            history_ends: since.map(|time| time.as_second().max(0) as u64),
        })
    }
}

use std::time::{Duration, Instant};

use lakereflex_core::config::{CONFIG_VARIABLE, Config};
use lakereflex_core::state::Stored;
use lakereflex_core::{Error, Location, Result, Services};

use crate::log_error;

const CONFIG_LIFETIME: Duration = Duration::from_secs(60);

/// What a warm function keeps between events: the config, and what it made from that.
pub struct Setup<T> {
    pub config: Stored<Config>,
    pub warm: T,
    checked: Instant,
}

impl<T> Setup<T> {
    /// Reads the config again if it is old, and always before an event is dropped because it `knows` no job for it.
    pub async fn refresh<'a>(
        kept: &'a mut Option<Self>,
        services: &Services,
        knows: impl Fn(&Config) -> bool,
        make: impl FnOnce(&Config) -> Result<T>,
    ) -> Result<&'a Self> {
        let knows_all = kept.as_ref().is_some_and(|setup| knows(&setup.config.value));
        if let Some(setup) = kept.take_if(|setup| knows_all && setup.checked.elapsed() < CONFIG_LIFETIME) {
            return Ok(kept.insert(setup));
        }
        let loaded = load(services).await;
        let made = loaded.and_then(|config| match kept.take_if(|old| old.config.version == config.version) {
            Some(old) => Ok((old.warm, config)),
            None => Ok((make(&config.value)?, config)),
        });
        let (warm, config) = made.or_else(|error| {
            let old = kept.take_if(|_| knows_all).ok_or(error.clone())?;
            log_error(&error.context("keeping the last valid config"));
            Ok::<_, Error>((old.warm, old.config))
        })?;
        Ok(kept.insert(Self { config, warm, checked: Instant::now() }))
    }
}

pub fn config_location() -> Result<Location> {
    Location::parse(
        &std::env::var(CONFIG_VARIABLE).map_err(|_| Error::config(format!("{CONFIG_VARIABLE} is not set")))?,
    )
}

async fn load(services: &Services) -> Result<Stored<Config>> {
    Config::load(&*services.store, &config_location()?).await
}

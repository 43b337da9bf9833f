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
        make: impl FnOnce(&Config) -> T,
    ) -> Result<&'a Self> {
        let knows_all = kept.as_ref().is_some_and(|setup| knows(&setup.config.value));
        if let Some(setup) = kept.take_if(|setup| knows_all && setup.checked.elapsed() < CONFIG_LIFETIME) {
            return Ok(kept.insert(setup));
        }
        let (warm, config) = match (load(services).await, kept.take()) {
            (Ok(config), Some(old)) if config.version == old.config.version => (old.warm, config),
            (Ok(config), _) => (make(&config.value), config),
            (Err(error), Some(old)) if knows_all => {
                log_error(&error.context("keeping the last valid config"));
                (old.warm, old.config)
            }
            (Err(error), old) => {
                *kept = old;
                return Err(error);
            }
        };
        Ok(kept.insert(Self { config, warm, checked: Instant::now() }))
    }
}

async fn load(services: &Services) -> Result<Stored<Config>> {
    let at = std::env::var(CONFIG_VARIABLE).map_err(|_| Error::config(format!("{CONFIG_VARIABLE} is not set")))?;
    Config::load(&*services.store, &Location::parse(&at)?).await
}

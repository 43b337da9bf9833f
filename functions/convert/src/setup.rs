use std::time::{Duration, Instant};

use lakereflex_convert::{Converter, Options, is_unknown};
use lakereflex_core::config::{CONFIG_VARIABLE, Config};
use lakereflex_core::state::Stored;
use lakereflex_core::{Error, Location, Notice, Result, Services};

use crate::log_error;

const CONFIG_LIFETIME: Duration = Duration::from_secs(60);

/// What a warm function keeps between events.
pub struct Setup {
    pub config: Stored<Config>,
    pub converter: Converter,
    checked: Instant,
}

impl Setup {
    /// Reads the config again if it is old, and always before an event is dropped for want of a source.
    pub async fn refresh<'a>(kept: &'a mut Option<Self>, services: &Services, notices: &[Notice]) -> Result<&'a Self> {
        let knows_all = kept
            .as_ref()
            .is_some_and(|setup| !notices.iter().any(|notice| is_unknown(&setup.config.value.convert, notice)));
        if let Some(setup) = kept.take_if(|setup| knows_all && setup.checked.elapsed() < CONFIG_LIFETIME) {
            return Ok(kept.insert(setup));
        }
        let (config, converter) = match (load(services).await, kept.take()) {
            (Ok(config), Some(old)) if config.version == old.config.version => (config, old.converter),
            (Ok(config), _) => {
                let converter = Converter::new(services.clone(), Options::new(&config.value.database));
                (config, converter)
            }
            (Err(error), Some(old)) if knows_all => {
                log_error(&error.context("keeping the last valid config"));
                (old.config, old.converter)
            }
            (Err(error), old) => {
                *kept = old;
                return Err(error);
            }
        };
        Ok(kept.insert(Self { config, converter, checked: Instant::now() }))
    }
}

async fn load(services: &Services) -> Result<Stored<Config>> {
    let at = std::env::var(CONFIG_VARIABLE).map_err(|_| Error::config(format!("{CONFIG_VARIABLE} is not set")))?;
    Config::load(&*services.store, &Location::parse(&at)?).await
}

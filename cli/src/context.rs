use lakereflex_convert::{Converter, Options};
use lakereflex_core::config::{CONFIG_VARIABLE, Config};
use lakereflex_core::{Error, Location, Result, Services};
use lakereflex_crawl::Crawler;
use lakereflex_tables::Publisher;

const DEFAULT_CONFIG: &str = "lakereflex.toml";

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Globals {
    /// A path or an S3 URL [default: ./lakereflex.toml, if it exists]
    #[arg(long, global = true, env = CONFIG_VARIABLE, value_name = "LOCATION")]
    config: Option<String>,
    /// The catalog database [default: the config's, or `lake`]
    #[arg(long, global = true, value_name = "NAME")]
    database: Option<String>,
    /// Read and report, but write nothing
    #[arg(long, global = true)]
    dry_run: bool,
    /// Print one JSON report on standard output
    #[arg(long, global = true)]
    pub json: bool,
}

/// What every command starts from.
pub struct Context {
    pub services: Services,
    config: Option<Config>,
    pub database: String,
    pub dry_run: bool,
    pub json: bool,
}

impl Context {
    pub async fn load(globals: Globals) -> Result<Self> {
        let services = lakereflex_aws::services()?;
        let named =
            globals.config.as_deref().or(std::path::Path::new(DEFAULT_CONFIG).is_file().then_some(DEFAULT_CONFIG));
        let config = match named {
            Some(named) => Some(Config::load(&*services.store, &Location::parse(named)?).await?.value),
            None => None,
        };
        config.iter().try_for_each(|config| lakereflex_convert::check(&config.convert))?;
        let database =
            globals.database.unwrap_or_else(|| config.as_ref().unwrap_or(&Config::default()).database.clone());
        Ok(Self { services, config, database: database.to_lowercase(), dry_run: globals.dry_run, json: globals.json })
    }

    pub fn config(&self) -> Result<&Config> {
        self.config.as_ref().ok_or_else(|| {
            Error::config("this command needs a config")
                .with_hint(format!("pass --config, set {CONFIG_VARIABLE}, or write ./{DEFAULT_CONFIG}"))
        })
    }

    pub fn publisher(&self, full: bool) -> Publisher {
        let options =
            lakereflex_tables::Options { database: self.database.clone(), dry_run: self.dry_run, full, deadline: None };
        Publisher { services: self.services.clone(), options }
    }

    pub fn crawler(&self, redefine: bool) -> Crawler {
        Crawler::new(
            self.services.clone(),
            lakereflex_crawl::Options { database: self.database.clone(), dry_run: self.dry_run, redefine },
        )
    }

    pub fn converter(&self) -> Converter {
        Converter::new(self.services.clone(), Options { dry_run: self.dry_run, ..Options::new(&self.database) })
    }
}

use lakereflex_convert::{Converter, Named, Options};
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
    /// Empty if none was found.
    pub any_config: Config,
    pub config_at: Option<Location>,
    pub database: String,
    pub dry_run: bool,
    pub json: bool,
}

pub async fn read_config(services: &Services, at: &Location) -> Result<Config> {
    let config = Config::load(&*services.store, at).await?.value;
    lakereflex_convert::check(&config.convert).map(|()| config)
}

impl Context {
    pub async fn load(globals: Globals, reads_config: bool) -> Result<Self> {
        let services = lakereflex_aws::services()?;
        let named =
            globals.config.as_deref().or(std::path::Path::new(DEFAULT_CONFIG).is_file().then_some(DEFAULT_CONFIG));
        let config_at = named.filter(|_| reads_config).map(Location::parse).transpose()?;
        let any_config = match &config_at {
            Some(at) => read_config(&services, at).await?,
            None => Config::default(),
        };
        let database = globals.database.as_ref().unwrap_or(&any_config.database).to_lowercase();
        Ok(Self { services, any_config, config_at, database, dry_run: globals.dry_run, json: globals.json })
    }

    pub fn config(&self) -> Result<&Config> {
        self.config_location().map(|_| &self.any_config)
    }

    pub fn config_location(&self) -> Result<&Location> {
        self.config_at.as_ref().ok_or_else(|| {
            Error::config("this command needs a config")
                .with_hint(format!("pass --config, set {CONFIG_VARIABLE}, or write ./{DEFAULT_CONFIG}"))
        })
    }

    /// The converted tables with these names or locations or, with none, all of the config's.
    pub async fn tables(&self, converter: &Converter, given: &[String]) -> Result<Vec<Named>> {
        let mut tables =
            if given.is_empty() { converter.all_tables(&self.config()?.convert).await? } else { Vec::new() };
        for text in given {
            tables.push(converter.named(&self.any_config, text).await?);
        }
        Ok(tables)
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

//! The deployed functions, warm or cold, and the other people who use the bucket and the catalog.
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use lakereflex_convert::Converter;
use lakereflex_core::catalog::{Catalog, TableName};
use lakereflex_core::config::Config;
use lakereflex_core::store::{Condition, Store};
use lakereflex_core::{Error, Location, Notice, Services};
use lakereflex_crawl::Crawler;
use lakereflex_sweep::{Limits, Sweeper};
use lakereflex_tables::Publisher;
use tokio::time::{Instant, sleep, sleep_until};

use crate::network::{Network, Process, Touch, Weather};
use crate::script::{Function, Script, Step};
use crate::watch::Watch;

pub const DATABASE: &str = "lake";
pub const NOTE: &str = "ask finance";
const DELIVERIES: u32 = 3;

/// One process of a function, with what it remembers between events.
pub struct Instance {
    process: Arc<Process>,
    services: Services,
    converter: Converter,
    crawler: Crawler,
    sweeper: Sweeper,
}

pub struct Stack<'a> {
    pub network: Arc<Network>,
    pub script: &'a Script,
    pub watch: &'a Watch,
    /// The tables that someone has annotated.
    pub annotated: Mutex<BTreeSet<String>>,
    config: Config,
    warm: Mutex<HashMap<Function, Vec<Instance>>>,
    /// When the last conversion that succeeded began.
    converted: Mutex<HashMap<Location, Instant>>,
    written: Mutex<HashMap<Location, Instant>>,
}

impl<'a> Stack<'a> {
    pub fn new(network: &Arc<Network>, script: &'a Script, watch: &'a Watch) -> Self {
        let (annotated, warm, converted, written) = Default::default();
        let config = Config::parse(&script.config, Path::new(".")).unwrap();
        Self { network: network.clone(), script, watch, annotated, config, warm, converted, written }
    }

    pub fn start(&self, name: String, weather: Weather, dies_after: usize) -> Instance {
        let process = self.network.process(name, weather, dies_after);
        let (services, options) = (process.services(), lakereflex_convert::Options::new(DATABASE));
        Instance {
            converter: Converter::new(services.clone(), options),
            crawler: Crawler::new(services.clone(), lakereflex_crawl::Options::new(DATABASE)),
            sweeper: Sweeper::new(&services, DATABASE),
            process,
            services,
        }
    }

    /// Gives what failed, or `None` if the process died.
    pub async fn invoke(&self, instance: &Instance, function: Function, notices: &[Notice]) -> Option<Vec<Error>> {
        let (Instance { process, services, converter, crawler, sweeper }, config) = (instance, &self.config);
        let results = process.run(async {
            match function {
                Function::Convert => Box::pin(converter.on_notices(&config.convert, notices)).await.1,
                Function::Classify => Box::pin(crawler.classify_notices(&config.crawl, notices)).await.1,
                Function::Partitions => Box::pin(crawler.follow_notices(config, notices)).await.1,
                Function::Manifests => {
                    let options = lakereflex_tables::Options { database: DATABASE.to_owned(), ..Default::default() };
                    Box::pin(Publisher { services: services.clone(), options }.on_notices(&config.sync, notices))
                        .await
                        .1
                }
                Function::Sweep => {
                    let deadline = Some(Instant::now() + Duration::from_mins(13));
                    let limits = Limits { deadline, requests: 20_000, history_ends: Some(1) };
                    let state = (&*services.store, &Location::s3("config", "sweep.json"));
                    let swept = Box::pin(sweeper.sweep(config, state, limits, &mut drop)).await;
                    swept.map_or_else(|error| vec![error], |summary| summary.failures).into_iter().map(Err).collect()
                }
            }
        });
        Some(results.await?.into_iter().filter_map(Result::err).collect())
    }

    /// A batch that fails comes again, a few times.
    async fn deliver(&self, number: usize, function: Function, notices: &[Notice], mut rng: Rng) {
        for delivery in 0..if function == Function::Sweep { 1 } else { DELIVERIES } {
            let (began, warm) = (Instant::now(), self.warm.lock().unwrap().entry(function).or_default().pop());
            let longest = rng.choice([10, 30, 100]).unwrap();
            let dies_after = if rng.f32() < self.script.crashes { rng.usize(..longest) } else { usize::MAX };
            let name = format!("{function:?}-{number}.{delivery}");
            let instance = warm.unwrap_or_else(|| self.start(name, self.script.weather, dies_after));
            if let Some(failures) = self.invoke(&instance, function, notices).await {
                self.warm.lock().unwrap().entry(function).or_default().push(instance);
                if failures.is_empty() {
                    self.converted.lock().unwrap().extend(notices.iter().map(|done| (done.location.clone(), began)));
                    return;
                }
            }
            sleep(self.script.pace * rng.u32(1..6)).await;
        }
    }

    async fn annotate(&self) {
        let catalog = &self.network.cloud.catalog;
        for (table, mut entry) in catalog.tables(DATABASE).await.unwrap() {
            entry.value.parameters.insert("owner".to_owned(), NOTE.to_owned());
            let ids = entry.value.storage.columns.iter_mut().filter(|column| column.name == "id");
            ids.for_each(|column| column.comment = Some(NOTE.to_owned()));
            let name = TableName::parse(&table, DATABASE);
            assert!(catalog.update_table(&name, &entry.value, &entry.version).await.unwrap());
            let has_id = entry.value.storage.columns.iter().any(|column| column.name == "id");
            self.annotated.lock().unwrap().extend(has_id.then_some(table));
            self.watch.note(&Touch::Entry(name));
        }
    }

    async fn take(&self, number: usize, step: &Step, rng: Rng) {
        let store = &self.network.cloud.store;
        match step {
            Step::Put(at, body) => {
                store.put(at, body.clone().into(), Condition::Always).await.unwrap();
                self.written.lock().unwrap().insert(at.clone(), Instant::now());
                self.watch.note_others(at);
            }
            Step::Expire(at) if self.converted.lock().unwrap().get(at) <= self.written.lock().unwrap().get(at) => {}
            Step::Expire(at) | Step::Delete(at) => store.delete(at).await.unwrap(),
            Step::Invoke(function, notices) => self.deliver(number, *function, notices, rng).await,
            Step::Annotate => self.annotate().await,
        }
    }

    /// Until every step is over, and every request that a crash left has landed.
    pub async fn play(&self) {
        let (start, mut rng, mut under_way) = (Instant::now(), self.script.rng.clone(), FuturesUnordered::new());
        for (number, (time, step)) in self.script.steps.iter().enumerate() {
            let rng = rng.fork();
            under_way.push(async move {
                sleep_until(start + *time + Duration::from_millis(number as u64)).await;
                self.take(number, step, rng).await;
            });
        }
        while under_way.next().await.is_some() {}
        while !self.network.is_idle() {
            sleep(Duration::from_secs(1)).await;
        }
    }
}

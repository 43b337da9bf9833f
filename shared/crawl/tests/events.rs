//! Events in any order and under races, on the in-memory store with a paused clock.
#![cfg(test)]
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use futures::{TryStreamExt, future};
use lakereflex_core::catalog::{Column, EmbeddedCatalog, TableName};
use lakereflex_core::config::Config;
use lakereflex_core::store::{Condition, MemoryStore, Store};
use lakereflex_core::{Location, Notice, Services};
use lakereflex_crawl::{Crawler, Options, Report};
use lakereflex_testing::{Faulty, TestClock, seeds};
use serde_json::{Map, Value, json};
use tokio::time::{Instant, sleep};

struct Lake {
    store: Arc<dyn Store>,
    config: Config,
}

impl Lake {
    fn new(settings: &str) -> Self {
        let config = Config::parse(&format!("[[crawl]]\nroot = 's3://b/d/'\n{settings}"), Path::new(".")).unwrap();
        Self { store: Arc::new(MemoryStore::default()), config }
    }

    fn services(store: Arc<dyn Store>, seed: u64) -> Services {
        let catalog = Arc::new(EmbeddedCatalog::new(store.clone(), Location::s3("catalog", "")));
        let clock = Arc::new(TestClock(Instant::now(), Mutex::new(Rng::with_seed(seed))));
        Services { store, glue: catalog.clone(), embedded: catalog, clock }
    }

    /// A function whose requests take random times.
    fn function(&self, seed: u64) -> Crawler {
        Crawler::new(Self::services(Arc::new(Faulty::new(&self.store, seed)), seed), Options::new("lake"))
    }

    async fn put(&self, path: &str, body: &str) -> Notice {
        let location = Location::s3("b", format!("d/{path}"));
        self.store.put(&location, body.to_owned().into(), Condition::Absent).await.unwrap();
        Notice { size: body.len() as u64, ..Notice::created(location) }
    }

    async fn crawl(&self) -> Report {
        let mut report = Report::default();
        let crawler = Crawler::new(Self::services(self.store.clone(), 0), Options::new("lake"));
        crawler.crawl(&self.config.crawl, &mut report).await;
        assert!(report.failures.is_empty() && report.problems.is_empty(), "{report:?}");
        report
    }

    /// Each partition's values, by its location.
    async fn partitions(&self, table: &str) -> BTreeMap<String, Vec<String>> {
        let name = TableName { database: "lake".to_owned(), table: table.to_owned() };
        let all = Self::services(self.store.clone(), 0).glue.all_partitions(&name).await.unwrap();
        all.into_iter().map(|partition| (partition.storage.location, partition.values)).collect()
    }

    /// Everything in the catalog but the order of columns and fields.
    async fn catalog(&self) -> Value {
        let unordered = |Column { name, hive_type, .. }: Column| {
            let parts: BTreeSet<_> = hive_type.split(['<', ',', '>']).collect();
            (name, json!(parts))
        };
        let mut tables = Map::new();
        for (name, table) in Self::services(self.store.clone(), 0).glue.tables("lake").await.unwrap() {
            let mut table = table.value;
            let columns: Map<_, _> = std::mem::take(&mut table.storage.columns).into_iter().map(unordered).collect();
            tables.insert(name.clone(), json!([table, columns, self.partitions(&name).await]));
        }
        tables.into()
    }
}

fn body(rng: &mut Rng, is_json: bool) -> String {
    if !is_json {
        let width = rng.usize(2..5);
        return [["id", "name", "price", "day"], ["1", "Ann", "1.5", "2027-01-04"], ["2", "Bo", "2.5", "2027-01-05"]]
            .map(|row| row[..width].join(",") + "\n")
            .concat();
    }
    let members = [r#""a":1"#, r#""B b":"x""#, r#""s":{"x":1}"#, r#""t":{"y":true,"z":[1.5]}"#, r#""u":null"#];
    let wider = [r#""a":2"#, r#""c":[]"#, r#""s":{"w":"x"}"#, r#""t":{}"#, r#""u":"x""#];
    let pick = |(one, other)| [None, Some(one), Some(other)][rng.usize(..3)];
    let members: Vec<_> = [r#""id":1"#].into_iter().chain(members.into_iter().zip(wider).filter_map(pick)).collect();
    format!("{{{}}}\n", members.join(","))
}

/// Paths and bodies. Without a table depth, partition folders are `key=value`.
fn tree(rng: &mut Rng, depth: Option<usize>) -> Vec<(String, String)> {
    let mut files = Vec::new();
    for table in 0..rng.usize(1..5) {
        let above: String = (1..depth.unwrap_or(rng.usize(1..4))).map(|_| format!("g{}/", rng.u8(..2))).collect();
        let (levels, is_json, is_bare) = (rng.usize(..4), rng.bool(), depth.is_some() && rng.bool());
        for file in 0..rng.usize(1..12) {
            let level = |level| {
                let value = ["1", "02", "eu", "a b"][rng.usize(..4)];
                if is_bare { format!("{value}/") } else { format!("k{level}={value}/") }
            };
            let folder = format!("{above}t{table}/{}", (0..levels).map(level).collect::<String>());
            files.push((format!("{folder}f{file}"), body(rng, is_json)));
            files.extend((rng.u8(..5) == 0).then(|| (format!("{folder}_SUCCESS"), String::new())));
        }
        // Sibling folders that have no partitions are a table each only at a fixed depth.
        files.retain(|(path, _)| depth.is_some() || path.contains('='));
    }
    files
}

#[tokio::test(start_paused = true)]
async fn events_in_any_order_end_as_one_crawl() {
    for seed in seeds(60) {
        let mut rng = Rng::with_seed(seed);
        let depth = rng.bool().then(|| rng.usize(1..4));
        let settings = depth.map_or(String::new(), |depth| format!("table_depth = {depth}"));
        let (crawled, followed, mut files) = (Lake::new(&settings), Lake::new(&settings), tree(&mut rng, depth));
        for (path, body) in &files {
            crawled.put(path, body).await;
        }
        crawled.crawl().await;

        files.extend(rng.choose_multiple(files.clone(), files.len() / 2));
        rng.shuffle(&mut files);
        let function = async |(number, share): (usize, &[(String, String)])| {
            let crawler = followed.function(seed * 10 + number as u64);
            for batch in share.chunks(number + 1) {
                let notices = future::join_all(batch.iter().map(|(path, body)| followed.put(path, body))).await;
                let mut deliveries = 0..5;
                while crawler.classify_notices(&followed.config.crawl, &notices).await.1.iter().any(Result::is_err) {
                    assert!(deliveries.next().is_some(), "seed {seed}");
                }
            }
        };
        future::join_all(files.chunks(files.len() / 3 + 1).enumerate().map(function)).await;
        assert_eq!(followed.catalog().await, crawled.catalog().await, "seed {seed}");
        let again = followed.crawl().await;
        assert!(again.tables.iter().all(|table| table.partitions_updated == 0), "seed {seed}: {again:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_partition_exists_just_if_it_has_objects_though_they_race() {
    for seed in seeds(60) {
        let (lake, mut rng) = (Lake::new(""), Rng::with_seed(seed));
        lake.put("t/p=0/first", "{\"a\":1}\n").await;
        lake.crawl().await;
        let life = |number: u64| {
            let (lake, born, is_short) = (&lake, rng.u64(..1_500), rng.u8(..4) > 0);
            let (path, lives, is_classified) = (format!("t/p={}/{number}", rng.u8(1..4)), rng.u64(..900), rng.bool());
            async move {
                let function = lake.function(seed * 100 + number);
                sleep(Duration::from_millis(born)).await;
                let created = [lake.put(&path, "{\"a\":1}\n").await];
                let create = async {
                    match is_classified {
                        true => function.classify_notices(&lake.config.crawl, &created).await.1,
                        false => function.follow_notices(&lake.config, &created).await.1,
                    }
                };
                let delete = async {
                    sleep(Duration::from_millis(lives)).await;
                    let gone = Notice { is_gone: true, ..created[0].clone() };
                    if is_short {
                        lake.store.delete(&gone.location).await.unwrap();
                    }
                    function.follow_notices(&lake.config, &[gone]).await.1
                };
                let results = future::join(create, delete).await;
                assert!(results.0[0].is_ok() && results.1[0].is_ok(), "seed {seed}: {results:?}");
            }
        };
        future::join_all((0..10).map(life)).await;
        let objects: Vec<_> = lake.store.list(&Location::s3("b", "d/t/")).try_collect().await.unwrap();
        let filled = objects.iter().filter_map(|object| Some(object.location.ancestors().next()?.to_string()));
        let registered = lake.partitions("t").await.into_keys();
        assert_eq!(registered.collect::<BTreeSet<_>>(), filled.collect(), "seed {seed}");
    }
}

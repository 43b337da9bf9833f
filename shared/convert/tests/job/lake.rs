use std::path::Path;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use futures::TryStreamExt;
use lakereflex_convert::{Converter, Named, Options, Report};
use lakereflex_core::catalog::{Table, TableName};
use lakereflex_core::config::Config;
use lakereflex_core::store::{Condition, MemoryStore};
use lakereflex_core::{Location, Notice, Services};
use lakereflex_tables::{At, Source};
use lakereflex_testing::TestClock;
use serde_json::Value;
use tokio::time::Instant;

/// Sources in `s3://raw/`, and the table `lake.t` in `s3://lake/t/`.
pub struct Lake {
    pub services: Services,
    pub config: Config,
    pub options: Options,
}

pub fn table_name() -> TableName {
    TableName { database: "lake".into(), table: "t".into() }
}

pub fn notice(key: &str) -> Notice {
    Notice::created(Location::s3("raw", key))
}

impl Lake {
    pub fn new(target_settings: &str) -> Self {
        Self::with_config(&format!(
            "[[convert]]\nsource = 's3://raw/'\n[[convert.target]]\nlocation = 's3://lake/t/'\n{target_settings}"
        ))
    }

    pub fn with_config(config: &str) -> Self {
        let config = Config::parse(config, Path::new(".")).unwrap();
        Self { services: Services::in_memory(), config, options: Options { threads: 3, ..Options::new("lake") } }
    }

    /// For a test that pauses time. The store starts empty.
    pub fn on_test_clock(mut self, seed: u64) -> Self {
        self.services.clock = Arc::new(TestClock(Instant::now(), Mutex::new(Rng::with_seed(seed))));
        self.services.store = Arc::new(MemoryStore::with_clock(self.services.clock.clone()));
        self
    }

    pub async fn deliver(&self, keys: &[&str]) -> Report {
        let notices: Vec<_> = keys.iter().map(|key| notice(key)).collect();
        let (report, _) = self.converter().on_notices(&self.config.convert, &notices).await;
        assert!(report.failures.is_empty(), "{report:?}");
        report
    }

    pub async fn named(&self) -> Named {
        self.converter().named(&self.config, "t").await.unwrap()
    }

    pub async fn put(&self, key: &str, body: impl AsRef<[u8]>) {
        let at = Location::s3("raw", key);
        let when = self
            .services
            .store
            .head(&at)
            .await
            .unwrap()
            .map_or(Condition::Absent, |old| Condition::Matches(old.version));
        self.services.store.put(&at, body.as_ref().to_vec().into(), when).await.unwrap().unwrap();
    }

    pub fn converter(&self) -> Converter {
        Converter::new(self.services.clone(), self.options.clone())
    }

    pub async fn try_run(&self) -> Report {
        self.converter().sweep(&self.config.convert).await
    }

    pub async fn run(&self) -> Report {
        let report = self.try_run().await;
        assert!(report.failures.is_empty() && report.upkeep_failures.is_empty(), "{report:?}");
        report
    }

    pub async fn add(&self, key: &str, body: impl AsRef<[u8]>) -> Report {
        self.put(key, body).await;
        self.run().await
    }

    pub async fn lines(&self) -> Vec<String> {
        self.lines_of("t/").await
    }

    pub async fn lines_of(&self, folder: &str) -> Vec<String> {
        let (store, table, mut text) = (&self.services.store, Location::s3("lake", folder), Vec::new());
        if lakereflex_tables::exists(&**store, &table).await.unwrap() {
            let table = lakereflex_tables::Table::open(store, &Source::folder(&table), At::Latest).await.unwrap();
            lakereflex_convert::cat_table(store, &table, &[], &mut text).await.unwrap();
        } else {
            lakereflex_convert::cat(store, &table, &mut text).await.unwrap();
        }
        String::from_utf8(text).unwrap().lines().map(str::to_owned).collect()
    }

    pub async fn records(&self) -> Vec<Value> {
        self.records_of("t/").await
    }

    pub async fn records_of(&self, folder: &str) -> Vec<Value> {
        self.lines_of(folder).await.iter().map(|line| normal(serde_json::from_str(line).unwrap())).collect()
    }

    pub async fn table(&self) -> Table {
        self.services.glue.table(&table_name()).await.unwrap().unwrap().value
    }

    /// As `name type`, without our own.
    pub async fn columns(&self) -> Vec<String> {
        let columns = self
            .table()
            .await
            .storage
            .columns
            .into_iter()
            .filter(|column| !["_source", "_rescued"].contains(&&*column.name));
        columns.map(|column| format!("{} {}", column.name, column.hive_type)).collect()
    }

    pub async fn keys(&self, folder: &str) -> Vec<String> {
        let folder = Location::s3("lake", folder);
        self.services.store.list(&folder).map_ok(|entry| entry.location.key().to_owned()).try_collect().await.unwrap()
    }

    /// The path and folder of each child table.
    pub async fn children(&self, table: &str) -> Vec<(String, String)> {
        let ledger = self.services.store.get(&Location::s3("lake", format!("{table}/_lakereflex/schema.json"))).await;
        let ledger: Value = serde_json::from_slice(&ledger.unwrap().unwrap().0).unwrap();
        let child = |child: &Value| {
            (child["path"].as_str().unwrap().to_owned(), format!("{table}_{}/", child["suffix"].as_str().unwrap()))
        };
        ledger["children"].as_array().into_iter().flatten().map(child).collect()
    }

    pub async fn rejects(&self) -> Vec<Value> {
        self.rejects_of("t/").await
    }

    pub async fn rejects_of(&self, folder: &str) -> Vec<Value> {
        let mut rejects = Vec::new();
        for key in self.keys(&format!("{folder}_lakereflex/rejects/")).await {
            let (body, _) = self.services.store.get(&Location::s3("lake", key)).await.unwrap().unwrap();
            rejects.extend(serde_json::Deserializer::from_slice(&body).into_iter::<Value>().map(Result::unwrap));
        }
        rejects
    }
}

/// Drops null members, and makes `2.0` equal to `2`.
pub fn normal(value: Value) -> Value {
    match value {
        Value::Object(members) => {
            members.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key, normal(value))).collect()
        }
        Value::Array(elements) => elements.into_iter().map(normal).collect(),
        Value::Number(number) => match number
            .as_f64()
            .filter(|whole| number.is_f64() && whole.fract() == 0.0 && whole.abs() <= 2f64.powi(53))
        {
            Some(whole) => Value::from(whole as i64),
            None => Value::Number(number),
        },
        other => other,
    }
}

pub fn sorted(mut records: Vec<Value>) -> Vec<Value> {
    records.sort_by_cached_key(Value::to_string);
    records
}

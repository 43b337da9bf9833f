//! Publishing under races, crashes, lost replies and deadlines, on the in-memory store with a paused clock.
#![cfg(test)]
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use fastrand::Rng;
use futures::{TryStreamExt, future};
use lakereflex_core::catalog::{EmbeddedCatalog, TableName};
use lakereflex_core::config::{SyncJob, SyncSettings};
use lakereflex_core::store::{Condition, MemoryStore, Store};
use lakereflex_core::{Clock, Location, Services};
use lakereflex_tables::{Mode, Options, Publisher, Report};
use lakereflex_testing::{Faulty, TestClock, seeds};
use parquet::arrow::ArrowWriter;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

const ENGINES: [&str; 2] = ["t_spectrum", "t_athena"];

/// The names of each partition's files.
type Listing = BTreeMap<String, BTreeSet<String>>;

struct Lake {
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
    root: Location,
    /// The live files at each version.
    history: Mutex<Vec<Listing>>,
}

impl Lake {
    async fn new(seed: u64) -> Self {
        let clock = Arc::new(TestClock(Instant::now(), Mutex::new(Rng::with_seed(seed))));
        let lake = Self {
            store: Arc::new(MemoryStore::default()),
            clock,
            root: Location::s3("b", "t/"),
            history: Mutex::default(),
        };
        let field = |name, kind| json!({"name": name, "type": kind, "nullable": true, "metadata": {}});
        let schema = json!({"type": "struct", "fields": [field("id", "long"), field("p", "string")]}).to_string();
        let format = json!({"provider": "parquet", "options": {}});
        let metadata = json!({"id": "t", "format": format, "schemaString": schema, "partitionColumns": ["p"], "configuration": {}});
        let protocol = json!({"minReaderVersion": 1, "minWriterVersion": 2});
        lake.write_commit(vec![json!({"protocol": protocol}), json!({"metaData": metadata})], Listing::new()).await;
        lake
    }

    async fn write_commit(&self, actions: Vec<Value>, live: Listing) {
        let at = self.root.join(&format!("_delta_log/{:020}.json", self.history.lock().unwrap().len()));
        self.history.lock().unwrap().push(live);
        let text: String = actions.iter().map(|action| format!("{action}\n")).collect();
        self.store.put(&at, text.into(), Condition::Absent).await.unwrap();
    }

    fn newest(&self) -> Listing {
        self.history.lock().unwrap().last().unwrap().clone()
    }

    /// Empties some partitions, and then adds files. One whose name starts with `_` gets a copy.
    async fn commit(&self, emptied: &[&str], added: &[(&str, &str)]) {
        let batch = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![1])) as ArrayRef)]).unwrap();
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
        writer.write(&batch).unwrap();
        let (body, mut live, mut actions) = (writer.into_inner().unwrap(), self.newest(), Vec::new());
        let file = |p: &str, name: &str| json!({"path": name, "partitionValues": {"p": p}, "size": body.len()});
        for p in emptied {
            actions.extend(live.remove(*p).into_iter().flatten().map(|name| json!({"remove": file(p, &name)})));
        }
        for (p, name) in added {
            self.store.put(&self.root.join(name), body.clone().into(), Condition::Absent).await.unwrap();
            live.entry(p.to_string()).or_default().insert(name.to_string());
            actions.push(json!({"add": file(p, name)}));
        }
        actions.push(json!({"commitInfo": {}}));
        self.write_commit(actions, live).await;
    }

    fn services(&self, store: Arc<dyn Store>) -> Services {
        let catalog = Arc::new(EmbeddedCatalog::new(store.clone(), Location::s3("catalog", "")));
        Services { store, glue: catalog.clone(), embedded: catalog, clock: self.clock.clone() }
    }

    async fn sync_on(&self, store: Arc<dyn Store>, deadline: Option<Instant>) -> Report {
        let job =
            SyncJob::new(SyncSettings { location: self.root.to_string(), ..SyncSettings::default() }, Path::new("."));
        let options = Options { database: "lake".to_owned(), deadline, ..Options::default() };
        Publisher { services: self.services(store), options }.sweep(&[job.unwrap()]).await
    }

    async fn sync(&self) -> lakereflex_tables::Synced {
        let mut report = self.sync_on(self.store.clone(), None).await;
        assert!(report.failures.is_empty(), "{report:?}");
        report.tables.remove(0)
    }

    /// What a query would read now, and the table's parameters. Every listed manifest and file must exist.
    async fn shown(&self, table: &str) -> (Listing, BTreeMap<String, String>) {
        let (catalog, name) =
            (self.services(self.store.clone()).glue, TableName { database: "lake".into(), table: table.into() });
        let mut listing = Listing::new();
        for partition in catalog.all_partitions(&name).await.unwrap() {
            let at = Location::parse(&partition.storage.location).unwrap();
            let (body, _) =
                self.store.get(&if at.is_folder() { at.join("manifest") } else { at }).await.unwrap().unwrap();
            let mut names = BTreeSet::new();
            for url in str::from_utf8(&body).unwrap().split(['"', '\n']).filter(|text| text.starts_with("s3://")) {
                let file = self.store.head(&Location::parse(url).unwrap()).await.unwrap().unwrap();
                names.insert(file.location.name().to_owned());
            }
            listing.insert(partition.values[0].clone(), names);
        }
        (listing, catalog.table(&name).await.unwrap().map(|table| table.value.parameters).unwrap_or_default())
    }

    async fn assert_current(&self) {
        for table in ENGINES {
            let (listing, parameters) = self.shown(table).await;
            assert_eq!(listing, self.newest());
            assert_eq!(parameters["lakereflex.sync.version"], (self.history.lock().unwrap().len() - 1).to_string());
            assert!(
                !parameters.keys().any(|key| key.ends_with("stale") || key.ends_with("switching_to")),
                "{parameters:?}"
            );
        }
        assert_eq!(self.count("_symlink_format_manifest/").await, self.newest().len());
    }

    async fn count(&self, folder: &str) -> usize {
        self.store.list(&self.root.join(folder)).try_collect::<Vec<_>>().await.unwrap().len()
    }

    /// Fails when a partition shows what no version had, or an older version than it or its table has shown.
    async fn watch(&self) {
        let mut reached = BTreeMap::new();
        loop {
            for table in ENGINES {
                let (listing, parameters) = self.shown(table).await;
                let stamped = parameters.get("lakereflex.sync.version").map_or(0, |version| version.parse().unwrap());
                let history = self.history.lock().unwrap();
                for p in ["a", "b", "c"] {
                    let least: &mut usize = reached.entry((table, p)).or_default();
                    let version =
                        (stamped.max(*least)..history.len()).find(|version| history[*version].get(p) == listing.get(p));
                    *least =
                        version.unwrap_or_else(|| panic!("{table} shows {listing:?} for {p} after version {least}"));
                }
            }
            sleep(Duration::from_millis(40)).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_request_is_made_good_by_the_next_run() {
    for is_first in [true, false] {
        for dies_at in 0.. {
            let lake = Lake::new(0).await;
            lake.commit(&[], &[("a", "1"), ("b", "2")]).await;
            if !is_first {
                lake.sync().await;
            }
            lake.commit(&["a"], &[("b", "3"), ("c", "4")]).await;
            let report = lake.sync_on(Arc::new(Faulty { dies_at, ..Faulty::new(&lake.store, 0) }), None).await;
            for table in ENGINES {
                let (listing, parameters) = lake.shown(table).await;
                let is_between = !lake.history.lock().unwrap().contains(&listing);
                assert!(!is_between || parameters["lakereflex.sync.switching_to"] == "2", "{dies_at}: {listing:?}");
            }
            // Takes back what the crashed run may have published.
            lake.commit(&["c"], &[("a", "5")]).await;
            lake.sync().await;
            lake.assert_current().await;
            if report.failures.is_empty() {
                assert!(dies_at > 20);
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn racing_runs_never_take_a_partition_back() {
    for seed in seeds(25) {
        let (lake, mut rng) = (Lake::new(seed).await, Rng::with_seed(seed));
        let run = |number: u64| {
            let (lake, wait, p, empties) = (&lake, rng.u64(..60_000), ["a", "b", "c"][rng.usize(..3)], rng.u8(..3));
            let dies_at = if rng.u8(..4) == 0 { rng.usize(..40) } else { usize::MAX };
            let store = Arc::new(Faulty { dies_at, lost_replies: 0.02, ..Faulty::new(&lake.store, rng.u64(..)) });
            async move {
                sleep(Duration::from_millis(wait)).await;
                let (name, emptied) = (number.to_string(), [p]);
                lake.commit(&emptied[..usize::from(empties > 0)], &[(p, name.as_str())][..usize::from(empties < 2)])
                    .await;
                lake.sync_on(store, None).await
            }
        };
        tokio::select! {
            () = lake.watch() => {}
            _ = future::join_all((0..10).map(run)) => {}
        }
        lake.sync().await;
        lake.assert_current().await;
    }
}

#[tokio::test(start_paused = true)]
async fn copies_that_outlast_a_run_go_on_in_the_next() {
    let lake = Lake::new(0).await;
    lake.commit(&[], &[("a", "first")]).await;
    lake.sync().await;
    let names: Vec<_> = (0..40).map(|number| format!("_{number}")).collect();
    lake.commit(&["a"], &names.iter().map(|name| ("a", name.as_str())).collect::<Vec<_>>()).await;
    let mut made = Vec::new();
    while let Some(failure) = lake.sync_on(lake.store.clone(), Some(Instant::now())).await.failures.pop() {
        assert!(failure.error.is_retryable() && failure.error.to_string().contains("time ran out"), "{failure:?}");
        let (listing, parameters) = lake.shown("t_athena").await;
        assert!(listing["a"].contains("first") && !parameters.contains_key("lakereflex.sync.stale"));
        made.push(lake.count("_lakereflex/sync/copies/").await);
        assert!(made.is_sorted_by(|a, b| a < b), "{made:?}");
    }
    assert!(made.len() > 1);
    assert_eq!((lake.shown("t_athena").await.0["a"].len(), lake.count("_lakereflex/sync/copies/").await), (40, 40));
}

#[tokio::test(start_paused = true)]
async fn an_unlisted_copy_stays_for_its_grace_period_and_goes_also_on_a_busy_table() {
    let lake = Lake::new(0).await;
    lake.commit(&[], &[("a", "_old"), ("b", "_kept")]).await;
    lake.sync().await;
    sleep(Duration::from_mins(50)).await;
    lake.commit(&["a"], &[]).await;
    for minutes in (0..=140).step_by(10) {
        lake.commit(&["c"], &[("c", &minutes.to_string())]).await;
        lake.sync().await;
        match (minutes, lake.count("_lakereflex/sync/copies/").await) {
            (..60, 2) | (60..=120, 1 | 2) | (121.., 1) => lake.shown("t_spectrum").await,
            other => panic!("{other:?}"),
        };
        sleep(Duration::from_mins(10)).await;
    }
    sleep(Duration::from_mins(60)).await;
    lake.sync().await;
    assert_eq!(lake.count("_lakereflex/sync/spectrum/").await, 2);
    let store = Arc::new(Faulty::new(&lake.store, 0));
    assert_eq!(lake.sync_on(store.clone(), None).await.tables[0].mode, Mode::Unchanged);
    assert_eq!(store.writes.load(Ordering::Relaxed), 0);
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_was_listed_again_gets_a_new_grace_period() {
    let lake = Lake::new(0).await;
    lake.commit(&[], &[("a", "_back")]).await;
    lake.sync().await;
    for (minutes, added) in [(59, &[][..]), (1, &[]), (1, &[("a", "_back")]), (59, &[])] {
        sleep(Duration::from_mins(minutes)).await;
        lake.commit(&["a"], added).await;
        lake.sync().await;
        assert_eq!(lake.count("_lakereflex/sync/copies/").await, 1);
    }
}

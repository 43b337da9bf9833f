//! Each row once in a Delta table, through crashes, races and compactions.
use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fastrand::Rng;
use futures::future;
use lakereflex_core::Location;
use lakereflex_core::catalog::TableName;
use lakereflex_tables::{At, Source, Table};
use lakereflex_testing::{Faulty, seeds};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::lake::{Lake, notice, sorted};
use crate::publishing::{function_on, version};

fn lake(seed: u64) -> Lake {
    Lake::new("format = 'delta'\npartition_by = ['p']").on_test_clock(seed)
}

async fn put(lake: &Lake, key: &str, number: usize) {
    lake.put(key, json!(version(key, number)).to_string()).await;
}

/// With `a` and `b` merged into the same files.
async fn compacted() -> Lake {
    let lake = lake(0);
    future::join(put(&lake, "a", 0), put(&lake, "b", 0)).await;
    assert_eq!(lake.run().await.compacted[0].files_merged, 6);
    lake
}

async fn open(lake: &Lake, at: At) -> Table {
    Table::open(&lake.services.store, &Source::folder(&Location::s3("lake", "t/")), at).await.unwrap()
}

/// The log has just these versions of the sources, and the catalog shows the log's newest version.
async fn assert_holds(lake: &Lake, versions: &[(&str, usize)], case: &str) {
    let expected = versions.iter().flat_map(|(key, number)| version(key, *number)).collect();
    assert_eq!(sorted(lake.records().await), sorted(expected), "{case}");
    let name = TableName { database: "lake".into(), table: "t_athena".into() };
    let shown = lake.services.glue.table(&name).await.unwrap().unwrap().value.parameters;
    assert_eq!(shown["lakereflex.sync.version"], open(lake, At::Latest).await.head().version().to_string(), "{case}");
}

#[tokio::test(start_paused = true)]
async fn an_overwrite_of_merged_rows_is_atomic_wherever_it_crashes() {
    let mut outcomes = BTreeSet::new();
    for is_then_lost in [false, true] {
        for dies_at in 0.. {
            let (lake, case) = (compacted().await, format!("died at request {dies_at}"));
            put(&lake, "a", 1).await;
            let (function, _) = function_on(&lake, Faulty { dies_at, ..Faulty::new(&lake.services.store, 0) });
            let (report, _) = function.on_notices(&lake.config.convert, &[notice("a")]).await;
            let is =
                async |number| sorted(lake.records().await) == sorted([version("a", number), version("b", 0)].concat());
            assert!(is(0).await || is(1).await, "{case}");
            if is_then_lost {
                lake.services.store.delete(&Location::s3("raw", "a")).await.unwrap();
                sleep(Duration::from_secs(1_100)).await;
            }
            lake.run().await;
            let kept = usize::from(!is_then_lost || is(1).await);
            assert_holds(&lake, &[("a", kept), ("b", 0)], &case).await;
            outcomes.insert((is_then_lost, kept));
            if report.failures.is_empty() {
                break;
            }
        }
    }
    assert_eq!(outcomes.len(), 3);
}

#[tokio::test(start_paused = true)]
async fn races_with_compactions_overwrites_and_lost_replies_leave_each_row_once() {
    const KEYS: [&str; 3] = ["a", "b", "c"];
    for seed in seeds(25) {
        let lake = &lake(seed);
        let producer = async {
            for (number, key) in (0..4).flat_map(|number| KEYS.map(|key| (number, key))) {
                put(lake, key, number).await;
                sleep(Duration::from_millis(seed % 7 * 4_000)).await;
            }
        };
        let function = async |number: u64| {
            let mut rng = Rng::with_seed(seed * 10 + number);
            let dies_at = if rng.bool() { rng.usize(..300) } else { usize::MAX };
            let store = Faulty { dies_at, lost_replies: 0.02, ..Faulty::new(&lake.services.store, rng.u64(..)) };
            let (function, _) = function_on(lake, store);
            for _ in 0..5 {
                match number {
                    0 => drop(function.sweep(&lake.config.convert).await),
                    _ => drop(function.on_notices(&lake.config.convert, &[notice(KEYS[rng.usize(..3)])]).await),
                }
            }
        };
        future::join(producer, future::join_all((0..4).map(function))).await;
        lake.run().await;
        assert_holds(lake, &KEYS.map(|key| (key, 3)), &format!("seed {seed}")).await;
        for number in 0..=open(lake, At::Latest).await.head().version() {
            let mut text = Vec::new();
            let table = open(lake, At::Version(number)).await;
            lakereflex_convert::cat_table(&lake.services.store, &table, &[], &mut text).await.unwrap();
            let rows: Vec<Value> =
                serde_json::Deserializer::from_slice(&text).into_iter().map(Result::unwrap).collect();
            let ids: BTreeSet<_> = rows.iter().map(|row| row["id"].to_string()).collect();
            assert!(ids.len() == rows.len() && ids.len() % 3 == 0, "seed {seed}, version {number}: {rows:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_rivals_commit_costs_no_second_conversion_and_a_second_sweep_writes_nothing() {
    let lake = &compacted().await;
    let keys = ["c", "d", "e", "f"];
    let convert = async |(seed, key): (usize, &str)| {
        put(lake, key, 0).await;
        let (function, store) = function_on(lake, Faulty::new(&lake.services.store, seed as u64));
        function.on_notices(&lake.config.convert, &[notice(key)]).await;
        let uploaded = store.uploaded.lock().unwrap().len();
        (store.opened.lock().unwrap().iter().filter(|opened| *opened == key).count(), uploaded)
    };
    assert_eq!(future::join_all(keys.into_iter().enumerate().map(convert)).await, [(1, 3); 4]);
    lake.run().await;
    let (sweeper, store) = function_on(lake, Faulty::new(&lake.services.store, 0));
    assert!(sweeper.sweep(&lake.config.convert).await.compacted.is_empty());
    assert_eq!(store.writes.load(Relaxed), 0);
}

#[tokio::test]
async fn children_follow_an_overwrite_also_where_it_has_none() {
    let lake = Lake::new("format = 'delta'\nrelationalize = true");
    lake.put("a", r#"{"n":1,"tags":["x","y"]}"#).await;
    lake.add("b", r#"{"n":2,"tags":["z"]}"#).await;
    assert_eq!(lake.records_of("t_tags/").await.len(), 3);
    lake.put("a", r#"{"n":3}"#).await;
    lake.converter().on_notices(&lake.config.convert, &[notice("a")]).await;
    assert_eq!((lake.records().await.len(), lake.records_of("t_tags/").await.len()), (2, 1));
}

#[tokio::test]
async fn a_replay_adds_to_merged_rows_and_an_overwrite_takes_both() {
    let job = |rule: &str| {
        let target = "[[convert.target]]\nlocation = 's3://lake/t/'\nformat = 'delta'";
        Lake::with_config(&format!("[[convert]]\nsource = 's3://raw/'\nvalidate = ['{rule}']\n{target}"))
    };
    let strict = job("n < 2");
    strict.put("a", r#"{"n":1}{"n":2}"#).await;
    strict.add("b", r#"{"n":0}"#).await;
    let lake = Lake { services: strict.services.clone(), ..job("n < 9") };
    lake.converter().replay(&lake.config.convert, &[]).await.unwrap();
    assert_eq!(sorted(lake.records().await), [0, 1, 2].map(|n| json!({"n": n})));
    assert!(lake.rejects().await.is_empty());
    lake.add("a", "").await;
    assert_eq!(lake.records().await, [json!({"n": 0})]);
}

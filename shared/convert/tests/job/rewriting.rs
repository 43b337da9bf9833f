//! Each row once through compactions, in both formats.
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fastrand::Rng;
use futures::future;
use lakereflex_convert::Erasure;
use lakereflex_core::Location;
use lakereflex_core::config::Written;
use lakereflex_testing::{Faulty, seeds};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::engine::{FORMATS, column};
use crate::lake::{Lake, notice, sorted};
use crate::publishing::{function_on, version};

async fn put(lake: &Lake, key: &str, number: usize) {
    lake.put(key, json!(version(key, number)).to_string()).await;
}

fn records(versions: &[(&str, usize)]) -> Vec<Value> {
    sorted(versions.iter().flat_map(|(key, number)| version(key, *number)).collect())
}

async fn with_small_files(settings: &str, keys: &[&str]) -> Lake {
    let lake = Lake::new(settings).on_test_clock(0);
    future::join_all(keys.iter().map(|key| put(&lake, key, 0))).await;
    lake.deliver(keys).await;
    lake
}

/// Through every stage of a compaction, each in a sweep of its own.
async fn sweeps(lake: &Lake, store: Faulty) -> bool {
    let (sweeper, _) = function_on(lake, store);
    for wait in [0, 11, 61] {
        sleep(Duration::from_mins(wait)).await;
        let report = sweeper.sweep(&lake.config.convert).await;
        if !report.failures.is_empty() || !report.upkeep_failures.is_empty() {
            return false;
        }
    }
    true
}

#[tokio::test(start_paused = true)]
async fn events_and_erasures_come_out_right_after_a_compaction_that_died_anywhere() {
    const KEYS: [&str; 4] = ["a", "b", "c", "d"];
    for settings in FORMATS.iter().flat_map(|format| [format!("{format}\npartition_by = ['p']"), format.to_string()]) {
        for dies_at in 0.. {
            let (lake, case) = (with_small_files(&settings, &KEYS).await, format!("{settings}, died at {dies_at}"));
            let is_done =
                sweeps(&lake, Faulty { dies_at, has_delays: false, ..Faulty::new(&lake.services.store, 0) }).await;
            let before = records(&KEYS.map(|key| (key, 0)));
            assert_eq!(sorted(lake.records().await), before, "{case}");
            match lake.query().await {
                Some(rows) => assert_eq!(column(&rows, "id"), column(&before, "id"), "{case}"),
                None => assert!(settings.contains("grace_minutes = 0"), "{case}"),
            }

            // A redelivery, an overwrite, a late arrival and two erasures.
            future::join(put(&lake, "b", 1), put(&lake, "e", 0)).await;
            lake.deliver(&["a", "b", "e"]).await;
            for erasure in
                [Erasure::Sources(vec![Location::s3("raw", "c")]), Erasure::Where(Written::in_option("", "id = 'd/1'"))]
            {
                let erased = lake.converter().forget(&[lake.named().await], true, &erasure).await.unwrap();
                assert!(erased.failures.is_empty(), "{case}: {erased:?}");
            }
            let mut expected = records(&[("a", 0), ("b", 1), ("d", 0), ("e", 0)]);
            expected.retain(|record| record["id"] != "d/1");
            for _ in 0..2 {
                assert_eq!(sorted(lake.records().await), expected, "{case}");
                assert_eq!(column(&lake.query().await.unwrap(), "id"), column(&expected, "id"), "{case}");
                lake.run().await;
            }
            if is_done {
                assert!(dies_at > 20);
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_compaction_ends_with_few_files_and_nothing_staged_and_then_a_sweep_writes_nothing() {
    let lake = with_small_files("partition_by = ['p']", &["a", "b"]).await;
    assert!(lake.run().await.compacted.is_empty());
    sleep(Duration::from_mins(61)).await;
    assert!(sweeps(&lake, Faulty::new(&lake.services.store, 0)).await);
    let keys = lake.keys("t/").await;
    assert_eq!(keys.iter().filter(|key| key.ends_with(".parquet")).count(), 3, "{keys:?}");
    assert_eq!(lake.keys("t/_lakereflex/rewrite/").await, ["t/_lakereflex/rewrite/lease.json"]);
    let (sweeper, store) = function_on(&lake, Faulty::new(&lake.services.store, 0));
    sweeper.sweep(&lake.config.convert).await;
    assert_eq!(store.writes.load(Relaxed), 0);
}

#[tokio::test(start_paused = true)]
async fn a_late_arrival_in_a_staged_partition_shows_after_the_next_run() {
    let lake = with_small_files("quiet_minutes = 0", &["a", "b"]).await;
    assert_eq!(lake.run().await.compacted[0].partitions_staged, 1);
    put(&lake, "c", 0).await;
    lake.deliver(&["c"]).await;
    assert_eq!(lake.query().await.unwrap().len(), 6);
    put(&lake, "d", 0).await;
    lake.converter().run(&lake.config.convert).await;
    assert_eq!(lake.query().await.unwrap().len(), 12);
}

#[tokio::test(start_paused = true)]
async fn an_overwrite_of_merged_rows_that_dies_anywhere_is_mended_also_if_its_source_is_then_lost() {
    for is_then_lost in [false, true] {
        for dies_at in 0.. {
            let lake = with_small_files(&format!("{}\npartition_by = ['p']", FORMATS[1]), &["a", "b"]).await;
            lake.run().await;
            put(&lake, "a", 1).await;
            let (function, _) =
                function_on(&lake, Faulty { dies_at, has_delays: false, ..Faulty::new(&lake.services.store, 0) });
            let (report, _) = function.on_notices(&lake.config.convert, &[notice("a")]).await;
            if is_then_lost {
                lake.services.store.delete(&Location::s3("raw", "a")).await.unwrap();
                sleep(Duration::from_secs(1_100)).await;
            }
            lake.run().await;
            let found = sorted(lake.records().await);
            let is = |number| found == records(&[("a", number), ("b", 0)]);
            assert!(is(1) || is_then_lost && is(0), "died at {dies_at}: {found:?}");
            if report.failures.is_empty() {
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn races_of_overwrites_compactions_and_folds_leave_each_row_once() {
    const KEYS: [&str; 3] = ["a", "b", "c"];
    let priced = |key, number| -> Vec<_> {
        let with_price = |mut record: Value| {
            record[format!("price{}", number / 2)] = if number % 2 == 0 { json!(1) } else { json!(1.5) };
            record
        };
        version(key, number).into_iter().map(with_price).collect()
    };
    for seed in seeds(45) {
        let lake = &Lake::new(&format!("{}\npartition_by = ['p']", FORMATS[seed as usize % 3])).on_test_clock(seed);
        let producer = async {
            for (number, key) in (0..4).flat_map(|number| KEYS.map(|key| (number, key))) {
                lake.put(key, json!(priced(key, number)).to_string()).await;
                sleep(Duration::from_secs(seed % 7 * 15)).await;
            }
        };
        let function = async |number: u64| {
            let mut rng = Rng::with_seed(seed * 10 + number);
            let dies_at = if rng.bool() { rng.usize(..900) } else { usize::MAX };
            let (function, _) = function_on(
                lake,
                Faulty { dies_at, lost_replies: 0.005, ..Faulty::new(&lake.services.store, rng.u64(..)) },
            );
            for _ in 0..6 {
                match number {
                    0 | 1 => drop(function.sweep(&lake.config.convert).await),
                    _ => drop(function.on_notices(&lake.config.convert, &[notice(KEYS[rng.usize(..3)])]).await),
                }
            }
        };
        future::join(producer, future::join_all((0..5).map(function))).await;
        lake.run().await;
        let expected = sorted(KEYS.iter().flat_map(|key| priced(key, 3)).collect());
        assert_eq!(sorted(lake.records().await), expected, "seed {seed}");
        let rows = lake.query().await.unwrap();
        assert_eq!(
            [column(&rows, "id"), column(&rows, "price1")],
            [column(&expected, "id"), column(&expected, "price1")],
            "seed {seed}"
        );
    }
}

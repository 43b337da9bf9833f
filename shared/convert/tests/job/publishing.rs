//! Each row once, whatever happens on the way.
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fastrand::Rng;
use futures::future;
use lakereflex_convert::Converter;
use lakereflex_core::catalog::{Column, EmbeddedCatalog};
use lakereflex_core::store::Condition;
use lakereflex_core::{Location, Services};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::lake::{Lake, notice, sorted, table_name};
use lakereflex_testing::{Faulty, seeds};

fn lake(seed: u64) -> Lake {
    Lake::new("partition_by = ['p']").on_test_clock(seed)
}

pub fn function_on(lake: &Lake, store: Faulty) -> (Converter, Arc<Faulty>) {
    let store = Arc::new(store);
    (Converter::new(Services { store: store.clone(), ..lake.services.clone() }, lake.options.clone()), store)
}

/// Each version has a field of its own, and other partitions than the last.
pub fn version(key: &str, number: usize) -> Vec<Value> {
    (0..3)
        .map(|row| json!({"p": (number + row) % 4, "id": format!("{key}/{row}"), "s": {format!("{key}{number}"): 1}}))
        .collect()
}

async fn assert_whole(lake: &Lake, expected: Vec<Value>, case: &str) {
    assert_eq!(sorted(lake.records().await), sorted(expected.clone()), "{case}");
    for record in expected {
        let field = format!("{}:bigint", record["s"].as_object().unwrap().keys().next().unwrap());
        let partition =
            lake.services.glue.partitions(&table_name(), &[vec![record["p"].to_string()]]).await.unwrap().remove(0);
        for columns in [partition.storage.columns, lake.table().await.storage.columns] {
            assert!(
                columns.iter().any(|column| column.hive_type.contains(&field)),
                "{case}: no {field} in {columns:?}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_request_is_mended_by_the_next_run() {
    for is_overwrite in [false, true] {
        for dies_at in 0.. {
            let lake = lake(0);
            if is_overwrite {
                lake.add("a", json!(version("a", 0)).to_string()).await;
            }
            lake.put("a", json!(version("a", 1)).to_string()).await;
            let (function, _) = function_on(&lake, Faulty { dies_at, ..Faulty::new(&lake.services.store, 0) });
            let (report, _) = function.on_notices(&lake.config.convert, &[notice("a")]).await;
            lake.run().await;
            assert_whole(&lake, version("a", 1), &format!("died at request {dies_at}")).await;
            if report.failures.is_empty() {
                assert!(dies_at > 8);
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn races_overwrites_and_lost_replies_leave_each_row_once() {
    const KEYS: [&str; 3] = ["a", "b", "c"];
    for seed in seeds(60) {
        let lake = &lake(seed);
        let producer = async {
            for number in 0..4 {
                for key in KEYS {
                    lake.put(key, json!(version(key, number)).to_string()).await;
                    sleep(Duration::from_millis(seed % 7 * 400)).await;
                }
            }
        };
        let function = async |number: u64| {
            let mut rng = Rng::with_seed(seed * 10 + number);
            let dies_at = if rng.bool() { rng.usize(..80) } else { usize::MAX };
            let (function, _) = function_on(
                lake,
                Faulty { dies_at, lost_replies: 0.03, ..Faulty::new(&lake.services.store, rng.u64(..)) },
            );
            for _ in 0..6 {
                let batch: Vec<_> = (0..rng.usize(1..3)).map(|_| notice(KEYS[rng.usize(..3)])).collect();
                function.on_notices(&lake.config.convert, &batch).await;
            }
        };
        future::join(producer, future::join_all((0..4).map(function))).await;
        lake.run().await;
        assert_whole(lake, KEYS.iter().flat_map(|key| version(key, 3)).collect(), &format!("seed {seed}")).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_event_that_changes_nothing_writes_nothing() {
    let lake = lake(0);
    lake.add("a", json!(version("a", 0)).to_string()).await;
    let (function, store) = function_on(&lake, Faulty::new(&lake.services.store, 0));
    let before = lake.services.glue.table(&table_name()).await.unwrap().unwrap().version;
    let (report, _) = function.on_notices(&lake.config.convert, &[notice("a"), notice("a"), notice("gone")]).await;
    assert_eq!((report.counts.unchanged, report.counts.missing, store.writes.load(Relaxed)), (1, 1, 0));
    assert_eq!(lake.services.glue.table(&table_name()).await.unwrap().unwrap().version, before);
}

#[tokio::test]
async fn an_emptied_source_takes_its_rows_and_a_deleted_one_leaves_them() {
    let lake = Lake::new("");
    lake.add("a", "{\"n\":1}\noops").await;
    lake.add("b", "{\"n\":2}").await;
    lake.services.store.delete(&Location::s3("raw", "b")).await.unwrap();
    lake.add("a", "").await;
    assert_eq!(lake.lines().await, ["{\"n\":2}"]);
    assert!(lake.rejects().await.is_empty());
}

#[tokio::test]
async fn a_lost_catalog_is_made_again_from_the_ledger() {
    let mut lake = Lake::new("partition_by = ['p']");
    lake.add("a", json!(version("a", 0)).to_string()).await;
    lake.services.glue = Arc::new(EmbeddedCatalog::in_memory());
    assert_eq!(lake.run().await.counts.objects, 0);
    assert_whole(&lake, version("a", 0), "").await;
}

#[tokio::test(start_paused = true)]
async fn a_warm_function_follows_a_table_that_was_made_anew() {
    let lake = lake(0);
    let function = lake.converter();
    lake.put("a", r#"{"p":1,"n":1}{"p":2,"n":1}"#).await;
    function.on_notices(&lake.config.convert, &[notice("a")]).await;
    for key in lake.keys("t/").await {
        lake.services.store.delete(&Location::s3("lake", key)).await.unwrap();
    }
    lake.add("a", r#"{"p":1,"n":"one"}"#).await;
    lake.put("b", r#"{"p":1,"n":2}"#).await;
    assert!(function.on_notices(&lake.config.convert, &[notice("b")]).await.1[0].is_ok());
    assert_eq!(lake.columns().await, ["n string", "n_bigint bigint"]);
    assert_eq!(lake.records().await, [json!({"p": 1, "n": "one"}), json!({"p": 1, "n": 2})]);
    assert_eq!(lake.services.glue.all_partitions(&table_name()).await.unwrap().len(), 1);
}

#[tokio::test]
async fn what_others_put_in_the_catalog_survives() {
    let lake = Lake::new("");
    lake.add("a", "{\"n\":1}").await;
    let mut edited = lake.services.glue.table(&table_name()).await.unwrap().unwrap();
    edited.value.storage.columns[0].comment = Some("a count".into());
    edited.value.storage.columns.push(Column { name: "theirs".into(), hive_type: "int".into(), comment: None });
    edited.value.parameters.insert("owner".into(), "finance".into());
    assert!(lake.services.glue.update_table(&table_name(), &edited.value, &edited.version).await.unwrap());
    lake.add("b", "{\"n\":\"x\"}").await;
    assert_eq!(lake.columns().await, ["n bigint", "theirs int", "n_string string"]);
    let table = lake.table().await;
    assert_eq!(
        (table.storage.columns[0].comment.as_deref(), &*table.parameters["owner"]),
        (Some("a count"), "finance")
    );
}

#[tokio::test]
async fn other_peoples_tables_and_folders_are_left_alone() {
    let ours = Lake::new("");
    ours.add("a", "{\"n\":1}").await;
    let mut foreign = ours.table().await;
    foreign.parameters.clear();

    let lake = Lake::new("");
    lake.services.glue.create_table(&table_name(), &foreign).await.unwrap();
    lake.put("a", "{\"m\":1}").await;
    assert!(lake.try_run().await.failures[0].error.to_string().contains("did not create it"));
    assert_eq!((lake.table().await, lake.keys("").await), (foreign, vec![]));

    let lake = Lake::new("");
    lake.services.store.put(&Location::s3("lake", "t/theirs.parquet"), "PAR1".into(), Condition::Absent).await.unwrap();
    lake.put("a", "{\"m\":1}").await;
    assert!(lake.try_run().await.failures[0].error.to_string().contains("theirs.parquet"));
}

#[tokio::test]
async fn a_dry_run_reports_and_writes_nothing() {
    let mut lake = Lake::new("partition_by = ['p']");
    lake.options.dry_run = true;
    let report = lake.add("a", "{\"p\":1,\"n\":1}\n{oops").await;
    assert_eq!((report.counts.records, report.counts.rejected), (1, 1));
    assert!(lake.keys("").await.is_empty() && lake.services.glue.table(&table_name()).await.unwrap().is_none());
}

#[tokio::test(start_paused = true)]
async fn a_crash_leaves_one_whole_version_of_a_source_that_is_then_lost() {
    let mut outcomes = std::collections::BTreeSet::new();
    for (dies_at, is_deleted) in (0..30).flat_map(|dies_at| [(dies_at, true), (dies_at, false)]) {
        let lake = lake(0);
        lake.add("a", json!(version("a", 0)).to_string()).await;
        lake.put("a", json!(version("a", 1)).to_string()).await;
        let (function, _) = function_on(&lake, Faulty { dies_at, ..Faulty::new(&lake.services.store, 0) });
        function.on_notices(&lake.config.convert, &[notice("a")]).await;
        match is_deleted {
            true => lake.services.store.delete(&Location::s3("raw", "a")).await.unwrap(),
            false => lake.put("a", "not JSON").await,
        }
        sleep(Duration::from_secs(1_100)).await;
        assert_eq!(lake.try_run().await.failures.len(), usize::from(!is_deleted));
        let kept = usize::from(lake.records().await.contains(&version("a", 1)[0]));
        assert_whole(&lake, version("a", kept), &format!("died at request {dies_at}")).await;
        outcomes.insert(kept);
    }
    assert_eq!(outcomes.len(), 2);
}

#[tokio::test]
async fn a_second_name_for_a_folder_gets_wide_partitions_too() {
    let lake = Lake::new("partition_by = ['p']");
    lake.add("a", json!(version("a", 0)).to_string()).await;
    let other = Lake { services: lake.services.clone(), ..Lake::new("partition_by = ['p']\ntable = 'other'") };
    other.add("a", json!(version("a", 1)).to_string()).await;
    lake.run().await;
    assert_whole(&lake, version("a", 1), "").await;
}

#[tokio::test]
async fn an_object_that_fails_with_its_table_is_not_also_counted_as_unchanged() {
    let mut lake = Lake::new("");
    lake.add("a", "{\"n\":1}").await;
    let mut foreign = lake.table().await;
    foreign.parameters.clear();
    lake.services.glue = Arc::new(EmbeddedCatalog::in_memory());
    lake.services.glue.create_table(&table_name(), &foreign).await.unwrap();
    let report = lake.try_run().await;
    assert_eq!((report.failures.len(), report.counts.unchanged), (1, 0));
}

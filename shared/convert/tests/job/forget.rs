//! What is erased is nowhere, and does not come back.
use lakereflex_convert::{Erased, Erasure};
use lakereflex_core::config::Written;
use lakereflex_core::{Location, Notice};
use lakereflex_testing::Faulty;
use serde_json::json;

use crate::engine::{FORMATS, column};
use crate::lake::{Lake, notice};
use crate::publishing::function_on;

const SECRET: &str = "zq7xk2";

fn lake(job: &str, target: &str) -> Lake {
    let target = format!("[[convert.target]]\nlocation = 's3://lake/t/'\n{target}");
    Lake::with_config(&format!("[[convert]]\nsource = 's3://raw/'\n{job}\n{target}"))
}

fn of_source(key: &str) -> Erasure {
    Erasure::Sources(vec![Location::s3("raw", key)])
}

fn matching(condition: &str) -> Erasure {
    Erasure::Where(Written::in_option("--where", condition))
}

async fn forget(lake: &Lake, erasure: &Erasure) -> Erased {
    lake.converter().forget(&[lake.named().await], true, erasure).await.unwrap()
}

/// `a` has the secret in a row, its children, a reject and a broken record, and had it in an earlier version.
async fn with_secret(format: &str) -> Lake {
    let lake = lake("validate = ['id < 9']", &format!("{format}\nrelationalize = true\nrename = {{ Who = 'user' }}"))
        .on_test_clock(0);
    let secret = |id| json!({"id": id, "Who": SECRET, "l": [{"m": [SECRET]}]});
    lake.add("a", secret(0).to_string()).await;
    lake.put("b", r#"{"id":3,"Who":"b","l":[{"m":["b"]}]}"#).await;
    let others = r#"{"id":2,"Who":"a","l":[{"m":["a"]}]} {"id":10,"Who":"a"}"#;
    lake.add("a", format!("{}\n{others}\n{}\n{{\"Who\":\"{SECRET}\",,\n", secret(1), secret(9))).await;
    assert!(lake.holding(SECRET).await.len() >= 3);
    lake
}

#[tokio::test(start_paused = true)]
async fn an_erasure_that_dies_anywhere_can_be_repeated_and_leaves_nothing() {
    let cases = [(of_source("a"), &["3"][..]), (matching(&format!("user = '{SECRET}'")), &["2", "3", "10"][..])];
    for (format, (erasure, left)) in FORMATS.iter().flat_map(|format| cases.iter().map(move |case| (format, case))) {
        for dies_at in (0..).step_by(3) {
            let (lake, case) = (with_secret(format).await, format!("{format}, {left:?}, died at {dies_at}"));
            let (dying, _) =
                function_on(&lake, Faulty { dies_at, has_delays: false, ..Faulty::new(&lake.services.store, 0) });
            let is_done = dying.forget(&[lake.named().await], true, erasure).await.unwrap().failures.is_empty();
            if !is_done {
                lake.run().await;
                assert!(forget(&lake, erasure).await.failures.is_empty(), "{case}");
            }
            assert_eq!(lake.holding(SECRET).await, [""; 0], "{case}");

            // Other settings would read the source again, and let its rejects pass.
            let later = Lake {
                services: lake.services.clone(),
                ..self::lake(
                    "encoding = 'latin1'",
                    &format!("{format}\nrelationalize = true\nrename = {{ Who = 'user' }}"),
                )
            };
            later.run().await;
            later.converter().replay(&later.config.convert, &[]).await.unwrap();
            let mut ids: Vec<_> = left.iter().map(|id| id.to_string()).collect();
            ids.sort();
            assert_eq!(column(&lake.records().await, "id"), ids, "{case}");
            assert_eq!(lake.records_of("t_l_m/").await.len(), ids.len().min(2), "{case}");
            assert_eq!(lake.holding(SECRET).await, [""; 0], "{case}");
            if is_done {
                break;
            }
        }
    }
}

#[tokio::test]
async fn a_new_version_of_a_forgotten_source_is_converted() {
    let lake = lake("", "");
    lake.add("a", r#"{"n":1}"#).await;
    assert_eq!(forget(&lake, &of_source("a")).await.tables[0].records, 1);
    lake.add("a", r#"{"n":2}"#).await;
    assert_eq!(lake.records().await, [json!({"n": 2})]);
}

#[tokio::test]
async fn records_far_apart_in_a_merged_file_all_go_with_their_children() {
    for format in &FORMATS[..2] {
        let lake = lake("", &format!("{format}\nrelationalize = true"));
        let others = r#"{"who":"other","l":["other"]}"#.repeat(2500);
        for key in ["a", "b", "c"] {
            lake.put(key, format!("{others}{}", json!({"who": SECRET, "l": [SECRET]}))).await;
        }
        assert!(lake.run().await.compacted.iter().any(|table| table.files_merged == 3), "{format}");
        let erased = forget(&lake, &matching(&format!("who = '{SECRET}'"))).await;
        assert_eq!((erased.tables[0].sources, erased.tables[0].records), (3, 3), "{format}");
        assert_eq!(lake.holding(SECRET).await, [""; 0], "{format}");
        assert_eq!((lake.records().await.len(), lake.records_of("t_l/").await.len()), (7500, 7500), "{format}");
    }
}

#[tokio::test]
async fn a_reject_with_no_text_is_judged_by_its_source() {
    let strict = lake("validate = ['n < 2']", "drop = ['x']");
    strict.add("a", r#"{"n":1}{"n":2}{"n":3}"#).await;
    assert_eq!(forget(&strict, &matching("n = 2")).await.tables[0].rejected, 1);
    let lake = Lake { services: strict.services.clone(), ..lake("", "drop = ['x']") };
    lake.converter().replay(&lake.config.convert, &[]).await.unwrap();
    assert_eq!(column(&lake.records().await, "n"), ["1", "3"]);
}

#[tokio::test]
async fn files_from_before_a_retype_go_too() {
    let lake = lake("", FORMATS[0]);
    lake.add("a", r#"{"who":1}"#).await;
    lake.add("b", json!({"who": SECRET}).to_string()).await;
    lake.converter().retype(&lake.named().await, Some(("who", "string"))).await.unwrap();
    assert_eq!(forget(&lake, &matching(&format!("who = '{SECRET}'"))).await.tables[0].records, 1);
    assert_eq!((lake.holding(SECRET).await, lake.records().await), (vec![], vec![json!({"who": "1"})]));
}

#[tokio::test]
async fn a_field_that_the_table_lacks_erases_nothing() {
    let lake = lake("", "partition_by = ['day(at)']");
    lake.add("a", r#"{"User Id":1,"at":"2027-01-04","l":[{"k":1}]}{"User Id":2,"at":"2027-01-05"}{"User Id":3}"#).await;
    for (condition, cause) in [("usr IS NULL", "no record has `usr`"), ("l.k = 1", "outside an array")] {
        assert!(forget(&lake, &matching(condition)).await.failures[0].error.to_string().contains(cause), "{condition}");
    }
    for condition in ["user_id = 1", "at_day = '2027-01-05'"] {
        assert_eq!(forget(&lake, &matching(condition)).await.tables[0].records, 1, "{condition}");
    }
    assert_eq!(lake.records().await, [json!({"User Id": 3})]);
}

#[tokio::test]
async fn a_deletion_erases_only_where_the_config_says_so_and_expiry_never_does() {
    for (format, on_delete) in FORMATS[..2].iter().flat_map(|format| [(format, "keep"), (format, "forget")]) {
        let lake = lake(&format!("on_delete = '{on_delete}'"), format);
        let gone = |key, is_expired| Notice { is_gone: true, is_expired, ..notice(key) };
        for key in ["deleted", "expired", "back"] {
            lake.add(key, json!({"key": key}).to_string()).await;
        }
        for key in ["deleted", "expired"] {
            lake.services.store.delete(&Location::s3("raw", key)).await.unwrap();
        }
        let notices = [gone("deleted", false), gone("expired", true), gone("back", false)];
        assert!(lake.converter().on_notices(&lake.config.convert, &notices).await.1.iter().all(Result::is_ok));
        lake.run().await;
        assert_eq!(lake.records().await.contains(&json!({"key": "deleted"})), on_delete == "keep");
        lake.add("deleted", r#"{"key":"deleted"}"#).await;
        assert_eq!(lake.records().await.len(), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn a_replay_that_dies_anywhere_after_an_erasure_is_mended() {
    for dies_at in 0.. {
        let strict = lake("validate = ['n < 3']", "partition_by = ['n']").on_test_clock(0);
        strict.add("a", r#"{"n":1}{"n":2}{"n":3}"#).await;
        forget(&strict, &matching("n = 1")).await;
        let lake = Lake { services: strict.services.clone(), ..lake("", "partition_by = ['n']") };
        let (dying, _) =
            function_on(&lake, Faulty { dies_at, has_delays: false, ..Faulty::new(&lake.services.store, 0) });
        let is_done = dying.replay(&lake.config.convert, &[]).await.unwrap().failures.is_empty();
        tokio::time::sleep(std::time::Duration::from_mins(20)).await;
        lake.run().await;
        lake.converter().replay(&lake.config.convert, &[]).await.unwrap();
        assert_eq!(column(&lake.records().await, "n"), ["2", "3"], "died at {dies_at}");
        if is_done {
            break;
        }
    }
}

//! Changing the types of columns that have data.
use fastrand::Rng;
use lakereflex_testing::{Faulty, seeds};
use serde_json::{Value, json};

use crate::engine::{FORMATS, column};
use crate::lake::{Lake, normal, notice, sorted};
use crate::publishing::function_on;
use crate::random;

async fn deliver(lake: &Lake, key: &str, text: &str) {
    lake.put(key, text).await;
    lake.deliver(&[key]).await;
}

#[tokio::test(start_paused = true)]
async fn a_fold_that_dies_anywhere_gives_no_wrong_answer_and_is_finished_by_whoever_comes_next() {
    for (format, is_sweep_next) in FORMATS[..2].iter().flat_map(|format| [(format, false), (format, true)]) {
        for dies_at in 0.. {
            let lake = Lake::new(&format!("{format}\npartition_by = ['p']\ncompact = false")).on_test_clock(0);
            let (warm, case) = (lake.converter(), format!("{format}, died at {dies_at}"));
            lake.put("a", r#"{"p":1,"n":1}{"p":2,"n":9007199254740993}"#).await;
            warm.on_notices(&lake.config.convert, &[notice("a")]).await;
            deliver(&lake, "b", r#"{"p":2,"n":0.5}"#).await;
            let (sweeper, _) =
                function_on(&lake, Faulty { dies_at, has_delays: false, ..Faulty::new(&lake.services.store, 0) });
            let report = sweeper.sweep(&lake.config.convert).await;
            let mut expected =
                vec![json!({"p": 1, "n": 1}), json!({"p": 2, "n": 9007199254740993u64}), json!({"p": 2, "n": 0.5})];
            assert_eq!(sorted(lake.records().await), sorted(expected.clone()), "{case}");
            if let Some(rows) = lake.query().await.filter(|_| !format.contains("delta")) {
                let either = |row: &Value| row["n"].as_f64().or(row["n_double"].as_f64()).unwrap();
                assert_eq!(rows.iter().map(either).filter(|n| *n < 2.0).sum::<f64>(), 1.5, "{case}");
            }

            lake.put("c", r#"{"p":3,"n":2}"#).await;
            expected.push(json!({"p": 3, "n": 2}));
            if !is_sweep_next {
                let (report, _) = warm.on_notices(&lake.config.convert, &[notice("c")]).await;
                assert!(report.failures.is_empty(), "{case}: {report:?}");
                assert_eq!(sorted(lake.records().await), sorted(expected.clone()), "{case}");
            }
            lake.run().await;
            assert_eq!(
                (sorted(lake.records().await), lake.columns().await),
                (sorted(expected), vec!["n double".to_owned()]),
                "{case}"
            );
            assert_eq!(
                column(&lake.query().await.unwrap(), "n"),
                ["0.5", "1.0", "2.0", "9007199254740992.0"],
                "{case}"
            );
            if report.failures.is_empty() && report.upkeep_failures.is_empty() {
                assert_eq!(report.folded[0].columns[0].from, ["n bigint", "n_double double"]);
                break;
            }
        }
    }
}

#[tokio::test]
async fn numbers_fold_at_any_depth_and_other_siblings_stay() {
    for format in &FORMATS[..2] {
        let lake = Lake::new(format);
        let texts = [
            r#"{"s":{"l":[{"n":1,"m":[[1],[]]}]},"v":"x","ids":{"100001":1}}"#,
            r#"{"v":1}"#,
            r#"{"s":{"l":[null,{"n":0.5,"m":[[2,0.5]]}]},"v":2.5,"ids":{"100002":0.5}}"#,
        ];
        for (key, text) in ["a", "b", "c"].into_iter().zip(texts) {
            deliver(&lake, key, text).await;
        }
        assert_eq!(lake.run().await.folded[0].columns.len(), 4);
        let s = "s struct<l:array<struct<n:double,m:array<struct<items:array<double>>>>>>";
        assert_eq!(lake.columns().await, [s, "v string", "ids map<string,double>", "v_double double"]);
        assert_eq!(
            sorted(lake.records().await),
            sorted(texts.map(|text| normal(serde_json::from_str(text).unwrap())).into())
        );
    }
}

#[tokio::test]
async fn a_large_plain_table_waits_to_be_asked() {
    let lake = Lake::new("fold_mb = 0");
    lake.add("a", r#"{"n":1}"#).await;
    assert_eq!(lake.add("b", r#"{"n":0.5}"#).await.waiting_to_fold[0].columns[0].name, "n");
    assert_eq!(lake.columns().await, ["n bigint", "n_double double"]);
    lake.converter().retype(&lake.named().await, None).await.unwrap();
    assert_eq!(lake.columns().await, ["n double"]);
}

#[tokio::test]
async fn a_retyped_column_holds_what_a_table_made_with_that_type_does_also_of_later_records() {
    const TYPES: [&str; 8] = ["string", "double", "bigint", "boolean", "decimal(20,2)", "int", "float", "timestamp"];
    for seed in seeds(48) {
        let (rng, kind) = (&mut Rng::with_seed(seed), TYPES[seed as usize % TYPES.len()]);
        let (lake, fresh) =
            (Lake::new(FORMATS[rng.usize(..2)]), Lake::new(&format!("resolve = {{ 's.v' = '{kind}' }}")));
        for object in 0..4 {
            // The order of keys is not stored, nor whether a whole number was written with a fraction.
            let has_one_text =
                |value: &Value| !value.is_object() && !value.is_array() && !value.to_string().ends_with(".0");
            let value =
                |rng: &mut Rng| Some(random::value(rng, 1)).filter(|value| kind != "string" || has_one_text(value));
            let record = |row| json!({"id": object * 100 + row, "s": {"v": if object + row == 0 { Some(json!(1)) } else { value(rng) }, "w": 1}});
            let records = Value::from_iter((0..if object == 0 { 1 } else { 12 }).map(record)).to_string();
            if object == 3 {
                lake.converter().retype(&lake.named().await, Some(("s.v", kind))).await.unwrap();
            }
            deliver(&lake, &object.to_string(), &records).await;
            deliver(&fresh, &object.to_string(), &records).await;
        }
        assert_eq!(lake.columns().await, fresh.columns().await, "seed {seed}");
        assert_eq!(sorted(lake.records().await), sorted(fresh.records().await), "seed {seed}");
        let [ours, theirs] = [lake.query().await, fresh.query().await].map(|rows| column(&rows.unwrap(), "s"));
        assert_eq!(ours, theirs, "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn files_that_a_crash_left_from_before_a_retype_are_never_committed() {
    for dies_at in 0.. {
        let lake = Lake::new(FORMATS[0]).on_test_clock(0);
        deliver(&lake, "a", r#"{"n":1}"#).await;
        lake.put("a", r#"{"n":2}"#).await;
        let (function, _) =
            function_on(&lake, Faulty { dies_at, has_delays: false, ..Faulty::new(&lake.services.store, 0) });
        let (report, _) = function.on_notices(&lake.config.convert, &[notice("a")]).await;
        lake.services.store.delete(&notice("a").location).await.unwrap();
        tokio::time::sleep(std::time::Duration::from_mins(20)).await;
        lake.converter().retype(&lake.named().await, Some(("n", "string"))).await.unwrap();
        lake.run().await;
        assert!(matches!(&lake.records().await[..], [only] if only["n"].is_string()), "died at {dies_at}");
        if report.failures.is_empty() {
            break;
        }
    }
}

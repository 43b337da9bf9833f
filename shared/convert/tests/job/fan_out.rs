//! Several targets from one read.
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use lakereflex_core::Location;
use lakereflex_core::catalog::TableName;
use lakereflex_core::store::Condition;
use lakereflex_testing::{Faulty, seeds};
use serde_json::{Value, json};

use crate::lake::{Lake, normal, notice, sorted};
use crate::random;

fn with_targets(job: &str, targets: &[(&str, &str)]) -> Lake {
    let target =
        |(name, settings): &(&str, &str)| format!("[[convert.target]]\nlocation = 's3://lake/{name}/'\n{settings}\n");
    Lake::with_config(&format!(
        "[[convert]]\nsource = 's3://raw/'\n{job}\n{}",
        targets.iter().map(target).collect::<String>()
    ))
}

fn random_settings(rng: &mut Rng) -> String {
    let options: [&[&str]; 10] = [
        &["where = 'a IS NOT NULL'", "where = \"b > 2 OR p = 'x' OR a.b IS NULL\"", "where = 'ids IS NULL'"],
        &["select = ['a', 'p', 'ids', 'b.a']", "select = ['*.a', 'p', 'ids.*.b']"],
        &["drop = ['b', 'a.a']", "drop = ['ids.*.a', 'items']"],
        &[
            "resolve = { a = 'json' }",
            "resolve = { a = 'string', 'b[*]' = 'double', ids = 'map' }",
            "resolve = { a = 'make_struct', b = 'make_cols', value = 'decimal(5,1)' }",
            "resolve = { 'a.b' = 'json', b = 'project:array' }",
        ],
        &["rename = { value = 'x/y', '\"é\"' = '0' }", "rename = { ids = 'z', 'a.b' = 'y' }"],
        &["choices = 'cast:string'", "choices = 'make_struct'", "choices = 'project:double'"],
        &["drift = 'rescue'", "drift = 'reject'"],
        &["partition_by = ['p']", "compression = 'zstd'"],
        &["relationalize = true", "source_columns = true"],
        &["weight = 2", "misfits = 'discard'"],
    ];
    let chosen = options.iter().filter_map(|one_of| one_of.get(rng.usize(..one_of.len() * 3)).copied());
    chosen.collect::<Vec<_>>().join("\n")
}

/// Key order is free, also in an object that was cast to a string.
fn with_keys_in_order(value: Value) -> Value {
    match value {
        Value::String(text) if let Ok(parsed) = serde_json::from_str::<Value>(&text) => json!(parsed.to_string()),
        Value::Array(elements) => elements.into_iter().map(with_keys_in_order).collect(),
        Value::Object(members) => members.into_iter().map(|(key, value)| (key, with_keys_in_order(value))).collect(),
        other => other,
    }
}

/// Columns, rows and rejects of a target's tables.
async fn contents(lake: &Lake, name: &str) -> Vec<Value> {
    let mut folders: Vec<_> = lake.children(name).await.into_iter().map(|(_, folder)| folder).collect();
    folders.push(format!("{name}/"));
    let mut contents = Vec::new();
    for folder in folders {
        let name = TableName { database: "lake".into(), table: folder.trim_end_matches('/').into() };
        let columns = lake.services.glue.table(&name).await.unwrap().unwrap().value.storage.columns;
        let rows = lake.records_of(&folder).await.into_iter().map(with_keys_in_order).collect();
        // Column order is free too, so a type counts by its words.
        let words = |text: &str| sorted(text.split(['<', ',', '>']).map(|word| json!(word)).collect());
        let columns: serde_json::Map<_, _> =
            columns.into_iter().map(|column| (column.name, json!(words(&column.hive_type)))).collect();
        contents.extend([json!(columns), json!(sorted(rows)), json!(lake.rejects_of(&folder).await)]);
    }
    contents
}

#[tokio::test]
async fn each_target_equals_that_target_alone() {
    for seed in seeds(40) {
        let rng = &mut Rng::with_seed(seed);
        let settings = [(); 3].map(|()| random_settings(rng));
        let targets = [("t", &*settings[0]), ("u", &*settings[1]), ("v", &*settings[2])];
        let job = ["", "validate = ['p IS DISTINCT FROM 7']", "parse_json = ['a', 'b.*']"][rng.usize(..3)];
        let (texts, chunk_size) =
            ([(); 2].map(|()| random::records(rng).1 + "{\"broken\"\n"), [600, 1 << 20][rng.usize(..2)]);
        let convert = async |targets: &[(&str, &str)]| {
            let mut lake = with_targets(job, targets);
            lake.options.chunk_size = chunk_size;
            for (key, text) in ["a", "b"].iter().zip(&texts) {
                for table in lake.add(key, text).await.tables {
                    let counted = table.counts.records + table.counts.filtered + table.counts.rejected;
                    assert_eq!(counted as usize, text.lines().count(), "seed {seed}");
                }
            }
            lake
        };
        let together = convert(&targets).await;
        for target in targets {
            let alone = contents(&convert(&[target]).await, target.0).await;
            for (together, alone) in contents(&together, target.0).await.iter().zip(&alone) {
                assert_eq!(together, alone, "seed {seed}: {target:?} among {targets:?}");
            }
        }
    }
}

#[tokio::test]
async fn ids_as_keys_become_a_map_in_each_target_that_has_them() {
    let lake = with_targets(
        "",
        &[("t", "select = ['n']"), ("u", "rename = { stock = 'held' }\nwhere = 'stock.id000007 IS NULL'")],
    );
    let record = |key: &str, n: u32| json!({"n": n, key: {format!("id{n:06}"): {"count": n}}});
    lake.add("a", (0..9_000).map(|n| format!("{}\n", record("stock", n))).collect::<String>()).await;
    assert_eq!(lake.columns().await, ["n bigint"]);
    let expected = (0..9_000).filter(|n| *n != 7).map(|n| normal(record("held", n))).collect();
    assert_eq!(sorted(lake.records_of("u/").await), sorted(expected));
    assert_eq!(contents(&lake, "u").await[0]["held"], json!(["", "", "count:bigint", "map", "string", "struct"]));
}

#[tokio::test]
async fn a_chunk_that_a_lookup_makes_much_larger_goes_on_in_slices() {
    let job = "validate = ['n <> 250']\nlookup = [{ location = 's3://dim/d', on = 'k', miss = 'reject' }]";
    let mut lake = with_targets(job, &[("t", "source_columns = true")]);
    lake.options.chunk_size = 20_000;
    let dimension = json!({"k": 1, "wide": "x".repeat(2_000)}).to_string();
    lake.services.store.put(&Location::s3("dim", "d"), dimension.into(), Condition::Absent).await.unwrap();
    let line = |n: usize| format!("{{\"n\":{n},\"k\":{}}}\n", u8::from(n != 350));
    lake.add("a", (100..400).map(line).collect::<String>()).await;
    let offset = |row: &Value| (row["n"].as_u64().unwrap() - 100) * line(100).len() as u64;
    let rows = lake.records().await;
    assert!(
        rows.len() == 298 && rows.iter().all(|row| row["_source_offset"] == offset(row) && row["wide"].is_string())
    );
    let texts: Vec<_> =
        lake.rejects().await.iter().map(|line| format!("{}\n", line["text"].as_str().unwrap())).collect();
    assert_eq!(texts, [line(250), line(350)]);
}

/// Gives the store through which the lake now goes.
fn watch(lake: &mut Lake, upload_time: fn(&str) -> Option<Duration>) -> Arc<Faulty> {
    let store = Arc::new(Faulty { upload_time, has_delays: false, ..Faulty::new(&lake.services.store, 0) });
    lake.services.store = store.clone();
    store
}

/// One file for each record in each target.
async fn busy_lake(first: &str, second: &str) -> Lake {
    let settings = [first, second].map(|weight| format!("partition_by = ['n']\n{weight}"));
    let lake = with_targets("", &[("t", &settings[0]), ("u", &settings[1])]);
    lake.put("a", (0..1_200).map(|n| format!("{{\"n\":{n},\"text\":\"x\"}}\n")).collect::<String>()).await;
    lake
}

#[tokio::test(start_paused = true)]
async fn two_busy_targets_share_the_work_by_weight() {
    for (heavy, weights) in [("t/", ("weight = 3", "")), ("u/", ("", "weight = 3"))] {
        let mut lake = busy_lake(weights.0, weights.1).await;
        let store = watch(&mut lake, |_| Some(Duration::from_secs(1)));
        let start = tokio::time::Instant::now();
        lake.run().await;
        // Counted by the second, since threads decide the order within one.
        let mut seconds = BTreeMap::<_, [f64; 2]>::new();
        for (key, ended) in store.uploaded.lock().unwrap().iter() {
            seconds.entry(*ended).or_default()[usize::from(key.starts_with(heavy))] += 1.0;
        }
        // In the first, the target that came first has all 64 uploads. In the heavy one's last, it runs out of work.
        let mut while_both_are_busy: Vec<_> = seconds.into_values().skip(1).filter(|[_, heavy]| *heavy > 0.0).collect();
        while_both_are_busy.pop();
        let sum = |side: usize| while_both_are_busy.iter().map(|second| second[side]).sum::<f64>();
        assert!((2.7..=3.3).contains(&(sum(1) / sum(0))), "{while_both_are_busy:?}");
        // Each second has some of both, and no slot stays idle afterwards.
        assert!(while_both_are_busy.iter().all(|[light, _]| *light > 0.0));
        assert!(start.elapsed().as_secs() <= 2_400 / 64 + 2, "{:?}", start.elapsed());
        assert_eq!(store.opened.lock().unwrap().iter().filter(|key| *key == "a").count(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_target_does_not_hold_up_another() {
    let mut lake = busy_lake("", "").await;
    let store = watch(&mut lake, |key| Some(Duration::from_millis(if key.starts_with("t/") { 20_000 } else { 100 })));
    lake.run().await;
    assert!(store.uploaded.lock().unwrap()[..1_200].iter().all(|(key, _)| key.starts_with("u/")));
}

#[tokio::test(start_paused = true)]
async fn a_failing_target_leaves_the_others_and_is_alone_redone() {
    let mut lake = with_targets("", &[("t", ""), ("u", "relationalize = true"), ("v", "")]);
    let healthy = lake.services.store.clone();
    lake.put("a", r#"{"n":1,"l":[2]}"#).await;
    watch(&mut lake, |key| (!key.starts_with("u_l/")).then_some(Duration::ZERO));
    let (report, results) = lake.converter().on_notices(&lake.config.convert, &[notice("a")]).await;
    assert!(results[0].as_ref().unwrap_err().to_string().contains("for lake.u"));
    assert_eq!(report.tables.iter().map(|table| table.counts.records).collect::<Vec<_>>(), [1, 0, 1]);

    lake.services.store = healthy;
    let store = watch(&mut lake, |_| Some(Duration::ZERO));
    let (report, results) = lake.converter().on_notices(&lake.config.convert, &[notice("a")]).await;
    assert!(results[0].is_ok() && report.counts.unchanged == 2);
    assert!(store.uploaded.lock().unwrap().iter().all(|(key, _)| key.starts_with('u')));
    for folder in ["t/", "u/", "u_l/", "v/"] {
        assert_eq!(lake.records_of(folder).await.len(), 1, "{folder}");
    }
}

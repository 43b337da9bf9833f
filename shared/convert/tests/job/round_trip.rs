//! Seeded properties of the whole path from text to `cat`.
use fastrand::Rng;
use lakereflex_testing::seeds;
use serde_json::{Value, json};

use crate::lake::{Lake, normal, sorted};
use crate::random;

fn render(records: &[Value], rng: &mut Rng) -> String {
    let each = |print: fn(&Value) -> String, between| records.iter().map(print).collect::<Vec<_>>().join(between);
    let pretty = |value: &Value| serde_json::to_string_pretty(value).unwrap();
    match rng.u8(..if records.iter().all(Value::is_object) { 6 } else { 4 }) {
        0 => each(Value::to_string, "\r\n"),
        1 => each(pretty, "\n"),
        2 => json!(records).to_string(),
        3 => pretty(&json!(records)),
        4 => each(Value::to_string, ""),
        _ => records.chunks(7).map(|batch| json!(batch).to_string()).collect(),
    }
}

#[tokio::test]
async fn drifting_records_come_back() {
    for seed in seeds(120) {
        let rng = &mut Rng::with_seed(seed);
        let settings = ["", "compression = 'zstd'", "partition_by = ['p']", "partition_by = ['a.b', 'day(b)', 'a']"]
            [rng.usize(..4)];
        // A run that compacts merges files of different columns.
        let upkeep = ["format = 'delta'", "quiet_minutes = 0\ngrace_minutes = 0", "fold = false"][seed as usize % 3];
        let mut lake = Lake::new(&format!("{settings}\n{upkeep}"));
        lake.options.chunk_size = [300, 4_000, 1 << 20][rng.usize(..3)];
        lake.options.spool_memory = rng.usize(..20_000);
        let (mut expected, mut columns) = (Vec::new(), Vec::new());
        for object in 0..rng.usize(1..4) {
            let (depth, only_objects) = (rng.u32(..4), rng.bool());
            let record = |index| {
                if index == 0 || only_objects || rng.u8(..9) > 0 {
                    random::object(rng, depth)
                } else {
                    random::value(rng, depth)
                }
            };
            let records: Vec<_> = (0..1 + (seed as usize * 7 + object) % 50).map(record).collect();
            let report = lake.add(&object.to_string(), render(&records, rng)).await;
            assert_eq!((report.counts.records, report.counts.rejected), (records.len() as u64, 0), "seed {seed}");
            expected.extend(records.into_iter().map(normal));

            columns.retain(|_| report.folded.is_empty());
            let now = lake.table().await.storage.columns;
            for (old, new) in std::mem::replace(&mut columns, now).iter().zip(&columns) {
                assert!(
                    old.name == new.name && is_subsequence(&old.hive_type, &new.hive_type),
                    "seed {seed}: {old:?} became {new:?}"
                );
            }
        }
        let order = if seed % 3 < 2 || settings.contains("partition_by") { sorted } else { std::convert::identity };
        assert_eq!(order(lake.records().await), order(expected), "seed {seed}");
    }
}

fn is_subsequence(short: &str, long: &str) -> bool {
    let mut long = long.bytes();
    short.bytes().all(|byte| long.any(|other| other == byte))
}

fn damage(text: &mut Vec<u8>, rng: &mut Rng) {
    const BYTES: &[u8] = b"{}[]\",:\\ \t0123456789.eE+-tfnu/x\0\x1f\x7f\xff\xc3";
    let (at, byte) = (rng.usize(1..text.len()), BYTES[rng.usize(..BYTES.len())]);
    match rng.u8(..4) {
        0 => text.insert(at, byte),
        1 => text[at] = byte,
        2 => drop(text.remove(at)),
        _ => text.truncate(at + 1),
    }
}

/// serde_json's verdict on a line, unless it is one of the leniencies that docs/input.md lists.
fn verdict(line: &[u8]) -> Option<Option<Value>> {
    match serde_json::from_slice(line) {
        Ok(value) => Some(Some(normal(value))),
        Err(error) => {
            let lenient = ["trailing characters", "number out of range", "surrogate", "hex escape"];
            (!lenient.iter().any(|cause| error.to_string().contains(cause))).then_some(None)
        }
    }
}

#[tokio::test]
async fn the_parser_agrees_with_serde_json() {
    let (mut valid, mut invalid) = (0, 0);
    for seed in seeds(40) {
        let rng = &mut Rng::with_seed(seed);
        let (mut text, mut records, mut broken) = (b"{\"first\":1}\n".to_vec(), vec![json!({"first": 1})], Vec::new());
        for _ in 0..150 {
            let mut line = json!({"v": random::value(rng, 3)}).to_string().into_bytes();
            damage(&mut line, rng);
            // An object may begin inside a broken line, and is then rightly read as the next record.
            let holds_a_record = (1..line.len()).any(|at| line[at] == b'{' && !b":,[".contains(&line[at - 1]));
            match verdict(&line).filter(|verdict| verdict.is_some() || !holds_a_record) {
                Some(Some(value)) => records.push(value),
                Some(None) => broken.push(json!([text.len(), line.trim_ascii_end().len()])),
                None => continue,
            }
            text.extend(line.iter().chain(b"\n"));
        }
        let mut lake = Lake::new("");
        lake.options.chunk_size = [200, 1 << 20][rng.usize(..2)];
        lake.add("a", text).await;
        assert_eq!(lake.records().await, records, "seed {seed}");
        let rejects: Vec<_> =
            lake.rejects().await.iter().map(|reject| json!([reject["offset"], reject["length"]])).collect();
        assert_eq!(rejects, broken, "seed {seed}");
        (valid, invalid) = (valid + records.len(), invalid + broken.len());
    }
    assert!(valid > 500 && invalid > 500, "{valid} valid and {invalid} invalid lines");
}

#[tokio::test]
async fn damaged_text_reads_the_same_in_chunks_of_any_size() {
    for seed in seeds(100) {
        let rng = &mut Rng::with_seed(seed);
        let records: Vec<_> = (0..30).map(|n| json!({"n": n, "v": random::value(rng, 2)})).collect();
        let mut text = render(&records, rng).into_bytes();
        for _ in 0..4 {
            let mut rest = text.split_off(40.min(text.len() - 2));
            rest.extend(b"  ");
            damage(&mut rest, rng);
            text.extend(rest);
        }
        let mut results = Vec::new();
        for chunk_size in [1 << 20, 64, 333] {
            let mut lake = Lake::new("");
            lake.options.chunk_size = chunk_size;
            lake.add("a", &text).await;
            results.push((lake.lines().await, lake.rejects().await));
        }
        for result in &results {
            assert_eq!(*result, results[0], "seed {seed}");
        }
    }
}

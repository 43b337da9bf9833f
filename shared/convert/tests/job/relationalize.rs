//! Joining the child tables gives the records back.
use std::collections::HashMap;

use fastrand::Rng;
use lakereflex_testing::seeds;
use serde_json::{Value, json};

use crate::lake::{Lake, normal, sorted};
use crate::random;

/// The rows of each child table, by its path and their parent.
type Children = HashMap<(String, String), Vec<Value>>;

/// The keys in a flat key, and what follows them in brackets.
fn split(flat: &str) -> (Vec<String>, &str) {
    let (mut keys, mut is_quoted) = (vec![String::new()], false);
    for (at, character) in flat.char_indices() {
        match character {
            '[' if !is_quoted => return (if at == 0 { Vec::new() } else { keys }, &flat[at..]),
            '.' if !is_quoted => keys.push(String::new()),
            '"' => {
                keys.last_mut().unwrap().extend((!is_quoted && flat[..at].ends_with('"')).then_some('"'));
                is_quoted = !is_quoted;
            }
            _ => keys.last_mut().unwrap().push(character),
        }
    }
    (keys, "")
}

fn join(row: &Value, path: &str, children: &mut Children) -> Value {
    let mut record = if path.is_empty() { json!({}) } else { Value::Null };
    let is_own = |key: &str| ["_row_id", "_parent_id", "_index", "_key"].contains(&key);
    for (flat, value) in row.as_object().unwrap().iter().filter(|(key, _)| !is_own(key)) {
        let (keys, suffix) = split(flat);
        let place = keys.iter().fold(&mut record, |place, key| &mut place[key]);
        let Some(brackets) = [("[count]", "[]"), ("[keys]", "{}")].iter().find(|(own, _)| *own == suffix) else {
            *place = value.clone();
            continue;
        };
        let path = format!("{path}{}{}", flat.strip_suffix(suffix).unwrap(), brackets.1);
        let mut rows = children.remove(&(path.clone(), row["_row_id"].to_string())).unwrap_or_default();
        assert_eq!(json!(rows.len()), *value);
        if suffix == "[count]" {
            rows.sort_by_key(|row| row["_index"].as_u64().unwrap());
            *place = rows.iter().map(|row| join(row, &path, children)).collect();
        } else {
            *place = if place.is_null() { json!({}) } else { place.take() };
            rows.iter().for_each(|row| place[row["_key"].as_str().unwrap()] = join(row, &path, children));
        }
    }
    record
}

async fn joined(lake: &Lake) -> Vec<Value> {
    let mut children = Children::new();
    for (path, folder) in lake.children("t").await {
        for row in lake.records_of(&folder).await {
            children.entry((path.clone(), row["_parent_id"].to_string())).or_default().push(row);
        }
    }
    // As lines, since a record that is null has a null `[value]`.
    let rows = lake.lines().await.into_iter().map(|line| serde_json::from_str(&line).unwrap());
    let records = rows.map(|row| normal(join(&row, "", &mut children))).collect();
    assert!(children.is_empty(), "rows with no parent: {children:?}");
    sorted(records)
}

#[tokio::test]
async fn joining_the_child_tables_gives_the_records_back() {
    for seed in seeds(60) {
        let rng = &mut Rng::with_seed(seed);
        let more =
            ["", "", "partition_by = ['p']", "resolve = { 'a.ids' = 'map' }", "drift = 'rescue'"][rng.usize(..5)];
        let mut lake = Lake::new(&format!("relationalize = true\n{more}"));
        lake.options.chunk_size = [300, 4_000, 1 << 20][rng.usize(..3)];
        let mut sources = HashMap::new();
        for _ in 0..rng.usize(1..4) {
            let (key, (records, text)) = (rng.u8(..2).to_string(), random::records(rng));
            lake.add(&key, text).await;
            sources.insert(key, records);
            let expected: Vec<_> = sorted(sources.values().flatten().cloned().map(normal).collect());
            let joined = joined(&lake).await;
            assert_eq!(joined.len(), expected.len(), "seed {seed}");
            joined.iter().zip(&expected).for_each(|(joined, record)| assert_eq!(joined, record, "seed {seed}"));
        }
    }
}

#[tokio::test]
async fn keys_follow_from_the_source_however_it_is_read() {
    let text = random::records(&mut Rng::with_seed(3)).1.repeat(3);
    let mut tables = Vec::new();
    for (threads, chunk_size) in [(1, 1 << 20), (3, 300)] {
        let mut lake = Lake::new("relationalize = true");
        (lake.options.threads, lake.options.chunk_size) = (threads, chunk_size);
        lake.add("a", &text).await;
        let mut rows = lake.records().await;
        for (_, folder) in lake.children("t").await {
            rows.extend(lake.records_of(&folder).await);
        }
        tables.push(sorted(rows));
    }
    assert!(tables[0].iter().any(|row| row.get("_parent_id").is_some()));
    assert_eq!(tables[0], tables[1]);
}

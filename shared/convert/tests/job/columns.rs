//! How types and names are chosen.
use serde_json::{Value, json};

use crate::lake::{Lake, normal};

/// Converts each text in a run of its own, checks that its records come back, and gives the columns.
async fn columns_after(texts: &[&str]) -> Vec<String> {
    let (lake, mut expected) = (Lake::new("fold = false"), Vec::new());
    for (index, text) in texts.iter().enumerate() {
        lake.add(&index.to_string(), text).await;
        expected.extend(
            serde_json::Deserializer::from_str(text).into_iter::<Value>().map(|record| normal(record.unwrap())),
        );
    }
    assert!(lake.records().await == expected, "records differ for {:.200}", texts[0]);
    lake.columns().await
}

fn lines(records: impl Iterator<Item = Value>) -> String {
    records.map(|record| format!("{record}\n")).collect()
}

#[tokio::test]
async fn types_follow_the_rules() {
    let cases: &[(&[&str], &[&str])] = &[
        (&[r#"{"v":1}{"v":1.5}"#], &["v double"]),
        (&[r#"{"v":1}"#, r#"{"v":1.5}{"v":2}"#], &["v bigint", "v_double double"]),
        (&[r#"{"cost":1.5}"#, r#"{"cost":2}"#], &["cost double"]),
        (&[r#"{"v":1}{"v":"a"}{"v":"b"}"#], &["v string", "v_bigint bigint"]),
        (&[r#"{"v":1}{"v":2.5}{"v":3}{"v":"a"}{"v":"b"}"#], &["v double", "v_string string"]),
        (&[r#"{"v":1}"#, r#"{"v":"a"}{"v":"b"}"#], &["v bigint", "v_string string"]),
        (&[r#"{"v":1}{"v":1}{"v":"a","v_string":true}"#], &["v bigint", "v_string_2 string", "v_string boolean"]),
        (
            &[r#"{"t":"a"}"#, r#"{"t":["b"]}{"t":{"x":1}}"#],
            &["t string", "t_struct struct<x:bigint>", "t_array array<string>"],
        ),
        (&[r#"{"l":[1,2,"a"]}"#], &["l array<bigint>", "l_string array<string>"]),
        (&[r#"{"c":{"iso27001":true}}"#, r#"{"c":{"by":"x"}}"#], &["c struct<iso27001:boolean,by:string>"]),
        (&[r#"{"l":[[1],[]]}"#], &["l array<struct<items:array<bigint>>>"]),
        (&[r#"{"s":{"b":1}}"#, r#"{"s":{"a":1,"b":1}}"#], &["s struct<b:bigint,a:bigint>"]),
        (&[r#"{"n":1,"tags":{},"l":[],"z":null,"e":{"f":[{}]}}"#], &["n bigint"]),
        (&[r#"{"l":[]}"#, r#"{"l":[true]}{"l":[]}"#], &["l array<boolean>"]),
        (&[r#"{"tags":{"Name":"x","name":"y"}}"#], &["tags struct<name_2:string,name:string>"]),
        (&[r#"{"tags":{"aws:ec2/x.y":"1"}}"#], &["tags struct<aws_ec2_x_y:string>"]),
        (&[r#"{"_source":{"a":1},"@timestamp":"x"}"#], &["_source_2 struct<a:bigint>", "timestamp string"]),
    ];
    for (texts, expected) in cases {
        assert_eq!(columns_after(texts).await, *expected, "{texts:?}");
    }
}

#[tokio::test]
async fn the_first_column_names_its_siblings() {
    let lake = Lake::new("");
    lake.add("a", r#"{"Size":1}"#).await;
    lake.add("b", r#"{"Size":"XL"}"#).await;
    let comment = lake.table().await.storage.columns.remove(0).comment.unwrap();
    assert_eq!(comment, "lakereflex: other types are in size_string; from the key \"Size\"");
}

#[tokio::test]
async fn keys_that_are_data_become_maps() {
    let word = |n: usize| n.to_string().bytes().map(|digit| char::from(digit + 49)).collect::<String>();
    let one_uuid = r#"{"by":{"0b9f6c1e-2a4d-4c8e-9f10-3d5a7b2c9e41":{"n":1}}}"#;
    assert_eq!(columns_after(&[one_uuid]).await, ["by map<string,struct<n:bigint>>"]);
    let names = lines((0..300).map(|n| json!({"by": {word(n): n}})));
    assert_eq!(columns_after(&[&names]).await, ["by map<string,bigint>"]);
    let with_total = lines((0..300).map(|n| json!({"by": {"total": 1, word(n): n}})));
    assert_eq!(columns_after(&[&with_total]).await, ["by struct<total:bigint>", "by_map map<string,bigint>"]);
    let nested = lines((0..6_000).map(|n| json!({"ts": 1, format!("u{n:06}"): {format!("d{n:06}"): [n]}})));
    assert_eq!(columns_after(&[&nested]).await, ["ts bigint", "value map<string,map<string,array<bigint>>>"]);
    let one_document =
        json!({"users": (0..9_000).map(|n| (word(n), json!({"age": n}))).collect::<Value>()}).to_string();
    assert_eq!(columns_after(&[&one_document]).await, ["users map<string,struct<age:bigint>>"]);
    let dump = (0..300).map(|n| (format!("user_{n:06}"), json!({"n": n}))).collect::<Value>().to_string();
    assert_eq!(columns_after(&[&dump]).await, ["value map<string,struct<n:bigint>>"]);
    let later = columns_after(&[r#"{"by":{"a":1}}"#, &names]).await;
    assert_eq!(later, ["by struct<a:bigint>", "by_map map<string,bigint>"]);
}

#[tokio::test]
async fn keys_that_are_a_schema_stay_columns() {
    let wide = lines((0..3).map(|_| (0..1_500).map(|n| (format!("f{n:05}"), json!(n))).collect()));
    assert_eq!(columns_after(&[&wide]).await.len(), 1_500);
    let sparse = lines((0..240).map(|n| json!({format!("prop_{n}"): n})));
    assert_eq!(columns_after(&[&sparse]).await.len(), 240);
}

#[tokio::test]
async fn columns_stay_within_the_engines_limits() {
    let record = |text: bool| (0..2_500).map(|n| (format!("c{n}"), if text { json!("x") } else { json!(n) })).collect();
    let columns = columns_after(&[&lines([false, false, true].into_iter().map(record))]).await;
    assert!((1_500..=1_586).contains(&columns.len()), "{}", columns.len());

    let field = |n: usize| (format!("{}{n}", "k".repeat(95)), if n.is_multiple_of(2) { json!(n) } else { json!("x") });
    let group = |from: usize| (from..from + 900).map(field).collect::<Value>();
    let columns = columns_after(&[&json!({"s": {"a": group(0), "b": group(900)}}).to_string()]).await;
    assert!((120_000..=131_072 + "s ".len()).contains(&columns[0].len()), "{}", columns[0].len());
}

#[tokio::test]
async fn a_repeated_key_comes_back_as_written() {
    for line in
        [r#"{"a":{"x":[1,2]},"b":1,"a":{"y":1e400}}"#, r#"{"m":{"100001":1,"100001":2}}"#, r#"{"k":{"\ud800":1}}"#]
    {
        let lake = Lake::new("");
        lake.add("a", format!("{line}\n{line}\n")).await;
        assert_eq!(lake.lines().await, [line, line]);
    }
}

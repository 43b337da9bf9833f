//! What counts as a record, and how far a broken one reaches.
use crate::lake::Lake;

async fn check(cases: &[(&str, &[&str], &[&str])]) {
    for (text, records, broken) in cases {
        let lake = Lake::new("");
        lake.add("a", text).await;
        assert_eq!(lake.lines().await, *records, "{text}");
        let rejects = lake.rejects().await;
        assert_eq!(
            rejects.iter().map(|reject| reject["text"].as_str().unwrap()).collect::<Vec<_>>(),
            *broken,
            "{text}"
        );
        for reject in rejects {
            assert!(text[reject["offset"].as_u64().unwrap() as usize..].starts_with(reject["text"].as_str().unwrap()));
        }
    }
}

const BOTH: &[&str] = &[r#"{"n":1}"#, r#"{"n":2}"#];

#[tokio::test]
async fn records_are_found_however_they_are_laid_out() {
    check(&[
        ("{\"n\":1}\r{\"n\":2}\r", BOTH, &[]),
        ("{\"n\":1},\n{\"n\":2},\n", BOTH, &[]),
        ("\u{feff}{\"n\":1}\n\u{feff}{\"n\":2}\n", BOTH, &[]),
        ("\u{1e}{\"n\":1}\n\u{1e}{\"n\":2}\n", BOTH, &[]),
        ("[{\"n\":1},{\"n\":2},]", BOTH, &[]),
        ("[]\n[{\"n\":1}]\n[]\n[{\"n\":2}]\n", BOTH, &[]),
        ("[1,\"a\"]\n[2,\"b\"]\n", &["[1,\"a\"]", "[2,\"b\"]"], &[]),
        ("[1,null,\"a\",{}]", &["1", "null", "\"a\"", "{}"], &[]),
        ("{}\nnull\n7", &["{}", "null", "7"], &[]),
    ])
    .await;
}

#[tokio::test]
async fn a_broken_record_takes_no_neighbour_with_it() {
    check(&[
        ("{\"n\":1}\n{\"n\":\n{\"n\":2}\n", BOTH, &["{\"n\":"]),
        ("{\"n\":1}\n{\n{\"n\":2}\n", BOTH, &["{"]),
        ("{\"n\":1}\n{\"a\":{\"b\":1}\n{\"n\":2}", BOTH, &["{\"a\":{\"b\":1}"]),
        ("{\"n\":1}\n404 not found\n{'n': 3}\n{\"n\":2}", BOTH, &["404 not found", "{'n': 3}"]),
        ("[INFO] ready\n{\"n\":1}\n{\"n\":2} # two\n", BOTH, &["[INFO] ready", "# two"]),
        ("[2027-01-04 09:00] ready\n{\"n\":1}\n{\"n\":2}", BOTH, &["[2027-01-04 09:00] ready"]),
        ("{\"n\":1}{\"n\":oops}{\"n\":2}", BOTH, &["{\"n\":oops}"]),
        ("{\"n\":1}{\"w\":\"cu{\"n\":2}", BOTH, &["{\"w\":\"cu"]),
        (
            "{\"n\":1}\n{\"l\":[{\"a\":1}{\"a\":2}{\"a\":3}]}\n{\"n\":2}",
            BOTH,
            &["{\"l\":[{\"a\":1}{\"a\":2}{\"a\":3}]}"],
        ),
        (
            "{\n \"n\": 1\n}\n{\n \"l\": [\n  {\"a\": x},\n  {\"a\": 2}\n ]\n}\n{\n \"n\": 2\n}",
            BOTH,
            &["{\n \"l\": [\n  {\"a\": x},\n  {\"a\": 2}\n ]\n}"],
        ),
        ("{\n \"n\": 1\n}\n{\n \"w\": \"cu\n{\n \"n\": 2\n}", BOTH, &["{\n \"w\": \"cu"]),
    ])
    .await;
}

#[tokio::test]
async fn nor_does_a_broken_element() {
    check(&[
        ("[{\"n\":1},{\"l\":[{\"a\":x},{\"a\":2}]},{\"n\":2}]", BOTH, &["{\"l\":[{\"a\":x},{\"a\":2}]}"]),
        ("[{\"n\":1},{\"w\":\"5\" disk\"},{\"n\":2}]", BOTH, &["{\"w\":\"5\" disk\"}"]),
        ("[{\"n\":1},{\"n\":3,{\"n\":2}]", BOTH, &["{\"n\":3"]),
        ("[{\"n\":1},oops,{\"n\":2}]", BOTH, &["oops"]),
        (
            "[\n  {\n    \"n\": 1\n  },\n  {\n    \"n\": 3,\n  },\n  {\n    \"n\": 2\n  }\n]",
            BOTH,
            &["{\n    \"n\": 3,\n  }"],
        ),
        ("[{\n  \"n\": 1\n}, {\n  \"n\": x\n}, {\n  \"n\": 2\n}]", BOTH, &["{\n  \"n\": x\n}"]),
        ("[{\"n\":1},\n {\"w\":\"cu\n {\"n\":2}]", BOTH, &["{\"w\":\"cu"]),
        ("[{\"n\":1},{\"n\":2},{\"n\":", BOTH, &["{\"n\":"]),
        ("[{\"n\":1},{\"n\":2},", BOTH, &[""]),
        ("// export\n[{\"n\":1},{\"n\":2}]", BOTH, &["// export"]),
        ("[oops,{\"n\":1},{\"n\":2}]", BOTH, &["oops"]),
        (
            "[ {\n  \"s\" : {\n    \"a\" : x\n  }\n}, {\n  \"n\" : 1\n} ]",
            &BOTH[..1],
            &["{\n  \"s\" : {\n    \"a\" : x\n  }\n}"],
        ),
        ("[1,23", &["1"], &["23"]),
    ])
    .await;
}

#[tokio::test]
async fn a_broken_record_leaves_no_column_behind() {
    let lake = Lake::new("");
    lake.add("a", "{\"n\":1}\n{\"n\":\"x\",\"new\":{\"deep\":[1,2]},oops}\n{\"n\":2}").await;
    assert_eq!(lake.columns().await, ["n bigint"]);
}

#[tokio::test]
async fn what_is_not_json_fails_alone() {
    let lake = Lake::new("");
    for (key, body) in [
        ("a.txt", "Some words,\nand some more.\n"),
        ("b.xml", "<a>\n1\n</a>"),
        ("c.json", "{\"n\":1}"),
        ("d.ini", "[main]\nx=1\n"),
        ("e", "id\n1\n2\n"),
    ] {
        lake.put(key, body).await;
    }
    let report = lake.try_run().await;
    let failed: Vec<_> = report.failures.iter().map(|failure| failure.source.key()).collect();
    assert_eq!(failed, ["a.txt", "b.xml", "d.ini", "e"]);
    assert!(report.failures.iter().all(|failure| failure.error.to_string().contains("not JSON")));
    assert_eq!(lake.lines().await, ["{\"n\":1}"]);
}

#[tokio::test]
async fn no_part_of_a_broken_record_becomes_a_row() {
    let list = "\"l\": [\n    {\"a\": 1},\n    {\"a\": 2},\n    \"y\"\n   ]";
    let broken_elements = [
        format!("{{\n   \"s\": \"one\ntwo\",\n   {list}\n }}"),
        format!("{{\n// why\n   {list}\n }}"),
        "{\"n\":3,\"l\":[\n   {\"a\":01},\n   {\"a\":2}\n ]}".to_owned(),
        "{\"n\":3,\n  \"x\":None}".to_owned(),
    ];
    for broken in &broken_elements {
        let lake = Lake::new("");
        let report = lake.add("a", format!("[{broken},\n {{\"n\":1}},\n {broken},\n {{\"n\":2}}\n]")).await;
        assert_eq!(
            (lake.lines().await, report.counts.rejected),
            (BOTH.iter().map(|s| s.to_string()).collect(), 2),
            "{broken}"
        );
    }
}

#[tokio::test]
async fn records_on_one_line_are_found_after_any_damage() {
    for broken in [
        r#"{"n":3,"l":[{"t":"say "hi", ok"}]}"#,
        r#"{"n":3,"a":{"b":{"p":"C:\"}}}"#,
        r#"{"n":x,"l":[{"n":4},{"n":5}]}"#,
    ] {
        check(&[(&format!("[{broken},{{\"n\":1}},{{\"n\":2}}]"), BOTH, &[broken])]).await;
    }
    check(&[
        (
            "{\n\"l\": [\n{\n\"a\": 1\n},\n{\n\"a\": x\n}\n]\n}\n{\n\"n\": 1\n}",
            &BOTH[..1],
            &["{\n\"l\": [\n{\n\"a\": 1\n},\n{\n\"a\": x\n}\n]\n}"],
        ),
        ("{\"n\":1}hello{\"n\":2}", BOTH, &["hello"]),
        ("\\n{\"n\":1}\\n{\"n\":2}", BOTH, &["\\n", "\\n"]),
        ("{\"n\":1}\n\0\0\0{\"n\":2}\n", BOTH, &["\0\0\0"]),
        ("{\"n\":1}\nERROR bad payload {\"n\":9}\n{\"n\":2}", BOTH, &["ERROR bad payload {\"n\":9}"]),
        ("[INFO] start\n[{\"n\":1},{\"n\":2}]", BOTH, &["[INFO] start"]),
    ])
    .await;
}

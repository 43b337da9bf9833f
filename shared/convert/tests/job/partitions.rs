use serde_json::json;

use crate::lake::{Lake, sorted, table_name};

async fn folders(lake: &Lake) -> Vec<String> {
    let partitions = lake.services.glue.all_partitions(&table_name()).await.unwrap();
    let mut folders: Vec<_> =
        partitions.iter().map(|partition| partition.storage.location.replace("s3://lake/t/", "")).collect();
    folders.sort();
    for file in lake.keys("t/").await.iter().filter(|key| key.ends_with(".parquet")) {
        assert!(
            folders
                .iter()
                .any(|folder| file.rsplit_once('/').unwrap().0 == format!("t/{}", folder.trim_end_matches('/'))),
            "{file}"
        );
    }
    folders
}

#[tokio::test]
async fn a_field_moves_into_the_folder_and_comes_back() {
    let lake = Lake::new("partition_by = ['k']");
    let values =
        [json!("../x"), json!("7"), json!(7), json!("7"), json!(""), json!("a\nb"), json!("y".repeat(300)), json!([1])];
    let records: Vec<_> = values.iter().map(|k| json!({"k": k, "n": 1})).chain([json!({"n": 2})]).collect();
    let report = lake.add("a", json!(records).to_string()).await;
    assert_eq!(report.counts.null_partition, 5);
    assert_eq!(folders(&lake).await, ["k=..%2Fx/", "k=7/", "k=__HIVE_DEFAULT_PARTITION__/"]);
    assert_eq!(lake.columns().await, ["n bigint"]);
    assert_eq!(sorted(lake.records().await), sorted(records));
}

#[tokio::test]
async fn times_partition_by_their_utc_day() {
    let lake = Lake::new("partition_by = ['day(ts)']");
    let report = lake
        .add(
            "a",
            r#"{"ts":"2027-01-04T23:00:00-02:00"}{"ts":1799020800123}{"ts":1799020800.5}{"ts":20270104}{"ts":"soon"}"#,
        )
        .await;
    assert_eq!(
        folders(&lake).await,
        ["ts_day=2027-01-04/", "ts_day=2027-01-05/", "ts_day=__HIVE_DEFAULT_PARTITION__/"]
    );
    assert_eq!(report.counts.null_partition, 1);
}

#[tokio::test]
async fn source_folders_are_kept_and_stay_out_of_the_records() {
    let lake = Lake::new("");
    lake.add("year=2027/a", r#"{"year":1999}"#).await;
    let report = lake.add("region=eu/b", "{}").await;
    assert_eq!(report.tables[0].unused_folder_keys, ["region"]);
    assert_eq!(folders(&lake).await, ["year=2027/", "year=__HIVE_DEFAULT_PARTITION__/"]);
    assert_eq!(lake.columns().await, ["year_2 bigint"]);
    assert_eq!(lake.lines().await, [r#"{"year":1999}"#, "{}"]);
}

#[tokio::test]
async fn a_thousand_partitions_from_one_object_get_one_file_each() {
    let mut lake = Lake::new("partition_by = ['k']");
    lake.options.chunk_size = 40_000;
    let records: Vec<_> = (0..5_000).map(|n| json!({"k": n % 1_100, "l": [n]})).collect();
    assert_eq!(lake.add("a", json!(records).to_string()).await.counts.files, 1_100);
    assert_eq!(sorted(lake.records().await), sorted(records));
}

#[tokio::test]
async fn captures_make_tables_up_to_the_cap() {
    let lake = Lake::with_config(
        "[[convert]]\nsource = 's3://raw/{type}/{yyyy}/{mm}/'\n[[convert.target]]\nlocation = 's3://lake/{type}/'\n\
         partition_by = ['dt={yyyy}-{mm}']\nmax_tables = 2",
    );
    lake.put("Page-View/2027/01/a", "{\"n\":1}").await;
    lake.put("t/stray", "{\"n\":2}").await;
    let report = lake.add("t/2027/02/a", "{\"n\":3}").await;
    assert_eq!(report.tables.iter().map(|table| &table.table).collect::<Vec<_>>(), ["lake.page_view", "lake.t"]);
    assert_eq!(report.skipped, 1);
    assert_eq!(folders(&lake).await, ["dt=2027-02/"]);

    lake.put("third/2027/01/a", "{\"n\":4}").await;
    let failures = lake.try_run().await.failures;
    assert!(failures.len() == 1 && failures[0].error.to_string().contains("max_tables = 2"), "{failures:?}");
    assert!(lake.keys("third/").await.is_empty());
}

#[tokio::test]
async fn other_settings_than_the_table_has_are_refused() {
    let lake = Lake::new("partition_by = ['k']");
    lake.add("a", "{\"k\":1}").await;
    let changed = Lake { services: lake.services.clone(), ..Lake::new("partition_by = ['j']") };
    let error = changed.try_run().await.failures.remove(0).error.to_string();
    assert!(error.contains(r#"partition_by = ["k"]"#) && error.contains(r#"["j"]"#), "{error}");
}

#[tokio::test]
async fn captures_that_give_one_name_get_a_table_each() {
    let lake = Lake::with_config(
        "[[convert]]\nsource = 's3://raw/{type}/'\n[[convert.target]]\nlocation = 's3://lake/{type}/'",
    );
    lake.add("page_view/a", "{}").await;
    lake.add("Page-View/a", "{}").await;
    let report = lake.add("Page-View/b", "{}").await;
    assert_eq!(
        report.tables.iter().map(|table| &table.table).collect::<Vec<_>>(),
        ["lake.page_view_2", "lake.page_view"]
    );
}

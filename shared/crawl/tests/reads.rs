//! What classifying an object costs.
#![cfg(test)]
use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use lakereflex_core::Location;
use lakereflex_core::config::TextSettings;
use lakereflex_core::store::{Condition, MemoryStore, Store};
use lakereflex_crawl::{Format, classify};
use lakereflex_testing::Faulty;
use parquet::arrow::ArrowWriter;

fn parquet(columns: usize, rows: i64) -> Vec<u8> {
    let column = |number| (format!("c{number}"), Arc::new(Int64Array::from_iter_values(0..rows)) as ArrayRef);
    let batch = RecordBatch::try_from_iter((0..columns).map(column)).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

/// The format, the requests, and the most that one of them asked for.
async fn cost(name: &str, body: Vec<u8>) -> (Format, usize, usize) {
    let (store, at, size) = (Arc::new(MemoryStore::default()) as Arc<dyn Store>, Location::s3("b", name), body.len());
    store.put(&at, body.into(), Condition::Absent).await.unwrap();
    let store = Faulty::new(&store, 0);
    let shape = classify(&store, &at, size as u64, &TextSettings::default()).await.unwrap().unwrap();
    assert_eq!(shape.obstacle, None);
    (shape.format, store.requests.load(Ordering::Relaxed), store.longest_range.load(Ordering::Relaxed))
}

#[tokio::test(start_paused = true)]
async fn an_object_takes_at_most_two_reads_of_a_megabyte() {
    for (name, body, format, reads) in [
        ("a.parquet", parquet(2, 200_000), Format::Parquet, 1),
        ("small", parquet(2, 10), Format::Parquet, 1),
        ("unnamed", parquet(2, 200_000), Format::Parquet, 2),
        ("wide.parquet", parquet(1_500, 100), Format::Parquet, 2),
        ("a", "{\"id\":1,\"name\":\"Ann\"}\n".repeat(100_000).into(), Format::Json, 1),
        ("b", ("id,name\n".to_owned() + &"1,Ann\n".repeat(400_000)).into(), Format::Csv, 1),
    ] {
        let (found, requests, longest) = cost(name, body).await;
        assert_eq!((found, requests), (format, reads), "{name}");
        assert!(longest <= 1_000_000, "{name}: {longest}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_first_record_past_the_block_is_read_whole() {
    let line = format!("{{\"text\":\"{}\"}}\n", "x".repeat(3_000_000));
    assert_eq!(cost("a", line.repeat(4).into()).await, (Format::Json, 2, 5_000_000));
}

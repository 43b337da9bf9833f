//! The crawler's classifier.
use lakereflex_core::Location;
use lakereflex_core::config::TextSettings;
use lakereflex_core::store::MemoryStore;

use crate::lake;

/// An Avro file with no records.
fn avro(schema: &[u8]) -> Vec<u8> {
    let (mut file, mut length) = (b"Obj\x01\x02\x16avro.schema".to_vec(), schema.len() * 2);
    while length >= 0x80 {
        file.push(length as u8 | 0x80);
        length >>= 7;
    }
    [&file[..], &[length as u8], schema, &[0; 17]].concat()
}

pub async fn run(choice: usize, input: &[u8]) {
    let (name, body) = match choice % 5 {
        0 => ("a", input.to_vec()),
        1 => ("a.csv", input.to_vec()),
        2 => ("a.snappy", input.to_vec()),
        3 => ("a.avro", avro(input)),
        _ => ("a.parquet", [b"PAR1\x15\0", input, &(input.len() as u32).to_le_bytes(), b"PAR1"].concat()),
    };
    let (store, at) = (MemoryStore::default(), Location::s3("raw", name));
    lake::put(&store, &at, &body).await;
    let shape = lakereflex_crawl::classify(&store, &at, body.len() as u64, &TextSettings::default()).await;
    let shape = shape.unwrap().unwrap();
    assert!(shape.reading.is_some() || shape.obstacle.is_some(), "{shape:?}");
    let unsized_shape = lakereflex_crawl::classify(&store, &at, 0, &TextSettings::default()).await;
    assert_eq!(unsized_shape.unwrap(), Some(shape));
}

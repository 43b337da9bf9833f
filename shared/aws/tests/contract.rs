//! One suite for every `Store` and every `Catalog`, which keeps the local and in-memory ones honest.
#![cfg(test)]
use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, future, stream};
use lakereflex_aws::{GlueCatalog, S3Store};
use lakereflex_core::catalog::{Catalog, Column, EmbeddedCatalog, Format, Partition, Storage, Table, TableName};
use lakereflex_core::store::{Condition, Entry, LocalStore, MemoryStore, Opened, Store};
use lakereflex_core::{Error, Location, blocking};

async fn read_all(store: &dyn Store, at: &Location) -> Vec<u8> {
    let Opened::Object(mut object) = store.open(at, None).await.unwrap() else { panic!("{at} is missing") };
    let (size, mut bytes) = (object.size, Vec::new());
    let bytes = blocking(move || Ok(object.reader.read_to_end(&mut bytes).map(|_| bytes)?)).await.unwrap();
    assert_eq!(bytes.len() as u64, size);
    bytes
}

async fn conditional_writes(store: &dyn Store, root: &Location) {
    let at = root.join("state/a.json");
    assert!(store.get(&at).await.unwrap().is_none() && store.head(&at).await.unwrap().is_none());
    assert!(matches!(store.open(&at, None).await.unwrap(), Opened::Missing));

    let first = store.put(&at, "one".into(), Condition::Absent).await.unwrap().unwrap();
    assert_eq!(store.put(&at, "two".into(), Condition::Absent).await.unwrap(), None);
    assert_eq!(store.get(&at).await.unwrap(), Some(("one".into(), first.clone())));
    assert_eq!(store.head(&at).await.unwrap().unwrap().version, first);
    assert!(matches!(store.open(&at, Some(&first)).await.unwrap(), Opened::Unchanged));

    let rivals = (0..8).map(|rival| store.put(&at, format!("r_{rival}").into(), Condition::Matches(first.clone())));
    let winners: Vec<_> = future::try_join_all(rivals).await.unwrap().into_iter().flatten().collect();
    assert_eq!(winners, [store.get(&at).await.unwrap().unwrap().1]);
    assert!(matches!(store.open(&at, Some(&first)).await.unwrap(), Opened::Object(_)));

    store.delete(&at).await.unwrap();
    store.delete(&at).await.unwrap();
    assert_eq!(store.put(&at, "late".into(), Condition::Matches(winners[0].clone())).await.unwrap(), None);
}

async fn overwrites_and_ranges(store: &dyn Store, root: &Location) {
    let at = root.join("ranges/a");
    assert_eq!(store.range(&at, 0..1).await.unwrap(), None);
    for body in ["old", "0123456789"] {
        store.put(&at, body.into(), Condition::Always).await.unwrap().unwrap();
    }
    for (range, part) in [(2..5, "234"), (8..20, "89"), (15..20, "")] {
        assert_eq!(store.range(&at, range).await.unwrap().unwrap(), part);
    }
}

async fn uploads(store: &dyn Store, root: &Location) {
    let body = |megabytes: u8| (0..megabytes).map(|fill| Bytes::from(vec![fill; 1 << 20]));
    for (name, megabytes) in [("small", 1), ("large", 20)] {
        let at = root.join(&format!("uploads/{name}"));
        let failing = body(megabytes).map(|piece| Ok(vec![piece])).chain([Err(Error::other("broke off"))]);
        assert!(store.upload(&at, stream::iter(failing).boxed()).await.is_err());
        assert!(store.head(&at).await.unwrap().is_none());
        for megabytes in [megabytes, megabytes + 1] {
            store.upload(&at, stream::iter(body(megabytes).map(|piece| Ok(vec![piece]))).boxed()).await.unwrap();
        }
        assert!(read_all(store, &at).await == body(megabytes).collect::<Vec<_>>().concat(), "{name}");
    }
    assert_eq!(store.list(&root.join("uploads")).count().await, 2);
}

async fn listing(store: &dyn Store, root: &Location) {
    let mut keys = ["a b+c%3A.json", "a-1", "a/東京/x", "k=v/#?&.gz", "z"];
    for key in keys.map(|key| format!("list/{key}")).iter().chain([&"list2/other".to_owned()]) {
        store.put(&root.join(key), key.clone().into(), Condition::Absent).await.unwrap().unwrap();
    }
    let folder = root.join("list");
    let listed: Vec<_> = store.list(&folder).try_collect().await.unwrap();
    keys.sort_unstable();
    assert_eq!(listed.iter().map(|entry| entry.location.relative_to(&folder).unwrap()).collect::<Vec<_>>(), keys);
    for entry in listed {
        let head = store.head(&entry.location).await.unwrap().unwrap();
        assert!(head.modified.abs_diff(entry.modified).as_secs() < 1);
        assert_eq!(Entry { modified: entry.modified, ..head }, entry);
    }
    let later = store.list_after(&folder, "a-1").map_ok(|entry| entry.location).try_collect::<Vec<_>>();
    assert_eq!(later.await.unwrap(), keys[2..].iter().map(|key| folder.join(key)).collect::<Vec<_>>());
    assert_eq!(store.folders(&folder).await.unwrap(), [folder.join("a/"), folder.join("k=v/")]);
    assert_eq!(store.folders(&folder.join("a")).await.unwrap(), [folder.join("a/東京/")]);
    assert_eq!(store.folders(&root.join("nothing/")).await.unwrap(), []);
    assert_eq!(store.head(&folder).await.unwrap(), None);
    assert_eq!(store.list(&root.join("nothing/")).count().await, 0);
}

async fn store_contract(store: &dyn Store, root: Location) {
    conditional_writes(store, &root).await;
    overwrites_and_ranges(store, &root).await;
    uploads(store, &root).await;
    listing(store, &root).await;
}

async fn catalog_contract(catalog: &dyn Catalog) {
    let name = TableName { database: "contract".into(), table: "t".into() };
    let column = |name: &str| Column { name: name.into(), hive_type: "string".into(), comment: Some("why".into()) };
    let storage = |columns| Storage {
        location: "s3://contract/t/".into(),
        columns,
        format: Format::parquet(),
        parameters: [("s".into(), "t".into())].into(),
    };
    let narrow = Table {
        storage: storage(vec![column("a")]),
        partition_keys: vec![column("p"), column("q")],
        parameters: [("k".into(), "v".into())].into(),
        ..Table::default()
    };
    let wide = Table { storage: storage(vec![column("a"), column("b")]), ..narrow.clone() };

    assert!(catalog.table(&name).await.unwrap().is_none() && catalog.tables("contract").await.unwrap().is_empty());
    assert!(catalog.create_table(&name, &narrow).await.unwrap());
    assert!(!catalog.create_table(&name, &wide).await.unwrap());
    let first = catalog.table(&name).await.unwrap().unwrap();
    assert_eq!(first.value, narrow);
    assert!(catalog.update_table(&name, &wide, &first.version).await.unwrap());
    assert!(!catalog.update_table(&name, &narrow, &first.version).await.unwrap());
    assert_eq!(catalog.table(&name).await.unwrap().unwrap().value, wide);

    // More than one call of Glue's takes.
    let values: Vec<_> = (0..130).map(|number| vec![format!("{number:03}"), "../a b".to_owned()]).collect();
    let partitions = |table: &Table| -> Vec<_> {
        let partition = |values: &Vec<String>| Partition {
            values: values.clone(),
            storage: table.storage.clone(),
            parameters: table.parameters.clone(),
            ..Partition::default()
        };
        values.iter().map(partition).collect()
    };
    let read = async || {
        let mut found = catalog.partitions(&name, &values).await.unwrap();
        found.sort_by(|a, b| a.values.cmp(&b.values));
        found
    };
    assert!(catalog.create_partitions(&name, &partitions(&narrow)[..2]).await.unwrap().is_empty());
    assert_eq!(read().await, partitions(&narrow)[..2]);
    assert_eq!(catalog.create_partitions(&name, &partitions(&narrow)).await.unwrap(), values[..2]);
    catalog.update_partitions(&name, &partitions(&wide)).await.unwrap();
    assert_eq!(read().await, partitions(&wide));
    for _ in 0..2 {
        catalog.delete_partitions(&name, &values[1..]).await.unwrap();
    }
    assert!(catalog.update_partitions(&name, &partitions(&wide)[1..2]).await.is_err());
    let left: Vec<_> =
        catalog.all_partitions(&name).await.unwrap().into_iter().map(|partition| partition.values).collect();
    assert_eq!(left, values[..1]);

    let tables = catalog.tables("contract").await.unwrap();
    assert_eq!(
        tables.into_iter().map(|(name, table)| (name, table.value)).collect::<Vec<_>>(),
        [("t".to_owned(), wide)]
    );
    for _ in 0..2 {
        catalog.delete_table(&name).await.unwrap();
    }
    assert!(catalog.create_table(&name, &narrow).await.unwrap() && read().await.is_empty());
}

#[tokio::test]
async fn in_memory() {
    store_contract(&MemoryStore::default(), Location::s3("contract", "")).await;
    catalog_contract(&EmbeddedCatalog::in_memory()).await;
}

#[tokio::test]
async fn on_disk() {
    let folder = tempfile::tempdir().unwrap();
    let root = Location::local(folder.path()).unwrap();
    store_contract(&LocalStore, root.clone()).await;
    catalog_contract(&EmbeddedCatalog::on_disk(root.join("catalog"))).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the local S3 and Glue server; tests/test_glue.py starts it and runs this"]
async fn on_s3_and_glue() {
    assert!(std::env::var("AWS_ENDPOINT_URL").unwrap().starts_with("http://127.0.0.1:"));
    store_contract(&S3Store::new(Arc::default()), Location::s3("contract", "")).await;
    catalog_contract(&GlueCatalog::new(Arc::default())).await;
}

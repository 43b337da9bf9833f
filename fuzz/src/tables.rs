//! Delta's and Iceberg's metadata, deletes and data. An input takes the place of one file of a sound table.
use std::sync::{Arc, LazyLock};

use lakereflex_core::store::{MemoryStore, Store};
use lakereflex_core::{Location, Result};
use lakereflex_tables::{At, Source, Table};

use crate::lake;

/// The keys and bodies of the files that `seeds.py` wrote, in the order in which it numbers them.
static FILES: LazyLock<Vec<(String, Vec<u8>)>> = LazyLock::new(|| {
    let folder = std::env::var("FUZZ_TABLES").unwrap();
    let paths = walkdir::WalkDir::new(&folder).into_iter().map(|entry| entry.unwrap().into_path());
    let file = |path: std::path::PathBuf| {
        (path.strip_prefix(&folder).unwrap().to_str().unwrap().to_owned(), std::fs::read(&path).unwrap())
    };
    let mut files: Vec<_> = paths.filter(|path| path.is_file()).map(file).collect();
    files.sort();
    files
});

pub async fn run(choice: usize, input: &[u8]) {
    let ((replaced, sound), store) = (&FILES[choice % FILES.len()], Arc::new(MemoryStore::default()) as Arc<dyn Store>);
    let root = replaced.split_inclusive('/').next().unwrap();
    for (key, body) in FILES.iter().filter(|(key, _)| key.starts_with(root)) {
        lake::put(&*store, &Location::s3("lake", key), if key == replaced { input } else { body }).await;
    }
    match rows(&store, &Location::s3("lake", root)).await {
        Ok(rows) => assert!(rows.lines().all(|row| row.starts_with('{') && row.ends_with('}')), "{rows}"),
        Err(error) => {
            assert_ne!(input, sound, "{error}");
            lake::check_blames_input(&error);
        }
    }
}

async fn rows(store: &Arc<dyn Store>, root: &Location) -> Result<String> {
    let (table, mut rows) = (Table::open(store, &Source::folder(root), At::Latest).await?, Vec::new());
    lakereflex_tables::cat(store, (table.head(), table.files().await?), &[], &mut rows).await?;
    Ok(String::from_utf8(rows).unwrap())
}

//! Reads a table as a query does, by the catalog and the files alone.
use futures::TryStreamExt;
use lakereflex_core::Location;
use lakereflex_tables::{At, Source, Table, cat, cat_parquet};
use serde_json::Value;

use crate::lake::{Lake, table_name};

/// Each with the settings of one way to keep the table `t`.
pub const FORMATS: [&str; 3] = ["format = 'delta'", "quiet_minutes = 0\ngrace_minutes = 0", "quiet_minutes = 0"];

impl Lake {
    /// `None` if the query fails, as it does on a file that is no Parquet.
    pub async fn query(&self) -> Option<Vec<Value>> {
        let (store, entry, mut text) = (&self.services.store, self.table().await, Vec::new());
        let root = Location::parse(&entry.storage.location).unwrap();
        if entry.parameters.contains_key("table_type") {
            let table = Table::open(store, &Source::folder(&root), At::Latest).await.unwrap();
            cat(store, (table.head(), table.files().await.unwrap()), &[], &mut text).await.unwrap();
        } else {
            let partitions = self.services.glue.all_partitions(&table_name()).await.unwrap();
            let values: Vec<_> = partitions.into_iter().map(|partition| partition.values).collect();
            let partitions = self.services.glue.partitions(&table_name(), &values).await.unwrap();
            let unpartitioned = entry.partition_keys.is_empty().then(|| entry.storage.clone());
            for storage in partitions.into_iter().map(|partition| partition.storage).chain(unpartitioned) {
                let folder = Location::parse(&storage.location).unwrap();
                let mut files: Vec<_> = store.list(&folder).try_collect().await.unwrap();
                files.retain(|file| !file.location.relative_to(&folder).unwrap().starts_with('_'));
                cat_parquet(store, files, &mut text).await.ok()?;
            }
        }
        let mut rows: Vec<Value> =
            serde_json::Deserializer::from_slice(&text).into_iter().map(Result::unwrap).collect();
        // A query sees only the columns that the catalog lists.
        for row in &mut rows {
            row.as_object_mut()
                .unwrap()
                .retain(|name, _| entry.storage.columns.iter().any(|column| column.name == *name));
        }
        Some(rows)
    }

    /// The keys of the lake's objects that have these bytes. Text that does not repeat shows in a Parquet file too.
    pub async fn holding(&self, text: &str) -> Vec<String> {
        let mut keys = Vec::new();
        for key in self.keys("").await {
            let (body, _) = self.services.store.get(&Location::s3("lake", &key)).await.unwrap().unwrap();
            keys.extend(body.windows(text.len()).any(|window| window == text.as_bytes()).then_some(key));
        }
        keys
    }
}

pub fn column(rows: &[Value], name: &str) -> Vec<String> {
    let mut values: Vec<_> = rows.iter().map(|row| row[name].to_string()).collect();
    values.sort();
    values
}

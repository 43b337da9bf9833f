//! The store and the catalog as a process sees them: through the network, and with any sabotage.
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use lakereflex_core::catalog::{Catalog, Partition, Table, TableName};
use lakereflex_core::state::Stored;
use lakereflex_core::store::{Body, Condition, Entry, Opened, Store, Version};
use lakereflex_core::{Location, Result, Services};
use serde_json::Value;

use crate::network::{Process, Sabotage, Touch};

/// Makes the same call on the cloud's store or catalog, with copies of the arguments.
macro_rules! forward {
    ($process:ident, $touch:expr, $service:ident.$call:ident($subject:ident $(, $borrowed:ident)*)) => {
        $process
            .call(format!("{} {}", stringify!($call), $subject), $touch, |cloud| {
                let ($subject, $($borrowed,)*) = ($subject.to_owned(), $($borrowed.to_owned(),)*);
                async move { cloud.$service.$call(&$subject $(, &$borrowed)*).await }
            })
            .await
    };
}

impl Process {
    pub fn services(self: &Arc<Self>) -> Services {
        Services { store: self.clone(), glue: self.clone(), embedded: self.clone(), clock: self.clone() }
    }

    fn sabotage_of(&self, at: &Location) -> Option<Sabotage> {
        self.network.sabotage.filter(|sabotage| {
            at.key().contains(match sabotage {
                Sabotage::LedgerCondition => "_lakereflex/schema.json",
                Sabotage::PartitionLease => "_lakereflex/lease.json",
                Sabotage::ManifestLease => "_lakereflex/sync/state.json",
                Sabotage::ReceiptCondition | Sabotage::Receipt => "_lakereflex/receipts/",
            })
        })
    }
}

/// Glue is not called with an empty list.
fn entry<T>(name: &TableName, list: &[T]) -> Option<Touch> {
    (!list.is_empty()).then(|| Touch::Entry(name.clone()))
}

#[async_trait]
impl Store for Process {
    async fn get(&self, at: &Location) -> Result<Option<(Bytes, Version)>> {
        forward!(self, None, store.get(at))
    }

    async fn open(&self, at: &Location, known: Option<&Version>) -> Result<Opened> {
        self.call(format!("open {at}"), None, |cloud| {
            let (at, known) = (at.clone(), known.cloned());
            async move { cloud.store.open(&at, known.as_ref()).await }
        })
        .await
    }

    async fn head(&self, at: &Location) -> Result<Option<Entry>> {
        forward!(self, None, store.head(at))
    }

    async fn range(&self, at: &Location, range: Range<u64>) -> Result<Option<Bytes>> {
        self.call(format!("range {at} {range:?}"), None, |cloud| {
            let (at, range) = (at.clone(), range.clone());
            async move { cloud.store.range(&at, range).await }
        })
        .await
    }

    fn list_after<'a>(&'a self, folder: &'a Location, after: &'a str) -> BoxStream<'a, Result<Entry>> {
        let page = self.call(format!("list {folder}"), None, move |cloud| {
            let (folder, after) = (folder.clone(), after.to_owned());
            async move { Ok(stream::iter(cloud.store.list_after(&folder, &after).collect::<Vec<_>>().await)) }
        });
        stream::once(page).try_flatten().boxed()
    }

    async fn folders(&self, folder: &Location) -> Result<Vec<Location>> {
        forward!(self, None, store.folders(folder))
    }

    async fn put(&self, at: &Location, mut body: Bytes, mut when: Condition) -> Result<Option<Version>> {
        let sabotage = self.sabotage_of(at);
        if sabotage == Some(Sabotage::Receipt) {
            return Ok(Some(Version::default()));
        } else if matches!(sabotage, Some(Sabotage::PartitionLease | Sabotage::ManifestLease)) {
            let mut lease: Value = serde_json::from_slice(&body).unwrap();
            lease["expires"] = 0.into();
            body = lease.to_string().into();
        }
        if sabotage.is_some() {
            when = Condition::Always;
        }
        self.call(format!("put {at}"), Some(Touch::Object(at.clone())), |cloud| {
            let (at, body, when) = (at.clone(), body.clone(), when.clone());
            async move { cloud.store.put(&at, body, when).await }
        })
        .await
    }

    async fn upload(&self, at: &Location, body: Body) -> Result<()> {
        let body = body.try_concat().await?.concat();
        self.put(at, body.into(), Condition::Absent).await.map(drop)
    }

    async fn delete(&self, at: &Location) -> Result<()> {
        forward!(self, Some(Touch::Object(at.clone())), store.delete(at))
    }
}

#[async_trait]
impl Catalog for Process {
    async fn table(&self, name: &TableName) -> Result<Option<Stored<Table>>> {
        forward!(self, None, catalog.table(name))
    }

    async fn tables(&self, database: &str) -> Result<Vec<(String, Stored<Table>)>> {
        forward!(self, None, catalog.tables(database))
    }

    async fn delete_table(&self, name: &TableName) -> Result<()> {
        forward!(self, entry(name, &[()]), catalog.delete_table(name))
    }

    async fn create_table(&self, name: &TableName, table: &Table) -> Result<bool> {
        forward!(self, entry(name, &[table]), catalog.create_table(name, table))
    }

    async fn update_table(&self, name: &TableName, table: &Table, over: &Version) -> Result<bool> {
        forward!(self, entry(name, &[table]), catalog.update_table(name, table, over))
    }

    async fn partitions(&self, name: &TableName, wanted: &[Vec<String>]) -> Result<Vec<Partition>> {
        if wanted.is_empty() { Ok(Vec::new()) } else { forward!(self, None, catalog.partitions(name, wanted)) }
    }

    async fn all_partitions(&self, name: &TableName) -> Result<Vec<Partition>> {
        forward!(self, None, catalog.all_partitions(name))
    }

    async fn create_partitions(&self, name: &TableName, new: &[Partition]) -> Result<Vec<Vec<String>>> {
        let Some(touch) = entry(name, new) else { return Ok(Vec::new()) };
        forward!(self, Some(touch), catalog.create_partitions(name, new))
    }

    async fn update_partitions(&self, name: &TableName, changed: &[Partition]) -> Result<()> {
        let Some(touch) = entry(name, changed) else { return Ok(()) };
        forward!(self, Some(touch), catalog.update_partitions(name, changed))
    }

    async fn delete_partitions(&self, name: &TableName, doomed: &[Vec<String>]) -> Result<()> {
        let Some(touch) = entry(name, doomed) else { return Ok(()) };
        forward!(self, Some(touch), catalog.delete_partitions(name, doomed))
    }
}

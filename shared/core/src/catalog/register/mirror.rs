//! Tables and partitions that take on a definition exactly. Whoever updates partitions holds a lease.
use std::collections::HashMap;

use futures::{StreamExt, TryStreamExt, stream};

use super::{PARTITIONS_AT_ONCE, laid_over, partition_storage};
use crate::catalog::{Catalog, Column, Partition, Storage, Table, TableName};
use crate::{Error, Kind, Result};

/// Glue throttles an account that sends many more.
const CALLS_AT_ONCE: usize = 4;

fn columns(ours: &[Column], present: &[Column]) -> Vec<Column> {
    let present: HashMap<_, _> = present.iter().map(|column| (&column.name, column)).collect();
    ours.iter().map(|column| laid_over(column, present.get(&column.name).unwrap_or(&column))).collect()
}

fn storage(ours: &Storage, present: &Storage) -> Storage {
    let mut next = Storage { columns: columns(&ours.columns, &present.columns), ..ours.clone() };
    next.parameters = present.parameters.clone().into_iter().chain(next.parameters).collect();
    if present.format.serde == ours.format.serde {
        let own = next.format.serde_parameters;
        next.format.serde_parameters = present.format.serde_parameters.clone().into_iter().chain(own).collect();
    }
    next
}

/// Our table in place of `present`, with the comments and parameters that others gave it.
pub fn table(ours: &Table, present: Option<&Table>) -> Table {
    let mut next = present.cloned().unwrap_or_default();
    next.storage = storage(&ours.storage, &next.storage);
    next.partition_keys = columns(&ours.partition_keys, &next.partition_keys);
    next.parameters.extend(ours.parameters.clone());
    next
}

/// A partition's values and location.
pub type Place = (Vec<String>, String);

/// Gives the partitions that exist their location and the table's columns. Returns those that do not exist.
pub async fn update<'a>(
    catalog: &dyn Catalog,
    name: &TableName,
    table: &Table,
    places: &'a [Place],
) -> Result<Vec<&'a Place>> {
    let batch = async |places: &'a [Place]| {
        let values: Vec<_> = places.iter().map(|(values, _)| values.clone()).collect();
        let present = catalog.partitions(name, &values).await?;
        let mut present: HashMap<_, _> = present.into_iter().map(|found| (found.values.clone(), found)).collect();
        let (mut changed, mut missing) = (Vec::new(), Vec::new());
        for place @ (values, location) in places {
            let Some(partition) = present.remove(values) else {
                missing.push(place);
                continue;
            };
            let next = storage(&partition_storage(table, location.clone()), &partition.storage);
            changed.extend((next != partition.storage).then_some(Partition { storage: next, ..partition }));
        }
        catalog.update_partitions(name, &changed).await.map(|()| missing)
    };
    stream::iter(places.chunks(PARTITIONS_AT_ONCE)).map(batch).buffered(CALLS_AT_ONCE).try_concat().await
}

/// Adds partitions with the table's columns and format. Returns those that were there already, which stay as they are.
pub async fn add(catalog: &dyn Catalog, name: &TableName, table: &Table, places: &[&Place]) -> Result<Vec<Place>> {
    let batch = async |places: &[&Place]| {
        let new = |(values, location): &&Place| Partition {
            values: values.clone(),
            storage: partition_storage(table, location.clone()),
            rest: table.rest.clone(),
            ..Partition::default()
        };
        let present = catalog.create_partitions(name, &places.iter().map(new).collect::<Vec<_>>()).await?;
        Ok(places.iter().copied().filter(|(values, _)| present.contains(values)).cloned().collect::<Vec<_>>())
    };
    stream::iter(places.chunks(PARTITIONS_AT_ONCE)).map(batch).buffer_unordered(CALLS_AT_ONCE).try_concat().await
}

/// Adds partitions that were seen not to exist, and updates any that someone has made meanwhile.
pub async fn create(catalog: &dyn Catalog, name: &TableName, table: &Table, places: &[&Place]) -> Result<()> {
    let raced = add(catalog, name, table, places).await?;
    match update(catalog, name, table, &raced).await?.is_empty() {
        true => Ok(()),
        false => Err(Error::new(Kind::Conflict, format!("other writers keep changing partitions of {name}"))),
    }
}

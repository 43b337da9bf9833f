//! Gives a rebuilt table the old one's entries in the catalog, with what others have added to them.
use lakereflex_core::catalog::register::{self, change_table};
use lakereflex_core::catalog::{Table, TableName};
use lakereflex_core::{Error, Location, Result, Services, hive};
use lakereflex_tables::{hand_over, published_from};

use crate::existing::Existing;

/// Trino refuses to read a table that has this parameter. Partitions switch one by one, so it would miss some.
const NOT_READABLE: &str = "object_not_readable";
const WHY: &str = "lakereflex rebuild is switching its partitions";

pub async fn is_unfinished(table: &Existing<'_>, name: &TableName) -> Result<bool> {
    let entry = table.services.catalog_for(&table.root).table(name).await?;
    Ok(entry.is_some_and(|entry| entry.value.parameters.get(NOT_READABLE).is_some_and(|why| why == WHY)))
}

/// Whether the root's entry, or one of them, is of the table at `to` already.
pub async fn has_begun(services: &Services, name: &TableName, to: &Location) -> Result<bool> {
    for name in entries(name) {
        if services
            .catalog_for(to)
            .table(&name)
            .await?
            .is_some_and(|entry| folder_of(&entry.value).as_ref() == Some(to))
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn entries(name: &TableName) -> [TableName; 3] {
    ["_spectrum", "_athena", ""].map(|suffix| TableName { table: format!("{}{suffix}", name.table), ..name.clone() })
}

/// Of one that we made.
fn folder_of(entry: &Table) -> Option<Location> {
    published_from(entry).or_else(|| register::home_of(entry).filter(|_| register::is_ours(entry)))
}

/// The root comes last, so that a second try finds the old table under its name.
pub async fn to(new: &Existing<'_>, old: Option<&Existing<'_>>, name: &TableName) -> Result<()> {
    let of_old = |old: &Existing| {
        old.ledger.children.iter().map(|child| child.location(&old.root)).chain([old.root.clone()]).collect()
    };
    let old_folders: Vec<_> = old.map(of_old).unwrap_or_default();
    for child in &new.ledger.children {
        if let Some(table) = Existing::read(new.services, new.target, child.location(&new.root)).await? {
            switch_one(&table, &child.name(name), &old_folders).await?;
        }
    }
    switch_one(new, name, &old_folders).await
}

async fn switch_one(new: &Existing<'_>, name: &TableName, old_folders: &[Location]) -> Result<()> {
    let (catalog, clock) = (new.services.catalog_for(&new.root), &*new.services.clock);
    let is_old = |entry: &Table| folder_of(entry).is_some_and(|folder| old_folders.contains(&folder));
    for name in entries(name) {
        match catalog.table(&name).await?.filter(|entry| is_old(&entry.value)) {
            Some(entry) if published_from(&entry.value).is_some() != new.is_delta() => {
                catalog.delete_table(&name).await?
            }
            Some(entry) if new.is_delta() => {
                let plan = async |entry: Option<&Table>| Ok(entry.map(|entry| hand_over(entry, &new.root)));
                change_table(catalog, clock, &name, Some(entry), plan).await?;
            }
            _ => {}
        }
    }
    if new.is_delta() {
        return new.publish().await;
    }
    let mark = async |why: Option<&str>| {
        let plan = async |entry: Option<&Table>| {
            let own = entry.filter(|entry| is_old(entry) || register::is_of(entry, &new.ledger.id));
            let Some(mut next) = own.cloned() else { return Ok(None) };
            next.parameters.retain(|key, own| key != NOT_READABLE || own != WHY);
            if let Some(why) = why {
                next.parameters.entry(NOT_READABLE.to_owned()).or_insert_with(|| why.to_owned());
            }
            Ok(Some(next))
        };
        change_table(catalog, clock, name, None, plan).await
    };
    let files = new.list(None).await?;
    let partitions = files
        .iter()
        .map(|file| (hive::values(&file.path), new.ledger.revision))
        .filter(|(values, _)| !values.is_empty());
    let mut definition = new.ledger.definition(name, &new.root);
    definition.table.parameters.insert(NOT_READABLE.to_owned(), WHY.to_owned());
    let taken = || Error::config(format!("the table {name} exists, and is not the one that was rebuilt"));
    mark(Some(WHY)).await?;
    register::table(new.services, &definition, async |entry: &Table| is_old(entry).ok_or_else(taken)).await?;
    register::partitions(new.services, &definition, &partitions.collect(), async || Ok(())).await?;
    mark(None).await
}

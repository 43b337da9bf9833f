//! Adds and drops partitions from keys and listings alone.
use std::collections::{BTreeMap, HashMap};

use futures::{StreamExt, TryStreamExt, future, stream};
use lakereflex_core::catalog::folder_of;
use lakereflex_core::catalog::register::mirror::{self, Place};
use lakereflex_core::catalog::{Catalog, Partition, Table, TableName};
use lakereflex_core::store::{Store, listing};
use lakereflex_core::{Error, Kind, Location, Result};

use crate::paths::{is_hidden, place};
use crate::report::{Report, TableReport};

const LISTS_AT_ONCE: usize = 32;
/// Each round follows an object that came or went during the last.
const ROUNDS: usize = 8;

/// One table's partitions.
pub struct Partitions<'a> {
    pub store: &'a dyn Store,
    pub catalog: &'a dyn Catalog,
    pub name: &'a TableName,
    pub table: &'a Table,
    pub dry_run: bool,
}

impl Partitions<'_> {
    /// Those that exist.
    pub async fn get(&self, places: impl Iterator<Item = &Place>) -> Result<HashMap<Vec<String>, Partition>> {
        let values: Vec<_> = places.map(|(values, _)| values.clone()).collect();
        let found = self.catalog.partitions(self.name, &values).await?;
        Ok(found.into_iter().map(|partition| (partition.values.clone(), partition)).collect())
    }

    /// Gives those that a rival had just added.
    pub async fn add(&self, places: &[&Place], report: &mut TableReport) -> Result<Vec<Place>> {
        let raced =
            if self.dry_run { Vec::new() } else { mirror::add(self.catalog, self.name, self.table, places).await? };
        report.partitions_added += (places.len() - raced.len()) as u64;
        Ok(raced)
    }

    async fn has_objects(&self, location: &str) -> Result<bool> {
        let folder = folder_of(location).ok_or_else(|| Error::bad_data(format!("`{location}` is no folder")))?;
        let is_data = |file: &Location| file.relative_to(&folder).is_some_and(|path| !is_hidden(path));
        self.store.list(&folder).try_any(|file| future::ready(is_data(&file.location))).await
    }

    /// Makes each partition exist just if its folder has objects. It comes with whether it exists now.
    ///
    /// After each write the folder is listed again, since the event for an object that came or went
    /// meanwhile may have found the partition as it was before, and done nothing.
    pub async fn settle(&self, mut open: Vec<(Place, bool)>, report: &mut TableReport) -> Result<()> {
        for _ in 0..ROUNDS {
            let look = async |(place, exists): (Place, bool)| {
                Ok::<_, Error>((self.has_objects(&place.1).await? != exists).then_some((place, !exists)))
            };
            open =
                stream::iter(open).map(look).buffered(LISTS_AT_ONCE).try_filter_map(future::ok).try_collect().await?;
            let with = |wanted: bool| open.iter().filter(move |(_, exists)| *exists == wanted).map(|(place, _)| place);
            self.add(&with(true).collect::<Vec<_>>(), report).await?;
            let emptied: Vec<_> = with(false).map(|(values, _)| values.clone()).collect();
            report.partitions_dropped += emptied.len() as u64;
            if open.is_empty() || self.dry_run {
                return Ok(());
            }
            self.catalog.delete_partitions(self.name, &emptied).await?;
        }
        Err(Error::new(Kind::Conflict, format!("objects keep coming and going in partitions of {}", self.name)))
    }

    /// Follows events. Each place comes with whether one of them was of a deletion.
    pub async fn follow(&self, touched: BTreeMap<Place, bool>, report: &mut TableReport) -> Result<()> {
        let present = self.get(touched.keys()).await?;
        let (mut new, mut open) = (BTreeMap::new(), Vec::new());
        for (place, has_lost) in &touched {
            match present.get(&place.0) {
                None if !has_lost => _ = new.entry(&place.0).or_insert(place),
                None => open.push((place.clone(), false)),
                // One that someone pointed elsewhere is theirs.
                Some(partition) if *has_lost && partition.storage.is_at(&place.1) => open.push((place.clone(), true)),
                Some(_) => {}
            }
        }
        let new: Vec<_> = new.into_values().collect();
        let raced = self.add(&new, report).await?;
        open.extend(new.into_iter().filter(|place| !raced.contains(place)).map(|place| (place.clone(), true)));
        report.partitions = touched.len() as u64;
        self.settle(open, report).await
    }

    /// Drops the partitions under `within` that have no objects. `is_filled` spares listing those known to have some.
    pub async fn drop_emptied(
        &self,
        present: Vec<Partition>,
        within: &Location,
        is_filled: impl Fn(&Location) -> bool,
        report: &mut TableReport,
    ) -> Result<()> {
        let is_doubtful = |partition: &Partition| {
            folder_of(&partition.storage.location)
                .is_some_and(|folder| folder.relative_to(within).is_some() && !is_filled(&folder))
        };
        let open = present
            .into_iter()
            .filter(is_doubtful)
            .map(|partition| ((partition.values, partition.storage.location), true));
        self.settle(open.collect(), report).await
    }

    /// Brings every partition in the table's folder up to date.
    pub async fn repair(&self, folder: &Location, own: &mut TableReport, report: &mut Report) -> Result<()> {
        let mut found = BTreeMap::new();
        let take = |file: lakereflex_core::store::Entry| match file
            .location
            .relative_to(folder)
            .filter(|path| !is_hidden(path))
        {
            None => report.skipped += 1,
            Some(path) => match place(self.table, folder, path) {
                Ok((values, location)) => {
                    own.objects += 1;
                    found.entry(values).or_insert(location);
                }
                Err(cause) => report.problem(&file.location, &cause, || None),
            },
        };
        listing::each(self.store, folder, take).await?;
        own.partitions = found.len() as u64;
        let mut present = self.catalog.all_partitions(self.name).await?;
        present.retain(|partition| {
            found.remove(&partition.values).is_none_or(|location| !partition.storage.is_at(&location))
        });
        self.add(&found.into_iter().collect::<Vec<_>>().iter().collect::<Vec<_>>(), own).await?;
        self.drop_emptied(present, folder, |_| false, own).await
    }
}

//! Tables that only grow, which many runs keep at once. Nothing is ever taken back to an older revision.
use std::collections::{BTreeMap, HashSet};

use super::{PARTITIONS_AT_ONCE, change_table, laid_over, partition_storage};
use crate::catalog::{Column, Parameters, Partition, Storage, Table, TableName, folder_of};
use crate::state::{STAGING_FOLDER, STATE_FOLDER};
use crate::{Lease, Location, Result, Services, hive};

const ID: &str = "lakereflex.id";
const REVISION: &str = "lakereflex.revision";

/// A table as its owner wants it. `revision` rises with every change of the table `id`.
#[derive(Clone, Debug)]
pub struct Definition {
    pub name: TableName,
    pub location: Location,
    pub id: String,
    pub revision: u64,
    pub table: Table,
    /// The names of columns that it once had.
    pub retired: Vec<String>,
}

pub fn is_ours(table: &Table) -> bool {
    table.parameters.contains_key(ID)
}

/// A table's own folder, also while it shows the files of a compaction.
pub fn home_of(table: &Table) -> Option<Location> {
    let location = &table.storage.location;
    folder_of(location.split_once(STAGING_FOLDER).map_or(location, |(home, _)| home))
}

/// Whether an entry was made for the table with this id.
pub fn is_of(table: &Table, id: &str) -> bool {
    table.parameters.get(ID).is_some_and(|own| own == id)
}

impl Definition {
    fn stamp(&self, mut parameters: Parameters) -> Parameters {
        parameters.extend([(ID.to_owned(), self.id.clone()), (REVISION.to_owned(), self.revision.to_string())]);
        parameters
    }

    /// The revision that an entry holds, if it belongs to this table and not to an earlier one of the same name.
    fn revision_in(&self, parameters: &Parameters) -> Option<u64> {
        parameters.get(REVISION).filter(|_| parameters.get(ID) == Some(&self.id))?.parse().ok()
    }

    fn lease(&self) -> Location {
        self.location.join(&format!("{STATE_FOLDER}lease.json"))
    }

    /// What to write over `present`, if anything.
    fn plan_table(&self, present: &Table) -> Option<Table> {
        let mut next = present.clone();
        match self.revision_in(&present.parameters) {
            Some(revision) if revision > self.revision => return None,
            Some(_) => next.storage.columns = self.merge_columns(&present.storage.columns, &self.table.storage.columns),
            None => {
                (next.storage, next.partition_keys) = (
                    Storage { parameters: next.storage.parameters, ..self.table.storage.clone() },
                    self.table.partition_keys.clone(),
                )
            }
        }
        next.parameters = self.stamp(next.parameters);
        Some(next)
    }

    fn widened(&self, mut partition: Partition) -> Partition {
        let ours = self.new_partition(&partition.values);
        partition.storage.columns = match self.revision_in(&partition.parameters) {
            Some(_) => self.merge_columns(&partition.storage.columns, &ours.storage.columns),
            None => ours.storage.columns,
        };
        partition.parameters.extend(ours.parameters);
        partition
    }

    fn new_partition(&self, values: &[String]) -> Partition {
        let folder = hive::folder(self.table.partition_keys.iter().map(|key| key.name.as_str()), values);
        let storage = partition_storage(&self.table, self.location.join(&folder).to_string());
        Partition {
            values: values.to_vec(),
            storage,
            parameters: self.stamp(Parameters::new()),
            ..Partition::default()
        }
    }

    /// Our columns, with what others added: their comments, and their columns where they put them.
    fn merge_columns(&self, present: &[Column], ours: &[Column]) -> Vec<Column> {
        let is_retired = |name: &String| self.retired.contains(name) && ours.iter().all(|own| own.name != *name);
        let mut merged: Vec<_> = present.iter().filter(|old| !is_retired(&old.name)).cloned().collect();
        for column in ours {
            match merged.iter_mut().find(|old| old.name == column.name) {
                Some(old) => *old = laid_over(column, old),
                None => merged.push(column.clone()),
            }
        }
        merged
    }
}

/// Creates the table or brings it up to `wanted`. `may_replace` decides about a table with another id.
pub async fn table(
    services: &Services,
    wanted: &Definition,
    may_replace: impl AsyncFn(&Table) -> Result<()>,
) -> Result<()> {
    let plan = async |present: Option<&Table>| {
        let Some(present) = present else {
            return Ok(Some(Table {
                parameters: wanted.stamp(wanted.table.parameters.clone()),
                ..wanted.table.clone()
            }));
        };
        if wanted.revision_in(&present.parameters).is_none() {
            may_replace(present).await?;
            drop_earlier_partitions(services, wanted).await?;
        }
        Ok(wanted.plan_table(present))
    };
    change_table(services.catalog_for(&wanted.location), &*services.clock, &wanted.name, None, plan).await
}

/// Partitions of a table that was deleted and made anew have its old types, which would fail queries.
async fn drop_earlier_partitions(services: &Services, wanted: &Definition) -> Result<()> {
    let catalog = services.catalog_for(&wanted.location);
    let earlier = |partitions: Vec<Partition>| -> Vec<_> {
        let is_earlier = |partition: &Partition| partition.parameters.get(ID).is_some_and(|id| *id != wanted.id);
        partitions.into_iter().filter(is_earlier).map(|partition| partition.values).collect()
    };
    for listed in earlier(catalog.all_partitions(&wanted.name).await?).chunks(PARTITIONS_AT_ONCE) {
        // A rival may have replaced some since the listing.
        let drop = async {
            catalog.delete_partitions(&wanted.name, &earlier(catalog.partitions(&wanted.name, listed).await?)).await
        };
        Lease::hold(services, &wanted.lease(), drop).await?;
    }
    Ok(())
}

/// Makes each partition exist, and hold at least the revision that it is paired with.
/// `is_current` is asked under the lease, before any is changed, whether `wanted` still stands.
pub async fn partitions(
    services: &Services,
    wanted: &Definition,
    needed: &BTreeMap<Vec<String>, u64>,
    is_current: impl AsyncFn() -> Result<()>,
) -> Result<()> {
    let catalog = services.catalog_for(&wanted.location);
    let is_narrow =
        |partition: &Partition| wanted.revision_in(&partition.parameters) < needed.get(&partition.values).copied();
    for values in needed.keys().cloned().collect::<Vec<_>>().chunks(PARTITIONS_AT_ONCE) {
        let mut present = catalog.partitions(&wanted.name, values).await?;
        let found: HashSet<_> = present.iter().map(|partition| &partition.values).collect();
        let missing: Vec<_> =
            values.iter().filter(|values| !found.contains(values)).map(|v| wanted.new_partition(v)).collect();
        let raced = catalog.create_partitions(&wanted.name, &missing).await?;
        present.extend(catalog.partitions(&wanted.name, &raced).await?);
        let narrow: Vec<_> = present.into_iter().filter(is_narrow).map(|partition| partition.values).collect();
        let widen = async {
            is_current().await?;
            let present = catalog.partitions(&wanted.name, &narrow).await?;
            let widened: Vec<_> =
                present.into_iter().filter(is_narrow).map(|partition| wanted.widened(partition)).collect();
            catalog.update_partitions(&wanted.name, &widened).await
        };
        if !narrow.is_empty() {
            Lease::hold(services, &wanted.lease(), widen).await?;
        }
    }
    Ok(())
}

/// Points the entries for these `key=value` folders, which are under `from`, at the same folders under `to`.
/// One that lies elsewhere stays there. The empty folder is that of a table with no partition keys.
pub async fn relocate(
    services: &Services,
    of: &Definition,
    folders: &[&str],
    (from, to): (&Location, &Location),
) -> Result<()> {
    let catalog = services.catalog_for(&of.location);
    let moved = |storage: &Storage, folder: &str| {
        let is_due = storage.is_at(&from.join(folder).to_string());
        is_due.then(|| Storage { location: to.join(folder).to_string(), ..storage.clone() })
    };
    if folders == [""] {
        let plan = async |present: Option<&Table>| {
            Ok(present.and_then(|table| Some(Table { storage: moved(&table.storage, "")?, ..table.clone() })))
        };
        return change_table(catalog, &*services.clock, &of.name, None, plan).await;
    }
    if catalog.table(&of.name).await?.is_none() {
        return Ok(());
    }
    for folders in folders.chunks(PARTITIONS_AT_ONCE) {
        let by_values: BTreeMap<_, _> = folders.iter().map(|folder| (hive::values(folder), *folder)).collect();
        let point = async {
            let present = catalog.partitions(&of.name, &by_values.keys().cloned().collect::<Vec<_>>()).await?;
            let next = present.into_iter().filter_map(|partition| {
                Some(Partition { storage: moved(&partition.storage, by_values.get(&partition.values)?)?, ..partition })
            });
            catalog.update_partitions(&of.name, &next.collect::<Vec<_>>()).await
        };
        Lease::hold(services, &of.lease(), point).await?;
    }
    Ok(())
}

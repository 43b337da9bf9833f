//! Brings one table and its partitions up to a group of objects.
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use lakereflex_core::catalog::folder_of;
use lakereflex_core::catalog::register::change_table;
use lakereflex_core::catalog::register::mirror::{self, Place};
use lakereflex_core::catalog::{Partition, Table, TableName};
use lakereflex_core::config::CrawlJob;
use lakereflex_core::{Error, Kind, Lease, Location, Result, digest};

use crate::Crawler;
use crate::define::{self, Defined, define};
use crate::group::Group;
use crate::known::{self, ADOPTED, CREATED, KEPT};
use crate::objects::{Object, Shapes};
use crate::partitions::Partitions;
use crate::paths::{BARE_FOLDERS, partition_keys, place};
use crate::report::{Report, TableReport};

/// What Glue gives in one call. Each comes with its columns.
const PARTITIONS_AT_ONCE: usize = 1_000;

pub struct Publisher<'a> {
    pub crawler: &'a Crawler,
    pub job: &'a CrawlJob,
    pub shapes: &'a Shapes,
    pub group: &'a Group<'a>,
    pub folder: Location,
    /// Whether the group has every object under the root, and not just those of some events.
    pub is_complete: bool,
}

#[derive(Default)]
struct Plan<'a> {
    before: Option<Table>,
    defined: Defined,
    /// Each partition's folder, and the shapes in it that the table reads.
    partitions: BTreeMap<Vec<String>, (String, BTreeSet<u32>)>,
    objects: u64,
    misfits: Vec<(&'a Object, String)>,
}

pub enum Outcome {
    Published(Box<TableReport>),
    NoTable,
    NameTaken,
}

impl<'a> Publisher<'a> {
    fn redefines(&self) -> bool {
        self.crawler.options.redefine && self.is_complete && self.folder.relative_to(&self.job.root).is_some()
    }

    /// The table as it is, or with only its folder and keys.
    fn start(&self, present: Option<&Table>) -> Table {
        let mut table = present.cloned().unwrap_or_default();
        table.parameters.entry(KEPT.to_owned()).or_insert(if present.is_some() { ADOPTED } else { CREATED }.to_owned());
        if present.is_none() || self.redefines() {
            define::clear(&mut table);
            let levels = self.group.levels(self.shapes);
            if present.is_none() || levels.len() != table.partition_keys.len() {
                table.partition_keys = partition_keys(&levels);
            }
            table.storage.location = self.folder.to_string();
            table.parameters.insert("EXTERNAL".to_owned(), "TRUE".to_owned());
            table.parameters.extend(levels.contains(&None).then(|| (BARE_FOLDERS.to_owned(), true.to_string())));
        }
        table
    }

    fn plan(&self, present: Option<&Table>) -> Plan<'a> {
        let (start, mut plan) = (self.start(present), Plan { before: present.cloned(), ..Plan::default() });
        // Files of one folder lie side by side, and share its place.
        let placed = || {
            let usable = self.group.objects.iter().filter_map(|object| Some((object, self.shapes.usable(object)?)));
            let mut last = (None, Err(String::new()));
            let start = &start;
            usable.map(move |(object, shape)| {
                let path = &object.key[self.group.folder.len()..];
                let folders = Some(path.rsplit_once('/').map(|(folders, _)| folders));
                if last.0 != folders {
                    last = (folders, place(start, &self.folder, path).map(std::rc::Rc::new));
                }
                (object, shape, last.1.clone())
            })
        };
        plan.defined =
            define(&start, &self.shapes.counted(placed().filter_map(|(_, shape, place)| place.ok().map(|_| shape))));
        for (object, shape, place) in placed() {
            let taken = place.and_then(|place| {
                plan.defined.misfits.get(&shape).map_or(Ok(()), |cause| Err(cause.clone()))?;
                let (values, location) = &*place;
                if !plan.partitions.contains_key(values) {
                    plan.partitions.insert(values.clone(), (location.clone(), BTreeSet::new()));
                }
                match plan.partitions.get_mut(values).filter(|(first, _)| first == location) {
                    Some((_, shapes)) => Ok(shapes.insert(shape)),
                    None => Err("another folder spells the same partition".to_owned()),
                }
            });
            match taken {
                Ok(_) => plan.objects += 1,
                Err(cause) => plan.misfits.push((object, cause)),
            }
        }
        plan
    }

    pub async fn publish(&self, name: &TableName, report: &mut Report) -> Result<Outcome> {
        let (services, dry_run) = (&self.crawler.services, self.crawler.options.dry_run);
        let (catalog, planned) = (services.catalog_for(&self.folder), RefCell::new(None));
        let change = async |present: Option<&Table>| {
            if present.is_some_and(|table| {
                !known::owner(table).is_kept(self.job)
                    || folder_of(&table.storage.location).as_ref() != Some(&self.folder)
            }) {
                planned.replace(None);
                return Ok(None);
            }
            let mut plan = self.plan(present);
            // Engines read every file of a folder, so a table of the lesser part of one would be mostly wrong.
            let is_crowded = |(object, _): &&(&Object, String)| {
                object.shape.is_some_and(|shape| plan.defined.misfits.contains_key(&shape))
            };
            let crowd = plan.misfits.iter().filter(is_crowded).count() as u64;
            if present.is_none() && plan.partitions.contains_key(&Vec::new()) && plan.objects < crowd {
                plan.defined.table = None;
            }
            let mut next = plan.defined.table.clone().filter(|_| !dry_run);
            if let Some((next, present)) = next.as_mut().zip(present).filter(|_| self.redefines()) {
                next.storage.columns = mirror::table(next, Some(present)).storage.columns;
                if next.partition_keys != present.partition_keys {
                    let all: Vec<_> =
                        catalog.all_partitions(name).await?.into_iter().map(|partition| partition.values).collect();
                    catalog.delete_partitions(name, &all).await?;
                }
            }
            planned.replace(Some(plan));
            Ok(next)
        };
        change_table(catalog, &*services.clock, name, None, change).await?;
        let Some(plan) = planned.take() else { return Ok(Outcome::NameTaken) };
        self.finish(name, plan, report).await
    }

    async fn finish(&self, name: &TableName, plan: Plan<'_>, report: &mut Report) -> Result<Outcome> {
        let Plan { before, defined, partitions, objects, misfits } = plan;
        let table = defined.table.as_ref().or(before.as_ref());
        if table.is_none() && objects > 0 {
            let (cause, hint) = match misfits.is_empty() {
                true => ("its files have no column that engines can read".to_owned(), None),
                false => (
                    format!("only {objects} of its files are alike, and {} are not", misfits.len()),
                    Some("give each kind of file a folder of its own".to_owned()),
                ),
            };
            report.problem(&self.folder, &cause, || hint);
        }
        for (object, cause) in &misfits {
            let hint = before.is_some() && object.shape.is_some_and(|shape| defined.misfits.contains_key(&shape));
            let hint = hint.then(|| format!("move it away, or have `lakereflex crawl --redefine` define {name} anew"));
            report.problem(&self.job.root.with_key(&*object.key), cause, || hint);
        }
        let Some(table) = table else { return Ok(Outcome::NoTable) };
        let earlier = before.as_ref().map_or(&[][..], |before| &before.storage.columns);
        let is_changed = |column: &&lakereflex_core::catalog::Column| {
            !earlier.iter().any(|old| old.name == column.name && old.hive_type == column.hive_type)
        };
        let mut own = TableReport {
            table: name.to_string(),
            location: self.folder.to_string(),
            why: self.group.why.clone(),
            classification: table.parameters.get("classification").cloned().unwrap_or_default(),
            is_new: before.is_none(),
            changed_columns: table
                .storage
                .columns
                .iter()
                .filter(is_changed)
                .map(|column| column.name.clone())
                .collect(),
            partition_keys: table.partition_keys.iter().map(|key| key.name.clone()).collect(),
            objects,
            notes: defined.notes.clone(),
            ..TableReport::default()
        };
        if !table.partition_keys.is_empty() {
            self.keep_partitions(name, table, partitions, &mut own).await?;
        }
        Ok(Outcome::Published(own.into()))
    }

    /// Whether a partition's own columns and reader give all that these shapes hold.
    fn covers(&self, partition: &Partition, table: &Table, shapes: &BTreeSet<u32>) -> bool {
        let types = |columns: &[lakereflex_core::catalog::Column]| -> Vec<_> {
            columns.iter().map(|column| (column.name.clone(), column.hive_type.clone())).collect()
        };
        if partition.storage.format == table.storage.format
            && types(&partition.storage.columns) == types(&table.storage.columns)
        {
            return true;
        }
        let own = Table { storage: partition.storage.clone(), ..table.clone() };
        let grown = define(&own, &self.shapes.counted(shapes.iter().copied()));
        !self.redefines() && grown.misfits.is_empty() && grown.table.is_some_and(|grown| grown.storage == own.storage)
    }

    async fn keep_partitions(
        &self,
        name: &TableName,
        table: &Table,
        wanted: BTreeMap<Vec<String>, (String, BTreeSet<u32>)>,
        own: &mut TableReport,
    ) -> Result<()> {
        let (services, dry_run) = (&self.crawler.services, self.crawler.options.dry_run);
        let catalog = services.catalog_for(&self.folder);
        let keeper = Partitions { store: &*services.store, catalog, name, table, dry_run };
        let (places, shapes): (Vec<Place>, Vec<_>) =
            wanted.into_iter().map(|(values, (location, shapes))| ((values, location), shapes)).unzip();
        own.partitions = places.len() as u64;
        for (places, shapes) in places.chunks(PARTITIONS_AT_ONCE).zip(shapes.chunks(PARTITIONS_AT_ONCE)) {
            let mut present = if own.is_new { Default::default() } else { keeper.get(places.iter()).await? };
            let new: Vec<_> = places.iter().filter(|(values, _)| !present.contains_key(values)).collect();
            let raced = keeper.add(&new, own).await?;
            present.extend(keeper.get(raced.iter()).await?);
            // Engines read null for a struct's field that a partition does not list.
            let narrow = places.iter().zip(shapes).filter_map(|((values, location), shapes)| {
                let partition = present
                    .get(values)
                    .filter(|partition| folder_of(&partition.storage.location) == folder_of(location))?;
                (!self.covers(partition, table, shapes)).then(|| (values.clone(), partition.storage.location.clone()))
            });
            self.widen(name, &narrow.collect::<Vec<_>>(), own).await?;
            if !self.is_complete {
                keeper
                    .settle(
                        new.into_iter()
                            .filter(|place| !raced.contains(place))
                            .map(|place| (place.clone(), true))
                            .collect(),
                        own,
                    )
                    .await?;
            }
        }
        if self.is_complete && !own.is_new {
            let is_filled = |folder: &Location| !crate::objects::under(self.group.objects, folder.key()).is_empty();
            let within = if self.folder.relative_to(&self.job.root).is_some() { &self.folder } else { &self.job.root };
            keeper.drop_emptied(catalog.all_partitions(name).await?, within, is_filled, own).await?;
        }
        Ok(())
    }

    /// A partition has no conditional write, so it takes the table as that is read under a lease.
    async fn widen(&self, name: &TableName, narrow: &[Place], own: &mut TableReport) -> Result<()> {
        own.partitions_updated += narrow.len() as u64;
        if narrow.is_empty() || self.crawler.options.dry_run {
            return Ok(());
        }
        let (services, catalog) = (&self.crawler.services, self.crawler.services.catalog_for(&self.folder));
        let lease =
            self.crawler.state_folder(self.job)?.join(&format!("lease-{}.json", digest(name.to_string().as_bytes())));
        let update = async {
            let dropped = || Error::new(Kind::Conflict, format!("the table {name} was dropped during the run"));
            mirror::update(catalog, name, &catalog.table(name).await?.ok_or_else(dropped)?.value, narrow)
                .await
                .map(drop)
        };
        Lease::hold(services, &lease, update).await
    }
}

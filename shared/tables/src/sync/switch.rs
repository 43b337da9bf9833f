//! Writes the manifests, and takes each engine's table to a new version.
use std::collections::{HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, future, stream};
use lakereflex_core::catalog::Table;
use lakereflex_core::catalog::register::mirror::{self, Place};
use lakereflex_core::store::Condition;
use lakereflex_core::{Error, Location, Result, digest};

use super::entries::{Engine, Entry};
use super::index::Listed;
use super::layout::Layout;
use super::manifests::{Manifests, SYMLINK_NAME};
use super::plan::{Plan, Scope};
use super::run::Run;
use crate::{Head, Values, catalog_values};

pub const WRITES_AT_ONCE: usize = 64;

/// The size of each file in a folder of manifests. A run that is not full needs none.
async fn sizes(run: &Run<'_>, scope: &Scope, folder: &Location) -> Result<HashMap<Location, u64>> {
    match scope {
        Scope::Full => run.store().list(folder).map_ok(|file| (file.location, file.size)).try_collect().await,
        Scope::Touched { .. } => Ok(HashMap::new()),
    }
}

async fn count<F: Future<Output = Result<bool>>>(requests: impl Iterator<Item = F>) -> Result<u64> {
    stream::iter(requests)
        .buffer_unordered(WRITES_AT_ONCE)
        .try_fold(0, |sum, is_done| future::ok(sum + u64::from(is_done)))
        .await
}

/// Each is named after its content, so no query sees it before its partition points at it.
pub async fn write_spectrum_manifests(run: &Run<'_>, plan: &mut Plan) -> Result<u64> {
    let (manifests, folder) = (Manifests::new(&run.job.location, &run.folders), &run.folders.spectrum);
    let present = sizes(run, &plan.scope, folder).await?;
    let write = async |partition: &mut Listed| {
        let body = manifests.spectrum(&partition.files)?;
        let at = folder.join(partition.spectrum.insert(format!("{}.json", digest(&body))));
        if present.get(&at) == Some(&(body.len() as u64)) {
            return Ok(false);
        }
        run.store().put(&at, body, Condition::Always).await.map(|_| true)
    };
    count(plan.partitions.iter_mut().map(write)).await
}

pub struct Switch<'a> {
    pub run: &'a Run<'a>,
    pub head: &'a Head,
    pub layout: &'a Layout,
    pub plan: &'a Plan,
}

/// What the catalog's partitions need.
#[derive(Default)]
struct Moves {
    updated: Vec<Place>,
    created: Vec<Place>,
    dropped: Vec<Vec<String>>,
}

impl Switch<'_> {
    /// Gives the number of manifests that it wrote.
    pub async fn table(&self, entry: &mut Entry<'_>) -> Result<u64> {
        let (run, engine, name) = (self.run, entry.engine, entry.name.clone());
        let location = match (engine, self.plan.partitions.first()) {
            (Engine::Native, _) => return entry.keep_native(self.head, self.layout).await.map(|()| 0),
            (_, Some(only)) if self.layout.keys.is_empty() => self.location(engine, only),
            (Engine::Spectrum, _) => run.folders.spectrum.clone(),
            (Engine::Athena, _) => run.folders.symlinks.clone(),
        };
        let definition = entry.definition(self.layout, &location);
        let (outdated, strays) =
            if engine == Engine::Athena { self.compare_symlinks().await? } else { Default::default() };
        let moves = self.begin(entry, &definition).await?;

        // A partition has its columns before its files, and its manifest for as long as it exists.
        let mut created = mirror::update(run.catalog(), &name, &definition, &moves.updated).await?;
        created.extend(&moves.created);
        let manifests = Manifests::new(&run.job.location, &run.folders);
        let write = async |partition: &Listed| {
            let body = manifests.symlinks(&partition.files);
            run.store().put(&self.symlink(&partition.values), body, Condition::Always).await.map(|_| true)
        };
        let written = count(outdated.into_iter().map(write)).await?;
        mirror::create(run.catalog(), &name, &definition, &created).await?;
        run.catalog().delete_partitions(&name, &moves.dropped).await?;
        count(strays.iter().map(async |stray| run.store().delete(stray).await.map(|()| true))).await?;
        entry.finish(&definition, self.head).await.map(|()| written)
    }

    fn symlink(&self, values: &Values) -> Location {
        self.run.folders.symlinks.join(&(self.layout.folder(values) + SYMLINK_NAME))
    }

    fn location(&self, engine: Engine, partition: &Listed) -> Location {
        match &partition.spectrum {
            Some(name) if engine == Engine::Spectrum => self.run.folders.spectrum.join(name),
            _ => self.run.folders.symlinks.join(&self.layout.folder(&partition.values)),
        }
    }

    /// The partitions whose symlink manifests must be written, and the manifests that must go.
    async fn compare_symlinks(&self) -> Result<(Vec<&Listed>, Vec<Location>)> {
        let (run, partitions) = (self.run, &self.plan.partitions);
        if let Scope::Touched { emptied, .. } = &self.plan.scope {
            return Ok((partitions.iter().collect(), emptied.iter().map(|values| self.symlink(values)).collect()));
        }
        let manifests = Manifests::new(&run.job.location, &run.folders);
        let mut present = sizes(run, &self.plan.scope, &run.folders.symlinks).await?;
        let compare = |partition| {
            let (manifests, partition): (_, &Listed) = (&manifests, partition);
            let found = present.remove_entry(&self.symlink(&partition.values));
            async move {
                let Some((at, size)) = found else { return Ok(Some(partition)) };
                let body = manifests.symlinks(&partition.files);
                let is_same =
                    size == body.len() as u64 && run.store().get(&at).await?.is_some_and(|(old, _)| old == body);
                Ok::<_, Error>((!is_same).then_some(partition))
            }
        };
        let outdated = stream::iter(partitions)
            .map(compare)
            .buffered(WRITES_AT_ONCE)
            .try_filter_map(future::ok)
            .try_collect()
            .await?;
        Ok((outdated, present.into_keys().filter(|stray| stray.name() == SYMLINK_NAME).collect()))
    }

    /// Brings the table's definition up and shows the switch, where that is more than one step.
    async fn begin(&self, entry: &mut Entry<'_>, definition: &Table) -> Result<Moves> {
        let (catalog, is_full) = (self.run.catalog(), matches!(self.plan.scope, Scope::Full));
        let has_partitions = entry.table().is_some_and(|table| !table.partition_keys.is_empty());
        let present = if is_full && has_partitions { catalog.all_partitions(&entry.name).await? } else { Vec::new() };
        let mut present: HashSet<_> = present.into_iter().map(|partition| partition.values).collect();
        let shows_switch = is_full && !entry.has(definition) || self.plan.size() > 1 && !entry.shows(&self.head.mark);
        // Glue cannot drop partitions once the table has another number of keys.
        if entry.has_other_keys(definition) && !present.is_empty() {
            entry.begin(None, self.head).await?;
            catalog.delete_partitions(&entry.name, &present.drain().collect::<Vec<_>>()).await?;
        }
        let mut moves = Moves::default();
        if self.layout.keys.is_empty() {
            return Ok(moves);
        }
        if shows_switch {
            entry.begin(Some(definition), self.head).await?;
        }
        for partition in &self.plan.partitions {
            let place = (catalog_values(&partition.values), self.location(entry.engine, partition).to_string());
            let exists = match &self.plan.scope {
                Scope::Full => present.remove(&place.0),
                Scope::Touched { published, .. } => match published.get(&partition.values) {
                    Some(columns) if entry.engine == Engine::Athena && *columns == partition.columns => continue,
                    columns => columns.is_some(),
                },
            };
            if exists { moves.updated.push(place) } else { moves.created.push(place) }
        }
        moves.dropped = match &self.plan.scope {
            Scope::Full => present.into_iter().collect(),
            Scope::Touched { emptied, .. } => emptied.iter().map(catalog_values).collect(),
        };
        Ok(moves)
    }
}

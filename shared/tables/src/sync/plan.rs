//! Which partitions a run publishes, and with which files.
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use lakereflex_core::store::Version;
use lakereflex_core::{Location, Result};

use super::index::{Counts, Index, Listed, SHARDS_AT_ONCE, shard_of};
use super::layout::Layout;
use super::run::Run;
use crate::table::Changes;
use crate::{DataFile, Partitions, Values};

pub struct Plan {
    /// In the order of their values.
    pub partitions: Vec<Listed>,
    pub scope: Scope,
    /// Partitions that share a shard with those of the plan.
    neighbours: Vec<Listed>,
    /// The shards to write, as they were read.
    read: BTreeMap<usize, Version>,
    shards: Vec<Counts>,
}

pub enum Scope {
    /// The plan has every partition, and nothing is known of what is published.
    Full,
    Touched {
        /// Those that were published, each with the number of columns that it has in the catalog.
        published: HashMap<Values, usize>,
        emptied: Vec<Values>,
    },
}

fn listed(mut partitions: Partitions, layout: &Layout) -> Result<Vec<Listed>> {
    // A table with no partitions keeps its manifest when it has no files.
    if layout.keys.is_empty() {
        partitions.entry(Vec::new()).or_default();
    }
    let one = |(values, files): (_, Vec<DataFile>)| {
        layout.check_values(&values)?;
        let groups = files.iter().flat_map(DataFile::delete_groups).map(|group| (Arc::as_ptr(group), group));
        let deletes: BTreeSet<_> =
            HashMap::<_, _>::from_iter(groups).into_values().flat_map(|group| &group.files).collect();
        let deletes = deletes.into_iter().cloned().collect();
        Ok(Listed { values, files, deletes, spectrum: None, columns: layout.columns.len() })
    };
    partitions.into_iter().map(one).collect()
}

impl Plan {
    /// `None` means that the index and the log do not agree.
    pub async fn touched(
        index: &Index<'_>,
        shards: &[Counts],
        changes: Changes,
        layout: &Layout,
    ) -> Result<Option<Self>> {
        let mut touched = changes.touched();
        // The catalog's entry for such a table names its manifest, so the plan always has it.
        touched.extend(layout.keys.is_empty().then(Vec::new));
        let numbers: BTreeSet<_> = touched.iter().map(|values| shard_of(values, shards.len())).collect();
        let (mut before, mut published, mut neighbours, mut read) =
            (Partitions::new(), HashMap::new(), Vec::new(), BTreeMap::new());
        let mut deletes = Vec::new();
        let mut reads = stream::iter(&numbers)
            .map(|number| index.read(*number))
            .buffered(SHARDS_AT_ONCE)
            .zip(stream::iter(&numbers));
        while let Some((shard, number)) = reads.next().await {
            let Some(shard) = shard? else { return Ok(None) };
            read.insert(*number, shard.version);
            for partition in shard.value.partitions {
                if touched.contains(&partition.values) {
                    published.insert(partition.values.clone(), partition.columns);
                    deletes.extend(partition.deletes);
                    before.insert(partition.values, partition.files);
                } else {
                    neighbours.push(partition);
                }
            }
        }
        let Some(after) = changes.apply(before, deletes)? else { return Ok(None) };
        let is_emptied =
            |values: &Values| !values.is_empty() && published.contains_key(values) && !after.contains_key(values);
        let emptied = touched.into_iter().filter(is_emptied).collect();
        let scope = Scope::Touched { published, emptied };
        Ok(Some(Self { partitions: listed(after, layout)?, scope, neighbours, read, shards: shards.to_vec() }))
    }

    pub async fn full(index: &Index<'_>, files: Partitions, layout: &Layout) -> Result<Self> {
        let partitions = listed(files, layout)?;
        let shards = vec![Counts::default(); Counts::of(&partitions).shards_wanted()];
        Ok(Self { partitions, scope: Scope::Full, neighbours: Vec::new(), read: index.versions().await?, shards })
    }

    /// Takes over how earlier runs served the same files, which saves reading their footers again.
    /// A copy whose size has changed is deleted, so that it is made again.
    pub async fn recall(&mut self, run: &Run<'_>, layout: &Layout) -> Result<()> {
        let (index, copies) = (run.index(), &run.folders.copies);
        let name = |copy: &Location| copy.relative_to(copies).unwrap_or_default().to_owned();
        let present: HashMap<_, _> =
            run.store().list(copies).map_ok(|copy| (name(&copy.location), copy.size)).try_collect().await?;
        if present.is_empty() && !layout.needs_footers {
            return Ok(());
        }
        let mut shards = stream::iter(self.read.keys()).map(|number| index.read(*number)).buffered(SHARDS_AT_ONCE);
        while let Some(shard) = shards.try_next().await? {
            for old in shard
                .into_iter()
                .filter(|shard| shard.value.layout == layout.digest)
                .flat_map(|shard| shard.value.partitions)
            {
                let Ok(found) = self.partitions.binary_search_by(|partition| partition.values.cmp(&old.values)) else {
                    continue;
                };
                let files = &mut self.partitions[found].files;
                for old in old.files {
                    match old.served.copy().map(|copy| (copy, present.get(&copy.name))) {
                        Some((_, None)) => continue,
                        Some((copy, Some(size))) if *size != copy.size => {
                            if !run.options.dry_run {
                                run.store().delete(&copies.join(&copy.name)).await?;
                            }
                            continue;
                        }
                        _ => {}
                    }
                    let same =
                        files.binary_search_by(|file| file.path.cmp(&old.path)).ok().map(|found| &mut files[found]);
                    if let Some(file) = same.filter(|file| file.is_same(&old)) {
                        file.served = old.served;
                    }
                }
            }
        }
        Ok(())
    }

    /// How many partitions switch.
    pub fn size(&self) -> usize {
        self.partitions.len() + if let Scope::Touched { emptied, .. } = &self.scope { emptied.len() } else { 0 }
    }

    fn by_shard(&self) -> BTreeMap<usize, Vec<&Listed>> {
        let mut shards: BTreeMap<_, _> = match self.scope {
            Scope::Full => (0..self.shards.len()).map(|number| (number, Vec::new())).collect(),
            Scope::Touched { .. } => self.read.keys().map(|number| (*number, Vec::new())).collect(),
        };
        for partition in self.partitions.iter().chain(&self.neighbours) {
            shards.entry(shard_of(&partition.values, self.shards.len())).or_default().push(partition);
        }
        shards
    }

    /// Of every shard, once the plan is saved.
    pub fn counts(&self) -> Vec<Counts> {
        let mut counts = self.shards.clone();
        self.by_shard().into_iter().for_each(|(number, partitions)| counts[number] = Counts::of(partitions));
        counts
    }

    pub async fn save(&self, index: &Index<'_>, layout: &Layout) -> Result<()> {
        index.write(&layout.digest, self.by_shard(), &self.read).await
    }
}

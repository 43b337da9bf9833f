//! What the snapshots after a known one did. Manifests never change, so only those that came or went are read.
use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use lakereflex_core::{Kind, Result};

use super::live::Live;
use super::manifests::{self, Entry, Manifest};
use super::partitions::Place;
use super::{DeleteFile, Table};
use crate::head::Mark;
use crate::schema::Field;
use crate::{Partitions, Values};

#[derive(Default)]
pub struct Changes {
    keys: Vec<Field>,
    added: HashSet<(Entry, Place)>,
    removed: HashSet<(Entry, Place)>,
    /// Delete files of unchanged manifests that may apply to the added data files.
    standing: Vec<Arc<DeleteFile>>,
    pub touched: BTreeSet<Values>,
}

fn not_among(manifests: &[Manifest], others: &[Manifest]) -> Vec<Manifest> {
    let others: HashSet<_> = others.iter().map(|manifest| &manifest.at).collect();
    manifests.iter().filter(|manifest| !others.contains(&manifest.at)).cloned().collect()
}

impl Table {
    /// Whether this is the same table with the same columns and keys, and no rollback or expiry lies in between.
    pub fn follows(&self, known: &Mark) -> bool {
        let (Mark::Iceberg(known), Mark::Iceberg(ours)) = (known, &self.head.mark) else { return false };
        let leads_here = |earlier| ours.snapshot.is_some_and(|later| self.version.metadata.leads_to(earlier, later));
        known.id == ours.id && known.shape == ours.shape && known.snapshot.is_none_or(leads_here)
    }

    /// From a mark that this table follows. `None` means that it must be read whole.
    pub async fn since(&self, known: &Mark) -> Result<Option<Changes>> {
        let mut changes = Changes { keys: self.head.schema.partition_keys.clone(), ..Changes::default() };
        if known.version() == self.head.version() {
            return Ok(Some(changes));
        }
        let (store, version) = (&*self.store, &self.version);
        let read_earlier = async {
            let snapshot = version.metadata.snapshot(known.version());
            let earlier = manifests::list(store, &version.paths, &version.metadata, snapshot).await?;
            let note = |entry, place| Ok(_ = changes.removed.insert((entry, place)));
            manifests::read(store, version, not_among(&earlier, &self.manifests), note).await.map(|()| earlier)
        };
        let earlier = match read_earlier.await {
            // An expiry may be under way.
            Err(error) if error.kind() == Kind::BadData => return Ok(None),
            read => read?,
        };
        let (new, mut has_twice) = (not_among(&self.manifests, &earlier), false);
        manifests::read(store, version, new.clone(), |entry, place| {
            // Merged and rewritten manifests list the same entries again.
            let entry = (entry, place);
            has_twice |= !changes.removed.remove(&entry) && !changes.added.insert(entry);
            Ok(())
        })
        .await?;

        // Only a compaction that keeps its inputs' sequence number adds files which earlier deletes apply to.
        let sequence =
            |(entry, _): &(Entry, Place)| if let Entry::Data(data) = entry { Some(data.sequence) } else { None };
        let oldest = changes.added.iter().filter_map(sequence).min().unwrap_or(i64::MAX);
        let mut standing = self.manifests.clone();
        standing.retain(|manifest| manifest.is_of_deletes && manifest.sequence >= oldest);
        manifests::read(store, version, standing, |entry, _| {
            changes.standing.extend(if let Entry::Delete(file) = entry { Some(file) } else { None });
            Ok(())
        })
        .await?;

        // A delete file whose spec lacks a key may reach into every partition.
        let touched = changes.added.iter().chain(&changes.removed).map(|(_, place)| place.values(&changes.keys));
        Ok(touched.collect::<Option<_>>().filter(|_| !has_twice).map(|touched| Changes { touched, ..changes }))
    }
}

impl Changes {
    /// `None` means that a file which was removed, or deleted from, is not in the partition that was given for it.
    pub fn apply(self, before: Partitions, deletes: Vec<Arc<DeleteFile>>) -> Result<Option<Partitions>> {
        let mut live = Live::default();
        (live.partitions, live.deletes) = (before, deletes.into_iter().chain(self.standing).collect());
        let mut removed = HashSet::new();
        for (entry, _) in &self.removed {
            match entry {
                Entry::Data(data) => _ = removed.insert(data.path.as_str()),
                Entry::Delete(file) => _ = live.deletes.remove(file),
            }
        }
        live.partitions.values_mut().for_each(|files| files.retain(|file| !removed.remove(&*file.path)));
        let target =
            |(entry, _): &(Entry, Place)| if let Entry::Delete(file) = entry { file.only_from.clone() } else { None };
        let mut targets: HashSet<_> = self.added.iter().filter_map(target).collect();
        self.added.into_iter().try_for_each(|(entry, place)| live.add(entry, place, &self.keys))?;
        live.partitions.values().flatten().for_each(|file| _ = targets.remove(&*file.path));
        (removed.is_empty() && targets.is_empty()).then(|| live.into_partitions()).transpose()
    }
}

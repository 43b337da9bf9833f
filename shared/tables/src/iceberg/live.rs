//! Groups data files into the catalog's partitions, each with the delete files that may apply to it.
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use lakereflex_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::delete_files::{DeleteFile, DeleteGroup};
use super::manifests::{Data, Entry};
use super::partitions::Place;
use crate::files::Served;
use crate::schema::Field;
use crate::{DataFile, Partitions};

/// What Iceberg knows of a data file beyond its path and size.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listing {
    pub sequence: i64,
    pub place: Arc<Place>,
    /// Each has a delete file that may apply. The index holds those once for each partition, and here their digest.
    #[serde(skip)]
    pub deletes: Vec<Arc<DeleteGroup>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletes_digest: Option<String>,
}

/// Which data files a delete file is for.
#[derive(PartialEq, Eq, Hash)]
enum Target<'a> {
    File(&'a str),
    Partition(&'a str),
    All,
}

fn targets<'a>(path: &'a str, listing: &'a Listing) -> [Target<'a>; 3] {
    [Target::File(path), Target::Partition(&listing.place.scope), Target::All]
}

#[derive(Default)]
pub struct Live {
    pub partitions: Partitions,
    pub deletes: HashSet<Arc<DeleteFile>>,
    /// So that the files of a partition share one.
    places: HashSet<Arc<Place>>,
}

impl Live {
    pub fn add(&mut self, entry: Entry, place: Place, keys: &[Field]) -> Result<()> {
        let Data { path, size, sequence } = match entry {
            Entry::Data(data) => data,
            Entry::Delete(file) => {
                self.deletes.insert(file);
                return Ok(());
            }
        };
        let values =
            place.values(keys).ok_or_else(|| Error::bad_data(format!("{path} is in a manifest of deletes")))?;
        let place = self.places.get(&place).cloned().unwrap_or_else(|| Arc::new(place));
        self.places.insert(place.clone());
        let iceberg = Some(Listing { sequence, place, deletes: Vec::new(), deletes_digest: None }.into());
        let file = DataFile { path: path.into(), uri: None, size, deletes: None, iceberg, served: Served::Undecided };
        self.partitions.entry(values).or_default().push(file);
        Ok(())
    }

    /// A file whose delete files have changed is to be decided on again.
    pub fn into_partitions(mut self) -> Result<Partitions> {
        let (mut numbers, mut groups) = (HashMap::new(), Vec::new());
        for delete in &self.deletes {
            let in_scope = delete.scope.as_deref().map_or(Target::All, Target::Partition);
            let number =
                *numbers.entry(delete.only_from.as_deref().map_or(in_scope, Target::File)).or_insert_with(|| {
                    groups.push((Vec::new(), i64::MAX));
                    groups.len() - 1
                });
            groups[number].0.push(delete.clone());
        }
        let groups_of = |path: &str, listing: &Listing| -> Vec<usize> {
            targets(path, listing).iter().filter_map(|target| numbers.get(target)).copied().collect()
        };
        for file in self.partitions.values().flatten() {
            let Some(listing) = &file.iceberg else { continue };
            for number in groups_of(&file.path, listing) {
                groups[number].1 = groups[number].1.min(listing.sequence);
            }
        }
        let groups = groups.into_iter().map(|(files, oldest)| DeleteGroup::new(files, oldest).map(Arc::new));
        let groups = groups.collect::<Result<Vec<_>>>()?;
        self.partitions.retain(|_, files| !files.is_empty());
        for files in self.partitions.values_mut() {
            files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
            if let Some(pair) = files.windows(2).find(|pair| pair[0].path == pair[1].path) {
                return Err(Error::bad_data(format!("its manifests list the file {} twice", pair[0].path)));
            }
            for DataFile { path, iceberg, served, .. } in files {
                let Some(listing) = iceberg else { continue };
                let near = groups_of(path, listing).into_iter().map(|number| &groups[number]);
                let applying = near.filter_map(|group| Some((group.clone(), group.digest_for(listing.sequence)?)));
                let (deletes, digests): (Vec<_>, String) = applying.unzip();
                let deletes_digest = (!deletes.is_empty()).then_some(digests);
                if deletes_digest != listing.deletes_digest {
                    *served = Served::Undecided;
                }
                (listing.deletes, listing.deletes_digest) = (deletes, deletes_digest);
            }
        }
        Ok(self.partitions)
    }
}

//! Groups data files into the catalog's partitions, each with the delete files that may apply to it.
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use lakereflex_core::{Error, Result, digest};
use serde::{Deserialize, Serialize};

use super::deletes::{DeleteFile, Deleting};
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
    /// The index holds them once for each partition, and here only their digest.
    #[serde(skip)]
    pub deletes: Vec<Arc<DeleteFile>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletes_digest: Option<String>,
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
        let file = DataFile { path: path.into(), size, deletes: None, iceberg, served: Served::Undecided };
        self.partitions.entry(values).or_default().push(file);
        Ok(())
    }

    /// A file whose delete files have changed is to be decided on again.
    pub fn into_partitions(mut self) -> Result<Partitions> {
        let (mut by_file, mut by_scope) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for delete in &self.deletes {
            match &delete.only_from {
                Some(path) => by_file.entry(path.as_str()).or_default().push(delete),
                None => by_scope.entry(delete.scope.as_deref()).or_default().push(delete),
            }
        }
        self.partitions.retain(|_, files| !files.is_empty());
        for files in self.partitions.values_mut() {
            files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
            if let Some(pair) = files.windows(2).find(|pair| pair[0].path == pair[1].path) {
                return Err(Error::bad_data(format!("its manifests list the file {} twice", pair[0].path)));
            }
            for DataFile { path, iceberg, served, .. } in files {
                let Some(listing) = iceberg else { continue };
                let near = [by_file.get(&**path), by_scope.get(&Some(&*listing.place.scope)), by_scope.get(&None)];
                let near = near.into_iter().flatten().flatten().copied();
                let mut deletes: Vec<_> = near.filter(|delete| applies(delete, listing.sequence)).cloned().collect();
                deletes.sort_unstable();
                let content = (!deletes.is_empty()).then(|| serde_json::to_vec(&deletes));
                let deletes_digest = content.transpose().map_err(Error::other)?.as_deref().map(digest);
                if deletes_digest != listing.deletes_digest {
                    *served = Served::Undecided;
                }
                (listing.deletes, listing.deletes_digest) = (deletes, deletes_digest);
            }
        }
        Ok(self.partitions)
    }
}

/// An equality delete spares the rows of its own commit, which is how an upsert is written.
fn applies(delete: &DeleteFile, sequence: i64) -> bool {
    if matches!(delete.deleting, Deleting::Equal(_)) { sequence < delete.sequence } else { sequence <= delete.sequence }
}

use std::hash::{Hash, Hasher};

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use lakereflex_core::{Error, Result};

use super::actions::Action;
use crate::{DataFile, Partitions, Values};

/// A file, told from others by its path and deletion vector.
struct Member {
    file: DataFile,
    partition: usize,
}

impl PartialEq for Member {
    fn eq(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|member| member.file.deletes.as_deref().map(|vector| vector.id()));
        self.file.path == other.file.path && ours == theirs
    }
}

impl Eq for Member {}

impl Hash for Member {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.file.path.hash(state);
    }
}

/// The files that the actions so far have left.
#[derive(Default)]
pub struct Live {
    files: IndexSet<Member, RandomState>,
    partitions: IndexSet<Values, RandomState>,
}

impl Live {
    /// Gives `false` for the remove of a file that is not here.
    pub fn apply(&mut self, action: Action) -> bool {
        match action {
            Action::Add(file, values) => {
                self.files.replace(Member { file, partition: self.partitions.insert_full(values).0 });
                true
            }
            Action::Remove(file, _) => self.files.swap_remove(&Member { file, partition: 0 }),
        }
    }

    /// Only the values of live files are parsed, since older ones may be of other partition columns.
    pub fn into_partitions(self, parse: impl Fn(Values) -> Result<Values>) -> Result<Partitions> {
        let mut counts = vec![0; self.partitions.len()];
        self.files.iter().for_each(|member| counts[member.partition] += 1);
        let mut groups: Vec<_> = counts.into_iter().map(Vec::with_capacity).collect();
        self.files.into_iter().for_each(|member| groups[member.partition].push(member.file));
        let mut partitions = Partitions::new();
        for (values, files) in self.partitions.into_iter().zip(groups).filter(|(_, files)| !files.is_empty()) {
            match partitions.entry(parse(values)?).or_default() {
                first if first.is_empty() => *first = files,
                spelled_otherwise => spelled_otherwise.extend(files),
            }
        }
        for files in partitions.values_mut() {
            files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
            if let Some(pair) = files.windows(2).find(|pair| pair[0].path == pair[1].path) {
                return Err(Error::bad_data(format!(
                    "its log has the file {} twice, with two deletion vectors",
                    pair[0].path
                )));
            }
        }
        Ok(partitions)
    }
}

//! Replaces every file and the schema in one commit.
use std::collections::HashMap;

use lakereflex_core::Result;
use lakereflex_core::config::Compaction;

use super::actions::Commit;
use super::settings::{Definition, epoch_of};
use super::writable::{Writing, check_writable};
use super::{ATTEMPTS, Log};
use crate::delta::Table;
use crate::rewrite::{Edit, Rewriter, Swap};

impl Log<'_> {
    /// The newest version, once it has all of these columns. `None` if it is of a later epoch.
    pub async fn open_with(&mut self, columns: &Definition<'_>, settings: &Compaction) -> Result<Option<Table>> {
        for _ in 0..ATTEMPTS {
            let table = self.open().await?;
            if epoch_of(&table.head) > columns.epoch {
                return Ok(None);
            }
            check_writable(&table.head, Writing::Replaces).map_err(|error| table.head.named(error))?;
            if columns.changes(Some(&table.head), &*self.services.clock)?.is_empty() {
                return Ok(Some(table));
            }
            self.commit(columns, Vec::new(), settings).await?;
        }
        Err(self.contested())
    }

    /// Does nothing if the log has `after`'s epoch already. Files that come meanwhile are rewritten too.
    pub async fn retype(
        &mut self,
        (before, after): (&Definition<'_>, &Definition<'_>),
        (edit, purpose): (&Edit, &str),
        settings: &Compaction,
    ) -> Result<()> {
        let mut made = HashMap::<_, Swap>::new();
        for attempt in 0..ATTEMPTS {
            let Some(table) = self.open_with(before, settings).await? else { return Ok(()) };
            let (mut files, mut swaps) = (table.files_as_logged().await?, Vec::new());
            for files in files.values_mut() {
                files.retain(|file| {
                    let known = made.remove(&file.path).filter(|swap| swap.removed[0].is_same(file));
                    known.map(|swap| swaps.push(swap)).is_none()
                });
            }
            swaps.extend(Rewriter::new(self.services, &table.head, settings)?.edited(files, edit, purpose).await?);
            let mut commit = Commit::new(true, after.keys.clone(), &*self.services.clock);
            commit.extend(vec![after.retyped_from(before, &table.head)?]);
            swaps.iter().for_each(|swap| commit.swap(swap));
            if self.try_commit(commit, attempt).await? {
                return Ok(());
            }
            made = swaps.into_iter().map(|swap| (swap.removed[0].path.clone(), swap)).collect();
        }
        Err(self.contested())
    }
}

//! Takes rows out for good: from the table, from the files of its earlier versions, and from its log's statistics.
use std::collections::{BTreeSet, HashSet};

use futures::{StreamExt, TryStreamExt, future, stream};
use lakereflex_core::config::Compaction;
use lakereflex_core::store::{Condition, Entry};
use lakereflex_core::{Error, Result};
use serde_json::Value;

use super::writable::Writing;
use super::{ATTEMPTS, COMMITS_AT_ONCE, Log};
use crate::delta::{log, paths};
use crate::rewrite::{Picker, Rewriter, is_rewritten, values_in_path};
use crate::{DataFile, Partitions, Values};

impl Log<'_> {
    /// Looks only in these partitions, and there in the files that by their paths `may_hold` such rows.
    pub async fn remove_rows(
        &mut self,
        picker: &Picker,
        partitions: &BTreeSet<Values>,
        may_hold: &dyn Fn(&str) -> bool,
        settings: &Compaction,
    ) -> Result<()> {
        for _ in 0..ATTEMPTS {
            let table = self.open().await?;
            let mut files = table.files().await?;
            files.retain(|values, _| partitions.contains(values));
            files.values_mut().for_each(|files| files.retain(|file| may_hold(&file.path)));
            let mut swaps = Rewriter::new(self.services, &table.head, settings)?.without(files, picker).await?;
            let planned = swaps.len();
            self.commit_swaps(&mut swaps, &table.head, Writing::Replaces).await?;
            if swaps.len() == planned {
                return Ok(());
            }
        }
        Err(self.contested())
    }

    /// The data files that the newest version does not have: those that were removed or are `given_up`, and our own
    /// rewritten ones that no commit lists. One of those may yet be committed, unless a row of it has been removed.
    pub async fn unused_files(&mut self, given_up: &dyn Fn(&str) -> bool) -> Result<(Partitions, Partitions)> {
        let (table, unused) = self.open_with_unused().await?;
        let (removed, mut past, mut unlisted) = (table.removal_times().await?, Partitions::new(), Partitions::new());
        for (path, file) in unused {
            let kind = match removed.contains_key(&path) || given_up(&path) {
                true => &mut past,
                false if is_rewritten(&path) => &mut unlisted,
                false => continue,
            };
            kind.entry(values_in_path(&path)).or_default().push(DataFile::new(&path, file.size));
        }
        Ok((past, unlisted))
    }

    /// Deletes unused files, after the statistics of those and of any others that are gone and `may_have_held` such
    /// rows. Commits before `first_version` are known to have none of them.
    pub async fn purge(
        &mut self,
        doomed: Vec<DataFile>,
        may_have_held: &dyn Fn(&str) -> bool,
        first_version: u64,
    ) -> Result<u64> {
        let (store, table) = (&*self.services.store, self.open().await?);
        let live: HashSet<_> = table.files().await?.into_values().flatten().map(|file| file.path).collect();
        let doomed: HashSet<_> = doomed.into_iter().map(|file| file.path).collect();
        let is_told = |path: &str| !live.contains(path) && (doomed.contains(path) || may_have_held(path));
        let mut logged = log::list(store, &self.root, &log::padded(first_version)).await?;
        logged.retain(|file| log::version_of(file).is_some_and(|version| version <= table.head.version()));
        let commits = logged.iter().filter(|file| log::commit_version(&file.location).is_some());
        let scrub = async |commit| {
            Ok::<_, Error>(self.scrub(commit, &is_told).await?.then(|| log::version_of(commit)).flatten())
        };
        let scrubbed = stream::iter(commits.clone()).map(scrub).buffered(COMMITS_AT_ONCE).try_filter_map(future::ok);
        let first_told = scrubbed.try_collect::<Vec<_>>().await?.first().copied();
        // A file that was added before the log's present start shows only in checkpoints.
        let has_all = commits.filter_map(log::version_of).next() == Some(first_version);
        let first_told = if has_all { first_told } else { Some(first_version) };
        let is_old_checkpoint = |file: &&Entry| {
            file.location.name().contains(".checkpoint.") && first_told.is_some() && log::version_of(file) >= first_told
        };
        let mut old: Vec<_> = logged.iter().filter(is_old_checkpoint).collect();
        if !old.is_empty() {
            let newest = self.checkpoint().await?;
            old.retain(|file| log::version_of(file) < Some(newest));
        }
        let files = doomed.iter().map(|path| self.root.join(path));
        let all = old.into_iter().map(|file| file.location.clone()).chain(files);
        let deletes = stream::iter(all).map(async |file| store.delete(&file).await).buffered(COMMITS_AT_ONCE);
        deletes.try_collect::<()>().await.map(|()| doomed.len() as u64)
    }

    /// Says whether a commit adds such a file. Statistics are optional, so it means the same without them.
    async fn scrub(&self, commit: &Entry, is_told: &impl Fn(&str) -> bool) -> Result<bool> {
        let store = &self.services.store;
        let Some((body, _)) = store.get(&commit.location).await? else { return Ok(false) };
        let (mut scrubbed, mut has_any) = (Vec::new(), false);
        for line in body.split_inclusive(|byte| *byte == b'\n') {
            let mut action: Value = serde_json::from_slice(line).unwrap_or_default();
            let path = action["add"]["path"].as_str().map(|path| paths::normal(&self.root, path)).transpose()?;
            let is_it = path.is_some_and(|path| is_told(&path));
            has_any |= is_it;
            match action.get_mut("add").filter(|_| is_it).and_then(|add| add.as_object_mut()?.remove("stats")) {
                Some(_) => scrubbed.extend(format!("{action}\n").bytes()),
                None => scrubbed.extend(line),
            }
        }
        if scrubbed != body {
            store
                .put(&commit.location, scrubbed.into(), Condition::Matches(commit.version.clone()))
                .await?
                .ok_or_else(|| self.contested())?;
        }
        Ok(has_any)
    }
}

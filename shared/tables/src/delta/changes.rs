//! What the commits after a known version did.
use std::collections::BTreeSet;
use std::sync::Arc;

use lakereflex_core::store::Store;
use lakereflex_core::{Result, blocking};

use super::actions::{self, Action};
use super::engine::{Engine, file_meta};
use super::live::Live;
use super::{Mark, head, log, values};
use crate::paths::allowed;
use crate::reader::Reader;
use crate::{DataFile, Head, Partitions, Values};

/// Actions are held in memory. Past this many bytes of commits, a whole read takes less.
const MAX_COMMIT_BYTES: u64 = 64 << 20;

#[derive(Default)]
pub struct Changes {
    actions: Vec<Action>,
    pub touched: BTreeSet<Values>,
}

/// The newest version, and the way there from `known`. `None` means that the table must be read whole: it was
/// made anew or partitioned otherwise, commits are gone, they do not say which partitions they change, or they
/// add a file elsewhere, which only a caller who opens the table can allow.
pub async fn since(store: &Arc<dyn Store>, known: &Head) -> Result<Option<(Head, Changes)>> {
    let crate::head::Mark::Delta(old) = known.mark.clone() else { return Ok(None) };
    let (root, from) = (&known.root, known.version());
    let listing = log::list(&**store, root, &log::padded(from)).await?;
    let newest = listing.iter().filter_map(log::version_of).max().unwrap_or(from);
    let commits = listing.iter().filter_map(|file| Some((log::commit_version(&file.location)?, file_meta(file).ok()?)));
    let commits: Vec<_> = commits.filter(|(version, _)| *version > from).collect();
    let is_same_log = old.anchor.is_some() && old.anchor == log::anchor(&listing, from);
    let bytes: u64 = commits.iter().map(|(_, file)| file.size).sum();
    if !is_same_log || commits.len() as u64 != newest - from || bytes > MAX_COMMIT_BYTES {
        return Ok(None);
    }
    let (engine, known) = (Engine::new(Reader::new(store), root.clone(), known.read_from.clone()), known.clone());
    if commits.iter().any(|(_, file)| engine.locate(&file.location).is_err()) {
        return Ok(None);
    }
    blocking(move || {
        let (mut read, keys) = (Vec::new(), &known.schema.partition_keys);
        let settings = actions::of_commits(&engine, &commits, keys, |action| read.push(action))?;
        let mark = Mark {
            version: newest,
            anchor: log::anchor(&listing, newest),
            metadata: settings.metadata.unwrap_or_else(|| old.metadata.clone()),
            protocol: settings.protocol.unwrap_or_else(|| old.protocol.clone()),
        };
        let head = mark.into_head(&known.root).map_err(|error| head::named(&known.root, newest, error))?;
        if head.mark.id() != old.id() || head.schema.partition_keys != *keys {
            return Ok(None);
        }
        let mut changes = Changes::default();
        let is_in_reach = |file: &DataFile| {
            allowed(&known.root, &file.path, &known.read_from).is_ok()
                && file.deletes.as_ref().is_none_or(|vector| vector.is_in_reach(&engine))
        };
        if read.iter().any(|action| matches!(action, Action::Add(file, _) if !is_in_reach(file))) {
            return Ok(None);
        }
        for mut action in read {
            let (Action::Add(_, spelled) | Action::Remove(_, Some(spelled))) = &mut action else { return Ok(None) };
            let Ok(parsed) = values::parse(keys, std::mem::take(spelled)) else { return Ok(None) };
            spelled.clone_from(&parsed);
            changes.touched.insert(parsed);
            changes.actions.push(action);
        }
        Ok(Some((Head { read_from: known.read_from.clone(), ..head }, changes)))
    })
    .await
}

impl Changes {
    /// Takes the files of the touched partitions to the newest version.
    /// `None` means that a removed file was not in the partition that the log gave for it.
    pub fn apply(self, before: Partitions) -> Result<Option<Partitions>> {
        let held = before
            .into_iter()
            .flat_map(|(values, files)| files.into_iter().map(move |file| Action::Add(file, values.clone())));
        let mut live = Live::default();
        held.chain(self.actions).all(|action| live.apply(action)).then(|| live.into_partitions(Ok)).transpose()
    }
}

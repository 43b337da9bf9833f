//! Takes replaced rows out of the places that their own files' deletion does not reach.
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use lakereflex_core::Result;
use lakereflex_tables::rewrite::{Picker, Rewriter, Tag, is_rewritten, values_in_path};

use crate::existing::Existing;
use crate::plain::Plan;
use crate::receipt::{Receipt, locate, prefix_of, source_id, split_prefix};
use crate::receipts::Receipts;

/// Rows that a table no longer has, and that are to stay nowhere.
pub struct Remains<'a> {
    /// Picks only rows that were taken out.
    pub removed: &'a Picker,
    /// Also picks any others that earlier versions may not keep.
    pub in_earlier_versions: &'a Picker,
    /// Whether a converted file's name shows that it may have had some.
    pub may_have_held: &'a dyn Fn(&Tag) -> bool,
    /// Whether it shows that the file has only those, and will never be committed.
    pub is_given_up: &'a dyn Fn(&Tag) -> bool,
    /// Of a Delta log, the first version that may have had some.
    pub first_version: u64,
}

impl Receipts<'_> {
    /// For receipts whose replaced files have been deleted, or committed away. Many share each rewrite.
    pub async fn purge(&self, receipts: &[&Receipt]) -> Result<()> {
        let mut by_table = BTreeMap::<_, (BTreeSet<_>, HashSet<_>)>::new();
        for file in receipts
            .iter()
            .filter(|receipt| receipt.output.logged.is_none())
            .flat_map(|receipt| receipt.replaced_data_files())
        {
            let (prefix, path) = split_prefix(file);
            let (partitions, tags) = by_table.entry(prefix).or_default();
            partitions.insert(values_in_path(path));
            tags.extend(Tag::of_file(path));
        }
        for (prefix, (partitions, tags)) in by_table {
            // A rewrite that takes the lease after this look finds the files gone.
            if Plan::has_had_any(&*self.services.store, &locate(self.table, prefix)).await?
                && let Some(table) = self.existing(prefix).await?
            {
                let is_replaced = move |tag: &Tag| tags.contains(tag);
                // A receipt that is done has had its rows taken out, unless a slow writer's file came afterwards.
                if receipts.iter().any(|receipt| receipt.claim.is_some())
                    || Box::pin(table.may_have_rows(&partitions, is_replaced.clone())).await?
                {
                    Box::pin(table.remove_rows(&partitions, &is_rewritten, &Picker::of_sources(is_replaced))).await?;
                }
            }
        }
        let forgotten: Vec<_> =
            receipts.iter().copied().filter(|receipt| receipt.output.is_forgotten && receipt.claim.is_some()).collect();
        if forgotten.is_empty() { Ok(()) } else { Box::pin(self.purge_forgotten(&forgotten)).await }
    }

    async fn purge_forgotten(&self, receipts: &[&Receipt]) -> Result<()> {
        let Some(root) = self.existing("").await? else { return Ok(()) };
        let generations: Arc<HashMap<_, _>> =
            Arc::new(receipts.iter().map(|receipt| (source_id(&receipt.source), receipt.generation)).collect());
        let is_earlier = move |Tag(id, generation): &Tag| generations.get(id).is_some_and(|last| generation < last);
        let picker = Picker::of_sources(is_earlier.clone());
        for table in root.children().await?.iter().chain([&root]) {
            let prefix = if table.root == root.root { String::new() } else { prefix_of(&table.root) };
            // For an event, the log is not read back past the generation that the table had.
            let first_version = |receipt: &&Receipt| {
                let logged = receipt
                    .superseded
                    .iter()
                    .filter_map(|earlier| earlier.output.logged.as_ref()?.first_versions.get(&prefix));
                if receipt.output.source_version.0.is_empty() { logged.min().copied() } else { Some(0) }
            };
            let Some(first_version) =
                receipts.iter().filter_map(first_version).min().or((!table.is_delta()).then_some(0))
            else {
                continue;
            };
            let (removed, is_given_up) = (&picker, &is_earlier);
            table
                .purge(Remains {
                    removed,
                    in_earlier_versions: removed,
                    may_have_held: is_given_up,
                    is_given_up,
                    first_version,
                })
                .await?;
        }
        Ok(())
    }
}

impl Existing<'_> {
    /// Gives the number of files that it deleted.
    pub async fn purge(&self, remains: Remains<'_>) -> Result<u64> {
        if !self.is_delta() {
            return self.clear_staging(None).await;
        }
        // No file goes that a manifest lists.
        self.publish().await?;
        let (mut log, by_name) =
            (self.log(), |path: &str, test: &dyn Fn(&Tag) -> bool| Tag::of_file(path).map(|tag| test(&tag)));
        let (mut past, unlisted) = log.unused_files(&|path| by_name(path, remains.is_given_up) == Some(true)).await?;
        let may_have_held = |path: &str| by_name(path, remains.may_have_held) != Some(false);
        past.values_mut().for_each(|files| files.retain(|file| may_have_held(file.path())));
        let rewriter = Rewriter::new(self.services, &log.open().await?.head, &self.settings())?;
        let past = rewriter.may_be_holding(past, remains.in_earlier_versions).await?;
        let doomed = past.into_values().chain(rewriter.holding(unlisted, remains.removed).await?.into_values());
        log.purge(doomed.flatten().collect(), &may_have_held, remains.first_version).await
    }
}

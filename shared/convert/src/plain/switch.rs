//! Makes plans and carries them out. Every step can be done again, so a plan that a crash cut short is just repeated.
use std::collections::{BTreeMap, BTreeSet, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use lakereflex_core::catalog::{Table, register};
use lakereflex_core::state;
use lakereflex_core::store::{Condition, copy};
use lakereflex_core::{Error, Lease, Result};
use lakereflex_tables::rewrite::{self, EXTENSION, Edit};

use super::plan::{self, Plan, SIGN, Swap};
use super::{ATTEMPTS, File, keeps_changing};
use crate::Ledger;
use crate::existing::Existing;
use crate::table::made_anew;

const REQUESTS_AT_ONCE: usize = 32;
/// A larger file is copied through several buffers.
const SMALL: u64 = 1 << 20;
const LARGE_AT_ONCE: usize = 4;
const SIGN_TEXT: &str =
    "lakereflex is changing the files of this folder. If this file stays, run `lakereflex compact` on the table.\n";

/// Tells by a folder whether a swap that waits for its grace period must be put in place now.
type Hurry<'a> = &'a dyn Fn(&str) -> bool;

impl Existing<'_> {
    pub async fn with_lease<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        Lease::hold(self.services, &plan::lease(&self.root), Box::pin(work)).await
    }

    /// Runs `work` under the lease, after all that is due or in its way.
    pub async fn with_plans_done<T>(&self, hurry: Hurry<'_>, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.with_lease(async {
            Box::pin(self.go_on(hurry)).await?;
            work.await
        })
        .await
    }

    /// Does what is due, and puts in place the partitions whose staged folders lack a late arrival. With nothing to
    /// do it writes nothing. Gives the folders that are still read from elsewhere.
    pub async fn settle_plans(&self) -> Result<BTreeSet<String>> {
        let (plans, now) = (Plan::all(&*self.services.store, &self.root).await?, self.services.clock.now());
        let swaps = || plans.iter().flat_map(|plan| plan.swaps.iter().map(move |swap| (plan.is_due(swap, now), swap)));
        let waiting = || swaps().filter(|(is_due, swap)| !is_due && !swap.is_in_place).map(|(_, swap)| swap);
        let mut folders: BTreeSet<_> = waiting().map(|swap| swap.folder.clone()).collect();
        let known: HashSet<_> =
            waiting().flat_map(|swap| swap.removed.iter().chain(&swap.kept).map(|name| swap.placed(name))).collect();
        let arrived: Vec<_> =
            self.list(Some(&folders)).await?.into_iter().filter(|file| !known.contains(&file.path)).collect();
        let has_arrival = |folder: &str| arrived.iter().any(|file| file.path.starts_with(folder));
        let is_any_due = plans.iter().any(|plan| !plan.is_shown()) || swaps().any(|(is_due, _)| is_due);
        if is_any_due || !arrived.is_empty() || self.ledger.retyping.is_some() {
            self.with_plans_done(&has_arrival, async { Ok(()) }).await?;
        }
        folders.retain(|folder| !has_arrival(folder));
        Ok(folders)
    }

    async fn go_on(&self, hurry: Hurry<'_>) -> Result<()> {
        let (store, is_retyping) = (&*self.services.store, self.again().await?.ledger.retyping.is_some());
        for plan in Plan::all(store, &self.root).await? {
            self.carry_out(plan, &|folder| is_retyping || hurry(folder)).await?;
        }
        if !is_retyping {
            return Ok(());
        }
        let table = self.again().await?;
        let Some(retyping) = &table.ledger.retyping else { return Ok(()) };
        let (edit, purpose) = table.retype_edit(&retyping.retypes, table.ledger.epoch, Default::default());
        let swaps = table.or_call_off(table.edited_files(&edit, &purpose)).await?;
        let mut plan = Plan {
            shown_in: retyping.shown_in.clone(),
            retype_to: Some(table.ledger.epoch),
            ..Plan::at_once(self.services.clock.token())
        };
        let mut by_folder = BTreeMap::<_, Swap>::new();
        for swap in swaps.iter().map(|swap| self.as_planned(swap)) {
            by_folder
                .entry(swap.folder.clone())
                .and_modify(|all| {
                    all.removed.extend_from_slice(&swap.removed);
                    all.added.extend_from_slice(&swap.added);
                })
                .or_insert(swap);
        }
        plan.swaps = by_folder.into_values().collect();
        self.store_plan(&mut plan).await?;
        self.carry_out(plan, &|_| true).await
    }

    /// Stages a new file for each that the table has.
    pub async fn edited_files(&self, edit: &Edit, purpose: &str) -> Result<Vec<rewrite::Swap>> {
        for _ in 0..ATTEMPTS {
            let files = self.own_files(self.list(None).await?);
            // A file with columns that the edit does not know would lose them.
            if self.again().await?.ledger.columns != self.ledger.columns {
                return Err(made_anew());
            }
            let rewriter = self.plain_rewriter(&self.ledger, None)?;
            if let Some(swaps) = self.unless_overtaken(&files, rewriter.edited(files.clone(), edit, purpose)).await? {
                return Ok(swaps);
            }
        }
        Err(keeps_changing(&self.root))
    }

    fn as_planned(&self, swap: &rewrite::Swap) -> Swap {
        let name = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
        Swap {
            folder: self.folder_of(&swap.values),
            removed: swap.removed.iter().map(|file| name(file.path())).collect(),
            added: swap.added.iter().map(|file| (name(&file.path) + EXTENSION, file.size)).collect(),
            kept: Vec::new(),
            is_in_place: false,
            since: self.services.clock.now().as_secs(),
        }
    }

    /// Gives the swaps that no rival has overtaken. A plan that is shown to engines needs the folders' `listed` files.
    pub async fn begin(
        &self,
        mut plan: Plan,
        mut swaps: Vec<rewrite::Swap>,
        listed: &[File],
    ) -> Result<Vec<rewrite::Swap>> {
        if swaps.is_empty() {
            return Ok(swaps);
        }
        let (store, is_shown) = (&*self.services.store, plan.is_shown());
        plan.swaps = swaps.iter().map(|swap| self.as_planned(swap)).collect();
        for swap in plan.swaps.iter_mut().filter(|_| is_shown) {
            let removed: HashSet<_> = swap.removed.iter().map(String::as_str).collect();
            let names = listed.iter().filter_map(|file| file.path.strip_prefix(&swap.folder));
            swap.kept = names.filter(|name| !removed.contains(name)).map(str::to_owned).collect();
        }
        let kept = plan
            .swaps
            .iter()
            .flat_map(|swap| swap.kept.iter().map(|name| (swap.placed(name), plan.staged(swap, name), u64::MAX)));
        // One that is gone shows below.
        self.copy_all(kept).await?;

        let folders: BTreeSet<_> = plan.swaps.iter().map(|swap| swap.folder.clone()).collect();
        let check_and_begin = async {
            let mut present = BTreeSet::from_iter(self.list(Some(&folders)).await?.into_iter().map(|file| file.path));
            let staging = self.root.join(&plan.staging());
            let staged: Vec<_> = store.list(&staging).try_collect().await?;
            present.extend(staged.iter().filter_map(|file| file.location.relative_to(&self.root)).map(str::to_owned));
            let is_sound = |swap: &Swap| {
                let old = || swap.removed.iter().chain(&swap.kept);
                let in_folder = present.range(swap.folder.clone()..).take_while(|path| path.starts_with(&swap.folder));
                let has_all =
                    !is_shown || in_folder.filter(|path| !path.starts_with(&plan.staging())).count() == old().count();
                let mut new = swap.added.iter().map(|(name, _)| name).chain(&swap.kept);
                has_all
                    && old().all(|name| present.contains(&swap.placed(name)))
                    && new.all(|name| present.contains(&plan.staged(swap, name)))
            };
            let (mut sound, lost): (Vec<_>, Vec<_>) = plan.swaps.iter().cloned().partition(is_sound);
            self.delete(plan.staged_files(&lost)).await?;
            sound.iter_mut().for_each(|swap| swap.since = self.services.clock.now().as_secs());
            let (begun, mut plan) = (
                sound.iter().map(|swap| swap.folder.clone()).collect::<Vec<_>>(),
                Plan { swaps: sound, ..plan.clone() },
            );
            if !begun.is_empty() {
                self.store_plan(&mut plan).await?;
                match is_shown {
                    true => self.point(&plan, &plan.swaps, true).await?,
                    false => self.carry_out(plan, &|_| true).await?,
                }
            }
            Ok(begun)
        };
        let begun = self.with_plans_done(&|folder| folders.contains(folder), check_and_begin).await?;
        swaps.retain(|swap| begun.contains(&self.folder_of(&swap.values)));
        Ok(swaps)
    }

    async fn store_plan(&self, plan: &mut Plan) -> Result<()> {
        let written =
            state::write(&*self.services.store, &plan.location(&self.root), plan, plan.version.as_ref()).await?;
        plan.version = Some(written.ok_or_else(|| keeps_changing(&self.root))?);
        Ok(())
    }

    /// Points the catalog's entries at the staged folders, or back.
    async fn point(&self, plan: &Plan, swaps: &[Swap], to_staging: bool) -> Result<()> {
        let (staging, folders) =
            (self.root.join(&plan.staging()), Vec::from_iter(swaps.iter().map(|swap| swap.folder.as_str())));
        let way = if to_staging { (&self.root, &staging) } else { (&staging, &self.root) };
        for name in plan.shown_in.iter().filter(|_| plan.is_shown() && !folders.is_empty()) {
            register::relocate(self.services, &self.ledger.definition(name, &self.root), &folders, way).await?;
        }
        Ok(())
    }

    async fn carry_out(&self, mut plan: Plan, hurry: Hurry<'_>) -> Result<()> {
        let now = self.services.clock.now();
        let is_next = |swap: &Swap| !swap.is_in_place && (plan.is_due(swap, now) || hurry(&swap.folder));
        let (mut next, others): (Vec<_>, Vec<_>) = plan.swaps.iter().cloned().partition(is_next);
        let signs = || next.iter().map(|swap| swap.placed(SIGN));
        self.put_signs(signs()).await?;
        // What an earlier try has done is not done again, so that tries add up.
        let present = self.list(Some(&next.iter().map(|swap| swap.folder.clone()).collect())).await?;
        let present: HashSet<_> = present.into_iter().map(|file| file.path).collect();
        let added = next
            .iter()
            .flat_map(|swap| swap.added.iter().map(|(name, size)| (plan.staged(swap, name), swap.placed(name), *size)));
        let added = added.filter(|(_, placed, _)| !present.contains(placed));
        if let Some(gone) = self.copy_all(added).await?.first() {
            return Err(Error::other(format!(
                "{} is missing, and {} needs it",
                self.root.join(gone),
                plan.location(&self.root)
            )));
        }
        let removed = next.iter().flat_map(|swap| swap.removed.iter().map(|name| swap.placed(name)));
        self.delete(removed.filter(|path| present.contains(path))).await?;
        if let Some(epoch) = plan.retype_to {
            self.show_retype(&plan, epoch).await?;
        }
        self.delete(signs()).await?;
        self.point(&plan, &next, false).await?;

        let (has_moved, now) = (!next.is_empty(), self.services.clock.now());
        next.iter_mut().for_each(|swap| (swap.is_in_place, swap.since) = (true, now.as_secs()));
        let (over, open): (Vec<_>, _) =
            next.into_iter().chain(others).partition(|swap| swap.is_in_place && plan.is_due(swap, now));
        plan.swaps = open;
        // The plan goes first, since one that is repeated needs its staged files.
        if plan.swaps.is_empty() {
            self.services.store.delete(&plan.location(&self.root)).await?;
        } else if has_moved || !over.is_empty() {
            self.store_plan(&mut plan).await?;
        }
        self.delete(plan.staged_files(&over)).await
    }

    /// Gives the ledger and the catalog the new columns.
    async fn show_retype(&self, plan: &Plan, epoch: u64) -> Result<()> {
        let table = self
            .change_ledger(|ledger| {
                Ok((ledger.epoch == epoch).then(|| ledger.once_retyped()).filter(|next| next != ledger))
            })
            .await?;
        let Ledger { revision, .. } = table.ledger;
        for name in &plan.shown_in {
            let catalog = self.services.catalog_for(&self.root);
            if !catalog.table(name).await?.is_some_and(|entry| register::is_of(&entry.value, &table.ledger.id)) {
                continue;
            }
            let definition = table.ledger.definition(name, &self.root);
            register::table(self.services, &definition, async |_: &Table| Err(made_anew())).await?;
            let partitions =
                catalog.all_partitions(name).await?.into_iter().map(|partition| (partition.values, revision));
            register::partitions(self.services, &definition, &partitions.collect(), async || Ok(())).await?;
        }
        Ok(())
    }

    pub(super) async fn put_signs(&self, paths: impl Iterator<Item = String>) -> Result<()> {
        let put = async |path: String| {
            self.services.store.put(&self.root.join(&path), SIGN_TEXT.into(), Condition::Always).await.map(drop)
        };
        stream::iter(paths).map(Ok).try_for_each_concurrent(REQUESTS_AT_ONCE, put).await
    }

    pub(super) async fn delete(&self, paths: impl IntoIterator<Item = String>) -> Result<()> {
        let delete = async |path: String| self.services.store.delete(&self.root.join(&path)).await;
        stream::iter(paths).map(Ok).try_for_each_concurrent(REQUESTS_AT_ONCE, delete).await
    }

    /// Each copy comes with the most bytes that it can have. Gives the originals that are missing.
    async fn copy_all(&self, copies: impl Iterator<Item = (String, String, u64)>) -> Result<Vec<String>> {
        let one = async |(from, to, _): (String, String, u64)| {
            let is_there = copy(&*self.services.store, &self.root.join(&from), &self.root.join(&to)).await?;
            Ok::<_, Error>(Vec::from_iter((!is_there).then_some(from)))
        };
        let (small, large): (Vec<_>, Vec<_>) = copies.partition(|(.., size)| *size <= SMALL);
        let missing = stream::iter(small).map(one).buffer_unordered(REQUESTS_AT_ONCE);
        missing.chain(stream::iter(large).map(one).buffer_unordered(LARGE_AT_ONCE)).try_concat().await
    }
}

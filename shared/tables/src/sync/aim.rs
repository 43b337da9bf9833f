//! Finds the version to publish, and whether the commits since the published one are enough to go by.
use lakereflex_core::{Error, Result};

use super::entries::{self, Engine, Entry};
use super::index::{Counts, is_outgrown};
use super::layout::Layout;
use super::plan::Plan;
use super::pointer;
use super::run::Run;
use super::state::{Published, State};
use crate::head::Mark;
use crate::table::Changes;
use crate::{Head, Partitions, Table, delta};

pub struct Aim {
    pub head: Head,
    pub layout: Layout,
    /// `None` if the version is published already.
    pub way: Option<Way>,
}

pub enum Way {
    Changes(Plan),
    /// Its files are read under the lease, or on a busy table quicker runs would always come first.
    Whole(Table),
}

fn layout(run: &Run, head: &Head) -> Result<Layout> {
    Layout::new(head, &run.job.omit_columns).map_err(|error| head.named(error))
}

fn has_manifests(run: &Run) -> bool {
    run.job.spectrum || run.job.athena
}

/// A catalog can have two tables in one folder, as after a rename. Their entries must not read the same manifests.
fn check_not_shared(run: &Run, state: &State, entries: &[Entry], head: &Head) -> Result<()> {
    let is_another = state.published.as_ref().is_some_and(|published| published.mark.id() != head.mark.id());
    let wanted = entries::wanted(run);
    let earlier = entries.iter().find(|entry| wanted.iter().all(|(_, name)| *name != entry.name));
    match earlier.filter(|_| is_another && run.job.is_one_table()) {
        Some(earlier) => Err(Error::config(format!("{} shows another table that has the same folder", earlier.name))
            .context(&head.root)
            .with_hint("give this table a folder of its own with --manifests")),
        None => Ok(()),
    }
}

impl Aim {
    pub async fn find(run: &Run<'_>, state: &State, entries: &[Entry<'_>], is_full: bool) -> Result<Self> {
        let is_usable =
            |published: &&Published| published.settings == run.settings() && !is_outgrown(&published.shards);
        let is_shown = |published: &&Published| {
            entries.iter().all(|entry| entry.engine == Engine::Native || entry.shows(&published.mark))
        };
        let is_in_step = !is_full && !state.unfinished && state.readers == entries::readers(entries);
        let published = state.published.as_ref().filter(is_usable).filter(is_shown).filter(|_| is_in_step);
        if let Some(published) = published.filter(|_| !run.job.is_one_table())
            && let Some(aim) = Self::from_delta_log(run, published, entries).await?
        {
            return Ok(aim);
        }
        let table = pointer::open(run, state, entries).await?;
        check_not_shared(run, state, entries, table.head())?;
        let (head, layout) = (table.head().clone(), layout(run, table.head())?);
        if let (Some(published), Table::Iceberg(table)) = (published, &table)
            && table.follows(&published.mark)
        {
            let changes = match has_manifests(run) {
                true => table.since(&published.mark).await.map_err(|error| head.named(error))?.map(Changes::Iceberg),
                false => Some(Changes::None),
            };
            if let Some(changes) = changes
                && let Some(aim) = Self::by_changes(run, published, entries, (&head, &layout), changes).await?
            {
                return Ok(aim);
            }
        }
        Ok(Self { head, layout, way: Some(Way::Whole(table)) })
    }

    /// Reads only the commits after the published one, and no checkpoint.
    async fn from_delta_log(run: &Run<'_>, published: &Published, entries: &[Entry<'_>]) -> Result<Option<Self>> {
        let Mark::Delta(mark) = published.mark.clone() else { return Ok(None) };
        let Ok(known) = mark.into_head(&run.job.location) else { return Ok(None) };
        let Some((head, changes)) = delta::since(&run.services.store, &known).await? else { return Ok(None) };
        let (earlier, layout) = (layout(run, &known)?, layout(run, &head)?);
        let has_copies = Counts::total(published.shards.iter().copied()).copies > 0;
        if layout.digest != earlier.digest && (has_copies || !layout.only_appends_to(&earlier)) {
            return Ok(None);
        }
        let changes = if has_manifests(run) { Changes::Delta(changes) } else { Changes::None };
        Self::by_changes(run, published, entries, (&head, &layout), changes).await
    }

    async fn by_changes(
        run: &Run<'_>,
        published: &Published,
        entries: &[Entry<'_>],
        (head, layout): (&Head, &Layout),
        changes: Changes,
    ) -> Result<Option<Self>> {
        let aim = |way| Self { head: head.clone(), layout: layout.clone(), way };
        let is_settled = |entry: &Entry| match entry.engine {
            Engine::Native => entry.is_native_of(head, layout),
            _ => !entry.is_stale(),
        };
        if head.version() == published.mark.version() && entries.iter().all(is_settled) {
            return Ok(Some(aim(None)));
        }
        let plan = Plan::touched(&run.index(), &published.shards, changes, layout).await;
        Ok(plan.map_err(|error| head.named(error))?.map(|plan| aim(Some(Way::Changes(plan)))))
    }
}

impl Way {
    pub async fn into_plan(self, run: &Run<'_>, layout: &Layout) -> Result<Plan> {
        let table = match self {
            Self::Changes(plan) => return Ok(plan),
            Self::Whole(table) => table,
        };
        let files = if has_manifests(run) { table.files().await? } else { Partitions::new() };
        let plan = async {
            let mut plan = Plan::full(&run.index(), files, layout).await?;
            plan.recall(run, layout).await.map(|()| plan)
        };
        plan.await.map_err(|error| table.head().named(error))
    }
}

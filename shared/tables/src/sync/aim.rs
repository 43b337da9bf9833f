//! Finds the version to publish, and whether the commits since the published one are enough to go by.
use lakereflex_core::Result;

use super::entries::{self, Engine, Entry};
use super::index::{Counts, is_outgrown};
use super::layout::Layout;
use super::plan::Plan;
use super::run::Run;
use super::state::{Published, State};
use crate::Partitions;
use crate::delta::{self, At, Changes, Head};

pub struct Aim {
    pub head: Head,
    pub layout: Layout,
    /// `None` if the version is published already.
    pub way: Option<Way>,
}

pub enum Way {
    Changes(Plan),
    /// Its files are read under the lease, or on a busy table quicker runs would always come first.
    Whole(Box<delta::Table>),
}

fn layout(run: &Run, head: &Head) -> Result<Layout> {
    Layout::new(head, &run.job.omit_columns).map_err(|error| head.named(error))
}

fn has_manifests(run: &Run) -> bool {
    run.job.spectrum || run.job.athena
}

impl Aim {
    pub async fn find(run: &Run<'_>, state: &State, entries: &[Entry<'_>], is_full: bool) -> Result<Self> {
        let is_usable =
            |published: &&Published| published.settings == run.settings() && !is_outgrown(&published.shards);
        if let Some(published) = state
            .published
            .as_ref()
            .filter(is_usable)
            .filter(|_| !is_full && !state.unfinished && state.readers == entries::readers(entries))
            && let Some(aim) = Self::from_published(run, published, entries).await?
        {
            return Ok(aim);
        }
        let table = delta::Table::open(&run.services.store, &run.job.location, At::Latest).await?;
        Ok(Self { head: table.head.clone(), layout: layout(run, &table.head)?, way: Some(Way::Whole(table.into())) })
    }

    async fn from_published(run: &Run<'_>, published: &Published, entries: &[Entry<'_>]) -> Result<Option<Self>> {
        let Ok(known) = Head::new(&run.job.location, published.mark.clone()) else { return Ok(None) };
        if !entries.iter().all(|entry| entry.engine == Engine::Native || entry.shows(&known)) {
            return Ok(None);
        }
        let Some((head, changes)) = delta::since(&run.services.store, &known).await? else { return Ok(None) };
        let (earlier, layout) = (layout(run, &known)?, layout(run, &head)?);
        let has_copies = Counts::total(published.shards.iter().copied()).copies > 0;
        if layout.digest != earlier.digest && (has_copies || !layout.only_appends_to(&earlier)) {
            return Ok(None);
        }
        let is_settled = |entry: &Entry| match entry.engine {
            Engine::Native => entry.has(&entry.definition(&layout, &run.job.location)),
            _ => !entry.is_stale(),
        };
        if head.version() == known.version() && entries.iter().all(is_settled) {
            return Ok(Some(Self { head, layout, way: None }));
        }
        let changes = if has_manifests(run) { changes } else { Changes::default() };
        let plan = Plan::touched(&run.index(), &published.shards, changes, &layout).await;
        let plan = plan.map_err(|error| head.named(error))?;
        Ok(plan.map(|plan| Self { head, layout, way: Some(Way::Changes(plan)) }))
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
        plan.await.map_err(|error| table.head.named(error))
    }
}

//! One run on one table: read, take the lease, prepare what no query sees, switch, and let go.
use std::fmt::Display;
use std::time::Duration;

use futures::future::try_join_all;
use lakereflex_core::catalog::Catalog;
use lakereflex_core::config::{Publish, SyncJob};
use lakereflex_core::store::{Store, Version};
use lakereflex_core::{Error, Kind, Lease, Location, Result, Services, digest};

use super::aim::{Aim, Way};
use super::entries::{self, Entry};
use super::folders::Folders;
use super::index::{Counts, Index};
use super::layout::Layout;
use super::plan::{Plan, Scope};
use super::state::{Published, State};
use super::switch::{Switch, write_spectrum_manifests};
use super::{Mode, Options, Publisher, Synced, copies, pointer, tidy};
use crate::Head;

/// Rounds lost to rivals, or spent on commits that came meanwhile.
const ROUNDS: u32 = 20;
/// Between looks at a catalog's pointer, which moves after the event for its new metadata file.
const POINTER_WAITS: [Duration; 6] = {
    let wait = Duration::from_millis;
    [wait(250), wait(500), wait(1_000), wait(2_000), wait(4_000), wait(8_000)]
};

pub struct Run<'a> {
    pub services: &'a Services,
    pub options: &'a Options,
    pub job: &'a SyncJob,
    pub folders: Folders,
}

/// What a run has come to.
#[derive(Default)]
struct Progress {
    report: Synced,
    /// As the run last saw or left it.
    state: State,
    /// The version that it last aimed at.
    head: Option<Head>,
}

enum Round {
    LostToRival,
    NothingToWrite,
    Published,
}

pub fn out_of_time(left: impl Display) -> Error {
    Error::new(Kind::Unavailable, format!("the time ran out {left}; the next run goes on from there"))
}

impl<'a> Run<'a> {
    pub fn new(Publisher { services, options }: &'a Publisher, job: &'a SyncJob) -> Self {
        Self { services, options, job, folders: Folders::new(&job.manifests) }
    }

    pub fn store(&self) -> &dyn Store {
        &*self.services.store
    }

    pub fn catalog(&self) -> &dyn Catalog {
        self.services.catalog_for(&self.job.location)
    }

    pub fn index(&self) -> Index<'_> {
        Index { store: self.store(), folder: &self.folders.index }
    }

    pub fn now(&self) -> u64 {
        self.services.clock.now().as_secs()
    }

    pub fn settings(&self) -> String {
        let SyncJob { location, spectrum, athena, omit_columns, .. } = self.job;
        digest(serde_json::json!([location.to_string(), spectrum, athena, omit_columns]).to_string().as_bytes())
    }

    /// `announced` is a catalog's metadata file that an event was about.
    pub async fn publish(self, announced: Option<&Location>, tidies: bool) -> Result<Synced> {
        let mut progress = Progress::default();
        let published = self.catch_up_with(announced, &mut progress).await;
        // Also for a table that is stale, so that deleted rows do not live on.
        let is_due = tidies && !self.options.dry_run && tidy::is_due(&self, &progress.state);
        let tidied = published.and(if is_due { tidy::tidy(&self).await } else { Ok(0) })?;
        Ok(Synced { location: self.job.location.to_string(), tidied, ..progress.report })
    }

    async fn catch_up_with(&self, announced: Option<&Location>, progress: &mut Progress) -> Result<()> {
        let mut waits = POINTER_WAITS.into_iter();
        loop {
            self.catch_up(progress).await?;
            let (Some(file), Some(head)) = (announced, &progress.head) else { return Ok(()) };
            if !pointer::is_pending(self, file, head).await? {
                return Ok(());
            }
            let unmoved = || Error::new(Kind::Unavailable, format!("the catalog does not point at {file} yet"));
            tokio::time::sleep(waits.next().filter(|_| !self.options.is_late()).ok_or_else(unmoved)?).await;
        }
    }

    async fn catch_up(&self, progress: &mut Progress) -> Result<()> {
        let mut is_published = false;
        for round in 0..ROUNDS {
            match self.round(progress).await? {
                Round::LostToRival => tokio::time::sleep(self.services.clock.backoff(round)).await,
                Round::NothingToWrite => return Ok(()),
                Round::Published => {
                    is_published = true;
                    // The run for a commit that came meanwhile may have given up on the lease.
                    let looks_again = self.job.publish == Publish::Commit && !self.options.is_late();
                    match progress.head.as_ref().filter(|_| looks_again) {
                        Some(head) if pointer::may_have_moved(self, head).await? => {}
                        _ => return Ok(()),
                    }
                }
            }
        }
        let contested = || Error::new(Kind::Conflict, format!("other runs keep publishing {}", self.job.location));
        is_published.ok_or_else(contested)
    }

    async fn round(&self, progress: &mut Progress) -> Result<Round> {
        let mut shown = Vec::new();
        let round = async {
            let free;
            (progress.state, free) = self.read_state().await?;
            let mut entries = entries::read_all(self, &progress.state.readers).await?;
            shown = entries.iter().filter_map(Entry::version).collect();
            progress.report.names = entries.iter().map(|entry| entry.name.to_string()).collect();
            let is_full = self.options.full && progress.report.mode != Mode::Full;
            let aim = Aim::find(self, &progress.state, &entries, is_full).await?;
            self.carry_out(aim, free, &mut entries, progress).await
        };
        let round = round.await;
        // A wrong call says nothing about the table.
        let lasts = |error: &&Error| !error.is_retryable() && error.kind() != Kind::Config && !self.options.dry_run;
        if let Some(error) = round.as_ref().err().filter(lasts) {
            for (_, name) in [entries::wanted(self), progress.state.readers.clone()].concat() {
                // The run's own error says more than a failure to record it would.
                let _ = entries::mark_stale(self, &name, &shown, &error.to_string()).await;
            }
        }
        round
    }

    /// The state, once the lease is free, and the version over which to take the lease.
    async fn read_state(&self) -> Result<(State, Option<Version>)> {
        let SyncJob { location, manifests, .. } = self.job;
        let free =
            Lease::<State>::read_when_free(self.services, &self.folders.state).await.map_err(|error| {
                match error.kind() {
                    Kind::BadData => error.with_hint("delete that file, and the next run makes it again"),
                    _ => error,
                }
            })?;
        let (state, version) = free.map(|free| (free.value, free.version)).unzip();
        let table = location.to_string();
        match state {
            Some(state) if state.table == table => return Ok((state, version)),
            // In the table's own folder, another's state was copied there along with the table.
            Some(other)
                if manifests.relative_to(location).is_none()
                    && crate::exists(self.store(), &Location::parse(&other.table)?).await? =>
            {
                return Err(Error::config(format!("{location}: {manifests} holds the manifests of {}", other.table))
                    .with_hint("give each table a folder of its own for its manifests"));
            }
            _ => {}
        }
        Ok((State { table, ..State::default() }, version))
    }

    async fn carry_out(
        &self,
        aim: Aim,
        free: Option<Version>,
        entries: &mut [Entry<'_>],
        progress: &mut Progress,
    ) -> Result<Round> {
        let (Aim { head, layout, way }, Progress { report, state, head: aimed }) = (aim, progress);
        let named = |error| head.named(error);
        (report.format, report.version, *aimed) = (head.format(), head.version(), Some(head.clone()));
        let Some(way) = way else {
            count(report, state.published.iter().flat_map(|published| published.shards.clone()));
            return Ok(Round::NothingToWrite);
        };
        report.warnings = self.warnings(&head, &layout, entries, state)?;
        if self.options.dry_run {
            note(report, &way.into_plan(self, &layout).await?);
            return Ok(Round::NothingToWrite);
        }

        // The log was read after the state, so while the state is unchanged no rival has published a later version.
        let (readers, mut begun) =
            (entries::readers(entries), State { unfinished: true, ..state.clone().changed(self.now()) });
        begun.readers.extend(readers.iter().filter(|reader| !state.readers.contains(reader)).cloned());
        let taken = Lease::take(self.services, &self.folders.state, begun.clone(), free).await.map_err(named)?;
        let Some(mut lease) = taken else { return Ok(Round::LostToRival) };
        let (plan, left) = match lease.keep(self.prepare(way, &head, &layout, report)).await {
            Ok(prepared) => prepared,
            Err(error) => {
                *state = state.clone().changed(self.now());
                // If this fails too, the lease expires.
                let _ = lease.release(state.clone()).await;
                return Err(error);
            }
        };

        // After a failure from here on a request may still land, so the lease is left to expire.
        *state = begun;
        lease.keep(plan.save(&self.index(), &layout)).await.map_err(named)?;
        if left > 0 {
            lease.release(state.clone()).await.map_err(named)?;
            return Err(named(out_of_time(format!("with {left} of its files yet to check or copy"))));
        }
        let switch = Switch { run: self, head: &head, layout: &layout, plan: &plan };
        report.manifests_written += lease.keep(self.switch(switch, entries, state)).await.map_err(named)?;
        note(report, &plan);
        let published = Some(Published { mark: head.mark.clone(), settings: self.settings(), shards: plan.counts() });
        *state = State { published, readers, unfinished: false, ..state.clone().changed(self.now()) };
        lease.release(state.clone()).await.map_err(named).map(|()| Round::Published)
    }

    /// Writes what no query sees yet. Gives the plan, and the number of files that there was no time for.
    async fn prepare(&self, way: Way, head: &Head, layout: &Layout, report: &mut Synced) -> Result<(Plan, u64)> {
        let mut plan = way.into_plan(self, layout).await?;
        let copies =
            copies::serve(self, head, layout, &mut plan.partitions).await.map_err(|error| head.named(error))?;
        report.copies_made += copies.made;
        if copies.left == 0 && self.job.spectrum {
            report.manifests_written +=
                write_spectrum_manifests(self, &mut plan).await.map_err(|error| head.named(error))?;
        }
        if copies.found > 0 || matches!(plan.scope, Scope::Full) {
            tidy::forget_listed(self, &plan.partitions).await.map_err(|error| head.named(error))?;
        }
        Ok((plan, copies.left))
    }

    async fn switch(&self, switch: Switch<'_>, entries: &mut [Entry<'_>], state: &State) -> Result<u64> {
        let readers = entries::readers(entries);
        for (_, name) in state.readers.iter().filter(|reader| !readers.contains(reader)) {
            match entries::mark_stale(self, name, &[], "the table is no longer published under this name").await {
                Err(error) if error.kind() != Kind::Denied => return Err(error),
                _ => {}
            }
        }
        // Of two tables that want the same new names, the one that gets the first must get them all.
        let (first, rest) =
            entries.split_at_mut(usize::from(entries.first().is_some_and(|first| first.table().is_none())));
        let mut written = 0;
        for entries in [first, rest] {
            written +=
                try_join_all(entries.iter_mut().map(|entry| switch.table(entry))).await?.into_iter().sum::<u64>();
        }
        Ok(written)
    }

    fn warnings(&self, head: &Head, layout: &Layout, entries: &[Entry], state: &State) -> Result<Vec<String>> {
        let mut warnings =
            [layout.remarks.clone(), if self.job.spectrum { layout.beyond_spectrum() } else { Vec::new() }].concat();
        if let Err(error) = head.schema.check_has(&self.job.omit_columns) {
            // A slip would publish what was meant to be left out. Later on, the column may just have been dropped.
            let is_new = state.published.as_ref().is_none_or(|published| published.settings != self.settings());
            if is_new && !self.job.is_one_of_many {
                return Err(head.named(error));
            }
            warnings.push(error.to_string());
        }
        let left = entries.iter().find_map(Entry::other_folder);
        warnings.extend(left.map(|folder| format!("its manifests were in {folder}; delete any _lakereflex/sync/ and _symlink_format_manifest/ that are left there")));
        Ok(warnings)
    }
}

fn count(report: &mut Synced, shards: impl IntoIterator<Item = Counts>) {
    let counts = Counts::total(shards);
    (report.files, report.partitions) = (counts.files, counts.partitions);
}

fn note(report: &mut Synced, plan: &Plan) {
    count(report, plan.counts());
    report.partitions_checked += plan.size() as u64;
    report.mode = report.mode.max(if matches!(plan.scope, Scope::Full) { Mode::Full } else { Mode::Incremental });
}

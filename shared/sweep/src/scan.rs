//! One pass over a source: either all of it, or the places where objects have been landing.
use std::collections::HashSet;
use std::mem::take;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use lakereflex_convert::is_source;
use lakereflex_core::config::{ConvertJob, Source};
use lakereflex_core::store::{Entry, Store};
use lakereflex_core::{Error, Result};

use crate::Step;
use crate::meter::PAGE;
use crate::state::{Cursor, Pass, SourceState};
use crate::sweeper::{Allowance, Run};
use crate::tails::{QUIET_RUN, Trail};

/// Covers an upload that was under way, since S3 dates an object from its start, and clocks that differ.
const RECENT_MARGIN: Duration = Duration::from_mins(10);
/// A place that had objects this lately is looked at often.
const WARM_FOR: Duration = Duration::from_hours(7 * 24);
/// A younger object's event may still be on its way.
const OVERDUE_AFTER: Duration = Duration::from_mins(5);
const BATCH_OBJECTS: usize = 500;
const BATCH_BYTES: u64 = 1 << 30;
/// A batch that has ended this many sweeps is taken apart, and an object that then does so alone is passed over.
const MAX_TRIES: u8 = 2;
/// Of a source, for the next sweep to try again. Any more wait for the look at all of it.
const MAX_FAILED: usize = 1_000;

pub struct Scan<'a> {
    pub key: String,
    pub job: &'a ConvertJob,
    pub source: &'a Source,
    pub is_whole: bool,
}

impl Scan<'_> {
    pub fn pass<'s>(&self, state: &'s mut SourceState) -> &'s mut Pass {
        if self.is_whole { &mut state.whole } else { &mut state.recent }
    }
}

/// What ended a listing.
enum Stop {
    End,
    Quiet,
    Spent,
}

impl Run<'_> {
    fn source(&mut self, scan: &Scan) -> &mut SourceState {
        self.kept.state.sources.entry(scan.key.clone()).or_default()
    }

    fn cursor(&mut self, scan: &Scan) -> &mut Cursor {
        let began = self.now();
        scan.pass(self.source(scan)).open.get_or_insert_with(|| Cursor { began, ..Cursor::default() })
    }

    /// Gives whether the pass came to its end.
    pub async fn scan(&mut self, scan: &Scan<'_>, allowance: Allowance) -> Result<bool> {
        // One that an earlier sweep began has not seen what has landed behind its cursor since.
        let is_resumed = !scan.is_whole && self.source(scan).recent.open.is_some();
        Ok(self.pass(scan, allowance).await?
            && (!is_resumed || self.is_spent(allowance) || self.pass(scan, allowance).await?))
    }

    async fn pass(&mut self, scan: &Scan<'_>, allowance: Allowance) -> Result<bool> {
        scan.pass(self.source(scan)).turn = self.kept.next_turn();
        // The look at all comes by those that are still there.
        if scan.is_whole && self.source(scan).whole.open.is_none() {
            self.source(scan).failed.clear();
        }
        loop {
            match self.list_on(scan, allowance).await? {
                Stop::Spent => return Ok(false),
                Stop::End => break,
                Stop::Quiet => {
                    let reached = self.cursor(scan).after.clone();
                    let Some(next) = self.source(scan).tails.after(&reached) else { break };
                    self.cursor(scan).after = next;
                }
            }
        }
        let (cursor, state) = (self.cursor(scan).clone(), self.source(scan));
        *scan.pass(state) =
            Pass { turn: scan.pass(state).turn, done: cursor.began, history: cursor.history, open: None };
        if scan.is_whole {
            state.tails = cursor.found;
        }
        Ok(true)
    }

    /// From the cursor on.
    async fn list_on(&mut self, scan: &Scan<'_>, allowance: Allowance) -> Result<Stop> {
        let (store, root, start) = (&*self.sweeper.meter, &scan.source.root, self.cursor(scan).after.clone());
        let only = if root.is_folder() { None } else { store.head(root).await? };
        let mut listing = only.map_or_else(|| store.list_after(root, &start), |only| stream::iter([Ok(only)]).boxed());
        let (since, warm_from) = (self.source(scan).since, self.now().saturating_sub(WARM_FOR.as_secs()));
        let recent_from = self.source(scan).recent.done.saturating_sub(RECENT_MARGIN.as_secs()).max(since);
        let (mut trail, mut batch, mut path, mut history) = (Trail::new(&start), Vec::new(), start.clone(), 0);
        // Objects since the last recent one, if there was one, and the count at which a warm place was last noted.
        let (mut quiet, mut noted, mut was_warm, mut bytes) = (None::<u64>, None::<u64>, false, 0);
        let stop = loop {
            let Some(object) = listing.try_next().await? else { break Stop::End };
            let modified = object.modified.as_secs();
            // On disk a new file can have an old time.
            let is_recent = modified >= recent_from || root.bucket().is_none();
            object.location.relative_to(root).unwrap_or_default().clone_into(&mut path);
            trail.pass(&path);
            if is_recent && quiet.is_none_or(|quiet| quiet >= QUIET_RUN) {
                match scan.is_whole {
                    true => self.cursor(scan).found.add(trail.behind()),
                    false => self.source(scan).tails.advance(&trail.start, trail.behind()),
                }
            }
            quiet = if is_recent { Some(0) } else { quiet.map(|quiet| quiet + 1) };
            // Where warm objects end, the next ones will land. One place covers those that follow it closely.
            let has_cooled = std::mem::replace(&mut was_warm, modified >= warm_from) && !was_warm;
            if has_cooled && noted.is_none_or(|noted| trail.count >= noted + QUIET_RUN / 2) {
                self.cursor(scan).found.add(trail.behind());
                noted = Some(trail.count);
            }
            if (is_recent || scan.is_whole || self.source(scan).failed.contains(object.location.key()))
                && scan.source.matches(&object.location).is_some()
                && is_source(&self.config.convert, &object.location)
            {
                history += u64::from(modified < since);
                if modified >= since && !object.is_archived {
                    bytes += object.size;
                    batch.push(object);
                }
            }
            if batch.len() >= BATCH_OBJECTS || bytes >= BATCH_BYTES || trail.count.is_multiple_of(PAGE) {
                self.convert(scan, take(&mut batch), &path, take(&mut history)).await?;
                bytes = 0;
                if self.is_spent(allowance) {
                    break Stop::Spent;
                }
            }
            if !scan.is_whole && quiet.unwrap_or(trail.count) >= QUIET_RUN {
                break Stop::Quiet;
            }
        };
        self.cursor(scan).found.add(trail.behind());
        self.convert(scan, batch, &path, history).await.map(|()| stop)
    }

    /// Takes the cursor up to `path`.
    async fn convert(&mut self, scan: &Scan<'_>, mut batch: Vec<Entry>, path: &str, history: u64) -> Result<()> {
        let path_of = |object: &Entry| object.location.relative_to(&scan.source.root).unwrap_or_default().to_owned();
        while let Some((first, last)) = batch.first().map(path_of).zip(batch.last().map(path_of)) {
            let cursor = self.cursor(scan);
            let is_suspect = !cursor.suspect_until.is_empty() && first <= cursor.suspect_until;
            if cursor.tries >= MAX_TRIES && !is_suspect && !last.is_empty() {
                (cursor.tries, cursor.suspect_until) = (0, last);
                continue;
            }
            let (next, reached) = if is_suspect { (vec![batch.remove(0)], first) } else { (take(&mut batch), last) };
            cursor.tries += 1;
            self.kept.save().await?;
            if self.cursor(scan).tries > MAX_TRIES {
                let cause = format!("sweeps keep ending in the middle of {}", next[0].location);
                self.summary.failures.push(Error::other(cause).with_hint("convert it with `lakereflex run`"));
            } else {
                self.check(scan, next).await;
            }
            let cursor = self.cursor(scan);
            (cursor.after, cursor.tries) = (reached, 0);
        }
        let cursor = self.cursor(scan);
        (cursor.after, cursor.tries, cursor.history) = (path.to_owned(), 0, cursor.history + history);
        Ok(())
    }

    async fn check(&mut self, scan: &Scan<'_>, batch: Vec<Entry>) {
        self.summary.objects_checked += batch.len() as u64;
        let is_overdue = |object: &&Entry| (object.modified + OVERDUE_AFTER).as_secs() < self.now();
        let overdue: HashSet<_> = batch.iter().filter(is_overdue).map(|object| object.location.clone()).collect();
        batch.iter().for_each(|object| _ = self.source(scan).failed.remove(object.location.key()));
        let report = self.sweeper.converter.convert_listed(&self.config.convert, scan.job, batch).await;
        let late = report.tables.iter().filter(|table| table.converted.iter().any(|at| overdue.contains(at)));
        self.summary.stale.extend(late.map(|table| table.location.clone()));
        let (failed, passing) =
            (&mut self.source(scan).failed, report.failures.iter().filter(|own| own.error.is_retryable()));
        let room = MAX_FAILED.saturating_sub(failed.len());
        failed.extend(passing.map(|failure| failure.source.key().to_owned()).take(room));
        self.note(Step::Convert(report.into()));
    }
}

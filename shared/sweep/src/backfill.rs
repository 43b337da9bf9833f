//! Tells a function of the objects that are there already, through its own queue, so that Lambda does the scaling.
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, future, stream};
use lakereflex_convert::is_source;
use lakereflex_core::config::Config;
use lakereflex_core::store::listing::{self, Stretch};
use lakereflex_core::store::{Entry, Version};
use lakereflex_core::{Error, Kind, Location, Queue, Result, Services, state};
use serde::{Deserialize, Serialize};

const OBJECTS_AT_ONCE: usize = 200;
/// New objects' events wait behind these, and a queue drops what it has held for some days.
const MAX_WAITING_MESSAGES: u64 = 1_000;
const LOOK_AGAIN: Duration = Duration::from_secs(2);
const GIVE_UP_AFTER: Duration = Duration::from_mins(30);
const MAX_LISTED: usize = 1_000;

/// US list prices in dollars: a second of an arm64 function with 1,769 MB, and S3's requests.
const FUNCTION_SECOND: f64 = 0.000_013_333_4 * 1_769.0 / 1_024.0;
const PUT: f64 = 0.005 / 1_000.0;
const GET: f64 = 0.000_4 / 1_000.0;
/// Of the sources as stored, which are often compressed.
const BYTES_PER_SECOND: f64 = 25e6;
const SECONDS_PER_OBJECT: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    Convert,
    Classify,
}

#[derive(Debug, Default, Serialize)]
pub struct Estimate {
    /// That are still to be sent.
    pub objects: u64,
    pub bytes: u64,
    pub dollars: f64,
    /// By earlier runs.
    pub sent_before: u64,
    /// Objects that cannot be read until they are restored, and that no earlier run has reported.
    pub archived: u64,
    pub first_archived: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    /// Each with the folder that it is of.
    stretches: Vec<(String, Stretch)>,
    sent: u64,
}

pub struct Backfill<'a> {
    services: &'a Services,
    config: &'a Config,
    function: Function,
    at: Location,
    progress: Progress,
    version: Option<Version>,
    is_resumed: bool,
}

impl<'a> Backfill<'a> {
    /// Goes on from the progress that is stored `at` a place, unless told to `restart`. With no prefix, it takes all
    /// of the function's folders.
    pub async fn open(
        services: &'a Services,
        config: &'a Config,
        function: Function,
        prefix: Option<&Location>,
        at: Location,
        restart: bool,
    ) -> Result<Self> {
        let (stored, version) =
            state::read(&*services.store, &at).await?.map(|stored| (stored.value, stored.version)).unzip();
        let stored: Option<Progress> = stored.filter(|_| !restart);
        let mut backfill = Self {
            services,
            config,
            function,
            at,
            is_resumed: stored.is_some(),
            progress: stored.unwrap_or_default(),
            version,
        };
        for root in backfill.roots(prefix)?.iter().filter(|_| !backfill.is_resumed) {
            let stretches = listing::stretches(&*services.store, root, "").await?;
            backfill.progress.stretches.extend(stretches.into_iter().map(|stretch| (root.to_string(), stretch)));
        }
        Ok(backfill)
    }

    fn roots(&self, prefix: Option<&Location>) -> Result<Vec<Location>> {
        let own: Vec<_> = match self.function {
            Function::Convert => {
                self.config.convert.iter().flat_map(|job| &job.sources).map(|source| source.root.as_folder()).collect()
            }
            Function::Classify => self.config.crawl.iter().map(|job| job.root.clone()).collect(),
        };
        let narrowed = |root: Location| match prefix {
            Some(prefix) if prefix.relative_to(&root).is_some() => Some(prefix.as_folder()),
            Some(prefix) => root.relative_to(prefix).map(|_| root.clone()),
            None => Some(root),
        };
        let mut roots: Vec<_> = own.into_iter().filter(|root| root.bucket().is_some()).filter_map(narrowed).collect();
        roots.sort();
        roots.dedup_by(|inner, outer| inner.relative_to(outer).is_some());
        let what = if self.function == Function::Convert { "[[convert]] source" } else { "[[crawl]] root" };
        let place = prefix.map_or("on S3".to_owned(), |prefix| format!("at, above or under {prefix}"));
        (!roots.is_empty()).then_some(roots).ok_or_else(|| Error::config(format!("the config has no {what} {place}")))
    }

    fn is_wanted(&self, object: &Entry) -> bool {
        match self.function {
            Function::Convert => is_source(&self.config.convert, &object.location),
            Function::Classify => !object.location.is_folder(),
        }
    }

    fn stretches(&self) -> Result<Vec<(Location, Stretch)>> {
        self.progress.stretches.iter().map(|(root, stretch)| Ok((Location::parse(root)?, stretch.clone()))).collect()
    }

    fn cost(&self, object: &Entry) -> f64 {
        if self.function == Function::Classify {
            return 2.0 * GET + SECONDS_PER_OBJECT * FUNCTION_SECOND;
        }
        let jobs = self
            .config
            .convert
            .iter()
            .filter(|job| job.sources.iter().any(|source| source.matches(&object.location).is_some()));
        let targets = jobs.map(|job| job.targets.len()).sum::<usize>() as f64;
        targets
            * (4.0 * GET + 3.0 * PUT + (SECONDS_PER_OBJECT + object.size as f64 / BYTES_PER_SECOND) * FUNCTION_SECOND)
    }

    pub async fn estimate(&self) -> Result<Estimate> {
        let (stretches, mut estimate) =
            (self.stretches()?, Estimate { sent_before: self.progress.sent, ..Estimate::default() });
        let mut objects =
            stream::select_all(stretches.iter().map(|(root, stretch)| stretch.list(&*self.services.store, root)));
        while let Some(object) = objects.try_next().await? {
            if !self.is_wanted(&object) || object.is_archived && self.is_resumed {
                continue;
            }
            if object.is_archived {
                estimate.archived += 1;
                estimate
                    .first_archived
                    .extend((estimate.first_archived.len() < MAX_LISTED).then(|| object.location.to_string()));
            } else {
                (estimate.objects, estimate.bytes) = (estimate.objects + 1, estimate.bytes + object.size);
                estimate.dollars += self.cost(&object);
            }
        }
        estimate.first_archived.sort();
        Ok(estimate)
    }

    /// Gives the number of objects that it sent, which `show` also gets as it rises.
    pub async fn send(&mut self, queue: &dyn Queue, mut show: impl FnMut(u64)) -> Result<u64> {
        let (services, stretches, mut sent) = (self.services, self.stretches()?, 0);
        let lists = stretches.iter().enumerate().map(|(index, (root, stretch))| {
            let chunks = stretch.list(&*services.store, root).try_chunks(OBJECTS_AT_ONCE).map_err(|error| error.1);
            chunks.and_then(move |chunk| future::ok((index, chunk))).boxed()
        });
        let mut chunks = stream::select_all(lists);
        while let Some((index, mut objects)) = chunks.try_next().await? {
            let reached = objects
                .last()
                .and_then(|last| last.location.relative_to(&stretches[index].0))
                .unwrap_or_default()
                .to_owned();
            objects.retain(|object| self.is_wanted(object) && !object.is_archived);
            if !objects.is_empty() {
                wait_for_room(queue).await?;
                queue.announce(&objects).await?;
            }
            sent += objects.len() as u64;
            self.progress.sent += objects.len() as u64;
            self.progress.stretches[index].1.after = reached;
            let saved = state::write(&*services.store, &self.at, &self.progress, self.version.as_ref()).await?;
            self.version =
                Some(saved.ok_or_else(|| Error::new(Kind::Conflict, "another backfill is sending the same objects"))?);
            show(sent);
        }
        Ok(sent)
    }
}

async fn wait_for_room(queue: &dyn Queue) -> Result<()> {
    for _ in 0..GIVE_UP_AFTER.as_secs() / LOOK_AGAIN.as_secs() {
        if queue.waiting().await? < MAX_WAITING_MESSAGES {
            return Ok(());
        }
        tokio::time::sleep(LOOK_AGAIN).await;
    }
    Err(Error::new(Kind::Unavailable, "the queue has been full for half an hour")
        .with_hint("see whether the function runs, and then run this again to go on"))
}

//! Sweeps and backfills on the in-memory store and catalog.
#![cfg(test)]
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use fastrand::Rng;
use lakereflex_core::config::Config;
use lakereflex_core::store::{Condition, Entry, MemoryStore};
use lakereflex_core::{Error, Location, Queue, Result, Services};
use lakereflex_sweep::{Backfill, Function, Limits, Summary, Sweeper};
use lakereflex_testing::{Faulty, TestClock};
use tokio::time::{Instant, sleep};

const NO_LIMITS: Limits = Limits { deadline: None, requests: u64::MAX, history_ends: None };

/// Each folder of `s3://raw/` goes to the table of its name.
struct Lake {
    services: Services,
    config: Config,
}

impl Lake {
    fn new(tables: &[&str]) -> Self {
        let job = |name| {
            format!(
                "[[convert]]\nsource = 's3://raw/{name}/'\n[[convert.target]]\nlocation = 's3://lake/{name}/'\ncompact = false\n"
            )
        };
        let clock = Arc::new(TestClock(Instant::now(), Mutex::new(Rng::with_seed(0))));
        let services =
            Services { store: Arc::new(MemoryStore::with_clock(clock.clone())), clock, ..Services::in_memory() };
        Self { services, config: Config::parse(&tables.iter().map(job).collect::<String>(), Path::new(".")).unwrap() }
    }

    async fn put(&self, folder: &str, numbers: std::ops::Range<u32>) {
        for number in numbers {
            let at = Location::s3("raw", format!("{folder}/{number:06}"));
            self.services.store.put(&at, "{\"n\":1}".into(), Condition::Always).await.unwrap();
        }
    }

    async fn try_sweep(&self, store: Option<Faulty>, limits: Limits) -> Result<Summary> {
        let store = store.map_or(self.services.store.clone(), |store| Arc::new(store));
        let sweeper = Sweeper::new(&Services { store: store.clone(), ..self.services.clone() }, "lake");
        sweeper.sweep(&self.config, (&*store, &Location::s3("config", "state")), limits, &mut drop).await
    }

    async fn sweep(&self, limits: Limits) -> Summary {
        sleep(Duration::from_mins(15)).await;
        self.try_sweep(None, limits).await.unwrap()
    }

    async fn rows(&self, table: &str) -> usize {
        let mut text = Vec::new();
        let read =
            lakereflex_convert::cat(&self.services.store, &Location::s3("lake", format!("{table}/")), &mut text).await;
        read.map_or(0, |()| text.iter().filter(|byte| **byte == b'\n').count())
    }
}

#[tokio::test(start_paused = true)]
async fn history_is_left_and_counted_and_recent_objects_cost_few_requests_in_a_large_source() {
    let lake = Lake::new(&["t"]);
    for kind in ["a", "b"] {
        lake.put(&format!("t/{kind}"), 0..100_000).await;
    }
    sleep(Duration::from_hours(30 * 24)).await;
    lake.put("t/a", 100_000..100_002).await;
    let first = lake.sweep(NO_LIMITS).await;
    assert_eq!((first.objects_converted, first.left_to_backfill[0].objects), (2, 200_000));

    for round in 1..4 {
        lake.put("t/a", 100_000 + round * 2..100_002 + round * 2).await;
        lake.put("t/b", 100_000 + round..100_001 + round).await;
        let next = lake.sweep(NO_LIMITS).await;
        assert!(next.objects_converted == 3 && next.requests < 80, "{}, {}", next.objects_converted, next.requests);
    }

    // Far from where objects have been landing, one is found by the daily look at all.
    lake.put("t/b", 50_000..50_001).await;
    assert_eq!(lake.sweep(NO_LIMITS).await.objects_converted, 0);
    sleep(Duration::from_hours(24)).await;
    assert_eq!(lake.sweep(NO_LIMITS).await.objects_converted, 1);
}

#[tokio::test(start_paused = true)]
async fn a_sweep_stops_at_its_budget_and_the_next_goes_on_and_a_small_table_does_not_wait() {
    let lake = Lake::new(&["large", "small"]);
    lake.put("large", 0..1_600).await;
    lake.put("small", 0..2).await;
    let limits = Limits { requests: 1_000, ..NO_LIMITS };
    let mut converted = Vec::new();
    for _ in 0..12 {
        let summary = lake.sweep(limits).await;
        // One batch may begin just before the budget is spent.
        assert!(summary.requests < 1_000 + 500 * 7);
        converted.push(summary.objects_converted);
        assert!(converted.len() < 2 || lake.rows("small").await == 2);
    }
    assert_eq!((converted[0], converted.iter().sum::<u64>(), lake.rows("large").await), (500, 1_602, 1_600));
}

#[tokio::test(start_paused = true)]
async fn a_table_that_hangs_or_fails_holds_up_no_other() {
    for stall in [(|key| Some(Duration::from_hours(key.starts_with("a/").into()))) as fn(&str) -> _, |key| {
        (!key.starts_with("a/")).then_some(Duration::ZERO)
    }] {
        let lake = Lake::new(&["a", "b"]);
        lake.put("a", 0..1).await;
        lake.put("b", 0..1).await;
        for _ in 0..2 {
            let store = Faulty { upload_time: stall, has_delays: false, ..Faulty::new(&lake.services.store, 0) };
            let deadline = Instant::now() + Duration::from_mins(10);
            lake.try_sweep(Some(store), Limits { deadline: Some(deadline), ..NO_LIMITS }).await.unwrap();
            assert!(Instant::now() <= deadline);
        }
        assert_eq!((lake.rows("a").await, lake.rows("b").await), (0, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_sweep_that_dies_anywhere_is_made_up_for_by_the_next() {
    for dies_at in 0.. {
        let lake = Lake::new(&["t"]);
        lake.put("t", 0..3).await;
        let store = Faulty { dies_at, has_delays: false, ..Faulty::new(&lake.services.store, 0) };
        let is_done = lake.try_sweep(Some(store), NO_LIMITS).await.is_ok();
        assert!(lake.sweep(NO_LIMITS).await.failures.is_empty());
        assert_eq!(lake.rows("t").await, 3, "died at {dies_at}");
        if is_done {
            break;
        }
    }
}

/// Takes so many objects, and then fails.
struct Taking(Mutex<Vec<Location>>, usize);

#[async_trait]
impl Queue for Taking {
    async fn announce(&self, objects: &[Entry]) -> Result<()> {
        let mut taken = self.0.lock().unwrap();
        (taken.len() + objects.len() <= self.1).ok_or_else(|| Error::other("full"))?;
        taken.extend(objects.iter().map(|object| object.location.clone()));
        Ok(())
    }

    async fn waiting(&self) -> Result<u64> {
        Ok(0)
    }
}

#[tokio::test(start_paused = true)]
async fn a_backfill_goes_on_from_where_it_stopped() {
    let lake = Lake::new(&["t"]);
    for day in 0..20 {
        lake.put(&format!("t/{day:02}"), 0..130).await;
    }
    let (mut sent, mut estimates) = (Vec::new(), Vec::new());
    for room in [1_000, usize::MAX, usize::MAX] {
        let at = Location::s3("config", "progress");
        let mut backfill =
            Backfill::open(&lake.services, &lake.config, Function::Convert, None, at, false).await.unwrap();
        estimates.push(backfill.estimate().await.unwrap().objects as usize + sent.len());
        let queue = Taking(Mutex::default(), room);
        assert_eq!(backfill.send(&queue, drop).await.is_ok(), room > 1_000);
        sent.extend(queue.0.into_inner().unwrap());
    }
    assert_eq!((estimates, sent.len()), (vec![2_600; 3], 2_600));
    assert_eq!(sent.iter().collect::<std::collections::HashSet<_>>().len(), 2_600);
}

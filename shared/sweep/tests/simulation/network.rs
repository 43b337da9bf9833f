//! Carries every request to the store and the catalog, one at a time, in an order and with faults that follow from the
//! seed. Luck is a hash of what is asked, and not a draw, since threads decide who asks first.
use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};
use std::time::Duration;

use fastrand::Rng;
use futures::FutureExt;
use futures::future::BoxFuture;
use lakereflex_core::catalog::{EmbeddedCatalog, TableName};
use lakereflex_core::store::MemoryStore;
use lakereflex_core::{Clock, Error, Kind, Location, Result};
use lakereflex_testing::TestClock;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep_until};

pub const LONGEST_STALL: Duration = Duration::from_mins(20);

/// What a request may change.
#[derive(Clone, Debug, Hash)]
pub enum Touch {
    Object(Location),
    Entry(TableName),
}

/// The shares of requests that meet each fault.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weather {
    pub throttled: f32,
    /// It takes effect, and answers with an error.
    pub lost_replies: f32,
    /// The same, but the SDK then sends it again.
    pub repeated: f32,
    /// Up to the ten seconds after which the SDK gives up on Glue.
    pub slow: f32,
    /// It takes effect at once, and its sender hears of that after its leases, or even its claims, have run out.
    pub stalled: f32,
}

/// A safeguard that is taken out, to show that the simulation misses it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    LedgerCondition,
    PartitionLease,
    ManifestLease,
    ReceiptCondition,
    Receipt,
}

/// The store and the catalog themselves.
#[derive(Clone)]
pub struct Cloud {
    pub store: Arc<MemoryStore>,
    pub catalog: Arc<EmbeddedCatalog>,
}

struct Request {
    sender: Arc<Life>,
    what: String,
    touch: Option<Touch>,
    outlives_its_sender: bool,
    serve: BoxFuture<'static, ()>,
}

pub struct Network {
    pub cloud: Cloud,
    pub clock: Arc<TestClock>,
    pub sabotage: Option<Sabotage>,
    /// Each request that was served, and whether it was a write.
    pub trace: Mutex<Vec<(String, bool)>>,
    seed: u64,
    under_way: Mutex<BTreeMap<(Instant, u64), Request>>,
    arrival: Notify,
    thread: ThreadId,
}

#[derive(Default)]
struct Life {
    requests_left: AtomicUsize,
    is_over: AtomicBool,
    end: Notify,
}

/// One function's, or one person's, way to the cloud.
pub struct Process {
    pub network: Arc<Network>,
    name: String,
    weather: Weather,
    life: Arc<Life>,
    asked: Mutex<HashMap<String, u64>>,
}

impl Network {
    pub fn new(seed: u64, sabotage: Option<Sabotage>) -> Arc<Self> {
        let clock = Arc::new(TestClock(Instant::now(), Mutex::new(Rng::with_seed(seed))));
        let store = Arc::new(MemoryStore::with_clock(clock.clone()));
        Arc::new(Self {
            cloud: Cloud { store, catalog: Arc::new(EmbeddedCatalog::in_memory()) },
            clock,
            sabotage,
            trace: Mutex::default(),
            seed,
            under_way: Mutex::default(),
            arrival: Notify::new(),
            thread: thread::current().id(),
        })
    }

    pub fn process(self: &Arc<Self>, name: String, weather: Weather, dies_after: usize) -> Arc<Process> {
        let life = Arc::new(Life { requests_left: dies_after.into(), ..Life::default() });
        Arc::new(Process { network: self.clone(), name, weather, life, asked: Mutex::default() })
    }

    /// Serves requests up to the next write. The paused clock moves only when all tasks and threads wait, so each
    /// request has had its whole effect before the next is served.
    pub async fn serve_a_write(&self) -> Touch {
        loop {
            let first = self.under_way.lock().unwrap().first_key_value().map(|((due, _), _)| *due);
            let due = first.unwrap_or(Instant::now() + Duration::from_hours(1_000));
            tokio::select! {
                biased;
                () = self.arrival.notified() => continue,
                () = sleep_until(due.max(Instant::now() + Duration::from_millis(1))) => {}
            }
            let (_, request) = self.under_way.lock().unwrap().pop_first().expect("all wait, and none for a request");
            let life = &request.sender;
            if life.requests_left.fetch_sub(1, Relaxed) == 0 {
                life.is_over.store(true, Relaxed);
                life.end.notify_one();
            }
            if life.is_over.load(Relaxed) && !request.outlives_its_sender {
                continue;
            }
            let line = format!("{:>9} ms {}", self.clock.0.elapsed().as_millis(), request.what);
            self.trace.lock().unwrap().push((line, request.touch.is_some()));
            request.serve.await;
            if let Some(touch) = request.touch {
                return touch;
            }
        }
    }

    pub fn is_idle(&self) -> bool {
        self.under_way.lock().unwrap().is_empty()
    }
}

fn died() -> Error {
    Error::other("the process died")
}

impl Process {
    /// Drops the work where it stands if the process dies. Its requests that are under way may still land.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.life.end.notified() => None,
            done = Box::pin(work) => Some(done),
        }
    }

    fn luck(&self, about: &str) -> Rng {
        let mut hasher = DefaultHasher::new();
        let times = *self.asked.lock().unwrap().entry(about.to_owned()).and_modify(|times| *times += 1).or_default();
        (self.network.seed, &self.name, about, times).hash(&mut hasher);
        Rng::with_seed(hasher.finish())
    }

    pub async fn call<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        what: String,
        touch: Option<Touch>,
        effect: impl Fn(Cloud) -> F,
    ) -> Result<T> {
        let (network, weather) = (&self.network, self.weather);
        loop {
            let mut luck = self.luck(&what);
            if self.life.is_over.load(Relaxed) {
                return Err(died());
            } else if luck.f32() < weather.throttled {
                return Err(Error::new(Kind::Unavailable, "throttled"));
            }
            // Without this, one update of a partition overtakes another only once in thousands of seeds.
            let is_held_up =
                network.sabotage == Some(Sabotage::PartitionLease) && what.starts_with("update_partitions");
            let delay = if luck.f32() < weather.slow || is_held_up { luck.u64(..10_000) } else { luck.u64(..40) };
            let (is_lost, is_repeated) = (luck.f32() < weather.lost_replies, luck.f32() < weather.repeated);
            let longest = if luck.u8(..4) == 0 { LONGEST_STALL } else { Duration::from_mins(1) };
            let stall = if luck.f32() < weather.stalled { longest.mul_f32(luck.f32()) } else { Duration::ZERO };
            let mut send = |serve| {
                let request = Request {
                    sender: self.life.clone(),
                    what: format!("{} {what}{}", self.name, if is_lost || is_repeated { " (reply lost)" } else { "" }),
                    touch: touch.clone(),
                    outlives_its_sender: luck.bool(),
                    serve,
                };
                let due = Instant::now() + Duration::from_millis(delay);
                network.under_way.lock().unwrap().insert((due, luck.u64(..)), request);
                network.arrival.notify_one();
            };
            let done = effect(network.cloud.clone());
            let result = if thread::current().id() == network.thread {
                let (reply, replied) = oneshot::channel();
                send(done.map(|result| drop(reply.send(result))).boxed());
                let result = replied.await.map_err(|_| died())?;
                if !stall.is_zero() {
                    tokio::time::sleep(stall).await;
                }
                result
            } else {
                // The clock stands still while a library's blocking thread works, so that cannot wait for its turn.
                // It only reads, or uploads a file that nothing lists yet, which is looked at a moment later.
                touch.iter().for_each(|_| send(async {}.boxed()));
                done.await
            };
            match (is_lost, is_repeated) {
                (true, _) => return Err(Error::new(Kind::Unavailable, "the reply was lost")),
                (_, true) => {}
                _ => return result,
            }
        }
    }
}

impl Clock for Process {
    fn now(&self) -> Duration {
        self.network.clock.now()
    }

    fn random(&self) -> u64 {
        self.luck(&self.now().as_millis().to_string()).u64(..)
    }
}

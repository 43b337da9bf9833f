//! A semaphore that is shared by weight, by start-time fair queueing: each request is stamped with the time at
//! which its flow would begin it if served at its own rate, and the earliest stamp goes first.
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use lakereflex_core::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::oneshot;

pub struct Shares(Arc<Mutex<State>>);

struct State {
    capacity: usize,
    /// A flow that holds less than its share may go on up to here, so that a stalled one cannot stop it.
    limit: usize,
    used: usize,
    now: f64,
    flows: BTreeMap<u64, Queue>,
    flows_made: u64,
}

struct Queue {
    weight: usize,
    finish: f64,
    held: usize,
    waiting: VecDeque<Request>,
}

struct Request {
    start: f64,
    units: usize,
    flow: Flow,
    grant: oneshot::Sender<Permit>,
}

/// One user of the shares.
#[derive(Clone)]
pub struct Flow(Arc<Handle>);

struct Handle {
    id: u64,
    state: Arc<Mutex<State>>,
}

pub struct Permit {
    flow: Flow,
    units: usize,
}

impl Shares {
    pub fn new(capacity: usize, limit: usize) -> Self {
        Self(Arc::new(Mutex::new(State { capacity, limit, used: 0, now: 0.0, flows: BTreeMap::new(), flows_made: 0 })))
    }

    pub fn flow(&self, weight: u16) -> Flow {
        let mut state = self.0.lock();
        state.flows_made += 1;
        let id = state.flows_made;
        state.flows.insert(id, Queue { weight: weight.into(), finish: 0.0, held: 0, waiting: VecDeque::new() });
        Flow(Arc::new(Handle { id, state: self.0.clone() }))
    }
}

impl State {
    fn next_request(&mut self) -> Option<Request> {
        let active = self.flows.values().filter(|queue| queue.held > 0 || !queue.waiting.is_empty());
        let all_weights: usize = active.map(|queue| queue.weight).sum();
        let mut heads: Vec<_> =
            self.flows.iter().filter_map(|(id, queue)| Some((*id, queue, queue.waiting.front()?))).collect();
        heads.sort_by(|(.., a), (.., b)| a.start.total_cmp(&b.start));
        let may_go = |(rank, (_, queue, request)): &(usize, &(u64, &Queue, &Request))| {
            let is_in_share =
                queue.held == 0 || (queue.held + request.units) * all_weights <= self.capacity * queue.weight;
            let used = self.used + request.units;
            *rank == 0 && used <= self.capacity || self.limit > self.capacity && is_in_share && used <= self.limit
        };
        let (_, &(id, ..)) = heads.iter().enumerate().find(may_go)?;
        let queue = self.flows.get_mut(&id)?;
        let request = queue.waiting.pop_front()?;
        queue.held += request.units;
        self.used += request.units;
        self.now = self.now.max(request.start);
        Some(request)
    }

    fn release(&mut self, id: u64, units: usize) {
        self.used -= units;
        self.flows.entry(id).and_modify(|queue| queue.held -= units);
    }
}

impl Flow {
    /// `cost` is how much work the units will do, in any measure that all flows use.
    pub async fn take(&self, units: usize, cost: u64) -> Result<Permit> {
        let (grant, granted) = oneshot::channel();
        {
            let mut state = self.0.state.lock();
            let now = state.now;
            let queue = state.flows.get_mut(&self.0.id).ok_or_else(|| Error::other("a share is gone"))?;
            let start = queue.finish.max(now);
            queue.finish = start + cost as f64 / queue.weight as f64;
            queue.waiting.push_back(Request { start, units, flow: self.clone(), grant });
        }
        self.grant_all();
        granted.await.map_err(Error::other)
    }

    /// No permit or flow may be dropped under the lock, which they take themselves.
    fn grant_all(&self) {
        loop {
            let Some(Request { units, flow, grant, .. }) = self.0.state.lock().next_request() else { return };
            if let Err(mut unwanted) = grant.send(Permit { flow, units }) {
                self.0.state.lock().release(unwanted.flow.0.id, std::mem::take(&mut unwanted.units));
            }
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if self.units > 0 {
            self.flow.0.state.lock().release(self.flow.0.id, self.units);
            self.flow.grant_all();
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.state.lock().flows.remove(&self.id);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::{StreamExt, stream};
    use tokio::time::{Instant, sleep};

    use super::*;

    /// When each piece of work ended, in seconds.
    async fn work(flow: Flow, pieces: u64, seconds: u64) -> Vec<u64> {
        let start = Instant::now();
        let piece = async |_| {
            let _permit = flow.take(1, seconds).await.unwrap();
            sleep(Duration::from_secs(seconds)).await;
            start.elapsed().as_secs()
        };
        stream::iter(0..pieces).map(piece).buffer_unordered(8).collect().await
    }

    #[tokio::test(start_paused = true)]
    async fn busy_flows_share_time_by_weight_and_an_idle_share_goes_to_the_other() {
        let shares = Shares::new(2, 2);
        let (heavy, light) = tokio::join!(work(shares.flow(3), 100, 3), work(shares.flow(1), 300, 1));
        let light_meanwhile = light.iter().filter(|end| **end <= heavy[99]).count();
        assert!((2.7..=3.3).contains(&(300.0 / light_meanwhile as f64)), "{light_meanwhile}");
        assert!(light.array_windows().all(|[a, b]| b - a <= 4));
        assert!(light[299] <= 301, "{}", light[299]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_stalled_flow_does_not_stop_another() {
        let shares = Shares::new(4, 6);
        let (_, quick) = tokio::join!(work(shares.flow(1), 20, 1_000), work(shares.flow(1), 20, 1));
        assert_eq!(quick[19], 10);
    }
}

//! The real jobs, several at once, on a simulated S3 and Glue with faults. A seed gives one whole run.
//!
//! `LAKEREFLEX_SEEDS` is a number of seeds or a range. A single seed's failure comes with the requests that led to it.
#![cfg(test)]
mod files;
mod network;
mod promises;
mod script;
mod services;
mod stack;
mod watch;

use std::ops::Range;
use std::panic::catch_unwind;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use lakereflex_testing::seeds;
use network::{Network, Sabotage};
use script::Script;
use stack::Stack;
use watch::{Verdict, Watch};

/// Unoptimised, the jobs' futures are large.
const STACK_SIZE: usize = 64 << 20;

/// Also gives the requests that were served.
#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn simulate(seed: u64, sabotage: Option<Sabotage>) -> (Verdict, Vec<String>) {
    let (script, network) = (Script::new(seed), Network::new(seed, sabotage));
    let watch = Watch::new(&network.cloud, &script);
    let stack = Stack::new(&network, &script, &watch);
    let play = async {
        stack.play().await;
        tokio::time::sleep(Duration::from_mins(script.rng.clone().choice([0, 1, 15, 90]).unwrap())).await;
        stack.sweep_and_check().await
    };
    let serve = async {
        loop {
            watch.after_request(&network.serve_a_write().await)?;
        }
    };
    // Tasks of their own, in effect: neither is polled for the other's sake.
    let verdict = FuturesUnordered::from_iter([play.boxed_local(), serve.boxed_local()]).next().await.unwrap();
    let trace = network.trace.lock().unwrap().drain(..).map(|(line, _)| line).collect();
    (verdict.map_err(|fault| format!("{:?}: {fault}", script.story)), trace)
}

/// The first few seeds that fail, with the cause.
fn failures(seeds: Range<u64>, sabotage: Option<Sabotage>, most: usize) -> Vec<String> {
    let (is_single, seeds, found) = (seeds.end == seeds.start + 1, Mutex::new(seeds), Mutex::new(Vec::new()));
    let next = || seeds.lock().unwrap().next().filter(|_| found.lock().unwrap().len() < most);
    let work = || {
        while let Some(seed) = next() {
            let (verdict, trace) =
                catch_unwind(|| simulate(seed, sabotage)).unwrap_or((Err("a panic".into()), Vec::new()));
            let trace =
                if is_single { format!("{}\n{}\n", Script::new(seed).config, trace.join("\n")) } else { String::new() };
            found.lock().unwrap().extend(verdict.err().map(|fault| format!("{trace}seed {seed}: {fault}")));
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, work).unwrap();
        }
    });
    found.into_inner().unwrap()
}

#[test]
fn the_promises_hold() {
    let failures = failures(seeds(1_000), None, 40);
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn they_do_not_hold_without_any_one_safeguard() {
    use Sabotage::*;
    for sabotage in [LedgerCondition, PartitionLease, ManifestLease, ReceiptCondition, Receipt] {
        let failures = failures(0..5_000, Some(sabotage), 1);
        println!("{sabotage:?}: {failures:?}");
        assert!(failures.iter().any(|failure| !failure.ends_with("a panic")), "{sabotage:?} went unnoticed");
    }
}

/// Each once showed a fault. They mean another run whenever the script changes.
#[test]
fn rare_seeds_hold() {
    for seed in [10_815, 35_278, 38_472, 48_692, 64_163, 80_269, 99_095] {
        assert_eq!(failures(seed..seed + 1, None, 1), [""; 0]);
    }
}

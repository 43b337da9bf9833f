//! The convert job on the in-memory store and catalog.
#![cfg(test)]
mod columns;
mod delta;
mod engine;
mod fan_out;
mod forget;
mod framing;
mod lake;
mod partitions;
mod publishing;
mod random;
mod rebuild;
mod relationalize;
mod replay;
mod retype;
mod rewriting;
mod round_trip;

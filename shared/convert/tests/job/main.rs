//! The convert job on the in-memory store and catalog.
#![cfg(test)]
mod columns;
mod framing;
mod lake;
mod partitions;
mod publishing;
mod random;
mod round_trip;

//! The convert job on the in-memory store and catalog.
#![cfg(test)]
mod columns;
mod delta;
mod fan_out;
mod framing;
mod lake;
mod partitions;
mod publishing;
mod random;
mod relationalize;
mod replay;
mod round_trip;

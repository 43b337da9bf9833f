//! Finds what events missed, for every job of a config, a bounded piece at a time; and feeds history to the functions.
mod backfill;
mod limits;
mod meter;
mod report;
mod scan;
mod state;
mod sweeper;
mod tails;

pub use backfill::{Backfill, Estimate, Function};
pub use limits::Limits;
pub use report::{History, Step, Summary};
pub use state::state_beside;
pub use sweeper::Sweeper;

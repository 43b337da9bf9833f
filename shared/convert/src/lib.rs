//! The convert job: JSON objects to a Parquet table, each record once.
mod agree;
mod cat;
mod cell_kinds;
mod converter;
mod discover;
mod ledger;
mod observe;
mod partitioning;
mod processors;
mod publish;
mod receipt;
mod receipts;
mod report;
mod roster;
mod round;
mod staging;
mod table;

pub use cat::cat;
pub use converter::{Converter, Options, Progress};
pub use discover::is_unknown;
pub use ledger::Ledger;
pub use report::{Failure, Report, SetAside, TableReport};

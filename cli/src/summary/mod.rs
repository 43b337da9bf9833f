//! The jobs' reports in words.
pub mod changes;
pub mod compact;
pub mod convert;
pub mod crawl;
pub mod sweep;
pub mod sync;

//! The jobs' reports in words.
pub mod compact;
pub mod convert;
pub mod crawl;
pub mod sync;

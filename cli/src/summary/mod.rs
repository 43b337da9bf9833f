//! The jobs' reports in words.
pub mod convert;
pub mod crawl;
pub mod sync;

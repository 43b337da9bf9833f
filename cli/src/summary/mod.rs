//! The jobs' reports in words.
pub mod convert;
pub mod sync;

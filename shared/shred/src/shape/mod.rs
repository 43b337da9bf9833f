//! What the config does to records between parsing and encoding. All of it works on whole batches.
mod check;
mod conform;
mod lookup;
mod named;
mod probe;
mod prune;
mod relationalize;
mod resolve;
mod slice;
mod steps;
mod target;
mod walk;

pub use check::parse_action;
pub use lookup::Dimension;
pub use probe::Probe;
pub use relationalize::{PARENT_ID, ROW_ID, relationalize};
pub use resolve::Resolver;
pub use slice::{Slice, Verdicts};
pub use steps::Steps;
pub use target::Shape;
pub(crate) use target::rename;

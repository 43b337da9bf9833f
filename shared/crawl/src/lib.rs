//! Classifies objects, finds their tables, and keeps those and their partitions in the catalog.
mod classify;
mod crawler;
mod define;
mod events;
mod following;
mod group;
mod known;
mod lakes;
mod objects;
mod partitions;
mod paths;
mod publish;
mod report;
mod seen;
mod shape;

pub use classify::classify;
pub use crawler::{Crawler, Options};
pub use events::is_unknown;
pub use paths::{is_hidden, is_readme, is_value, key_value};
pub use report::{Problem, Report, TableReport};
pub use shape::{Format, Lines, Reading, Shape};

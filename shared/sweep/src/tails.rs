//! S3 lists by key and not by time. But new keys mostly sort near other new ones, so a sweep keeps those places.
use std::collections::BTreeSet;
use std::ops::Bound;

use serde::{Deserialize, Serialize};

use crate::meter::PAGE;

/// A listing leaves a place after so many objects in a row that are not recent.
pub const QUIET_RUN: u64 = 10 * PAGE;
const MAX_TAILS: usize = 100;

/// Paths after which new objects have been landing.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tails(BTreeSet<String>);

impl Tails {
    pub fn after(&self, path: &str) -> Option<String> {
        self.0.range::<str, _>((Bound::Excluded(path), Bound::Unbounded)).next().cloned()
    }

    pub fn add(&mut self, path: &str) {
        if self.0.len() < MAX_TAILS && !path.is_empty() {
            self.0.insert(path.to_owned());
        }
    }

    /// `to` takes the place of those from `from` up to it.
    pub fn advance(&mut self, from: &str, to: &str) {
        self.0.retain(|tail| !(from..=to).contains(&tail.as_str()));
        self.add(to);
    }
}

/// Follows one unbroken listing.
pub struct Trail {
    pub start: String,
    /// Paths at the last two full pages.
    marks: [String; 2],
    pub count: u64,
}

impl Trail {
    pub fn new(start: &str) -> Self {
        Self { start: start.to_owned(), marks: [start.to_owned(), start.to_owned()], count: 0 }
    }

    pub fn pass(&mut self, path: &str) {
        self.count += 1;
        if self.count.is_multiple_of(PAGE) {
            self.marks.swap(0, 1);
            path.clone_into(&mut self.marks[1]);
        }
    }

    /// A page or two back, since keys do not come in their exact order.
    pub fn behind(&self) -> &str {
        &self.marks[0]
    }
}

use std::collections::BTreeSet;

use lakereflex_convert::Counts;
use lakereflex_core::Error;
use serde::{Serialize, Serializer};

/// What one piece of a sweep did.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    Convert(Box<lakereflex_convert::Report>),
    Sync(lakereflex_tables::Report),
    Crawl(lakereflex_crawl::Report),
}

#[derive(Serialize)]
pub struct History {
    pub source: String,
    /// Objects from before this time are left to `backfill`.
    pub before: String,
    /// How many there were at the last look at all of the source, converted or not.
    pub objects: u64,
}

#[derive(Default, Serialize)]
pub struct Summary {
    pub requests: u64,
    pub objects_checked: u64,
    pub objects_converted: u64,
    pub left_to_backfill: Vec<History>,
    /// What the next sweep goes on with.
    pub unfinished: Vec<String>,
    /// Tables whose numbers wait for `retype`.
    pub waiting_to_fold: BTreeSet<String>,
    /// Tables that lacked an object whose event was overdue, or that the sweep could not bring up to date.
    pub stale: BTreeSet<String>,
    #[serde(serialize_with = "as_count")]
    pub failures: Vec<Error>,
    #[serde(skip)]
    pub(crate) converted: Counts,
}

impl Summary {
    /// By their names in CloudWatch.
    pub fn metrics(&self) -> Vec<(&'static str, u64)> {
        let own = [
            ("SweepFailures", self.failures.len() as u64),
            ("TablesWaitingForRetype", self.waiting_to_fold.len() as u64),
            ("StaleTables", self.stale.len() as u64),
        ];
        self.converted.metrics().into_iter().chain(own).collect()
    }
}

fn as_count<S: Serializer>(failures: &[Error], serializer: S) -> Result<S::Ok, S::Error> {
    failures.len().serialize(serializer)
}

impl Step {
    pub fn errors(&self) -> Vec<Error> {
        match self {
            Self::Convert(report) => report.errors(),
            Self::Sync(report) => report.errors(),
            Self::Crawl(report) => report.errors(),
        }
    }

    /// The locations of the tables that it failed for.
    pub(crate) fn left_behind(&self) -> Vec<String> {
        match self {
            Self::Convert(report) => {
                let failed =
                    report.tables.iter().filter(|table| table.has_failed()).map(|table| table.location.clone());
                failed.chain(report.upkeep_failures.iter().map(|failure| failure.source.to_string())).collect()
            }
            Self::Sync(report) => report.failures.iter().map(|failure| failure.location.to_string()).collect(),
            Self::Crawl(report) => report.failures.iter().map(|failure| failure.location.to_string()).collect(),
        }
    }

    /// Leaves out the tables that it found as they should be, and says whether anything is left.
    pub(crate) fn keep_news(&mut self) -> bool {
        match self {
            Self::Convert(report) => {
                report.tables.retain(|table| table.counts.objects > 0);
                report.tables.iter_mut().for_each(|table| table.counts.unchanged = 0);
                report.tables.len() + report.compacted.len() + report.folded.len() > 0
            }
            Self::Sync(report) => {
                report.tables.retain(|table| table.mode != lakereflex_tables::Mode::Unchanged || table.tidied > 0);
                !report.tables.is_empty()
            }
            Self::Crawl(report) => {
                report.tables.retain(lakereflex_crawl::TableReport::has_changed);
                (report.other_tables, report.skipped) = Default::default();
                !report.tables.is_empty()
            }
        }
    }
}

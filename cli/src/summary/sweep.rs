use lakereflex_sweep::{History, Step, Summary};

use crate::context::Context;
use crate::output::{aside, count};

/// With its warnings on standard error.
pub fn lines(step: &Step, context: &Context) -> Vec<String> {
    match step {
        Step::Convert(report) => {
            super::convert::warnings(report);
            super::convert::lines(report, context)
        }
        Step::Sync(report) => {
            super::sync::warnings(report);
            super::sync::lines(report, context)
        }
        Step::Crawl(report) => {
            super::crawl::warnings(report);
            super::crawl::lines(report, context)
        }
    }
}

pub fn warnings(summary: &Summary) {
    for History { source, before, objects } in &summary.left_to_backfill {
        aside(&format!(
            "warning: {source}: {} from before {before} left to `lakereflex backfill`",
            count(*objects, "object")
        ));
    }
    summary.unfinished.iter().for_each(|work| aside(&format!("warning: left for the next sweep: {work}")));
}

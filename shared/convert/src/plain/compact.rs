//! Merges each partition's small files.
use std::collections::HashMap;
use std::time::Duration;

use lakereflex_core::Result;
use lakereflex_tables::rewrite::{Compacted, Eagerness, Swap, in_steps, worth_merging};

use super::Plan;
use crate::existing::Existing;

/// Unasked, a larger partition is left alone where all of it would be copied to a staged folder.
const MAX_STAGED: u64 = 4 << 30;

impl Existing<'_> {
    pub async fn compact_plain(&self, database: &str, eagerness: Eagerness, dry_run: bool) -> Result<Compacted> {
        let mut report = Compacted { location: self.root.to_string(), ..Compacted::default() };
        let staged = if dry_run { Default::default() } else { self.settle_plans().await? };
        report.partitions_staged = staged.len() as u64;
        let (listed, settings, now) = (self.list(None).await?, self.settings(), self.services.clock.now());
        // On disk, readers go by the folders and not by a catalog.
        let grace = if self.root.bucket().is_some() { self.target.grace } else { Duration::ZERO };
        let mut totals = HashMap::<_, (u64, Duration)>::new();
        for file in &listed {
            let (size, newest) = totals.entry(file.folder()).or_default();
            (*size, *newest) = (*size + file.size, file.modified.max(*newest));
        }
        let is_due = |folder: &str| {
            let (size, newest) = totals.get(folder).copied().unwrap_or_default();
            let is_quiet = self.target.quiet.is_zero() || newest + self.target.quiet <= now;
            !staged.contains(folder)
                && (eagerness == Eagerness::Asked || is_quiet && (grace.is_zero() || size <= MAX_STAGED))
        };
        let due = self.own_files(listed.clone()).into_iter().filter(|(values, _)| is_due(&self.folder_of(values)));
        let steps = in_steps(
            due.map(|(values, files)| (values, worth_merging(files, settings.file_size, eagerness))).collect(),
            eagerness,
        );
        if steps.is_empty() && eagerness == Eagerness::Unasked {
            return Ok(report);
        }
        let ledger = self.again().await?.ledger;
        let order = self.plain_rewriter(&ledger, None)?.order(eagerness)?;
        let shown_in = if grace.is_zero() || steps.is_empty() { Vec::new() } else { self.names(database).await? };
        for step in steps {
            let planned = step.len();
            if dry_run {
                report.count(&Swap::planned(step), planned);
                continue;
            }
            let grace = if shown_in.is_empty() { 0 } else { grace.as_secs() };
            let plan = Plan { grace, shown_in: shown_in.clone(), ..Plan::at_once(self.services.clock.token()) };
            let rewriter = self.plain_rewriter(&ledger, plan.is_shown().then_some(&plan.token))?;
            let swaps = self.unless_overtaken(&step, rewriter.merged(step.clone(), &order)).await?;
            let done = self.begin(plan, swaps.unwrap_or_default(), &listed).await?;
            report.partitions_staged += if grace > 0 { done.len() as u64 } else { 0 };
            report.count(&done, planned);
        }
        Ok(report)
    }
}

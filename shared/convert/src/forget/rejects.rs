//! Finds the set-aside records for which a condition holds, by shaping them as a replay would.
use std::sync::Arc;

use futures::TryStreamExt;
use lakereflex_core::config::ConvertJob;
use lakereflex_core::store::Version;
use lakereflex_core::{Error, Location, Result};
use lakereflex_shred::{Lane, Outcome, Probe, Thinned, stage, stage_rejects, without_rejects};
use lakereflex_tables::rewrite::Tag;

use crate::existing::Existing;
use crate::job::Job;
use crate::receipt::{REJECTS, Receipt};
use crate::staging::{Reading, Stager};
use crate::{Converter, Ledger, Named};

pub struct Rejects {
    /// Of their source.
    pub id: String,
    pub file: Location,
    pub version: Version,
    pub thinned: Thinned,
}

impl Converter {
    /// Of each source that has any, with what would be left of them.
    pub(super) async fn search_rejects(
        &self,
        named: &Named,
        table: &Existing<'_>,
        probe: &Arc<Probe>,
    ) -> Result<Vec<Rejects>> {
        let (store, mut found) = (&*self.services.store, Vec::new());
        let files: Vec<_> = store.list(&table.root.join(REJECTS)).try_collect().await?;
        if named.jobs.is_empty() && !files.is_empty() && !table.ledger.shape.is_empty() {
            return Err(Error::config("its rejects can be searched only with the config that shapes its records")
                .with_hint("pass --config"));
        }
        let plain = [ConvertJob { targets: vec![named.target.clone()], ..ConvertJob::default() }];
        let configs = if named.jobs.is_empty() { &plain[..] } else { &named.jobs };
        let (jobs, stager) = (configs.iter().map(Job::new).collect::<Result<Vec<_>>>()?, Stager::new(self, 1));
        for file in files {
            let Some(Tag(id, _)) = file.location.name().strip_suffix(".jsonl").and_then(Tag::parse) else { continue };
            let Some(receipt) = table.receipts().read_at(&Receipt::of_id(&table.root, &id)).await? else { continue };
            let (source, output) = (Location::parse(&receipt.value.source)?, &receipt.value.output);
            let config = named.job_for(&source);
            let job = jobs
                .iter()
                .find(|job| config.is_some_and(|config| std::ptr::eq(config, job.config)))
                .unwrap_or(&jobs[0]);
            let shape = job.targets().next().map(|(_, shape)| shape.clone()).unwrap_or_default();
            let Ledger { maps, choices, retyped, .. } = table.ledger.clone();
            let lanes = [(
                Arc::new(Lane { shape, maps, choices, retyped, probe: Some(probe.clone()), ..Lane::default() }),
                None,
            )];
            let mut settings = job.settings(self, receipt.value.source.clone()).await?;
            settings.is_delimited = output.is_delimited;
            // With no text in the file, a replay would read the source.
            let reading = match output.is_redacted {
                true => stager.read((&source, 0), stage, &settings, &lanes).await?,
                false => stager.read((&file.location, file.size), stage_rejects, &settings, &lanes).await?,
            };
            if let Some(Reading::Read(_, Outcome::Failed(error))) = reading.into_iter().next() {
                return Err(error.context(&file.location));
            }
            let Some((body, version)) = store.get(&file.location).await? else { continue };
            found.push(Rejects { id, file: file.location, version, thinned: without_rejects(&body, probe)? });
        }
        Ok(found)
    }
}

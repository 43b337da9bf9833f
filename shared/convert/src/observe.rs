use std::sync::Arc;

use lakereflex_core::config::{Source, TextSettings};
use lakereflex_core::{Error, Result};
use lakereflex_schema::{Maps, Observed};
use lakereflex_shred::Outcome;

use crate::staging::{Reading, Stager, too_many_paths};
use crate::{Converter, Failure, Report, discover};

impl Converter {
    /// The schema of all records in `sources`, with objects that have ids for keys read as maps. Writes nothing.
    pub async fn observe(&self, sources: &[Source], text: TextSettings) -> Result<(Observed, Report)> {
        let mut objects = Vec::new();
        for source in sources {
            let listed = discover::list(&*self.services.store, source).await?;
            objects.extend(listed.into_iter().filter(|entry| source.matches(&entry.location).is_some()));
        }
        if objects.is_empty() {
            return Err(Error::other("found nothing to read"));
        }
        self.progress.total.store(objects.iter().map(|object| object.size).sum(), std::sync::atomic::Ordering::Relaxed);
        let mut maps = Arc::new(Maps::default());
        loop {
            let stager = Stager::new(self, &maps, (text, &Arc::default()), Vec::new(), None, 1);
            let (mut observed, mut report, mut is_whole) = (Observed::default(), Report::default(), true);
            for object in &objects {
                match stager.read(&object.location, object.size, None).await {
                    Ok(Reading::Read(_, Outcome::Staged(staged))) => {
                        observed.merge(staged.observed);
                        report.counts.objects += 1;
                        report.counts.records += staged.records;
                        report.counts.rejected += staged.rejected;
                        is_whole = !observed.is_overfull();
                    }
                    Ok(Reading::Read(_, Outcome::TooManyPaths(partial))) => {
                        observed.merge(partial);
                        is_whole = false;
                    }
                    Ok(Reading::Missing | Reading::Unchanged) => {}
                    Err(error) => report.failures.push(Failure { source: object.location.clone(), error }),
                }
                if !is_whole {
                    break;
                }
            }
            let found = maps.with_found(&observed, &[], &[]);
            if found == *maps {
                return if is_whole { Ok((observed, report)) } else { Err(too_many_paths()) };
            }
            maps = Arc::new(found);
        }
    }
}

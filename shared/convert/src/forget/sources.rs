//! A source is forgotten by a generation that has no files. It takes the earlier ones out as any other does, and
//! a sweep finishes it after a crash.
use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::{StreamExt, TryStreamExt, stream};
use lakereflex_core::config::{ConvertJob, OnDelete};
use lakereflex_core::state::Stored;
use lakereflex_core::store::Version;
use lakereflex_core::{Error, Kind, Location, Notice, Result};

use super::Forgotten;
use crate::existing::Existing;
use crate::logged::{Heads, Uploaded};
use crate::receipt::{Claim, Logged, Output, Receipt, prefix_of};
use crate::sources::SOURCES_AT_ONCE;
use crate::{Converter, Failure, Named, Report};

const ATTEMPTS: u32 = 10;

#[derive(Clone, Copy, PartialEq)]
enum Cause {
    /// The object's present version stays out.
    Asked,
    /// Nothing goes if the object is back, and any version that comes later is converted.
    Deleted,
}

impl Converter {
    /// `None` if none of them is a source of the table.
    pub(super) async fn forget_sources(
        &self,
        named: &Named,
        table: &Existing<'_>,
        given: &[Location],
    ) -> Result<Option<Forgotten>> {
        let (store, mut sources) = (&*self.services.store, BTreeSet::new());
        for object in given.iter().filter(|source| !source.is_folder()) {
            let has_receipt = store.head(&Receipt::location(&table.root, &object.to_string())).await?.is_some();
            if has_receipt || named.job_for(object).is_some() && store.head(object).await?.is_some() {
                sources.insert(object.clone());
            }
        }
        if given.iter().any(Location::is_folder) {
            for receipt in table.receipts().all().await? {
                let source = Location::parse(&receipt.value.source)?;
                sources.extend(given.iter().any(|folder| source.relative_to(folder).is_some()).then_some(source));
            }
        }
        for folder in given.iter().filter(|source| source.is_folder() && !named.jobs.is_empty()) {
            let objects: Vec<_> = store.list(folder).map_ok(|object| object.location).try_collect().await?;
            sources.extend(objects.into_iter().filter(|object| named.job_for(object).is_some()));
        }
        if sources.is_empty() { Ok(None) } else { self.erase(table, &sources, Cause::Asked).await.map(Some) }
    }

    /// For the jobs whose `on_delete` says so.
    pub(crate) async fn forget_deleted(&self, jobs: &[ConvertJob], notices: &[Notice], report: &mut Report) {
        let mut by_table = BTreeMap::<_, Vec<_>>::new();
        for notice in notices.iter().filter(|notice| notice.is_gone && !notice.is_expired) {
            for job in jobs.iter().filter(|job| job.on_delete == OnDelete::Forget) {
                for object in notice.spellings() {
                    for captures in job.sources.iter().filter_map(|source| source.matches(object)) {
                        job.targets.iter().for_each(|target| {
                            by_table.entry(target.table_for(&captures).0).or_default().push((notice, object))
                        });
                    }
                }
            }
        }
        for (named, objects) in
            by_table.iter().filter_map(|(root, objects)| Some((Named::in_jobs(jobs, root)?, objects)))
        {
            let forget = async {
                let Some(table) = self.to_erase_from(&named).await? else { return Ok(None) };
                let mut sources = BTreeSet::new();
                for (notice, object) in objects {
                    sources.extend(is_meant(&table, notice, object).await?.then(|| (*object).clone()));
                }
                self.erase(&table, &sources, Cause::Deleted).await.map(Some)
            };
            match forget.await {
                Ok(forgotten) => report.forgotten.extend(forgotten.filter(|forgotten| forgotten.sources > 0)),
                Err::<_, Error>(error) => {
                    report.failures.extend(
                        objects.iter().map(|(_, object)| Failure { source: (*object).clone(), error: error.clone() }),
                    );
                }
            }
        }
    }

    async fn erase(&self, table: &Existing<'_>, sources: &BTreeSet<Location>, cause: Cause) -> Result<Forgotten> {
        let (receipts, heads) = (table.receipts(), Heads::default());
        let (logs, children) = (receipts.logs(&heads), table.ledger.children.iter());
        let prefixes = children.map(|child| prefix_of(&child.location(&table.root))).chain([String::new()]);
        let versions = if table.is_delta() { Some(logs.next_versions(prefixes.collect()).await?) } else { None };
        let claims = stream::iter(sources).map(|source| self.claim(table, source, cause, versions.as_ref()));
        let claimed: Vec<_> =
            claims.buffered(SOURCES_AT_ONCE).try_filter_map(async |claimed| Ok(claimed)).try_collect().await?;
        let mut report = Forgotten { location: table.root.to_string(), ..Forgotten::default() };
        for had in
            claimed.iter().filter_map(|receipt| receipt.value.superseded.iter().rfind(|had| !had.output.is_forgotten))
        {
            report.sources += 1;
            (report.records, report.rejected) =
                (report.records + had.output.records, report.rejected + had.output.rejected);
        }
        if self.options.dry_run || claimed.is_empty() {
            return Ok(report);
        }
        let (all, files) = (Vec::from_iter(claimed.iter().map(|receipt| &receipt.value)), &HashMap::new());
        if table.is_delta() {
            let uploaded = all.iter().map(|Receipt { source, output, superseded, .. }| Uploaded {
                source,
                output,
                superseded,
                files,
            });
            logs.commit(&uploaded.collect::<Vec<_>>()).await?;
        }
        let deletes = stream::iter(&all).map(|receipt| receipts.delete_replaced(receipt)).buffered(SOURCES_AT_ONCE);
        let times: Vec<_> = deletes.try_collect().await?;
        receipts.purge(&all).await?;
        let marks =
            stream::iter(claimed.into_iter().zip(times)).map(|(receipt, time)| receipts.mark_done(receipt, time));
        marks.buffered(SOURCES_AT_ONCE).try_for_each(async |_| Ok(())).await.map(|()| report)
    }

    /// `None` if there is nothing to erase.
    async fn claim(
        &self,
        table: &Existing<'_>,
        source: &Location,
        cause: Cause,
        versions: Option<&BTreeMap<String, u64>>,
    ) -> Result<Option<Stored<Receipt>>> {
        let (receipts, clock) = (table.receipts(), &self.services.clock);
        for attempt in 0..ATTEMPTS {
            // The receipt comes first, so that a conversion of a later version than the one seen here fails the claim.
            let (earlier, object) = (receipts.read(source).await?, self.services.store.head(source).await?);
            let source_version = match (cause, object, &earlier) {
                (Cause::Deleted, Some(_), _) => return Ok(None),
                (Cause::Asked, Some(object), _) => object.version,
                (Cause::Asked, None, Some(earlier)) => earlier.value.output.source_version.clone(),
                _ => Version::default(),
            };
            let is_same = |earlier: &&Stored<Receipt>| {
                earlier.value.output.is_forgotten && earlier.value.output.source_version == source_version
            };
            if let Some(same) = earlier.as_ref().filter(is_same) {
                return Ok(same.value.claim.is_some().then(|| same.clone()));
            }
            let generation = earlier.as_ref().map_or(1, |earlier| earlier.value.generation + 1);
            let logged = versions.map(|versions| Logged { generation, first_versions: versions.clone() });
            let value = Receipt {
                source: source.to_string(),
                generation,
                // It writes no files, so nobody need wait for it.
                claim: Some(Claim { writer: clock.token(), deadline: 1 }),
                output: Output { source_version, logged, is_pinned: true, is_forgotten: true, ..Output::default() },
                superseded: earlier.as_ref().map_or_else(Vec::new, |earlier| earlier.value.all_superseded()),
            };
            let written = match self.options.dry_run {
                true => Some(Version::default()),
                false => receipts.write(&value, earlier.as_ref().map(|earlier| &earlier.version)).await?,
            };
            if let Some(version) = written {
                return Ok(Some(Stored { value, version }));
            }
            tokio::time::sleep(clock.backoff(attempt)).await;
        }
        Err(Error::new(Kind::Conflict, format!("other runs keep claiming {source}")))
    }
}

/// Of an event's key that can be read in two ways, only a source of the table can be meant.
async fn is_meant(table: &Existing<'_>, notice: &Notice, object: &Location) -> Result<bool> {
    let (store, mut known) = (&table.services.store, Vec::new());
    for spelling in notice.spellings().filter(|_| notice.literal.is_some()) {
        let receipt = table.receipts().read(spelling).await?.filter(|receipt| !receipt.value.output.is_forgotten);
        if receipt.is_some() && store.head(spelling).await?.is_none() {
            known.push(spelling);
        }
    }
    match known[..] {
        [one, other] => Err(Error::other(format!("the event may be about {one} or {other}, and both are gone"))
            .with_hint("erase the one that was deleted with `lakereflex forget --source`")),
        _ => Ok(notice.literal.is_none() || known == [object]),
    }
}

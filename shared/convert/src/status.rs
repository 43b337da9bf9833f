//! How a table stands.
use std::collections::{BTreeMap, HashMap};

use lakereflex_core::config::ConvertJob;
use lakereflex_core::state::{self, STATE_FOLDER};
use lakereflex_core::store::Entry;
use lakereflex_core::{Error, Location, Result};
use lakereflex_schema::{number_folds, siblings};
use serde::{Deserialize, Serialize};

use crate::existing::Existing;
use crate::job::Job;
use crate::receipts::Receipts;
use crate::{Converter, Ledger, Named, discover};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastError {
    /// When it first came, in seconds since the Unix epoch.
    pub time: u64,
    pub message: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Behind {
    /// Sources that are new, changed or half converted.
    pub objects: u64,
    pub bytes: u64,
    /// The age of the oldest.
    pub seconds: u64,
}

#[derive(Debug, Default, Serialize)]
pub struct Status {
    pub table: String,
    pub location: String,
    pub format: &'static str,
    /// Unknown if the config does not have the table.
    pub behind: Option<Behind>,
    pub rows: u64,
    pub files: u64,
    /// Records that are set aside.
    pub rejected: u64,
    /// Columns, of the table and its children, that hold another type of some field.
    pub siblings: Vec<String>,
    /// Columns that have only the whole numbers of their field.
    pub unfolded: Vec<String>,
    pub last_error: Option<LastError>,
}

fn error_file(table: &Location) -> Location {
    table.join(&format!("{STATE_FOLDER}error.json"))
}

impl Converter {
    /// Keeps a failure for `status`, if the table exists.
    pub(crate) async fn note_failure(&self, table: &Location, error: Option<&Error>) {
        let (store, at) = (&*self.services.store, error_file(table));
        let Some(message) = error.filter(|_| !self.options.dry_run).map(Error::to_string) else { return };
        let note = async {
            let last = state::read::<LastError>(store, &at).await?;
            if last.as_ref().is_none_or(|last| last.value.message != message)
                && store.head(&Ledger::location(table)).await?.is_some()
            {
                let next = LastError { time: self.services.clock.now().as_secs(), message };
                state::write(store, &at, &next, last.as_ref().map(|last| &last.version)).await?;
            }
            Ok::<_, Error>(())
        };
        // The failure itself is in the report.
        let _ = note.await;
    }

    /// With `and_new`, also the tables that the jobs' sources call for and that do not exist yet.
    pub async fn statuses(
        &self,
        jobs: &[ConvertJob],
        mut tables: Vec<Named>,
        and_new: bool,
    ) -> Result<Vec<Result<Status>>> {
        let mut sources = BTreeMap::<_, Vec<_>>::new();
        for config in jobs.iter().filter(|job| {
            and_new || tables.iter().any(|named| job.targets.iter().any(|target| target.is_table(&named.root)))
        }) {
            let reading = Job::new(config)?.reading;
            for source in &config.sources {
                for object in discover::list(&*self.services.store, source).await? {
                    let Some(captures) =
                        source.matches(&object.location).filter(|_| discover::is_source(jobs, &object.location))
                    else {
                        continue;
                    };
                    for target in &config.targets {
                        sources
                            .entry(target.table_for(&captures).0)
                            .or_default()
                            .push((object.clone(), reading.clone()));
                    }
                }
            }
        }
        let new = sources.keys().filter(|root| and_new && tables.iter().all(|named| named.root != **root));
        tables.extend(new.filter_map(|root| Named::in_jobs(jobs, root)).collect::<Vec<_>>());
        let mut statuses = Vec::new();
        for named in &tables {
            let status = self.status(named, &sources.remove(&named.root).unwrap_or_default()).await;
            statuses.push(status.map_err(|error| error.context(&named.root)));
        }
        Ok(statuses)
    }

    /// Each of its `sources` comes with the digest of how its job reads it.
    async fn status(&self, named: &Named, sources: &[(Entry, Option<String>)]) -> Result<Status> {
        let (services, Named { root, target, .. }) = (&self.services, named);
        let receipts = Receipts { services, table: root, target }.all().await?;
        let mut status = Status {
            table: self
                .plain_name(&if target.has_captures() {
                    root.name().to_owned()
                } else {
                    target.table_for(&Default::default()).1
                })
                .to_string(),
            location: root.to_string(),
            format: target.format.name(),
            rejected: receipts.iter().map(|receipt| receipt.value.output.rejected).sum(),
            last_error: state::read(&*services.store, &error_file(root)).await?.map(|stored| stored.value),
            ..Status::default()
        };
        if let Some(table) = Existing::read(services, target, root.clone()).await? {
            table.ledger.check_not_moved()?;
            let (files, rewriter, _) = table.files().await?;
            status.files = files.values().flatten().count() as u64;
            status.rows = rewriter.count(files).await?;
            let names = if table.is_delta() {
                Vec::from_iter(table.ledger.published_as.clone())
            } else {
                table.names(&self.options.database).await?
            };
            names.iter().take(1).for_each(|name| status.table = name.to_string());
            for member in [&table].into_iter().chain(&table.children().await?) {
                let (columns, is_root) = (&member.ledger.columns, member.root == table.root);
                let in_table = |name: String| if is_root { name } else { format!("{}.{name}", member.root.name()) };
                status.siblings.extend(siblings(columns).into_iter().map(in_table));
                status.unfolded.extend(number_folds(columns).iter().map(|fold| in_table(fold.name(columns))));
            }
        }
        let receipts: HashMap<_, _> =
            receipts.iter().map(|receipt| (receipt.value.source.as_str(), &receipt.value)).collect();
        let mut behind = Behind::default();
        for (object, reading) in sources {
            let receipt = receipts.get(&*object.location.to_string());
            if receipt.and_then(|receipt| receipt.done_version(reading.as_deref())) != Some(&object.version) {
                (behind.objects, behind.bytes) = (behind.objects + 1, behind.bytes + object.size);
                behind.seconds = behind.seconds.max(services.clock.now().saturating_sub(object.modified).as_secs());
            }
        }
        status.behind = (!named.jobs.is_empty()).then_some(behind);
        Ok(status)
    }
}

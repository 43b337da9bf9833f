//! Finds the objects to convert: by listing the sources, or from events.
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use futures::TryStreamExt;
use lakereflex_core::config::{ConvertJob, Source};
use lakereflex_core::store::{Entry, Store};
use lakereflex_core::{Location, Notice, Result};

use crate::converter::Task;
use crate::job::Job;
use crate::receipts::Receipts;
use crate::roster::Roster;
use crate::{Converter, Failure, Report};

/// The object that a source names, or else everything under it.
pub async fn list(store: &dyn Store, source: &Source) -> Result<Vec<Entry>> {
    let object = if source.root.is_folder() { None } else { store.head(&source.root).await? };
    match object {
        Some(object) => Ok(vec![object]),
        None => store.list(&source.root).try_collect().await,
    }
}

fn is_output(jobs: &[ConvertJob], object: &Location) -> bool {
    jobs.iter().flat_map(|job| &job.targets).any(|target| target.holds(object))
}

fn tasks_for<'a>(job: &'a Job, source: &Source, object: &Location, size: u64) -> Vec<Task<'a>> {
    let Some(captures) = source.matches(object) else { return Vec::new() };
    let task = |(target, shape)| Task {
        job,
        target,
        shape,
        captures: captures.clone(),
        object: object.clone(),
        size,
        listed_version: None,
    };
    job.targets().map(task).collect()
}

fn listed_tasks<'a>(jobs: &[ConvertJob], job: &'a Job, source: &Source, entry: &Entry) -> Vec<Task<'a>> {
    let tasks =
        if is_output(jobs, &entry.location) { Vec::new() } else { tasks_for(job, source, &entry.location, entry.size) };
    tasks.into_iter().map(|task| Task { listed_version: Some(entry.version.clone()), ..task }).collect()
}

fn sources<'a>(jobs: &'a [Job]) -> impl Iterator<Item = (&'a Job<'a>, &'a Source)> {
    jobs.iter().flat_map(|job| job.config.sources.iter().map(move |source| (job, source)))
}

pub fn is_source(jobs: &[ConvertJob], object: &Location) -> bool {
    !is_output(jobs, object) && jobs.iter().flat_map(|job| &job.sources).any(|source| source.matches(object).is_some())
}

/// Whether a new object is of neither a source nor a table of these jobs.
pub fn is_unknown(jobs: &[ConvertJob], notice: &Notice) -> bool {
    !notice.is_gone && notice.spellings().all(|object| !is_output(jobs, object) && !is_source(jobs, object))
}

impl Converter {
    /// Converts what is new or changed in the jobs' sources.
    pub async fn run(&self, jobs: &[ConvertJob]) -> Report {
        let mut report = Report::default();
        let checked = Job::all(jobs, &mut report);
        let tasks = self.list_tasks(jobs, &checked, &mut report).await;
        self.perform(tasks, false, &mut report).await;
        self.show_late_arrivals(jobs, &mut report).await;
        report
    }

    /// Converts what is new or changed among some listed objects of one job.
    pub async fn convert_listed(&self, jobs: &[ConvertJob], config: &ConvertJob, listed: Vec<Entry>) -> Report {
        let (mut report, mut tasks) = (Report::default(), Vec::new());
        let checked = Job::all(std::slice::from_ref(config), &mut report);
        for (job, source) in sources(&checked) {
            tasks.extend(listed.iter().flat_map(|entry| listed_tasks(jobs, job, source, entry)));
        }
        self.perform(tasks, false, &mut report).await;
        self.show_late_arrivals(jobs, &mut report).await;
        report
    }

    /// Runs the jobs, mends what a crash left of sources that can no longer be converted, and keeps the tables up.
    pub async fn sweep(&self, jobs: &[ConvertJob]) -> Report {
        let mut report = Report::default();
        let checked = Job::all(jobs, &mut report);
        let tasks = self.list_tasks(jobs, &checked, &mut report).await;
        let mut listed = HashMap::<_, Vec<_>>::new();
        tasks.iter().for_each(|task| {
            listed.entry(task.target.table_for(&task.captures).0).or_default().push(task.object.clone())
        });
        self.perform(tasks, false, &mut report).await;
        let (store, mut tables) = (&*self.services.store, BTreeMap::new());
        for target in jobs.iter().flat_map(|job| &job.targets).filter(|_| !self.options.dry_run) {
            match Roster::read(store, target).await {
                Ok(roster) => tables.extend(roster.tables().map(|table| (table, target))),
                Err(error) => report.failures.push(Failure { source: target.root.clone(), error }),
            }
        }
        let bad = report.bad_sources();
        for (table, target) in &tables {
            let handled: Vec<_> =
                listed.get(table).into_iter().flatten().filter(|source| !bad.contains(source)).collect();
            let receipts = Receipts { services: &self.services, table, target };
            report.failures.extend(receipts.settle_others(&handled, &bad, Duration::ZERO).await.0);
            self.keep_up_family(target, table, &mut report).await;
        }
        report
    }

    async fn list_tasks<'a>(&self, jobs: &[ConvertJob], checked: &'a [Job<'a>], report: &mut Report) -> Vec<Task<'a>> {
        let mut tasks = Vec::new();
        for (job, source) in sources(checked) {
            let listed = match list(&*self.services.store, source).await {
                Ok(listed) => listed,
                Err(error) => {
                    report.failures.push(Failure { source: source.root.clone(), error });
                    continue;
                }
            };
            report.empty_sources.extend(listed.is_empty().then(|| source.root.to_string()));
            for entry in listed {
                let found = listed_tasks(jobs, job, source, &entry);
                if found.is_empty() {
                    report.skip(&entry.location);
                }
                tasks.extend(found);
            }
        }
        tasks
    }

    /// Converts or forgets the objects that events name, and gives a result for each notice.
    pub async fn on_notices(&self, jobs: &[ConvertJob], notices: &[Notice]) -> (Report, Vec<Result<()>>) {
        let (mut report, mut tasks) = (Report::default(), Vec::new());
        let checked = match jobs.iter().map(Job::new).collect::<Result<Vec<_>>>() {
            Ok(checked) => checked,
            Err(error) => return (report, vec![Err(error); notices.len()]),
        };
        self.forget_deleted(jobs, notices, &mut report).await;
        for notice in notices.iter().filter(|notice| !notice.is_gone) {
            if notice.spellings().all(|object| !is_source(jobs, object)) {
                report.skip(&notice.location);
                continue;
            }
            match notice.locations(&*self.services.store).await {
                Ok(objects) => {
                    for object in objects.iter().filter(|object| !is_output(jobs, object)) {
                        tasks.extend(
                            sources(&checked).flat_map(|(job, source)| tasks_for(job, source, object, notice.size)),
                        );
                    }
                }
                Err(error) => report.failures.push(Failure { source: notice.location.clone(), error }),
            }
        }
        self.perform(tasks, false, &mut report).await;
        let result = |notice: &Notice| {
            let failure =
                report.failures.iter().find(|failure| notice.spellings().any(|object| *object == failure.source));
            failure.map_or(Ok(()), |failure| Err(failure.named_error()))
        };
        let results = notices.iter().map(result).collect();
        (report, results)
    }
}

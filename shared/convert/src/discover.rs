//! Finds the objects to convert: by listing the sources, or from events.
use futures::TryStreamExt;
use lakereflex_core::config::{ConvertJob, Source};
use lakereflex_core::store::{Entry, Store};
use lakereflex_core::{Location, Notice, Result};

use crate::converter::Task;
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

fn tasks_for<'a>(job: &'a ConvertJob, source: &Source, object: &Location, size: u64) -> Vec<Task<'a>> {
    let Some(captures) = source.matches(object) else { return Vec::new() };
    let task = |target| Task { target, captures: captures.clone(), object: object.clone(), size, listed_version: None };
    job.targets.iter().map(task).collect()
}

impl Converter {
    /// Brings the jobs' tables up to date with everything in their sources.
    pub async fn run(&self, jobs: &[ConvertJob]) -> Report {
        let (mut report, mut tasks) = (Report::default(), Vec::new());
        for (job, source) in jobs.iter().flat_map(|job| job.sources.iter().map(move |source| (job, source))) {
            let listed = list(&*self.services.store, source).await.unwrap_or_else(|error| {
                report.failures.push(Failure { source: source.root.clone(), error });
                Vec::new()
            });
            for Entry { location, size, version } in listed {
                let found =
                    if is_output(jobs, &location) { Vec::new() } else { tasks_for(job, source, &location, size) };
                report.skipped += u64::from(found.is_empty());
                tasks.extend(found.into_iter().map(|task| Task { listed_version: Some(version.clone()), ..task }));
            }
        }
        self.perform(tasks, &mut report).await;
        report
    }

    /// Converts the objects that events name, and gives a result for each notice.
    pub async fn on_notices(&self, jobs: &[ConvertJob], notices: &[Notice]) -> (Report, Vec<Result<()>>) {
        let tasks_of = |object: &Location, size| -> Vec<_> {
            let sources = jobs.iter().flat_map(|job| job.sources.iter().map(move |source| (job, source)));
            sources
                .filter(|_| !is_output(jobs, object))
                .flat_map(|(job, source)| tasks_for(job, source, object, size))
                .collect()
        };
        let spellings = |notice: &Notice| [Some(notice.location.clone()), notice.literal.clone()].into_iter().flatten();
        let (mut report, mut tasks) = (Report::default(), Vec::new());
        for notice in notices {
            if spellings(notice).all(|object| tasks_of(&object, 0).is_empty()) {
                report.skipped += 1;
                continue;
            }
            match notice.locations(&*self.services.store).await {
                Ok(objects) => tasks.extend(objects.iter().flat_map(|object| tasks_of(object, notice.size))),
                Err(error) => report.failures.push(Failure { source: notice.location.clone(), error }),
            }
        }
        self.perform(tasks, &mut report).await;
        let result = |notice| {
            let failure =
                report.failures.iter().find(|failure| spellings(notice).any(|object| object == failure.source));
            failure.map_or(Ok(()), |failure| Err(failure.named_error()))
        };
        let results = notices.iter().map(result).collect();
        (report, results)
    }
}

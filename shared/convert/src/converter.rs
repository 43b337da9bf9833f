use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use lakereflex_core::catalog::TableName;
use lakereflex_core::config::{Captures, Target};
use lakereflex_core::store::Version;
use lakereflex_core::{Error, Kind, Location, Services};
use lakereflex_shred::Shape;
use tokio::sync::Mutex;

use crate::dimensions::Dimensions;
use crate::job::Job;
use crate::partitioning::KeyValues;
use crate::shares::Shares;
use crate::table::{Memory, Table};
use crate::{Failure, Report, TableReport, round, schedule};

/// Each thread holds a chunk of text and its columns, so memory sets this limit.
const MAX_THREADS: usize = 4;
/// MiB that uploads may hold, and the most that they do while a slow target has more than its share.
const UPLOAD_MEMORY: usize = 64;
const UPLOAD_MEMORY_LIMIT: usize = 96;
const MAX_REMEMBERED_TABLES: usize = 200;

#[derive(Clone, Debug)]
pub struct Options {
    pub database: String,
    /// Reads and reports, but writes nothing.
    pub dry_run: bool,
    pub threads: usize,
    /// About the most bytes of text that become one row group.
    pub chunk_size: usize,
    /// Bytes of staged output that stay in memory before the rest goes to a temporary file.
    pub spool_memory: usize,
}

impl Options {
    pub fn new(database: &str) -> Self {
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let chunk_size = (32 << 20) / threads.max(2);
        Self { database: database.to_owned(), dry_run: false, threads, chunk_size, spool_memory: 48 << 20 }
    }
}

/// Bytes of the sources as stored. `read` passes `total` if a source has to be read again.
#[derive(Default)]
pub struct Progress {
    pub total: AtomicU64,
    pub read: AtomicU64,
}

/// One object for one target.
pub(crate) struct Task<'a> {
    pub job: &'a Job<'a>,
    pub target: &'a Target,
    pub shape: &'a Arc<Shape>,
    pub captures: Captures,
    pub object: Location,
    pub size: u64,
    pub listed_version: Option<Version>,
}

/// One object for one table.
pub(crate) struct Input<'a> {
    pub job: &'a Job<'a>,
    pub location: Location,
    /// As a listing or an event gave it. It only steers scheduling.
    pub size: u64,
    pub listed_version: Option<Version>,
    pub key_values: KeyValues,
    /// Whether only its set-aside records are wanted.
    pub is_replay: bool,
}

impl Input<'_> {
    /// Says which target failed, where there are several and the object itself is not at fault.
    pub fn in_target(&self, error: Error, table: &str) -> Error {
        let is_unclear = self.job.config.targets.len() > 1 && !matches!(error.kind(), Kind::BadData | Kind::Config);
        if is_unclear { error.context(format!("for {table}")) } else { error }
    }
}

/// One table of a run.
pub(crate) struct Member<'a> {
    pub table: Table<'a>,
    pub report: TableReport,
}

/// Lives as long as the process, since what it remembers makes a warm function cheap.
pub struct Converter {
    pub(crate) services: Services,
    pub(crate) options: Options,
    pub progress: Arc<Progress>,
    /// The threads that parse and encode, and with them the memory that each takes.
    pub(crate) processors: Shares,
    pub(crate) upload_memory: Shares,
    pub(crate) dimensions: Dimensions,
    memories: Mutex<HashMap<(Location, TableName), Memory>>,
}

impl Converter {
    pub fn new(services: Services, options: Options) -> Self {
        Self {
            processors: Shares::new(options.threads, options.threads),
            upload_memory: Shares::new(UPLOAD_MEMORY, UPLOAD_MEMORY_LIMIT),
            services,
            options,
            progress: Arc::default(),
            dimensions: Dimensions::default(),
            memories: Mutex::default(),
        }
    }

    pub(crate) async fn perform(&self, tasks: Vec<Task<'_>>, is_replay: bool, report: &mut Report) {
        let (mut members, inputs) = self.by_table(tasks, is_replay, report);
        for Member { table, .. } in &mut members {
            let key = (table.location.clone(), table.plain_name.clone());
            table.memory = self.memories.lock().await.remove(&key).unwrap_or_default();
        }
        for round in schedule::rounds(&inputs, &self.progress) {
            let mut round = round.into_iter().peekable();
            let pending = members.iter_mut().enumerate().filter_map(|(index, member)| {
                round.next_if(|(wanted, _)| *wanted == index).map(|(_, inputs)| (member, inputs))
            });
            let mut known = HashSet::new();
            for (input, error) in round::convert(self, pending.collect()).await {
                // An object's own fault is the same for each of its tables.
                if known.insert((&input.location, error.to_string())) {
                    report.failures.push(Failure { source: input.location.clone(), error });
                }
            }
        }
        for Member { table, report } in &members {
            self.note_failure(&table.location, report.last_failure.as_ref()).await;
        }
        let mut memories = self.memories.lock().await;
        for (Member { table, report: mut own }, inputs) in members.into_iter().zip(&inputs) {
            if memories.len() >= MAX_REMEMBERED_TABLES {
                memories.clear();
            }
            memories.insert((table.location, table.plain_name), table.memory);
            if own.counts.records + own.counts.filtered + own.counts.rejected > 0 && !is_replay {
                report
                    .unseen_fields
                    .extend(inputs.iter().take(1).flat_map(|input| input.job.unseen_fields(&table.shape)));
            }
            report.record_path = report.record_path.take().or(own.record_path.take());
            report.counts.add(&own.counts);
            report.tables.push(own);
        }
        report.unseen_fields.sort();
        report.unseen_fields.dedup();
    }
}

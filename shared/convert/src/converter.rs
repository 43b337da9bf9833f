use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use lakereflex_core::catalog::TableName;
use lakereflex_core::config::{Captures, Target};
use lakereflex_core::store::Version;
use lakereflex_core::{Error, Location, Services};
use lakereflex_schema::names;
use tokio::sync::Mutex;

use crate::partitioning::KeyValues;
use crate::processors::Processors;
use crate::table::{Memory, Table};
use crate::{Failure, Report, TableReport, round};

/// Each thread holds a chunk of text and its columns, so memory sets this limit.
const MAX_THREADS: usize = 4;
/// A round's types are decided together, and its output waits in temporary files until then.
const MAX_ROUND_OBJECTS: usize = 10_000;
const MAX_ROUND_BYTES: u64 = 4 << 30;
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
    pub target: &'a Target,
    pub captures: Captures,
    pub object: Location,
    pub size: u64,
    pub listed_version: Option<Version>,
}

/// One object for one table.
#[derive(Clone)]
pub(crate) struct Input {
    pub location: Location,
    /// As a listing or an event gave it. It only steers scheduling.
    pub size: u64,
    pub listed_version: Option<Version>,
    pub key_values: KeyValues,
}

/// Lives as long as the process, since what it remembers makes a warm function cheap.
pub struct Converter {
    pub(crate) services: Services,
    pub(crate) options: Options,
    pub progress: Arc<Progress>,
    pub(crate) processors: Processors,
    memories: Mutex<HashMap<(Location, TableName), Memory>>,
}

impl Converter {
    pub fn new(services: Services, options: Options) -> Self {
        let processors = Processors::new(options.threads);
        Self { services, options, progress: Arc::default(), processors, memories: Mutex::default() }
    }

    pub(crate) async fn perform(&self, tasks: Vec<Task<'_>>, report: &mut Report) {
        let mut tables = BTreeMap::<_, (&Target, Vec<Input>)>::new();
        for Task { target, captures, object, size, listed_version } in tasks {
            let (location, name) = target.table_for(&captures);
            let key_values = KeyValues::of(&object, &location, captures);
            let (_, inputs) =
                tables.entry((location, names::safe(&name), &target.partition_by)).or_insert((target, Vec::new()));
            inputs.push(Input { location: object, size, listed_version, key_values });
        }
        for (_, inputs) in tables.values_mut() {
            inputs.sort_by(|a, b| a.location.cmp(&b.location));
            inputs.dedup_by(|a, b| a.location == b.location);
            self.progress.total.fetch_add(inputs.iter().map(|input| input.size).sum(), Ordering::Relaxed);
        }
        for ((location, table, _), (target, inputs)) in tables {
            let name = TableName { database: self.options.database.to_lowercase(), table };
            let key = (location.clone(), name.clone());
            let memory = self.memories.lock().await.remove(&key).unwrap_or_default();
            let mut table = Table { services: &self.services, target, plain_name: name, location, memory };
            self.convert_table(&mut table, &inputs, report).await;
            let mut memories = self.memories.lock().await;
            if memories.len() >= MAX_REMEMBERED_TABLES {
                memories.clear();
            }
            memories.insert(key, table.memory);
        }
    }

    async fn convert_table(&self, table: &mut Table<'_>, mut inputs: &[Input], report: &mut Report) {
        let mut own = TableReport {
            table: table.plain_name.to_string(),
            location: table.location.to_string(),
            ..TableReport::default()
        };
        while !inputs.is_empty() {
            let mut bytes = 0;
            let fitting = inputs.iter().take(MAX_ROUND_OBJECTS).take_while(|input| {
                bytes += input.size;
                bytes <= MAX_ROUND_BYTES
            });
            let (round, rest) = inputs.split_at(fitting.count().max(1));
            let failed = |(input, error): (&Input, Error)| Failure { source: input.location.clone(), error };
            report.failures.extend(round::convert(self, table, round, &mut own).await.into_iter().map(failed));
            inputs = rest;
        }
        report.counts.add(&own.counts);
        report.tables.push(own);
    }
}

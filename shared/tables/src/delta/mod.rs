//! Delta's log. delta_kernel finds the checkpoint and commits of a version, checks the protocol, and reads
//! actions and deletion vectors. The actions are applied here, since the kernel compares paths undecoded.
mod actions;
mod changes;
mod engine;
mod head;
mod live;
mod log;
mod paths;
mod schema;
mod values;
mod vector;
mod write;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::temporal_conversions::timestamp_ms_to_datetime;
pub use changes::{Changes, since};
use delta_kernel::history_manager::{HistoryCommitType, latest_version_as_of};
use delta_kernel::snapshot::{Snapshot, SnapshotRef};
use engine::{Engine, ROOT};
pub use head::Mark;
use lakereflex_core::store::Store;
use lakereflex_core::{Error, Kind, Location, Result, blocking};
use live::Live;
pub use log::{LOG_FOLDER, exists, has_commits_after, table_of_commit};
pub use vector::DeletionVector;
pub use write::{Definition, Load, Log};

use crate::paths::{ReadFrom, only_from};
use crate::reader::Reader;
use crate::schema::Field;
use crate::{At, Head, Partitions, Values};

/// One version of a table.
pub struct Table {
    pub head: Head,
    engine: Engine,
    snapshot: SnapshotRef,
}

impl Table {
    /// Nothing outside its folder will be read for it.
    pub async fn open(store: &Arc<dyn Store>, root: &Location, at: At) -> Result<Self> {
        Self::open_within(store, root, only_from(root), at).await
    }

    pub(crate) async fn open_within(
        store: &Arc<dyn Store>,
        root: &Location,
        read_from: ReadFrom,
        at: At,
    ) -> Result<Self> {
        let engine = Engine::new(Reader::new(store), root.clone(), read_from);
        blocking(move || {
            // `_last_checkpoint` is only a hint, and may name a checkpoint that is broken or gone.
            let opened = match Self::read(&engine, at) {
                Err(error) if !error.is_retryable() => Self::read(&engine.without_hint(), at),
                opened => opened,
            };
            opened.map_err(|error| explained(error, &engine, at))
        })
        .await
    }

    fn read(engine: &Engine, at: At) -> Result<Self> {
        if at != At::Latest {
            // The kernel would list it again for each stretch that it searches.
            engine.listing("")?;
        }
        let builder = || Snapshot::builder_for(ROOT.as_str());
        let snapshot = match at {
            At::Latest => builder().build(engine),
            At::Version(version) => builder().at_version(version).build(engine),
            At::Time(millis) => builder().build(engine).and_then(|latest| {
                let commit = latest_version_as_of(&latest, engine, millis, HistoryCommitType::Recreatable)?;
                builder().at_version(commit.version).build(engine)
            }),
        };
        let snapshot = snapshot.map_err(|error| engine.error(error))?;
        let (settings, version) = (snapshot.table_configuration(), snapshot.version());
        let anchor = log::anchor(&engine.listing(&log::padded(version))?, version);
        let mark =
            Mark { version, anchor, metadata: settings.metadata().clone(), protocol: settings.protocol().clone() };
        let head = Head { read_from: engine.read_from.clone(), ..mark.into_head(engine.root())? };
        Ok(Self { head, engine: engine.clone(), snapshot })
    }

    pub async fn files(&self) -> Result<Partitions> {
        self.grouped(values::parse).await
    }

    /// A partition whose values are spelled in two ways counts as two.
    pub async fn files_as_logged(&self) -> Result<Partitions> {
        self.grouped(|_, raw| Ok(raw)).await
    }

    async fn removal_times(&self) -> Result<HashMap<String, Duration>> {
        let (engine, snapshot) = (self.engine.clone(), self.snapshot.clone());
        blocking(move || actions::removal_times(&engine, snapshot.log_segment())).await
    }

    async fn grouped(&self, parse: fn(&[Field], Values) -> Result<Values>) -> Result<Partitions> {
        let (engine, snapshot, head) = (self.engine.clone(), self.snapshot.clone(), self.head.clone());
        blocking(move || {
            let (mut live, keys) = (Live::default(), &head.schema.partition_keys);
            let mut segment = snapshot.log_segment().clone();
            let commits = std::mem::take(&mut segment.listed.ascending_commit_files);
            segment.listed.ascending_compaction_files.clear();
            actions::of_checkpoint(&engine, &segment, keys, |action| _ = live.apply(action))
                .map_err(|error| head.named(error))?;
            let commits: Vec<_> = commits.into_iter().map(|commit| (commit.version, commit.location)).collect();
            actions::of_commits(&engine, &commits, keys, |action| _ = live.apply(action))?;
            live.into_partitions(|raw| parse(keys, raw)).map_err(|error| head.named(error))
        })
        .await
    }
}

/// Names the table and version, and says what the log lacks where that is the cause.
fn explained(error: Error, engine: &Engine, at: At) -> Error {
    let root = engine.root();
    let Ok(listing) = engine.listing("") else { return error.context(root) };
    let versions = || listing.iter().filter_map(log::version_of);
    match (versions().min().zip(versions().max()), at) {
        (None, _) => Error::bad_data(format!("there is no Delta table at {root}: it has no commit in {LOG_FOLDER}")),
        (Some((_, newest)), At::Version(version)) if version > newest => {
            head::named(root, version, Error::config(format!("the newest version is {newest}")))
        }
        (Some((oldest, _)), At::Version(version)) if version < oldest => {
            head::named(root, version, Error::config(format!("its log now starts at version {oldest}")))
        }
        (Some(_), At::Time(time)) if error.kind() == Kind::Config => {
            let time = timestamp_ms_to_datetime(time).unwrap_or_default();
            Error::config(format!("{root} has no version that can be read as of {time} UTC"))
        }
        (_, At::Version(version)) => head::named(root, version, error),
        (Some((_, newest)), _) => head::named(root, newest, error),
    }
}

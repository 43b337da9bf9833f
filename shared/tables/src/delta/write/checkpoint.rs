//! Checkpoints. delta_kernel chooses their actions, and they are written here.
use arrow::compute::filter_record_batch;
use delta_kernel::KernelError;
use delta_kernel::engine::arrow_data::ArrowEngineData;
use lakereflex_core::config::Compression;
use lakereflex_core::store::{Condition, body};
use lakereflex_core::{Error, Location, Result, blocking};
use serde::{Deserialize, Serialize};

use super::Log;
use crate::delta::{LOG_FOLDER, Table, log};
use crate::parquet_out::{ParquetOut, Written};

const INTERVAL: u64 = 10;
/// A checkpoint lists every file, so a large table gets them less often: one commit pays for so many actions.
const ACTIONS_PER_COMMIT: u64 = 1_000;
const LONGEST_INTERVAL: u64 = 1_000;

/// `_last_checkpoint`.
#[derive(Default, Serialize, Deserialize)]
struct Hint {
    version: u64,
    /// Its number of actions.
    size: u64,
}

fn write(table: &Table) -> Result<Written> {
    let failed = |error: KernelError| table.engine.error(error);
    let writer = table.snapshot.clone().create_checkpoint_writer(&table.engine);
    let writer = writer.map_err(|error| table.engine.error(error))?;
    let mut out = None;
    for actions in writer.checkpoint_data(&table.engine).map_err(failed)? {
        let (actions, mut selected) = actions.map_err(failed)?.into_parts();
        let actions = ArrowEngineData::try_from_engine_data(actions).map_err(failed)?;
        // Rows past the end of the selection count as selected.
        selected.resize(actions.record_batch().num_rows(), true);
        let actions = filter_record_batch(actions.record_batch(), &selected.into()).map_err(Error::other)?;
        match &mut out {
            Some(out) => out,
            none => none.insert(ParquetOut::new(actions.schema(), Compression::Snappy)?),
        }
        .write(&actions)?;
    }
    out.ok_or_else(|| Error::bad_data("its log has no actions"))?.finish()
}

impl Log<'_> {
    fn hint_file(&self) -> Location {
        self.root.join(&format!("{LOG_FOLDER}_last_checkpoint"))
    }

    /// Only every tenth commit looks, so that the others cost nothing.
    pub(super) async fn checkpoint_after(&self, version: u64) -> Result<()> {
        if version > 0 && version.is_multiple_of(INTERVAL) { self.checkpoint_if_due(version).await } else { Ok(()) }
    }

    pub(super) async fn checkpoint_if_due(&self, version: u64) -> Result<()> {
        let store = &self.services.store;
        let hint = store.get(&self.hint_file()).await?;
        let last: Hint = hint.and_then(|(body, _)| serde_json::from_slice(&body).ok()).unwrap_or_default();
        let interval = (last.size / ACTIONS_PER_COMMIT).clamp(INTERVAL, LONGEST_INTERVAL);
        // One that came a little after its turn does not put the next one off.
        if version < last.version - last.version % INTERVAL + interval {
            return Ok(());
        }
        self.checkpoint().await.map(drop)
    }

    /// Of the newest version, which it gives.
    pub(super) async fn checkpoint(&self) -> Result<u64> {
        let store = &self.services.store;
        let table = Table::open(store, &self.root, crate::At::Latest).await?;
        let version = table.head.version();
        let written = blocking(move || write(&table).map_err(|error| table.head.named(error))).await?;
        let hint = Hint { version, size: written.footer.file_metadata().num_rows() as u64 };
        let at = self.root.join(&format!("{LOG_FOLDER}{}.checkpoint.parquet", log::padded(version)));
        store.upload(&at, body(written.file)).await?;
        let hint = serde_json::to_vec(&hint).map_err(Error::other)?;
        store.put(&self.hint_file(), hint.into(), Condition::Always).await.map(|_| version)
    }
}

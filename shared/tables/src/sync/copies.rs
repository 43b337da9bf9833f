//! Clean copies of the data files that engines would misread or refuse.
use std::cell::Cell;
use std::sync::Arc;

use arrow::datatypes::Schema;
use futures::{StreamExt, TryStreamExt, stream};
use lakereflex_core::config::Compression;
use lakereflex_core::{Error, Result, blocking, digest};
use roaring::RoaringTreemap;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::index::{Listed, partition_digest};
use super::layout::Layout;
use super::run::Run;
use crate::conform::{Finder, held_part, reads_as_is};
use crate::files::{CleanCopy, Served};
use crate::parquet_file::{ParquetFile, unreadable};
use crate::parquet_out::{ParquetOut, Written};
use crate::paths::{check_allowed, is_inside};
use crate::rows::{Rows, live_rows};
use crate::schema::{Field, arrow_fields};
use crate::{DataFile, Head, Values};

const FOOTERS_AT_ONCE: usize = 32;
/// Each holds one row group of its file, and one of the copy.
const COPIES_AT_ONCE: usize = 4;

#[derive(Default)]
pub struct Progress {
    pub made: u64,
    /// Copies that earlier runs had made.
    pub found: u64,
    /// Files that there was no time for.
    pub left: u64,
}

/// Spectrum refuses a file outside the table's folder, engines skip some names, and a symlink manifest
/// has one path a line, which Hadoop reads with `//` as `/`.
fn is_misplaced(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    !is_inside(path)
        || name.starts_with(['_', '.', '#'])
        || name.ends_with('~')
        || path.contains("//")
        || path.contains(char::is_control)
}

fn must_be_copied(file: &DataFile) -> bool {
    file.rows_in_vector() > 0 || is_misplaced(&file.path)
}

struct Copier<'a> {
    run: &'a Run<'a>,
    layout: &'a Layout,
    rows: Rows,
    turns: Semaphore,
    decided: Cell<u64>,
    made: Cell<u64>,
    found: Cell<u64>,
}

/// Decides how each new file is served, and makes the copies that do not exist yet.
pub async fn serve(run: &Run<'_>, head: &Head, layout: &Layout, partitions: &mut [Listed]) -> Result<Progress> {
    let mut doubtful = Vec::new();
    for Listed { values, files, .. } in partitions {
        for file in files.iter_mut().filter(|file| file.served == Served::Undecided) {
            match layout.needs_footers || must_be_copied(file) {
                true => doubtful.push((&*values, file)),
                false => file.served = Served::AsIs,
            }
        }
    }
    let total = doubtful.len() as u64;
    let copier = Copier {
        run,
        layout,
        rows: Rows::new(&run.services.store, head),
        turns: Semaphore::new(COPIES_AT_ONCE),
        decided: 0.into(),
        made: 0.into(),
        found: 0.into(),
    };
    let decide = async |(values, file): (&Values, &mut DataFile)| {
        file.served = copier.decide(values, file).await?;
        copier.decided.update(|count| count + u64::from(file.served != Served::Undecided));
        Ok::<_, Error>(())
    };
    stream::iter(doubtful).map(decide).buffer_unordered(FOOTERS_AT_ONCE).try_collect::<()>().await?;
    Ok(Progress { made: copier.made.get(), found: copier.found.get(), left: total - copier.decided.get() })
}

impl Copier<'_> {
    /// Every run gets something done, however late it starts.
    fn is_late(&self) -> bool {
        self.decided.get() > 0 && self.run.options.is_late()
    }

    async fn turn(&self) -> Result<SemaphorePermit<'_>> {
        self.turns.acquire().await.map_err(Error::other)
    }

    async fn decide(&self, values: &Values, file: &DataFile) -> Result<Served> {
        if self.is_late() {
            return Ok(Served::Undecided);
        }
        check_allowed(&file.location(&self.run.job.location)?, self.run.job.read_from.as_deref())?;
        let (store, source) = (&self.run.services.store, Arc::new((self.rows.clone(), file.clone())));
        let turn = if file.delete_groups().is_empty() { None } else { Some(self.turn().await?) };
        if turn.is_some() && self.is_late() {
            return Ok(Served::Undecided);
        }
        // Delta's log tells what a vector deletes. Of Iceberg's delete files, only reading them does.
        let (parquet, hits) = blocking({
            let source = source.clone();
            move || {
                let ((rows, file), parquet) = (&*source, source.0.open(&source.1)?);
                let hits = if file.deletes.is_none() { rows.deleted(file, &parquet)? } else { RoaringTreemap::new() };
                Ok((parquet, hits))
            }
        })
        .await?;
        drop(turn);
        let columns = file.columns(&self.layout.columns);
        Finder::new(parquet.fields())
            .check_can_find(&columns)
            .map_err(|cause| unreadable(parquet.location(), cause))?;
        if hits.is_empty() && !must_be_copied(file) && reads_as_is(&columns, parquet.fields()) {
            return Ok(if parquet.size == file.size { Served::AsIs } else { Served::Resized(parquet.size) });
        }
        // The name follows from all that the copy holds. Athena lists a file's folder, so each partition has its own.
        let columns = held_part(&columns, parquet.fields());
        let content = serde_json::to_vec(&(&file.path, file.size, &file.deletes, &columns, parquet.footer_digest()));
        let mut content = content.map_err(Error::other)?;
        if !hits.is_empty() {
            hits.serialize_into(&mut content)?;
        }
        let name = format!("{}/{}.parquet", partition_digest(values), digest(&content));
        let to = self.run.folders.copies.join(&name);
        if let Some(present) = store.head(&to).await? {
            self.found.update(|count| count + 1);
            return Ok(Served::Copy(CleanCopy { name, size: present.size }.into()));
        }
        let _turn = self.turn().await?;
        if self.is_late() {
            return Ok(Served::Undecided);
        }
        let copy = blocking(move || {
            let (rows, file) = &*source;
            let deleted = if file.deletes.is_some() { rows.deleted(file, &parquet)? } else { hits };
            write(parquet, &columns, deleted)
        })
        .await?;
        store.upload(&to, lakereflex_core::store::body(copy.file)).await?;
        self.made.update(|count| count + 1);
        Ok(Served::Copy(CleanCopy { name, size: copy.size }.into()))
    }
}

fn write(source: ParquetFile, columns: &[Field], deleted: RoaringTreemap) -> Result<Written> {
    let mut out = ParquetOut::new(Arc::new(Schema::new(arrow_fields(columns))), Compression::Snappy)?;
    live_rows(source, columns, deleted, |batch| out.write(&batch))?;
    out.finish()
}

//! Puts one source's files in place under its receipt: claim, write, delete what they replace, mark done.
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, StreamExt, TryStreamExt};
use lakereflex_core::hive::{self, NULL_PARTITION};
use lakereflex_core::state::{STATE_FOLDER, Stored};
use lakereflex_core::store::Body;
use lakereflex_core::{Error, Kind, Location, Result, blocking};
use lakereflex_schema::names;
use lakereflex_shred::{Assembly, Blob, FileLayout, FilePlan, Footer};
use tokio::sync::Semaphore;

use crate::agree::Fresh;
use crate::converter::Input;
use crate::receipt::{Claim, Output, Receipt, source_id};
use crate::report::{Counts, SetAside};
use crate::table::{Table, made_anew};
use crate::{Converter, Ledger, partitioning};

/// No function runs longer. A large source gets a second more for each MiB.
const WRITING_TIME: Duration = Duration::from_secs(900);
/// Covers a request in flight when the writing time ends, and clocks that differ.
const DEADLINE_MARGIN: Duration = Duration::from_secs(120);
const FILES_AT_ONCE: usize = 32;
/// MiB that uploads may hold in all, and that one may: a large file streams through that much.
const UPLOAD_MEMORY: usize = 64;
const MEMORY_PER_UPLOAD: usize = 40;

struct Upload {
    name: String,
    size: usize,
    body: Body,
}

pub struct Publisher<'a> {
    converter: &'a Converter,
    table: &'a Table<'a>,
    ledger: &'a Ledger,
    layout: Arc<FileLayout>,
    upload_memory: Semaphore,
}

impl<'a> Publisher<'a> {
    pub fn new(converter: &'a Converter, table: &'a Table<'a>, ledger: &'a Ledger) -> Result<Self> {
        let layout = Arc::new(FileLayout::new(&ledger.columns, table.target.compression)?);
        Ok(Self { converter, table, ledger, layout, upload_memory: Semaphore::new(UPLOAD_MEMORY) })
    }

    /// Gives the source's counts, and what was set aside.
    pub async fn publish(&self, source: Fresh<'_>) -> Result<(Counts, Option<SetAside>)> {
        let Fresh { input, receipt: earlier, version, staged } = source;
        let generation = earlier.as_ref().map_or(1, |earlier| earlier.value.generation + 1);
        let tag = format!("{}-{generation}", source_id(&input.location.to_string()));
        let mut counts = Counts { objects: 1, records: staged.records, rejected: staged.rejected, ..Counts::default() };
        counts.replaced = u64::from(earlier.is_some());
        let mut uploads = Vec::new();
        for (of_rows, pieces) in staged.partitions {
            let values = partitioning::values(&self.ledger.partition_keys, &input.key_values, of_rows);
            if values.iter().any(|value| value == NULL_PARTITION) {
                counts.null_partition += pieces.iter().map(|piece| u64::from(piece.rows)).sum::<u64>();
            }
            let plans = FilePlan::split(pieces, &self.layout, self.converter.options.chunk_size);
            uploads.extend(
                plans.into_iter().enumerate().map(|(part, plan)| self.data_file(input, &tag, &values, part, plan)),
            );
        }
        counts.files = uploads.len() as u64;
        let rejects = (staged.rejected > 0).then(|| reject_file(&tag, staged.rejects));
        let file = rejects
            .as_ref()
            .filter(|_| !self.converter.options.dry_run)
            .map(|file| self.table.location.join(&file.name).to_string());
        let set_aside = staged.first_reject.map(|first| SetAside {
            source: input.location.to_string(),
            records: counts.rejected,
            first,
            file,
        });
        uploads.extend(rejects);
        if self.converter.options.dry_run {
            return Ok((counts, set_aside));
        }

        let clock = &self.table.services.clock;
        let stop_at =
            clock.now() + WRITING_TIME + Duration::from_secs(uploads.iter().map(|file| file.size as u64 >> 20).sum());
        let files = uploads.iter().map(|file| file.name.clone()).collect();
        let receipt = Receipt {
            source: input.location.to_string(),
            generation,
            claim: Some(Claim { writer: clock.token(), deadline: (stop_at + DEADLINE_MARGIN).as_secs() }),
            output: Output {
                source_version: version,
                revision: self.ledger.revision,
                records: counts.records,
                rejected: counts.rejected,
                files,
            },
            superseded: earlier.as_ref().map_or_else(Vec::new, |earlier| earlier.value.all_superseded()),
        };
        let receipts = self.table.receipts();
        let claimed = receipts.write(&receipt, earlier.as_ref().map(|earlier| &earlier.version)).await?;
        let version = claimed.ok_or_else(|| Error::new(Kind::Conflict, "other runs keep claiming it"))?;
        stream::iter(uploads).map(Ok).try_for_each_concurrent(FILES_AT_ONCE, |file| self.upload(file, stop_at)).await?;
        if !self.table.is_epoch_current().await? {
            receipts.delete_files(&receipt.output.files).await?;
            return Err(made_anew());
        }
        match receipts.complete(Stored { value: receipt, version }).await? {
            true => Ok((counts, set_aside)),
            false => Ok((Counts { unchanged: 1, ..Counts::default() }, None)),
        }
    }

    async fn upload(&self, file: Upload, stop_at: Duration) -> Result<()> {
        let memory = ((file.size >> 20) + 1).min(MEMORY_PER_UPLOAD);
        let _permit = self.upload_memory.acquire_many(memory as u32).await.map_err(Error::other)?;
        let (services, at) = (self.table.services, self.table.location.join(&file.name));
        let too_late = || Error::new(Kind::Unavailable, "its files were not written before their deadline");
        let left = stop_at.checked_sub(services.clock.now()).ok_or_else(too_late)?;
        tokio::time::timeout(left, services.store.upload(&at, file.body)).await.map_err(|_| too_late())?
    }

    /// Its row groups are encoded a few ahead of the upload.
    fn data_file(&self, input: &Input, tag: &str, values: &[String], part: usize, plan: FilePlan) -> Upload {
        let folder = hive::folder(self.ledger.partition_names(), values);
        let name = format!("{folder}{}-{tag}-{part:04}.parquet", stem(&input.location));
        let size = plan.row_groups.iter().map(Assembly::staged_size).sum();
        let shared = Arc::new((self.layout.clone(), tag.to_owned(), self.ledger.in_folder(values)));
        let processors = self.converter.processors.clone();
        let encode = move |assembly: Assembly| {
            let (shared, processors) = (shared.clone(), processors.clone());
            // A task of its own, so that a turn is never held by a stream that nobody polls.
            tokio::spawn(async move {
                let size = assembly.staged_size() as u64;
                processors.take(1).await?.run(size, move || assembly.encode(&shared.0, &shared.1, &shared.2)).await
            })
        };
        let (mut footer, mut left) = (Footer::new(self.layout.clone()), plan.row_groups.len());
        let body = stream::iter(plan.row_groups).map(encode).buffered(self.converter.options.threads + 1).map(
            move |encoded| {
                let mut bytes = footer.add(encoded.map_err(Error::other)??)?;
                left -= 1;
                bytes.extend((left == 0).then(|| footer.finish()).transpose()?);
                Ok(bytes)
            },
        );
        Upload { name, size, body: body.boxed() }
    }
}

fn reject_file(tag: &str, rejects: Vec<Blob>) -> Upload {
    Upload {
        name: format!("{STATE_FOLDER}rejects/{tag}.jsonl"),
        size: rejects.iter().map(Blob::size).sum(),
        body: stream::iter(rejects).then(|blob| blocking(move || Ok(vec![blob.load()?]))).boxed(),
    }
}

/// Starts a file's name, so that people can tell its source and files list in the order of their sources.
fn stem(source: &Location) -> String {
    names::visible(source.name().split('.').next().unwrap_or_default(), 60)
}

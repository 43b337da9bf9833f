//! Reads sources into pieces, several at a time, within the processors and memory that there are.
use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use lakereflex_core::config::{Compression, TextSettings};
use lakereflex_core::store::{Opened, Version};
use lakereflex_core::{Error, Location, Result, blocking};
use lakereflex_schema::{MAX_PATHS, Maps, RowKey};
use lakereflex_shred::delimited::CellKinds;
use lakereflex_shred::{Outcome, Settings, Spool, stage};

use crate::{Converter, Progress};

/// Such an object is downloaded while it waits for a processor. A larger one is not opened before it has one.
const SMALL: u64 = 512 << 10;
/// Such an object gets all processors. Smaller ones get one each, unless they come alone.
const LARGE: u64 = 4 << 20;

pub enum Reading {
    Missing,
    Unchanged,
    Read(Version, Outcome),
}

pub struct Stager<'a> {
    converter: &'a Converter,
    settings: Settings,
    spool: Arc<Spool>,
    is_alone: bool,
}

pub fn too_many_paths() -> Error {
    Error::bad_data(format!("its records have more than the limit of {MAX_PATHS} distinct paths"))
}

impl<'a> Stager<'a> {
    pub fn new(
        converter: &'a Converter,
        maps: &Arc<Maps>,
        (text, cell_kinds): (TextSettings, &Arc<CellKinds>),
        row_keys: Vec<RowKey>,
        compression: Option<Compression>,
        sources: usize,
    ) -> Self {
        let options = &converter.options;
        let settings = Settings {
            maps: maps.clone(),
            text,
            cell_kinds: cell_kinds.clone(),
            row_keys,
            compression,
            threads: options.threads,
            chunk_size: options.chunk_size,
        };
        Self { converter, settings, spool: Arc::new(Spool::new(options.spool_memory)), is_alone: sources == 1 }
    }

    pub async fn read(&self, source: &Location, expected_size: u64, known: Option<&Version>) -> Result<Reading> {
        let Converter { services, processors, progress, .. } = self.converter;
        let threads = if self.is_alone || expected_size >= LARGE { self.settings.threads } else { 1 };
        let early_turn = if expected_size > SMALL { Some(processors.take(threads).await?) } else { None };
        let object = match services.store.open(source, known).await? {
            Opened::Missing => return Ok(Reading::Missing),
            Opened::Unchanged => return Ok(Reading::Unchanged),
            Opened::Object(object) => object,
        };
        let mut reader: Box<dyn Read + Send> = Box::new(Counted { inner: object.reader, progress: progress.clone() });
        if object.size <= SMALL && source.bucket().is_some() {
            let mut bytes = Vec::with_capacity(object.size as usize);
            reader = Box::new(Cursor::new(blocking(move || Ok(reader.read_to_end(&mut bytes).map(|_| bytes)?)).await?));
        }
        let turn = match early_turn {
            Some(turn) => turn,
            None => processors.take(threads).await?,
        };
        let (name, settings, spool) =
            (source.to_string(), Settings { threads, ..self.settings.clone() }, self.spool.clone());
        let outcome = turn.run(object.size, move || stage(reader, &name, object.size, &settings, &spool));
        Ok(Reading::Read(object.version, outcome.await?))
    }
}

struct Counted {
    inner: Box<dyn Read + Send>,
    progress: Arc<Progress>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.progress.read.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}

//! Reads sources into pieces, several at a time, within the processors and memory that there are.
use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use lakereflex_core::store::{Opened, Version};
use lakereflex_core::{Location, Result, blocking};
use lakereflex_shred::{Lane, Outcome, Settings, Spool, stage_json};

use crate::shares::Flow;
use crate::{Converter, Progress, processors};

/// Such an object is downloaded while it waits for a processor. A larger one is not opened before it has one.
const SMALL: u64 = 512 << 10;
/// Such an object gets all processors. Smaller ones get one each, unless they come alone.
const LARGE: u64 = 4 << 20;

pub enum Reading {
    Missing,
    Unchanged,
    Read(Version, Outcome),
}

type Stage = fn(Box<dyn Read + Send>, u64, &Settings, &Spool) -> Result<Vec<Outcome>>;

pub struct Stager<'a> {
    pub converter: &'a Converter,
    spool: Arc<Spool>,
    processors: Flow,
    is_alone: bool,
}

impl<'a> Stager<'a> {
    pub fn new(converter: &'a Converter, sources: usize) -> Self {
        let spool = Arc::new(Spool::new(converter.options.spool_memory));
        Self { converter, spool, processors: converter.processors.flow(1), is_alone: sources == 1 }
    }

    /// For JSON that is at hand.
    pub async fn read_json(&self, text: Box<dyn Read + Send>, size: u64, settings: Settings) -> Result<Vec<Outcome>> {
        let options = &self.converter.options;
        let (settings, spool) =
            (Settings { threads: 1, chunk_size: options.chunk_size, ..settings }, self.spool.clone());
        processors::run(self.processors.take(1, 0).await?, size, move || stage_json(text, size, &settings, &spool))
            .await
    }

    /// Gives a reading for each lane. One that is paired with the object's version does not need it.
    pub async fn read(
        &self,
        (at, expected_size): (&Location, u64),
        stage: Stage,
        settings: &Settings,
        lanes: &[(Arc<Lane>, Option<Version>)],
    ) -> Result<Vec<Reading>> {
        let Converter { services, options, progress, .. } = self.converter;
        let threads = if self.is_alone || expected_size >= LARGE { options.threads } else { 1 };
        let mut readings: Vec<_> = lanes.iter().map(|_| Reading::Unchanged).collect();
        let mut unread: Vec<_> = (0..lanes.len()).collect();
        while let Some(&first) = unread.first() {
            let known = lanes[first]
                .1
                .as_ref()
                .filter(|known| unread.iter().all(|index| lanes[*index].1.as_ref() == Some(known)));
            let early_turn = if expected_size > SMALL { Some(self.processors.take(threads, 0).await?) } else { None };
            let object = match services.store.open(at, known).await? {
                Opened::Object(object) => object,
                Opened::Unchanged => break,
                Opened::Missing => {
                    unread.into_iter().for_each(|index| readings[index] = Reading::Missing);
                    break;
                }
            };
            unread.retain(|index| lanes[*index].1.as_ref() != Some(&object.version));
            let mut reader: Box<dyn Read + Send> =
                Box::new(Counted { inner: object.reader, progress: progress.clone() });
            if object.size <= SMALL && at.bucket().is_some() {
                let mut bytes = Vec::with_capacity(object.size as usize);
                reader =
                    Box::new(Cursor::new(blocking(move || Ok(reader.read_to_end(&mut bytes).map(|_| bytes)?)).await?));
            }
            let turn = match early_turn {
                Some(turn) => turn,
                None => self.processors.take(threads, 0).await?,
            };
            let lanes = unread.iter().map(|index| lanes[*index].0.clone()).collect();
            let settings = Settings { lanes, threads, chunk_size: options.chunk_size, ..settings.clone() };
            let spool = self.spool.clone();
            let outcomes =
                processors::run(turn, object.size, move || stage(reader, object.size, &settings, &spool)).await?;
            for (index, outcome) in std::mem::take(&mut unread).into_iter().zip(outcomes) {
                match outcome {
                    Outcome::Unread => unread.push(index),
                    outcome => readings[index] = Reading::Read(object.version.clone(), outcome),
                }
            }
        }
        Ok(readings)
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

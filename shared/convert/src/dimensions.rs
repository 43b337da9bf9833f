//! Reads the tables that lookups join, and keeps them for as long as they do not change.
use std::io::{self, BufWriter, Read, Seek, Write};
use std::sync::Arc;

use futures::TryStreamExt;
use lakereflex_core::config::{Lookup, TextSettings};
use lakereflex_core::store::{Entry, Opened, Store};
use lakereflex_core::{Error, Kind, Location, Result, blocking};
use lakereflex_schema::Observed;
use lakereflex_shred::delimited::{CellKind, CellKinds};
use lakereflex_shred::{Dimension, Keep, Lane, Outcome, Piece, Settings, Spool, Staged, stage, too_many_paths};
use lakereflex_tables::{At, Head, delta};
use tokio::sync::Mutex;

use crate::table::is_data;
use crate::{Converter, cell_kinds};

/// What a dimension was read from.
enum Origin {
    Files(Vec<Entry>),
    Delta(Box<Head>),
}

#[derive(Default)]
pub struct Dimensions(Mutex<Vec<(Lookup, Origin, Arc<Dimension>)>>);

impl Dimensions {
    pub async fn current(&self, converter: &Converter, lookups: &[Lookup]) -> Result<Vec<Arc<Dimension>>> {
        let (mut kept, mut dimensions) = (self.0.lock().await, Vec::new());
        for lookup in lookups {
            let known = kept.iter().position(|(known, ..)| known == lookup).map(|index| kept.swap_remove(index));
            let refreshed = refresh(converter, lookup, known.map(|(_, origin, dimension)| (origin, dimension))).await;
            let (origin, dimension) = refreshed.map_err(|error| {
                // The fault is not that of the object being converted.
                let error = if error.kind() == Kind::BadData { Error::config(error) } else { error };
                error.context(format!("the dimension {}", lookup.location))
            })?;
            kept.push((lookup.clone(), origin, dimension.clone()));
            dimensions.push(dimension);
        }
        Ok(dimensions)
    }
}

/// The file that a location names, or else those under it. `None` for a Delta table.
async fn files(store: &dyn Store, at: &Location) -> Result<Option<Vec<Entry>>> {
    if !at.is_folder()
        && let Some(file) = store.head(at).await?
    {
        // As a failed export leaves it. Every record would miss, for good.
        return (file.size > 0).then(|| Some(vec![file])).ok_or_else(|| Error::config("it is empty"));
    }
    if delta::exists(store, at).await? {
        return Ok(None);
    }
    let mut files: Vec<_> = store.list(&at.as_folder()).try_collect().await?;
    files.retain(|file| is_data(&file.location, at) && file.size > 0);
    (!files.is_empty()).then_some(Some(files)).ok_or_else(|| Error::config("there is no such file or table"))
}

async fn refresh(
    converter: &Converter,
    lookup: &Lookup,
    known: Option<(Origin, Arc<Dimension>)>,
) -> Result<(Origin, Arc<Dimension>)> {
    let store = &converter.services.store;
    if let Some((Origin::Delta(head), dimension)) = &known
        && delta::since(store, head).await?.is_some_and(|(newest, _)| newest.version() == head.version())
    {
        return Ok((Origin::Delta(head.clone()), dimension.clone()));
    }
    let files = files(&**store, &lookup.location).await?;
    // The old one goes before the new one takes memory.
    if let Some((Origin::Files(read), dimension)) = { known }.filter(|_| files.is_some())
        && Some(&read) == files.as_ref()
    {
        return Ok((Origin::Files(read), dimension));
    }
    let (spool, mut pieces) = (Arc::new(Spool::new(0)), Vec::new());
    let origin = match files {
        Some(files) => {
            Dimension::check_size(files.iter().map(|file| file.size).sum())?;
            let mut read_as_text = CellKinds::new();
            loop {
                let (mut observed, mut has_delimited) = (Observed::default(), false);
                for file in &files {
                    let settings = settings(converter, (&file.location, lookup.text), &read_as_text);
                    let mut staged = read(open(store, file).await?, settings, &spool, &mut pieces).await?;
                    observed.merge(std::mem::take(&mut staged.observed));
                    has_delimited |= staged.is_delimited;
                }
                let more = more_text_columns(&observed, lookup, &read_as_text);
                if !has_delimited || more.is_empty() {
                    break;
                }
                read_as_text.extend(more);
                pieces.clear();
            }
            Origin::Files(files)
        }
        None => {
            let table = delta::Table::open(store, &lookup.location.as_folder(), At::Latest).await?;
            let mut rows = Spelled::new()?;
            lakereflex_tables::cat(store, (&table.head, table.files().await?), &[], &mut rows).await?;
            let settings = settings(converter, (&lookup.location, TextSettings::default()), &CellKinds::new());
            read(rows.rewound()?, settings, &spool, &mut pieces).await?;
            Origin::Delta(Box::new(table.head))
        }
    };
    let lookup = lookup.clone();
    Ok((origin, Arc::new(blocking(move || Dimension::new(pieces.into_iter(), &lookup)).await?)))
}

type Text = (Box<dyn Read + Send>, u64);

/// A table's rows as JSON in a temporary file, with their size. A small Parquet file can hold more than any disk.
struct Spelled(BufWriter<std::fs::File>, u64);

impl Spelled {
    /// Keys and punctuation take this many times the room of small values.
    const GROWTH: u64 = 8;

    fn new() -> Result<Self> {
        Ok(Self(BufWriter::new(tempfile::tempfile()?), 0))
    }

    fn rewound(self) -> Result<Text> {
        let mut file = self.0.into_inner().map_err(|error| error.into_error())?;
        file.rewind()?;
        Ok((Box::new(file), self.1))
    }
}

impl Write for Spelled {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1 += bytes.len() as u64;
        Dimension::check_size(self.1 / Self::GROWTH).map_err(io::Error::other)?;
        self.0.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

async fn open(store: &Arc<dyn Store>, file: &Entry) -> Result<Text> {
    if store.range(&file.location, 0..4).await?.is_some_and(|start| start == "PAR1") {
        let mut rows = Spelled::new()?;
        lakereflex_tables::cat_parquet(store, vec![file.clone()], &mut rows).await?;
        return rows.rewound();
    }
    match store.open(&file.location, None).await? {
        Opened::Object(object) => Ok((object.reader, object.size)),
        _ => Err(Error::new(Kind::Unavailable, format!("{} went while it was being read", file.location))),
    }
}

/// Of delimited text: columns that its files typed differently, and keys such as `1.10` that are no fractions.
fn more_text_columns(observed: &Observed, lookup: &Lookup, settled: &CellKinds) -> CellKinds {
    let is_key = |name: &str| Dimension::key_columns(lookup).any(|(_, key)| key.eq_ignore_ascii_case(name));
    let fields = observed.object.iter().flat_map(|object| &object.fields);
    let keys = fields.filter(|(name, seen)| seen.doubles > 0 && is_key(name) && !settled.contains_key(*name));
    keys.map(|(name, _)| (name.clone(), CellKind::Text)).chain(cell_kinds::mixed(observed, settled)).collect()
}

fn settings(converter: &Converter, (at, text): (&Location, TextSettings), cell_kinds: &CellKinds) -> Settings {
    let lanes = vec![Arc::new(Lane { keep: Keep::Values, cell_kinds: cell_kinds.clone(), ..Lane::default() })];
    let threads = converter.options.threads;
    Settings { source: at.to_string(), text, lanes, threads, chunk_size: 4 << 20, ..Settings::default() }
}

/// Adds the rows to `pieces`, and gives the rest.
async fn read((text, size): Text, settings: Settings, spool: &Arc<Spool>, pieces: &mut Vec<Piece>) -> Result<Staged> {
    let spool = spool.clone();
    let mut staged = match blocking(move || stage(text, size, &settings, &spool)).await?.pop() {
        Some(Outcome::Staged(staged)) => staged,
        Some(Outcome::Failed(error)) => return Err(error),
        _ => return Err(too_many_paths()),
    };
    // Its records would quietly miss.
    if let Some(first) = staged.set_aside.describe_first() {
        return Err(Error::config(format!("it has a broken row {first}"))
            .with_hint("mend it, or give the lookup its `encoding`, `delimiter` or `header`"));
    }
    pieces.extend(staged.tables.drain(..).flat_map(|(_, table)| table.partitions.into_values().flatten()));
    Ok(*staged)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_refused_past_eight_gib_of_text() {
        let mut rows = Spelled(Spelled::new().unwrap().0, (8 << 30) - 8);
        rows.write_all(&[b' '; 8]).unwrap();
        assert!(Error::from(rows.write_all(&[b' '; 8]).unwrap_err()).to_string().contains("over the limit"));
    }
}

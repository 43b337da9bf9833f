//! The files that we write: their names, their folders, and what a log needs to know of them.
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use lakereflex_core::hive::{self, NULL_PARTITION};
use lakereflex_core::store::Store;
use lakereflex_core::{Error, Location, Result, blocking};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use serde::{Deserialize, Serialize};

use super::stats;
use crate::parquet_file::ParquetFile;
use crate::reader::Reader;
use crate::{DataFile, Partitions, Values};

pub const EXTENSION: &str = ".parquet";

/// A source's id and generation. As text, it is the `_source` of its rows.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tag(pub String, pub u64);

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.0, self.1)
    }
}

impl Tag {
    pub fn parse(text: &str) -> Option<Self> {
        let (id, generation) = text.split_once('-').filter(|(id, _)| id.len() == 32)?;
        Some(Self(id.to_owned(), generation.parse().ok()?))
    }

    /// From a converted file's name, `STEM-ID-GENERATION-PART.parquet`.
    pub fn of_file(path: &str) -> Option<Self> {
        let (rest, part) = path.rsplit('/').next()?.strip_suffix(EXTENSION)?.rsplit_once('-')?;
        part.parse::<u32>().ok().and(Self::parse(rest.split_once('-')?.1))
    }
}

/// Whether a path is that of a file that we made from others: `part-TOKEN.parquet`.
pub fn is_rewritten(path: &str) -> bool {
    let token = path.rsplit('/').next().and_then(|name| name.strip_prefix("part-")?.strip_suffix(EXTENSION));
    token.is_some_and(|token| token.len() == 16 && token.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

pub fn is_ours(path: &str) -> bool {
    Tag::of_file(path).is_some() || is_rewritten(path)
}

/// A data file that is in place, and that nothing lists yet.
#[derive(Clone, Debug)]
pub struct NewFile {
    /// In the table's folder.
    pub path: String,
    pub size: u64,
    pub(crate) stats: String,
}

impl NewFile {
    pub(crate) fn new(path: String, size: u64, footer: &ParquetMetaData, has_nan: bool) -> Self {
        Self { path, size, stats: stats::of(footer, has_nan).to_string() }
    }

    /// From the last bytes of a converted file, whose chunks have no bounds where they have a NaN.
    pub fn from_footer(path: String, size: u64, footer: &Bytes) -> Result<Self> {
        let footer = ParquetMetaDataReader::new().parse_and_finish(footer).map_err(Error::other)?;
        Ok(Self::new(path, size, &footer, false))
    }

    /// Of a file that another run wrote. A rewritten one's footer does not show whether it has a NaN.
    pub async fn read(store: &Arc<dyn Store>, root: &Location, path: String) -> Result<Self> {
        let (reader, at, may_hide_nan) = (Reader::new(store), root.join(&path), Tag::of_file(&path).is_none());
        blocking(move || {
            let parquet = ParquetFile::open(&reader, at.clone(), reader.size(&at)?)?;
            Ok(Self::new(path, parquet.size, parquet.metadata.metadata(), may_hide_nan))
        })
        .await
    }
}

/// The partition of one of our files.
pub fn values_in_path(path: &str) -> Values {
    hive::values(path).into_iter().map(|value| (value != NULL_PARTITION).then_some(value)).collect()
}

/// Files of one partition that take the place of others.
#[derive(Clone)]
pub struct Swap {
    /// As the table spells them.
    pub values: Values,
    pub removed: Vec<DataFile>,
    pub added: Vec<NewFile>,
}

impl Swap {
    /// With nothing written yet.
    pub fn planned(files: Partitions) -> Vec<Self> {
        files.into_iter().map(|(values, removed)| Self { values, removed, added: Vec::new() }).collect()
    }
}

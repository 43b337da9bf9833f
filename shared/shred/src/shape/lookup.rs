//! Joins records to a table that is held in memory.
use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use lakereflex_core::config::{Lookup, Miss};
use lakereflex_core::{Error, Result};
use lakereflex_schema::{Path, RESCUED_COLUMN, SOURCE_COLUMN, Step};

use super::Verdicts;
use crate::Piece;
use crate::batch::{Batch, Cell, Object, Pick, Slot, Strings};
use crate::rejects::Cause;
use crate::sql::Column;

pub struct Dimension {
    /// Each under the key that it gets in a record, with a position for each row.
    columns: Vec<(String, Slot)>,
    keys: Strings,
    rows: HashTable<u32>,
    hasher: RandomState,
    name: String,
    miss: Miss,
}

/// Keys match by their text, so that `17`, `17.0` and `"17"` are one. A key with a null matches nothing.
fn write_key(columns: &[Column], row: usize, key: &mut Vec<u8>) -> bool {
    key.clear();
    columns.iter().all(|column| {
        let is_scalar = column.with(row, |cell| match *cell {
            Cell::Double(whole) if whole.fract() == 0.0 && whole.abs() < 9e18 => Cell::Integer(whole as i64).write(key),
            _ => cell.write(key),
        });
        // UTF-8 has no such byte.
        key.push(0xff);
        is_scalar
    })
}

impl Dimension {
    pub fn check_size(bytes: u64) -> Result<()> {
        let too_large = || Error::config("it is over the limit of 1 GiB").with_hint("join so large a table in a query");
        (bytes <= 1 << 30).ok_or_else(too_large)
    }

    /// `pieces` are those of the dimension's files, not sealed.
    pub fn new(pieces: impl Iterator<Item = Piece>, lookup: &Lookup) -> Result<Self> {
        let (mut batch, mut size) = (Batch::default(), 0);
        for piece in pieces {
            size += piece.batch.size() as u64;
            Self::check_size(size)?;
            batch.append(&piece.load()?);
        }
        let has_rows = batch.rows > 0;
        let present: Vec<_> = batch.members_of_all().fields.iter().map(|field| field.key.to_string()).collect();
        let find = |name: &str| {
            let found =
                present.iter().find(|key| *key == name).or(present.iter().find(|key| key.eq_ignore_ascii_case(name)));
            let missing = || {
                Error::config(format!("it has no column `{name}`")).with_hint(format!("it has {}", present.join(", ")))
            };
            found.cloned().or((!has_rows).then(|| name.to_owned())).ok_or_else(missing)
        };
        let mut key_names = Vec::new();
        for (field, column) in &lookup.on {
            let last = || Path::parse(&field.text)?.0.last()?.key().map(str::to_owned);
            let name = column.as_ref().map(|column| column.text.clone()).or_else(last).unwrap_or_default();
            key_names.push(find(&name).map_err(|error| field.blame(error))?);
        }
        let is_wanted =
            |key: &&String| !key_names.contains(key) && ![SOURCE_COLUMN, RESCUED_COLUMN].contains(&key.as_str());
        let wanted: Vec<_> = match &lookup.columns {
            Some(names) => names.iter().map(|name| find(name)).collect::<Result<_>>()?,
            None => present.iter().filter(is_wanted).cloned().collect(),
        };
        let (name, miss) = (lookup.location.name().to_owned(), lookup.miss);
        let (keys, rows, hasher) = (Strings::default(), HashTable::new(), RandomState::default());
        let mut dimension = Self { columns: Vec::new(), keys, rows, hasher, name, miss };
        dimension.index(&batch, &key_names)?;
        let column =
            |key: &String| (format!("{}{key}", lookup.prefix), std::mem::take(batch.members_of_all().field(key)));
        dimension.columns = wanted.iter().map(column).collect();
        Ok(dimension)
    }

    fn index(&mut self, batch: &Batch, key_names: &[String]) -> Result<()> {
        let columns: Vec<_> =
            key_names.iter().map(|name| Column::at(batch, &Path(vec![Step::Key(name.clone())]))).collect();
        let mut key = Vec::new();
        for row in 0..batch.rows {
            let is_whole = write_key(&columns, row as usize, &mut key);
            self.keys.push(&key);
            if !is_whole {
                continue;
            }
            if let Some(earlier) = self.find(&key) {
                let (names, earlier, row) = (key_names.join(", "), earlier + 1, row + 1);
                return Err(Error::config(format!("its rows {earlier} and {row} have the same {names}"))
                    .with_hint("a key must be in one row only: remove the other, or add a field to `on`"));
            }
            let hash = |row: &u32| self.hasher.hash_one(self.keys.get(*row as usize));
            self.rows.insert_unique(hash(&row), row, hash);
        }
        Ok(())
    }

    fn find(&self, key: &[u8]) -> Option<u32> {
        self.rows.find(self.hasher.hash_one(key), |row| self.keys.get(*row as usize) == key).copied()
    }

    pub(super) fn join(&self, batch: &mut Batch, on: &[Path], verdicts: &mut Verdicts) {
        let (columns, mut key): (Vec<_>, _) = (on.iter().map(|path| Column::at(batch, path)).collect(), Vec::new());
        let found: Vec<_> =
            (0..batch.rows as usize).map(|row| write_key(&columns, row, &mut key).then(|| self.find(&key))?).collect();
        let cause = |reason| Cause { rule: format!("lookup {}", self.name), reason };
        if self.miss == Miss::Reject {
            let missed = found.iter().enumerate().filter(|(_, found)| found.is_none()).map(|(row, _)| row);
            verdicts.set_aside(missed, cause(format!("its key is not in {}", self.name)));
        }
        let Some(object) = batch.root.object.as_deref_mut() else { return };
        let pick = |(row, to): (usize, u32)| Some(Pick { from: found[row]?, to });
        let picks: Vec<_> = object.rows.iter().zip(0..).filter_map(pick).collect();
        for (name, values) in &self.columns {
            // One column must not hold the record's value in some rows and the dimension's in others.
            let reason = format!("it has `{name}`, which {} would add too; give the lookup a prefix", self.name);
            verdicts.set_aside(rows_with(object, name).into_iter(), cause(reason));
            object.put(name, values.gather(&picks));
        }
    }
}

fn rows_with(object: &mut Object, key: &str) -> Vec<usize> {
    object.lift(|other| other == key.as_bytes());
    let positions = object.field(key).positions();
    positions.into_iter().map(|position| object.rows.get(position as usize) as usize).collect()
}

//! Joins records to a table that is held in memory.
use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::{HashMap, HashTable};
use lakereflex_core::config::{Lookup, Miss, Written};
use lakereflex_core::{Error, Result};
use lakereflex_schema::{Path, RESCUED_COLUMN, SOURCE_COLUMN, Step};

use super::Verdicts;
use super::named::Named;
use crate::Piece;
use crate::batch::{Batch, Cell, Object, Pick, Slot, Strings};
use crate::delimited::CellKind;
use crate::rejects::Cause;
use crate::sql::Column;

pub struct Dimension {
    /// Each under the key that it gets in a record, with a position for each row.
    columns: Vec<(String, Slot)>,
    /// About the bytes that each row adds to a record.
    pub(super) widths: Vec<usize>,
    keys: Strings,
    rows: HashTable<u32>,
    /// The rows whose keys have a number with spare zeros, by those keys without them.
    by_number: HashMap<Vec<u8>, u32>,
    hasher: RandomState,
    name: String,
    miss: Miss,
}

/// Ends each part of a key. UTF-8 has no such byte.
const END: u8 = 0xff;

/// Keys match by their text, so that `17`, `17.0` and `"17"` are one. A key with a null matches nothing.
fn write_key(columns: &[Column], row: usize, key: &mut Vec<u8>) -> bool {
    key.clear();
    columns.iter().all(|column| {
        let is_scalar = column.with(row, |cell| match *cell {
            Cell::Double(whole) if whole.fract() == 0.0 && whole.abs() < 9e18 => Cell::Integer(whole as i64).write(key),
            _ => cell.write(key),
        });
        key.push(END);
        is_scalar
    })
}

fn parts(key: &[u8]) -> impl Iterator<Item = &[u8]> {
    key.split(|byte| *byte == END)
}

/// With `1.5` for `1.50`, and `2` for `2.0`.
fn without_spare_zeros(key: &[u8]) -> Vec<u8> {
    let trimmed = parts(key).map(|part| match str::from_utf8(part) {
        Ok(number) if CellKind::of(part) == CellKind::Double && !number.contains(['e', 'E']) => {
            number.trim_end_matches('0').trim_end_matches('.').as_bytes()
        }
        _ => part,
    });
    trimmed.collect::<Vec<_>>().join(&END)
}

/// `rows` has the row of each of the slot's positions.
fn add_widths(slot: &Slot, rows: &[usize], widths: &mut [usize]) {
    slot.each_cell(|position, cell| {
        widths[rows[position]] += 8 + if let Cell::Text(text) = cell { text.len() } else { 0 }
    });
    if let Some(list) = &slot.list {
        let of_elements = |(owner, position): (usize, usize)| list.items.range(owner).map(move |_| rows[position]);
        add_widths(&list.items.values, &list.rows.iter().enumerate().flat_map(of_elements).collect::<Vec<_>>(), widths);
    }
    if let Some(object) = &slot.object {
        let rows: Vec<_> = object.rows.iter().map(|position| rows[position]).collect();
        object.fields.iter().for_each(|field| add_widths(&field.slot, &rows, widths));
    }
}

impl Dimension {
    pub fn check_size(bytes: u64) -> Result<()> {
        let too_large = || Error::config("it is over the limit of 1 GiB").with_hint("join so large a table in a query");
        (bytes <= 1 << 30).ok_or_else(too_large)
    }

    /// A row with no values still takes a place in the index.
    pub(crate) fn size_of(piece: &Piece) -> u64 {
        (piece.batch.size() as u64).max(u64::from(piece.rows) * 16)
    }

    /// Each field of `on`, and the name of its column in any case.
    pub fn key_columns(lookup: &Lookup) -> impl Iterator<Item = (&Written, String)> {
        lookup.on.iter().map(|(field, column)| {
            let last = || Path::parse(&field.text)?.0.last()?.key().map(str::to_owned);
            (field, column.as_ref().map(|column| column.text.clone()).or_else(last).unwrap_or_default())
        })
    }

    /// `pieces` are those of the dimension's files, not sealed.
    pub fn new(pieces: impl Iterator<Item = Piece>, lookup: &Lookup) -> Result<Self> {
        let (mut batch, mut size) = (Batch::default(), 0);
        for piece in pieces {
            size += Self::size_of(&piece);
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
        let key_name = |(field, name): (&Written, String)| find(&name).map_err(|error| field.blame(error));
        let key_names = Self::key_columns(lookup).map(key_name).collect::<Result<Vec<_>>>()?;
        let is_wanted =
            |key: &&String| !key_names.contains(key) && ![SOURCE_COLUMN, RESCUED_COLUMN].contains(&key.as_str());
        let wanted: Vec<_> = match &lookup.columns {
            Some(names) => names.iter().map(|name| find(name)).collect::<Result<_>>()?,
            None => present.iter().filter(is_wanted).cloned().collect(),
        };
        let mut dimension = Self {
            columns: Vec::new(),
            widths: vec![0; batch.rows as usize],
            keys: Strings::default(),
            rows: HashTable::with_capacity(batch.rows as usize),
            by_number: HashMap::new(),
            hasher: RandomState::default(),
            name: lookup.location.name().to_owned(),
            miss: lookup.miss,
        };
        dimension.index(&batch, &key_names)?;
        let column =
            |key: &String| (format!("{}{key}", lookup.prefix), std::mem::take(batch.members_of_all().field(key)));
        dimension.columns = wanted.iter().map(column).collect();
        let rows = Vec::from_iter(0..dimension.widths.len());
        dimension.columns.iter().for_each(|(_, slot)| add_widths(slot, &rows, &mut dimension.widths));
        Ok(dimension)
    }

    fn index(&mut self, batch: &Batch, key_names: &[String]) -> Result<()> {
        let columns: Vec<_> = key_names.iter().map(|name| Column::at(batch, &[Step::Key(name.clone())])).collect();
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
            if let Some(short) = key.contains(&b'.').then(|| without_spare_zeros(&key)).filter(|short| *short != key) {
                self.by_number.entry(short).or_insert(row);
            }
        }
        Ok(())
    }

    fn find(&self, key: &[u8]) -> Option<u32> {
        self.rows.find(self.hasher.hash_one(key), |row| self.keys.get(*row as usize) == key).copied()
    }

    /// A number has no spelling, so it also matches text that has spare zeros.
    #[cold]
    fn find_by_number(&self, key: &[u8], columns: &[Column], row: usize) -> Option<u32> {
        let found = *self.by_number.get(&without_spare_zeros(key))?;
        let mut both = parts(key).zip(parts(self.keys.get(found as usize))).zip(columns);
        both.all(|((own, theirs), column)| own == theirs || !matches!(column.get(row), Cell::Text(_))).then_some(found)
    }

    /// Each record's row.
    pub(super) fn find_all(&self, batch: &Batch, on: &[Named]) -> Vec<Option<u32>> {
        let (columns, mut key): (Vec<_>, _) =
            (on.iter().map(|named| Column::at(batch, &named.path.0)).collect(), Vec::new());
        let find = |row| {
            write_key(&columns, row, &mut key).then_some(())?;
            self.find(&key)
                .or_else(|| (!self.by_number.is_empty()).then(|| self.find_by_number(&key, &columns, row))?)
        };
        (0..batch.rows as usize).map(find).collect()
    }

    pub(super) fn join(&self, batch: &mut Batch, found: &[Option<u32>], verdicts: &mut Verdicts) {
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

//! The fields that the config names, and whether any record has had them.
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use lakereflex_core::config::Written;
use lakereflex_core::{Error, Result};
use lakereflex_schema::Path;

use super::walk;
use crate::batch::{Batch, Slot};
use crate::sql::{self, Condition};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Use {
    /// It is kept, dropped or changed.
    Shaped,
    /// Its values are looked at, also those in arrays.
    Read,
    /// Its one value in each record is looked at.
    Single,
}

#[derive(Debug)]
pub struct Named {
    pub path: Path,
    pub written: Written,
    pub used: Use,
    /// Other paths that count as this one.
    pub spellings: Vec<Path>,
    is_seen: AtomicBool,
    /// Why it may not have been found.
    hint: OnceLock<&'static str>,
}

impl Named {
    pub fn new(path: Path, written: &Written, used: Use) -> Self {
        Self {
            path,
            written: written.clone(),
            used,
            spellings: Vec::new(),
            is_seen: false.into(),
            hint: OnceLock::new(),
        }
    }

    pub fn parse(written: &Written, used: Use) -> Result<Self> {
        let not_a_field = || {
            Error::config("it is not a field")
                .with_hint("write it as in customer.email, items[*].sku, users.*.email or '\"a key.with dots\"'")
        };
        let path = written
            .parse(|text| Path::parse(text).filter(|path| path.keys().next().is_some()).ok_or_else(not_a_field))?;
        Ok(Self::new(path, written, used))
    }

    pub fn in_condition(condition: &Condition, written: &Written) -> impl Iterator<Item = Self> {
        let single = condition.fields.iter().map(|path| Self::new(path.clone(), written, Use::Single));
        single.chain(condition.arrays.iter().map(|path| Self::new(path.clone(), written, Use::Read)))
    }

    /// Makes it a field, where the parser took it for an entry of a map.
    pub fn prepare(&self, batch: &mut Batch) {
        let (mut is_there, mut has_strings_above) = (false, false);
        for path in self.spellings.iter().chain([&self.path]) {
            let mut passing = |slot: &mut Slot| has_strings_above |= slot.strings.is_some();
            walk::slots(&mut batch.root, &path.0, &mut passing, &mut |_| is_there = true);
        }
        if is_there && (self.used != Use::Single || sql::reaches(&batch.root, &self.path.0)) {
            self.is_seen.store(true, Ordering::Relaxed);
        } else if is_there {
            self.hint.get_or_init(|| " outside an array; a condition takes items[1].qty, or 0 < ALL (items.qty)");
        } else if has_strings_above {
            self.hint.get_or_init(|| "; to look into a string, name it in parse_json");
        }
    }

    pub fn if_unseen(&self) -> Option<String> {
        let keys: Vec<_> = self.path.keys().map(|step| step.key().unwrap_or("*")).collect();
        let (written, hint) = (&self.written, self.hint.get().unwrap_or(&""));
        (!self.is_seen.load(Ordering::Relaxed)).then(|| format!("{written}: no record has `{}`{hint}", keys.join(".")))
    }
}

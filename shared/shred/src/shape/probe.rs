//! Finds the records that are to be erased, among a table's rows and among those that it has set aside.
use std::collections::HashSet;

use lakereflex_core::config::Written;
use lakereflex_core::{Error, Result};
use lakereflex_schema::{Column, Nest, Path, Step};
use parking_lot::Mutex;

use super::named::Named;
use crate::batch::{Batch, Leaf, Rows, Strings};
use crate::json::parse_strings;
use crate::sql::Condition;

/// A condition on shaped records, whose fields may also go by their columns' names.
pub struct Probe {
    condition: Condition,
    named: Vec<Named>,
    /// Of the records that a lane has shown it, and for which it holds.
    offsets: Mutex<HashSet<u64>>,
}

impl Probe {
    /// In a table that `is_flat`, `a.b` is the column `a_b`.
    pub fn new(written: &Written, is_flat: bool) -> Result<Self> {
        let mut condition = written.parse(Condition::parse)?;
        for Path(steps) in condition.fields.iter_mut().chain(&mut condition.arrays) {
            if let Some(keys) =
                steps.iter().map(Step::key).collect::<Option<Vec<_>>>().filter(|keys| is_flat && keys.len() > 1)
            {
                *steps = vec![Step::Name(keys.join("_"))];
            }
            for step in steps {
                if let Step::Name(name) = step {
                    *step = Step::Column(std::mem::take(name));
                }
            }
        }
        Ok(Self { named: Named::in_condition(&condition, written).collect(), condition, offsets: Mutex::default() })
    }

    /// Whether the condition could look into a top-level column.
    pub fn needs(&self, column: &Column) -> bool {
        let is_named = |key: &str| {
            self.named.iter().any(|named| named.path.0.first().is_some_and(|step| step.matches(key.as_bytes())))
        };
        column.origin.key().is_none_or(is_named)
    }

    fn holds(&self, batch: &mut Batch) -> Vec<bool> {
        self.named.iter().for_each(|named| named.prepare(batch));
        self.condition.holds(batch, false)
    }

    /// For each of some JSON Lines.
    pub fn holds_for(&self, lines: &[u8]) -> Result<Vec<bool>> {
        let values: Strings = lines.split_inclusive(|byte| *byte == b'\n').collect();
        let (rows, lines) = (values.len() as u32, Leaf { rows: Rows::all(values.len()), values, sealed: None });
        Ok(self.holds(&mut Batch { rows, root: parse_strings(&lines, 0)? }))
    }

    pub(crate) fn note(&self, batch: &mut Batch, offsets: &[u64]) {
        let found = offsets.iter().zip(self.holds(batch)).filter_map(|(offset, holds)| holds.then_some(*offset));
        self.offsets.lock().extend(found);
    }

    /// Those noted since the last call.
    pub fn take_offsets(&self) -> HashSet<u64> {
        std::mem::take(&mut self.offsets.lock())
    }

    /// Whether text that is no JSON has the values that the condition asks for.
    pub fn is_mentioned_in(&self, text: &[u8]) -> bool {
        self.condition.is_mentioned_in(text)
    }

    /// Refuses a field that no record has had, unless it has a column. A slip would erase nothing, or with
    /// `IS NULL` everything.
    pub fn check_fields(&self, columns: &[Column]) -> Result<()> {
        fn has(columns: &[Column], steps: &[Step]) -> bool {
            let Some((step, rest)) = steps.split_first() else { return true };
            let is_it = |column: &&Column| column.origin.key().is_some_and(|key| step.matches(key.as_bytes()));
            columns.iter().filter(is_it).any(|column| match (rest, &column.nesting[..]) {
                ([], _) | ([Step::Element(_), ..], [Nest::Array, ..]) => true,
                (_, [Nest::Map, ..]) => true,
                (_, nesting) => nesting.is_empty() && has(&column.fields, rest),
            })
        }
        let unknown = self.named.iter().filter(|named| !has(columns, &named.path.0)).find_map(Named::if_unseen);
        unknown.map_or(Ok(()), |cause| {
            Err(Error::config(cause)
                .with_hint("name fields as `lakereflex cat` prints them; a field stands for its siblings too"))
        })
    }
}

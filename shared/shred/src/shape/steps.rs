//! What is done to each record once, for all targets: parsing strings, lookups and validation.
use std::sync::Arc;

use lakereflex_core::Result;
use lakereflex_core::config::ConvertJob;
use lakereflex_schema::{KeepText, Maps, Step};

use super::walk::{self, Named};
use super::{Dimension, Shape, field};
use crate::batch::{Batch, Slot};
use crate::json::{Envelope, parse_strings};
use crate::rejects::Cause;
use crate::sql::Condition;

/// One job's settings, checked.
#[derive(Debug, Default)]
pub struct Steps {
    pub(crate) envelope: Option<Envelope>,
    parse_json: Vec<Named>,
    lookup_keys: Vec<Vec<Named>>,
    rules: Vec<(String, Condition, Vec<Named>)>,
}

/// Which records of a batch go on, and why the others do not.
pub struct Verdicts {
    pub is_kept: Vec<bool>,
    pub failed: Vec<(usize, Arc<Cause>)>,
}

impl Verdicts {
    pub fn new(is_kept: Vec<bool>) -> Self {
        Self { is_kept, failed: Vec::new() }
    }

    /// A record keeps its first cause.
    pub fn set_aside(&mut self, rows: impl Iterator<Item = usize>, cause: Cause) {
        let cause = Arc::new(cause);
        self.failed.extend(rows.filter(|row| std::mem::take(&mut self.is_kept[*row])).map(|row| (row, cause.clone())));
    }
}

impl Steps {
    pub fn new(job: &ConvertJob) -> Result<Self> {
        let read = |written| Ok(Named::new(&field(written)?, written, true));
        let mut steps = Self {
            envelope: Envelope::new(&job.reading)?,
            parse_json: job.parse_json.iter().map(read).collect::<Result<_>>()?,
            ..Self::default()
        };
        for lookup in &job.lookups {
            steps.lookup_keys.push(lookup.on.iter().map(|(field, _)| read(field)).collect::<Result<_>>()?);
        }
        for rule in &job.rules {
            let condition = rule.condition.parse(Condition::parse)?;
            let named = condition.fields.iter().map(|path| Named::new(path, &rule.condition, true)).collect();
            steps.rules.push((rule.name.clone(), condition, named));
        }
        Ok(steps)
    }

    fn named(&self) -> impl Iterator<Item = &Named> {
        let in_rules = self.rules.iter().flat_map(|(.., named)| named);
        self.parse_json.iter().chain(self.lookup_keys.iter().flatten()).chain(in_rules)
    }

    /// The settings whose fields no record has had so far.
    pub fn unseen(&self) -> impl Iterator<Item = String> {
        self.named().filter_map(Named::if_unseen)
    }

    /// There is one dimension for each lookup.
    pub(crate) fn apply(
        &self,
        batch: &mut Batch,
        dimensions: &[Arc<Dimension>],
        verdicts: &mut Verdicts,
    ) -> Result<()> {
        for named in &self.parse_json {
            let mut outcome = Ok(());
            named.prepare(batch);
            walk::slots(&mut batch.root, &named.path.0, &mut |slot| slot.text = None, &mut |slot| {
                outcome = outcome.clone().and_then(|()| parse_json(slot, named.path.0.len()));
            });
            outcome?;
        }
        for (keys, dimension) in self.lookup_keys.iter().zip(dimensions) {
            keys.iter().for_each(|key| key.prepare(batch));
            dimension.join(batch, &keys.iter().map(|key| key.path.clone()).collect::<Vec<_>>(), verdicts);
        }
        for (name, condition, named) in &self.rules {
            named.iter().for_each(|named| named.prepare(batch));
            let failing = condition.holds(batch).into_iter().enumerate().filter(|(_, holds)| !holds);
            let cause = Cause { rule: name.clone(), reason: format!("it fails the rule `{name}`") };
            verdicts.set_aside(failing.map(|(row, _)| row), cause);
        }
        verdicts.failed.sort_by_key(|(row, _)| *row);
        Ok(())
    }

    /// Has the parser keep the text at the paths that some target wants as JSON. Gives the keys on those paths.
    pub(crate) fn mark_texts<'a>(&self, shapes: &[&'a Shape], maps: &mut Arc<Maps>) -> Vec<&'a str> {
        let mut keys = Vec::new();
        for path in shapes.iter().flat_map(|shape| shape.json_paths()) {
            let needs_parts = |named: &Named| path.may_hold(&named.path) && (named.is_read || named.path != *path);
            let is_only_use = !self.named().chain(shapes.iter().flat_map(|shape| &shape.named)).any(needs_parts)
                && shapes.iter().all(|shape| shape.json_paths().any(|own| own == path));
            mark(Arc::make_mut(maps), &path.0, if is_only_use { KeepText::Only } else { KeepText::Also });
            keys.extend(path.keys().filter_map(Step::key));
        }
        keys
    }
}

/// Where the records spell the path otherwise, its text is written from its parts.
fn mark(maps: &mut Maps, steps: &[Step], keep: KeepText) {
    let inner = match steps.first() {
        None => return maps.keep_text = keep,
        Some(Step::Name(key) | Step::Key(key)) => maps.fields.entry(key.clone()).or_default(),
        Some(Step::Elements) => maps.element.get_or_insert_default(),
        Some(Step::Others(_) | Step::Element(_)) => return,
    };
    mark(Arc::make_mut(inner), &steps[1..], keep);
}

/// A string that holds no JSON stays a string, as does one that is not Unicode.
fn parse_json(slot: &mut Slot, depth: usize) -> Result<()> {
    let Some(strings) = &slot.strings else { return Ok(()) };
    let mut parsed = parse_strings(strings, depth)?;
    if let Some(exact) = &slot.exact {
        parsed = parsed.only(|position| exact.rows.index_of(position).is_none());
    }
    let taken = parsed.positions_with_nulls();
    parsed.merge(slot.only(|position| taken.binary_search(&position).is_err()));
    *slot = parsed;
    Ok(())
}

//! What is done to each record once, for all targets: parsing strings, lookups and validation.
use std::sync::Arc;

use lakereflex_core::Result;
use lakereflex_core::config::ConvertJob;
use lakereflex_schema::{KeepText, Maps, Step};

use super::named::{Named, Use};
use super::{Dimension, Shape, Slice, walk};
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

impl Steps {
    pub fn new(job: &ConvertJob) -> Result<Self> {
        let mut steps = Self {
            envelope: Envelope::new(&job.reading)?,
            parse_json: job.parse_json.iter().map(|field| Named::parse(field, Use::Read)).collect::<Result<_>>()?,
            ..Self::default()
        };
        for lookup in &job.lookups {
            let keys = lookup.on.iter().map(|(field, _)| Named::parse(field, Use::Single));
            steps.lookup_keys.push(keys.collect::<Result<_>>()?);
        }
        for rule in &job.rules {
            let condition = rule.condition.parse(Condition::parse)?;
            let named = Named::in_condition(&condition, &rule.condition).collect();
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

    pub(crate) fn parse_strings(&self, batch: &mut Batch) -> Result<()> {
        let mut outcome = Ok(());
        for named in &self.parse_json {
            named.prepare(batch);
            walk::slots(&mut batch.root, &named.path.0, &mut |slot| slot.text = None, &mut |slot| {
                outcome = outcome.clone().and_then(|()| parse_json(slot, named.path.0.len()));
            });
        }
        outcome
    }

    /// Joins the dimensions of the last lookups, and gives the slice on, in parts if it would grow past `budget`.
    pub(crate) fn look_up(
        &self,
        mut slice: Slice,
        dimensions: &[Arc<Dimension>],
        budget: usize,
        take: &mut dyn FnMut(Slice) -> Result<()>,
    ) -> Result<()> {
        let Some((dimension, later)) = dimensions.split_first() else { return take(slice) };
        let keys = &self.lookup_keys[self.lookup_keys.len() - dimensions.len()];
        keys.iter().for_each(|key| key.prepare(&mut slice.batch));
        let found = dimension.find_all(&slice.batch, keys);
        let widths = found.iter().map(|row| row.map_or(0, |row| dimension.widths[row as usize]));
        let (first, growth) = (slice.rows.start, widths.clone().sum::<usize>());
        let mut join = |mut slice: Slice| {
            let own = slice.rows.start - first..slice.rows.end - first;
            slice.growth += widths.clone().skip(own.start).take(own.len()).sum::<usize>();
            slice.is_unmatched.iter_mut().zip(&found[own.clone()]).for_each(|(missed, row)| *missed |= row.is_none());
            dimension.join(&mut slice.batch, &found[own], &mut slice.verdicts);
            self.look_up(slice, later, budget, take)
        };
        if growth > budget { slice.cut(widths.clone(), budget).try_for_each(join) } else { join(slice) }
    }

    pub(crate) fn validate(&self, Slice { batch, verdicts, .. }: &mut Slice, is_delimited: bool) {
        for (name, condition, named) in &self.rules {
            named.iter().for_each(|named| named.prepare(batch));
            let failing = condition.holds(batch, is_delimited).into_iter().enumerate().filter(|(_, holds)| !holds);
            let cause = Cause { rule: name.clone(), reason: format!("it fails the rule `{name}`") };
            verdicts.set_aside(failing.map(|(row, _)| row), cause);
        }
        verdicts.failed.sort_by_key(|(row, _)| *row);
    }

    /// Has the parser keep the text at the paths that some target wants as JSON. Gives the keys on those paths.
    pub(crate) fn mark_texts<'a>(&self, shapes: &[&'a Shape], maps: &mut Arc<Maps>) -> Vec<&'a str> {
        let mut keys = Vec::new();
        for path in shapes.iter().flat_map(|shape| shape.json_paths()) {
            let needs_parts =
                |named: &Named| path.may_hold(&named.path) && (named.used != Use::Shaped || named.path != *path);
            let is_only_use = !self.named().chain(shapes.iter().flat_map(|shape| &shape.named)).any(needs_parts)
                && shapes.iter().flat_map(|shape| &shape.drop).all(|dropped| !path.may_hold(dropped))
                && shapes.iter().all(|shape| shape.json_paths().any(|own| own == path));
            mark(Arc::make_mut(maps), &path.0, if is_only_use { KeepText::Only } else { KeepText::Also });
            keys.extend(path.keys().filter_map(Step::key));
        }
        keys
    }
}

/// Where the records spell the path otherwise, its text is written from its parts.
fn mark(maps: &mut Maps, steps: &[Step], keep: KeepText) {
    /// Each key may be in an array or not, which doubles the marks.
    const MAX_STEPS: usize = 8;
    match steps {
        [] => maps.keep_text = keep,
        [Step::Elements, rest @ ..] if rest.iter().all(Step::is_in_array) => {
            mark(Arc::make_mut(maps.element.get_or_insert_default()), rest, keep);
        }
        [Step::Elements, rest @ ..] => mark(maps, rest, keep),
        [step, rest @ ..] if let Some(key) = step.key().filter(|_| steps.len() <= MAX_STEPS) => {
            let mark_field =
                |owner: &mut Maps| mark(Arc::make_mut(owner.fields.entry(key.to_owned()).or_default()), rest, keep);
            mark_field(maps);
            mark_field(Arc::make_mut(maps.element.get_or_insert_default()));
        }
        _ => {}
    }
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

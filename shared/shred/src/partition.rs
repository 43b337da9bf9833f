//! Finds each record's partition from its fields.
use std::fmt::NumBuffer;

use hashbrown::HashMap;
use lakereflex_core::hive::{NULL_PARTITION, is_usable_value};
use lakereflex_schema::{RowKey, TimeUnit};

use crate::batch::{Batch, Rows, Slot};
use crate::time::{number_to_seconds, parse_time, time_label};
use crate::typed;

/// The distinct partitions of a batch, and for each record the number of its own.
pub struct Groups {
    pub values: Vec<Vec<String>>,
    pub of_rows: Vec<u32>,
}

pub fn group(batch: &Batch, keys: &[RowKey]) -> Groups {
    let rows = if keys.is_empty() { 0 } else { batch.rows as usize };
    let mut groups = Groups { values: vec![Vec::new()], of_rows: vec![0; rows] };
    for key in keys {
        let (distinct, of_rows) = values_of(batch, key);
        let (mut numbers, mut values) = (HashMap::new(), Vec::new());
        // The group that each value last led from and to, which for the first key is the only one.
        let mut last = vec![(u32::MAX, 0); distinct.len()];
        for (group, value) in groups.of_rows.iter_mut().zip(of_rows) {
            let (from, to) = &mut last[value as usize];
            if std::mem::replace(from, *group) != *group {
                *to = *numbers.entry((*group, value)).or_insert_with(|| {
                    values.push([&groups.values[*group as usize][..], &[distinct[value as usize].clone()]].concat());
                    values.len() as u32 - 1
                });
            }
            *group = *to;
        }
        groups.values = values;
    }
    groups
}

/// The distinct values of one key, of which the first is the null partition.
struct Distinct {
    values: Vec<String>,
    by_text: HashMap<Vec<u8>, u32>,
    by_hour: HashMap<i64, u32>,
}

impl Distinct {
    fn text(&mut self, bytes: &[u8]) -> u32 {
        *self.by_text.entry_ref(bytes).or_insert_with(|| match str::from_utf8(bytes) {
            Ok(text) if is_usable_value(text) => {
                self.values.push(text.to_owned());
                self.values.len() as u32 - 1
            }
            _ => 0,
        })
    }

    fn time(&mut self, seconds: Option<i64>, unit: TimeUnit) -> u32 {
        let Some(seconds) = seconds else { return 0 };
        let hour = seconds.div_euclid(3600);
        if let Some(&number) = self.by_hour.get(&hour) {
            return number;
        }
        let number = time_label(seconds, unit).map_or(0, |label| self.text(label.as_bytes()));
        self.by_hour.insert(hour, number);
        number
    }
}

fn values_of(batch: &Batch, key: &RowKey) -> (Vec<String>, Vec<u32>) {
    let mut distinct =
        Distinct { values: vec![NULL_PARTITION.to_owned()], by_text: HashMap::new(), by_hour: HashMap::new() };
    let mut of_rows = vec![0; batch.rows as usize];
    let Some((slot, rows)) = descend(batch, &key.path) else { return (distinct.values, of_rows) };
    let mut assign = |positions: &Rows, number: &mut dyn FnMut(usize) -> u32| {
        positions.iter().enumerate().for_each(|(index, position)| of_rows[rows[position]] = number(index));
    };
    if let Some(leaf) = &slot.strings {
        assign(&leaf.rows, &mut |index| match key.unit {
            Some(unit) => distinct.time(parse_time(leaf.values.get(index)), unit),
            None => distinct.text(leaf.values.get(index)),
        });
    }
    if let Some(leaf) = &slot.integers {
        assign(&leaf.rows, &mut |index| match key.unit {
            Some(unit) => distinct.time(number_to_seconds(leaf.values[index]), unit),
            None => distinct.text(leaf.values[index].format_into(&mut NumBuffer::new()).as_bytes()),
        });
    }
    if let Some(leaf) = &slot.doubles {
        assign(&leaf.rows, &mut |index| match (leaf.values[index], key.unit) {
            (value, _) if !value.is_finite() => 0,
            (value, Some(unit)) => distinct.time(number_to_seconds(value.floor() as i64), unit),
            (value, None) => {
                // `2` and `2.0` are one value, but `-0.0` keeps its sign.
                let mut buffer = zmij::Buffer::new();
                let text = buffer.format_finite(value);
                distinct.text(text.strip_suffix(".0").unwrap_or(text).as_bytes())
            }
        });
    }
    for (kind, leaf) in &slot.typed {
        let mut text = Vec::new();
        assign(&leaf.rows, &mut |index| match key.unit {
            Some(unit) => distinct.time(typed::seconds(*kind, leaf.values[index]), unit),
            None => {
                text.clear();
                typed::write(*kind, leaf.values[index], &mut text);
                distinct.text(&text)
            }
        });
    }
    if key.unit.is_none() {
        if let Some(leaf) = &slot.booleans {
            assign(&leaf.rows, &mut |index| distinct.text(if leaf.values[index] { b"true" } else { b"false" }));
        }
        // A number that its double only comes near goes by its own digits. A misfit has no double.
        if let Some((exact, doubles)) = slot.exact.as_ref().zip(slot.doubles.as_ref()) {
            for (position, text) in exact.rows.iter().zip(exact.values.iter()) {
                if doubles.rows.index_of(position as u32).is_some() && !text.starts_with(b"\"") {
                    of_rows[rows[position]] = distinct.text(text);
                }
            }
        }
    }
    (distinct.values, of_rows)
}

/// The slot at `path`, and the record of each of its positions.
fn descend<'a>(batch: &'a Batch, path: &[String]) -> Option<(&'a Slot, Vec<usize>)> {
    let (mut slot, mut rows) = (&batch.root, (0..batch.rows as usize).collect::<Vec<_>>());
    for key in path {
        let object = slot.object.as_ref()?;
        slot = &object.fields[object.find(key.as_bytes())?].slot;
        rows = object.rows.iter().map(|position| rows[position]).collect();
    }
    Some((slot, rows))
}

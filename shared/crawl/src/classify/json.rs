use std::sync::Arc;

use lakereflex_schema::{Maps, Observed};
use lakereflex_shred::{Outcome, Staged, observe_json};

use super::Sample;
use crate::shape::{Format, Reading, Shape};
use lakereflex_schema::types::{Field, Type};

/// Each reading finds at least one more map.
const MAX_READINGS: usize = 16;

/// Reads the text as `convert` would, again for each object that turns out to have ids for keys.
fn observe(text: &[u8]) -> Result<Staged, String> {
    let mut maps = Arc::new(Maps::default());
    for _ in 0..MAX_READINGS {
        let outcome = observe_json(text, &maps).map_err(|error| error.to_string())?;
        let found = outcome.observed().map(|observed| maps.with_found(observed, &[], &[]));
        match (found, outcome) {
            (Some(found), _) if found != *maps => maps = Arc::new(found),
            (_, Outcome::Staged(staged)) => return Ok(*staged),
            _ => break,
        }
    }
    Err("its records have too many distinct paths".to_owned())
}

/// The engines' reader gives any value as its text under `string`, so that takes every choice of types.
fn kind(seen: &Observed) -> Type {
    let numbers = seen.integers + seen.doubles;
    match (seen.count() - seen.nulls, &seen.object, &seen.list) {
        (0, ..) => {
            if seen.exact > 0 {
                Type::leaf("string")
            } else {
                Type::Unknown
            }
        }
        (count, Some(object), _) if count == object.count => match &object.entries {
            None => Type::Struct(fields(seen)),
            Some(entries) => {
                let mut values = entries.clone();
                object.fields.values().for_each(|field| values.merge(field.clone()));
                Type::Map(Type::leaf("string").into(), kind(&values).into())
            }
        },
        (count, _, Some(list)) if count == list.count => Type::List(kind(&list.element).into()),
        (count, ..) if count == seen.booleans => Type::leaf("boolean"),
        (count, ..) if count == seen.integers && seen.exact == 0 => Type::leaf("bigint"),
        (count, ..) if count == numbers && seen.doubles > 0 && seen.long_integers == 0 => Type::leaf("double"),
        _ => Type::leaf("string"),
    }
}

fn fields(seen: &Observed) -> Vec<Field> {
    seen.object.iter().flat_map(|object| &object.fields).map(|(key, field)| Field::new(key, kind(field))).collect()
}

/// `None` if the first record goes on past the sample.
pub fn shape(text: &Sample) -> Option<Shape> {
    let bytes = text.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text.bytes);
    let whole_lines =
        &bytes[..memchr::memrchr2(b'\n', b'\r', bytes).filter(|_| !text.is_whole).map_or(bytes.len(), |end| end + 1)];
    let staged = match observe(whole_lines) {
        Ok(staged) if staged.records == 0 && !text.is_whole => return None,
        Ok(staged) => staged,
        Err(cause) => return Some(Shape::refused(Format::Unknown, cause)),
    };
    let mut shape = Shape::new(Format::Json, Reading::Json, fields(&staged.observed));
    match (staged.records, layout_obstacle(whole_lines, &staged)) {
        (0, _) if staged.set_aside.count == 0 => return Some(Shape::refused(Format::Json, "it holds no records")),
        (0, _) => {
            return Some(Shape::refused(Format::Json, format!("it is damaged {}", staged.set_aside.describe_first()?)));
        }
        (_, Some(cause)) => shape.needs_converting(cause, ""),
        (_, None) => {}
    }
    Some(shape)
}

/// Engines take one object from each line, and nothing else.
fn layout_obstacle(text: &[u8], staged: &Staged) -> Option<String> {
    let lines = || text.split_inclusive(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
    let count = lines().filter(|line| !line.is_empty()).count() as u64;
    let is_object = |line: &&[u8]| line.starts_with(b"{") && line.ends_with(b"}");
    let objects = staged.observed.object.as_ref();
    let cause = if text.trim_ascii_start().starts_with(b"[") {
        "it is an array, and engines read one object a line"
    } else if count > 2 * (staged.records + staged.set_aside.count) {
        "its records span lines, and engines read one a line"
    } else if staged.records > count {
        "its records run together, and engines would read only the first of each line"
    } else if let Some(reject) = staged.set_aside.describe_first() {
        return Some(format!("it has a broken record {reject}, which would fail queries"));
    } else if lines().filter(is_object).count() as u64 != count || staged.records != count {
        "it does not hold one object on each line, which is all that engines read"
    } else if objects.is_some_and(|object| object.entries.is_some()) {
        "its records have ids for keys, which would each be a column"
    } else {
        let empty = lines().position(<[u8]>::is_empty)?;
        return Some(format!("line {} is empty, which engines would count as a row or fail on", empty + 1));
    };
    Some(cause.to_owned())
}

//! Makes a table's definition from the shapes of its files. Nothing that is published is moved or retyped.
mod avro;
mod merge;
mod model;
mod naming;
mod serde;

use std::collections::{BTreeMap, BTreeSet, HashMap};

pub use self::serde::clear;
use lakereflex_core::catalog::Table;
use model::Model;

use crate::shape::Shape;

/// A usable shape, with its number and how many objects have it.
pub type Counted<'a> = (u32, &'a Shape, u64);

#[derive(Default)]
pub struct Defined {
    /// `None` if no file gives a column.
    pub table: Option<Table>,
    /// For each shape that the table cannot read, why.
    pub misfits: BTreeMap<u32, String>,
    pub notes: BTreeSet<String>,
}

/// The commonest shape of the commonest family, or of equals the first.
pub fn commonest<'a>(shapes: &[Counted<'a>]) -> Option<&'a Shape> {
    let mut families = HashMap::<_, u64>::new();
    shapes.iter().for_each(|(_, shape, count)| *families.entry(shape.family()).or_default() += count);
    shapes.iter().rev().max_by_key(|(_, shape, count)| (families[&shape.family()], *count)).map(|(_, shape, _)| *shape)
}

/// Grows `table`, which has its location and partition keys, and columns if it is published.
pub fn define(table: &Table, shapes: &[Counted]) -> Defined {
    let mut defined = Defined::default();
    let published = match (!table.storage.columns.is_empty()).then(|| Model::of_table(table)) {
        Some(None) => {
            let cause = format!(
                "the table reads its files with {}, which lakereflex does not keep",
                table.storage.format.serde
            );
            return Defined { misfits: shapes.iter().map(|(id, ..)| (*id, cause.clone())).collect(), ..defined };
        }
        published => published.flatten(),
    };
    let tells_case = published
        .as_ref()
        .map_or_else(|| shapes.iter().any(|(_, shape, _)| model::needs_case(shape)), |model| model.tells_case);
    let mut files = Vec::new();
    for (id, shape, count) in shapes {
        let file = Model::of_file(shape, tells_case, &table.partition_keys);
        match file.and_then(|file| {
            published.as_ref().map_or(Ok(()), |model| model.with(&file, false).map(drop)).map(|()| file)
        }) {
            Ok(file) => files.push(((*id, *shape, *count), file)),
            Err(cause) => _ = defined.misfits.insert(*id, cause),
        }
    }
    let Some(base) = commonest(&files.iter().map(|(counted, _)| *counted).collect::<Vec<_>>()) else { return defined };
    files.sort_by_key(|((_, shape, _), _)| !std::ptr::eq(*shape, base));

    // The new files agree among themselves first, since their own columns may still widen.
    let together =
        files[1..].iter().fold(files[0].1.clone(), |model, (_, file)| model.with(file, true).unwrap_or(model));
    let model = match published {
        Some(published) => published.with(&together, false).unwrap_or(published),
        None => together.settled(),
    };
    for ((id, shape, _), file) in &files {
        match model.with(file, false) {
            Ok(_) => defined.notes.extend(shape.notes.iter().cloned()),
            Err(cause) => _ = defined.misfits.insert(*id, cause),
        }
    }
    let mut next = table.clone();
    let mappings = naming::write_columns(&model, &mut next, &mut defined.notes);
    serde::write(&model, base, mappings, &mut next);
    Defined { table: (!next.storage.columns.is_empty()).then_some(next), ..defined }
}

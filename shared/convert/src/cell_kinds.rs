//! Delimited text has no types of its own, so all its files must be read alike: a column of postal codes is
//! text also in a file where none has a leading zero.
use lakereflex_schema::{Column, Kind, Observed, Origin};
use lakereflex_shred::delimited::{CellKind, CellKinds};

/// What the table's columns settle. Of siblings, the first counts.
pub fn of_columns(columns: &[Column]) -> CellKinds {
    let settled = |column: &Column| {
        let Origin::Key(key) = &column.origin else { return None };
        let kind = match column.kind {
            Kind::Bigint | Kind::Double => CellKind::Double,
            Kind::Boolean => CellKind::Boolean,
            Kind::String | Kind::Struct => CellKind::Text,
            _ => return None,
        };
        Some((key.clone(), kind))
    };
    columns.iter().rev().filter_map(settled).collect()
}

/// The new columns that came out as more than one type, which must be read again as text.
pub fn mixed(observed: &Observed, settled: &CellKinds) -> CellKinds {
    let is_mixed = |seen: &Observed| {
        [seen.strings, seen.booleans, seen.integers + seen.doubles].iter().filter(|count| **count > 0).count() > 1
    };
    let fields = observed.object.iter().flat_map(|object| &object.fields);
    fields
        .filter(|(key, seen)| !settled.contains_key(*key) && is_mixed(seen))
        .map(|(key, _)| (key.clone(), CellKind::Text))
        .collect()
}

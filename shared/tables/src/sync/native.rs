//! The catalog's entry for the engines' own Delta and Iceberg readers.
use lakereflex_core::catalog::register::mirror;
use lakereflex_core::catalog::{Format, Storage, Table};
use lakereflex_core::iceberg::{Numbered, numbered, table_of};
use lakereflex_core::{Error, Kind, Location, Result};

use super::entries::parameters;
use super::layout::Layout;
use crate::Head;
use crate::iceberg::{self, POINTER};

/// The pointer as we last set it. Any other was set by a commit through the catalog.
const OWN_POINTER: &str = "lakereflex.sync.metadata";
const PREVIOUS_POINTER: &str = "previous_metadata_location";

/// With the classes that Spark registers. Readers take nothing from them but Delta's `path`.
pub fn definition(head: &Head, layout: &Layout) -> Table {
    let (location, columns, keys) = (head.root.to_string(), layout.catalog_columns(), layout.catalog_keys());
    let format = |input: &str, output: &str, serde_parameters| Format {
        input: format!("org.apache.hadoop.{input}"),
        output: format!("org.apache.hadoop.{output}"),
        serde: "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe".to_owned(),
        serde_parameters,
    };
    let Some(version) = &head.iceberg else {
        let path = parameters([("serialization.format", "1"), ("path", &location)]);
        let format = format("mapred.SequenceFileInputFormat", "hive.ql.io.HiveSequenceFileOutputFormat", path);
        return Table {
            storage: Storage { location, columns, format, ..Storage::default() },
            partition_keys: keys,
            parameters: parameters([("table_type", "DELTA"), ("spark.sql.sources.provider", "delta")]),
            ..Table::default()
        };
    };
    // Iceberg's partitions are hidden, so the keys stand among the columns.
    let mut all: Vec<_> = layout.columns.iter().zip(columns).chain(layout.keys.iter().zip(keys)).collect();
    all.sort_by_cached_key(|(field, _)| head.schema.columns.iter().position(|column| column.id == field.id));
    let (columns, file) = (all.into_iter().map(|(_, column)| column).collect(), version.metadata.file.to_string());
    let format = format("mapred.FileInputFormat", "mapred.FileOutputFormat", parameters([]));
    Table {
        storage: Storage { location, columns, format, ..Storage::default() },
        parameters: parameters([("table_type", "ICEBERG"), (POINTER, &file), (OWN_POINTER, &file)]),
        ..Table::default()
    }
}

/// Whether its pointer is still where we set it.
pub fn is_own(table: &Table) -> bool {
    table.parameters.get(POINTER) == table.parameters.get(OWN_POINTER)
}

/// The name of the metadata file that we last pointed it at.
pub fn own_pointer(table: &Table) -> Option<&str> {
    table.parameters.get(OWN_POINTER)?.rsplit('/').next()
}

/// Whether a commit through the catalog made this entry for the table at `root`. Some engines drop our parameters.
pub fn was_committed_to(table: &Table, root: &Location) -> bool {
    iceberg::pointer_of(table, root).is_some_and(|pointer| {
        matches!(numbered(pointer.name()), Some(Numbered::InCatalog(_))) && table_of(&pointer).as_ref() == Some(root)
    })
}

/// What the native entry becomes. Its pointer never moves over a commit that was made through the catalog.
pub fn entry(head: &Head, ours: &Table, present: Option<&Table>) -> Result<Table> {
    let mut next = mirror::table(ours, present);
    let Some(present) = present else { return Ok(next) };
    let Some(version) = &head.iceberg else {
        let in_use = || Error::bad_data("its native table is one of Iceberg, with commits that were made through it");
        return is_own(present).then_some(next).ok_or_else(in_use);
    };
    let (metadata, pointer) = (&version.metadata, present.parameters.get(POINTER));
    if metadata.is_from_catalog {
        return Ok(present.clone());
    }
    let is_passed = iceberg::pointer_of(present, &head.root).is_some_and(|pointer| metadata.descends_from(&pointer));
    if !is_own(present) && !is_passed {
        return Err(Error::new(Kind::Conflict, "a commit was made through the native table during the run"));
    }
    let previous = pointer.filter(|pointer| Some(*pointer) != ours.parameters.get(POINTER));
    next.parameters.extend(previous.map(|previous| (PREVIOUS_POINTER.to_owned(), previous.clone())));
    Ok(next)
}

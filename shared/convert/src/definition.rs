//! A ledger's table as the catalog and a Delta log have it.
use std::time::Duration;

use lakereflex_core::Location;
use lakereflex_core::catalog::register::{Definition, own_comment};
use lakereflex_core::catalog::{self, Format, Storage, TableName};
use lakereflex_schema::{Column, Origin};
use lakereflex_tables::delta;

use crate::Ledger;

impl Ledger {
    pub(crate) fn in_log(&self, retention: Option<Duration>) -> delta::Definition<'_> {
        delta::Definition {
            columns: &self.columns,
            keys: self.partition_names().map(str::to_owned).collect(),
            epoch: self.epoch,
            retention,
        }
    }

    pub(crate) fn definition(&self, name: &TableName, location: &Location) -> Definition {
        let column = |column: &Column| catalog::Column {
            name: column.name.clone(),
            hive_type: column.hive_type(),
            comment: self.comment(column).as_deref().map(own_comment),
        };
        let key = |name: &str| catalog::Column { name: name.to_owned(), hive_type: "string".to_owned(), comment: None };
        let parameters = [("EXTERNAL", "TRUE"), ("classification", "parquet")];
        let table = catalog::Table {
            rest: catalog::Rest::default(),
            storage: Storage {
                location: location.to_string(),
                columns: self.columns.iter().map(column).collect(),
                format: Format::parquet(),
                ..Storage::default()
            },
            partition_keys: self.partition_names().map(key).collect(),
            parameters: parameters.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
        };
        Definition {
            name: name.clone(),
            location: location.clone(),
            id: self.id.clone(),
            revision: self.revision,
            table,
            retired: self.retired.clone(),
        }
    }

    fn comment(&self, column: &Column) -> Option<String> {
        let kin: Vec<_> = self
            .columns
            .iter()
            .filter(|other| other.origin == column.origin)
            .map(|other| other.name.as_str())
            .collect();
        let origin = match &column.origin {
            Origin::Key(key) => (*key != column.name).then(|| format!("from the key {key:?}")),
            Origin::Record => Some("the record itself, or its keys that have no column".to_owned()),
            Origin::Source => Some("the id and generation of the row's source object".to_owned()),
            Origin::Rescued => Some("by JSON Pointer, the text of what the other columns cannot give back".to_owned()),
        };
        let siblings =
            (kin.len() > 1 && kin[0] == column.name).then(|| format!("other types are in {}", kin[1..].join(", ")));
        [siblings, origin].into_iter().flatten().reduce(|first, second| format!("{first}; {second}"))
    }
}

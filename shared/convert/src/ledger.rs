use std::sync::Arc;

use lakereflex_core::catalog::register::{Definition, own_comment};
use lakereflex_core::catalog::{self, Format, Storage, TableName};
use lakereflex_core::hive::NULL_PARTITION;
use lakereflex_core::state::{self, STATE_FOLDER, Stored};
use lakereflex_core::store::Store;
use lakereflex_core::{Error, Location, Result};
use lakereflex_schema::{Column, Maps, Observed, Origin, RowKey};
use lakereflex_shred::InFolder;
use serde::{Deserialize, Serialize};

use crate::partitioning::{self, From, PartitionKey};

/// The truth about a table: its settings, and the column of each path and type. It only grows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    /// Tells this table from an earlier one in the same folder.
    pub id: String,
    /// Rises when existing columns change, which makes files of earlier epochs unfit to publish.
    pub epoch: u64,
    /// Rises with every change. Zero is a ledger that is not stored yet.
    pub revision: u64,
    /// Earlier tables of the same target whose captures give the same name. This one's then ends in a number.
    pub namesakes: usize,
    pub partition_by: Option<Vec<String>>,
    pub(crate) partition_keys: Vec<PartitionKey>,
    pub columns: Vec<Column>,
    pub maps: Arc<Maps>,
}

impl Ledger {
    pub(crate) fn new(
        id: String,
        namesakes: usize,
        partition_by: Option<Vec<String>>,
        partition_keys: Vec<PartitionKey>,
    ) -> Self {
        Self {
            id,
            epoch: 0,
            revision: 0,
            namesakes,
            partition_by,
            partition_keys,
            columns: Vec::new(),
            maps: Arc::default(),
        }
    }

    pub(crate) fn location(table: &Location) -> Location {
        table.join(&format!("{STATE_FOLDER}schema.json"))
    }

    pub async fn read(store: &dyn Store, table: &Location) -> Result<Option<Stored<Self>>> {
        state::read(store, &Self::location(table)).await
    }

    pub(crate) fn is_same_epoch(&self, other: &Self) -> bool {
        self.id == other.id && self.epoch == other.epoch
    }

    pub(crate) fn check_settings(&self, partition_by: Option<&[String]>) -> Result<()> {
        let tidy =
            |given: &[String]| given.iter().map(|text| text.split_whitespace().collect()).collect::<Vec<String>>();
        if self.partition_by.as_deref().map(tidy) == partition_by.map(tidy) {
            return Ok(());
        }
        let show = |given: Option<&[String]>| {
            given.map_or("no partition_by".to_owned(), |given| format!("partition_by = {given:?}"))
        };
        let (stored, given) = (show(self.partition_by.as_deref()), show(partition_by));
        Err(Error::config(format!("it was made with {stored}, and is now given {given}")).with_hint(
            "give the table's own partition_by, convert to a new location, or delete the table's folder to start again",
        ))
    }

    pub(crate) fn row_keys(&self) -> Vec<RowKey> {
        partitioning::row_keys(&self.partition_keys)
    }

    pub(crate) fn partition_names(&self) -> impl Iterator<Item = &str> {
        self.partition_keys.iter().map(|key| key.name.as_str())
    }

    /// `known`, and the objects in `observed` that should be maps too.
    pub(crate) fn find_maps(&self, known: &Maps, observed: &Observed) -> Maps {
        let row_keys = self.row_keys();
        let pinned: Vec<_> = row_keys.iter().flat_map(|key| &key.path).map(String::as_str).collect();
        known.with_found(observed, &self.columns, &pinned)
    }

    /// With columns for what was observed while reading by `maps`. It is the same revision if nothing was new.
    pub(crate) fn grown(&self, observed: &Observed, maps: &Arc<Maps>) -> Self {
        let mut next = Self { maps: maps.clone(), ..self.clone() };
        let row_keys = self.row_keys();
        let moved: Vec<_> = row_keys.iter().filter_map(RowKey::moved_field).collect();
        lakereflex_schema::grow(&mut next.columns, observed, &self.partition_names().collect::<Vec<_>>(), &moved);
        for key in next.partition_keys.iter_mut().filter(|_| self.revision == 0) {
            if let From::Row { key, is_string } = &mut key.from {
                let seen = key.moved_field().and_then(|field| observed.field(field));
                *is_string = seen.is_none_or(|seen| seen.strings * 2 >= seen.scalars());
            }
        }
        next.revision += u64::from(next != *self);
        next
    }

    /// The fields that a partition's folder gives back.
    pub(crate) fn in_folder(&self, values: &[String]) -> Vec<InFolder> {
        let field = |(key, value): (&PartitionKey, &String)| match &key.from {
            From::Row { key, is_string } if value != NULL_PARTITION => {
                Some(InFolder { key: key.moved_field()?.to_owned(), value: value.clone(), is_string: *is_string })
            }
            _ => None,
        };
        self.partition_keys.iter().zip(values).filter_map(field).collect()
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

use std::sync::Arc;

use lakereflex_core::catalog::TableName;
use lakereflex_core::config::{Drift, TableFormat};
use lakereflex_core::hive::NULL_PARTITION;
use lakereflex_core::state::{self, STATE_FOLDER, Stored};
use lakereflex_core::store::Store;
use lakereflex_core::{Error, Location, Result};
use lakereflex_schema::names::{self, Taken};
use lakereflex_schema::{Action, Column, Kind, Maps, Observed, Path, Retype, RowKey, TimeFormat};
use lakereflex_shred::InFolder;
use serde::{Deserialize, Serialize};

use crate::partitioning::{self, From, PartitionKey};
use crate::receipt::prefix_of;
use crate::stored_shape::Setting;

/// The truth about a table: its settings, and the column of each path and type. Within an epoch it only grows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) shape: Vec<Setting>,
    /// The choices that the table's `choices` has been applied to, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) choices: Vec<(Path, Action)>,
    /// With relationalize, the columns that the records would have without it. Maps and drift go by these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) nested: Vec<Column>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) children: Vec<Child>,
    /// Of a child table, the id of its root.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) parent: Option<String>,
    /// Only a Delta table has one: its name in the catalog when it last took records.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) published_as: Option<TableName>,
    /// While it is there, no files are published, and whoever finds it finishes it. The columns are still the old ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) retyping: Option<Retyping>,
    /// The paths of those `choices` that a retype made, which go before the config's `resolve`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) retyped: Vec<Path>,
    /// The revision that the last retype made. An entry in the catalog with a lower one has wrong types.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) retyped_at: Option<u64>,
    /// The names of top-level columns that a retype took into others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) retired: Vec<String>,
    /// Where `rebuild` made the table anew. It takes no more records here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) moved_to: Option<Moved>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retyping {
    pub retypes: Vec<Retype>,
    /// The catalog's entries for a table of plain Parquet.
    pub shown_in: Vec<TableName>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moved {
    pub location: String,
    pub name: TableName,
}

/// The table of the elements of the arrays at one path, or of the entries of the maps there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Child {
    pub path: String,
    /// Follows the root's name and folder, after a `_`.
    pub suffix: String,
}

impl Child {
    pub fn name(&self, root: &TableName) -> TableName {
        TableName { database: root.database.clone(), table: format!("{}_{}", root.table, self.suffix) }
    }

    pub fn location(&self, root: &Location) -> Location {
        root.with_key(format!("{}_{}/", root.key().trim_end_matches('/'), self.suffix))
    }
}

impl Ledger {
    pub(crate) fn new(
        id: String,
        namesakes: usize,
        partition_by: Option<Vec<String>>,
        partition_keys: Vec<PartitionKey>,
    ) -> Self {
        Self { id, namesakes, partition_by, partition_keys, ..Self::default() }
    }

    /// A child's rows lie in the partitions of their records, and no field of theirs moves to a folder's name.
    pub(crate) fn for_child(&self, id: String) -> Self {
        let key = |name: &str| PartitionKey { name: name.to_owned(), from: From::Folder(name.to_owned()) };
        let partition_keys = self.partition_names().map(key).collect();
        Self { parent: Some(self.id.clone()), ..Self::new(id, 0, self.partition_by.clone(), partition_keys) }
    }

    pub(crate) fn location(table: &Location) -> Location {
        table.join(&format!("{STATE_FOLDER}schema.json"))
    }

    pub async fn read(store: &dyn Store, table: &Location) -> Result<Option<Stored<Self>>> {
        state::read(store, &Self::location(table)).await
    }

    pub(crate) fn is_same_epoch(&self, other: &Self) -> bool {
        self.id == other.id && self.epoch == other.epoch && self.moved_to == other.moved_to
    }

    pub fn format(&self) -> TableFormat {
        if self.published_as.is_some() { TableFormat::Delta } else { TableFormat::Parquet }
    }

    /// Whether match_catalog made it, so that its entry and columns are someone else's.
    pub(crate) fn is_foreign(&self) -> bool {
        self.shape.iter().any(Setting::is_match_catalog)
    }

    pub(crate) fn check_not_moved(&self) -> Result<()> {
        let Some(Moved { location, .. }) = &self.moved_to else { return Ok(()) };
        Err(Error::config(format!("it was rebuilt at {location}"))
            .with_hint("use that location, and delete this folder"))
    }

    /// What it is once its files have been rewritten. Later records are cast as the stored ones were.
    pub(crate) fn retyped(&self, retypes: &[Retype]) -> Self {
        let mut next = Self { retyping: None, retyped_at: Some(self.revision + 1), ..self.clone() };
        let of_integers = Action::Cast(Kind::Bigint, TimeFormat::Usual);
        for retype in retypes {
            if let Some(path) = retype.path(&next.columns).filter(|_| !self.is_flat()) {
                let is_cast =
                    |(own, action): &mut (Path, Action)| *own == path && (!retype.is_fold || *action == of_integers);
                if next.choices.extract_if(.., is_cast).count() > 0 || !retype.is_fold {
                    next.retyped.extend((!retype.is_fold && !next.retyped.contains(&path)).then(|| path.clone()));
                    next.choices.push((path, Action::Cast(retype.kind, retype.format.clone())));
                }
            }
            retype.apply(&mut next.columns);
        }
        let gone = self.columns.iter().filter(|old| next.columns.iter().all(|column| column.name != old.name));
        next.retired.extend(gone.map(|old| old.name.clone()).collect::<Vec<_>>());
        next.revised_from(self)
    }

    /// With the retype that is under way, if there is one.
    pub(crate) fn once_retyped(&self) -> Self {
        self.retyping.as_ref().map_or_else(|| self.clone(), |retyping| self.retyped(&retyping.retypes))
    }

    pub(crate) fn row_keys(&self) -> Vec<RowKey> {
        partitioning::row_keys(&self.partition_keys)
    }

    pub(crate) fn partition_names(&self) -> impl Iterator<Item = &str> {
        self.partition_keys.iter().map(|key| key.name.as_str())
    }

    /// Whether relationalize made it, so that its columns' keys are whole paths.
    pub fn is_flat(&self) -> bool {
        self.parent.is_some() || !self.nested.is_empty()
    }

    /// The columns of the records before any are flattened.
    pub(crate) fn record_columns(&self) -> &[Column] {
        if self.nested.is_empty() { &self.columns } else { &self.nested }
    }

    /// A table takes the columns of its first records under any policy.
    pub(crate) fn is_fixed(&self, drift: Drift) -> bool {
        drift != Drift::Evolve && self.record_columns().len() > Column::own().len()
    }

    pub(crate) fn with_columns_for(&self, columns: &[Column], observed: &Observed) -> Vec<Column> {
        let (mut columns, row_keys) = (columns.to_vec(), self.row_keys());
        let moved: Vec<_> = row_keys.iter().filter_map(RowKey::moved_field).collect();
        lakereflex_schema::grow(&mut columns, observed, &self.partition_names().collect::<Vec<_>>(), &moved);
        columns
    }

    pub(crate) fn grow(&mut self, observed: &Observed, drift: Drift) {
        if !self.is_fixed(drift) {
            self.columns = self.with_columns_for(&self.columns, observed);
        }
    }

    pub(crate) fn add_children<'a>(&mut self, paths: impl Iterator<Item = &'a String>) {
        let mut taken = Taken::new(self.children.iter().map(|child| child.suffix.as_str()));
        for path in paths {
            if self.children.iter().all(|child| child.path != *path) {
                // An array that is itself a record or an element has no key.
                let spelled = path.replace("[][]", "[]items[]").replace("{}[]", "{}items[]");
                let name = names::safe(if spelled == "[]" { "items" } else { &spelled });
                self.children.push(Child { path: path.clone(), suffix: taken.take(&[name]) });
            }
        }
    }

    /// Decides, for a new table, which type each field in a folder's name reads back as.
    pub(crate) fn settle_moved_fields(&mut self, observed: &Observed) {
        for key in &mut self.partition_keys {
            if let From::Row { key, is_string } = &mut key.from {
                let seen = key.moved_field().and_then(|field| observed.field(field));
                let times = |seen: &Observed| {
                    seen.typed.iter().filter(|(kind, _)| kind.is_time()).map(|(_, count)| count).sum::<u64>()
                };
                *is_string = seen.is_none_or(|seen| (seen.strings + times(seen)) * 2 >= seen.scalars());
            }
        }
    }

    /// With the next revision, if it differs.
    pub(crate) fn revised_from(mut self, earlier: &Self) -> Self {
        self.revision += u64::from(self != *earlier);
        self
    }

    pub(crate) fn changed_columns(&self, earlier: &Self) -> impl Iterator<Item = String> {
        let changed =
            self.columns.iter().enumerate().filter(|(index, column)| earlier.columns.get(*index) != Some(column));
        changed.map(|(_, column)| column.name.clone())
    }

    /// How many columns hold another type of an earlier one's field, here or in the child tables.
    pub(crate) fn siblings(&self) -> u64 {
        lakereflex_schema::siblings(self.record_columns()).len() as u64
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

    /// The table at `root` and its children, each as its prefix in receipts and its name.
    pub(crate) fn family(&self, root: &Location, name: &TableName) -> Vec<(String, TableName)> {
        let children = self.children.iter().map(|child| (prefix_of(&child.location(root)), child.name(name)));
        children.chain([(String::new(), name.clone())]).collect()
    }
}

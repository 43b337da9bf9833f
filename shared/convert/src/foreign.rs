//! `match_catalog`: writing to a table that someone else defined, and whose entry stays theirs.
use std::collections::BTreeSet;

use lakereflex_core::catalog::register::mirror;
use lakereflex_core::catalog::{self, Format, Partition};
use lakereflex_core::hive;
use lakereflex_core::{Error, Result};
use lakereflex_schema::types::Type;
use lakereflex_schema::{Column, Kind, Nest, Origin, names};

use crate::partitioning::{self, From, KeyValues, PartitionKey};
use crate::table::Table;

pub struct Foreign {
    entry: catalog::Table,
    /// Those whose types we can write. The others read as null, and their values are rescued.
    columns: Vec<Column>,
}

fn column(name: &str, mut kind: &Type) -> Option<Column> {
    let (name, mut nesting) = (name.to_lowercase(), Vec::new());
    let (kind, fields) = loop {
        let nest;
        (nest, kind) = match kind {
            Type::Leaf(leaf) => break (Kind::parse(leaf)?, Vec::new()),
            Type::Struct(fields) => {
                let fields: Vec<_> = fields.iter().filter_map(|field| column(&field.key, &field.kind)).collect();
                break ((!fields.is_empty()).then_some(Kind::Struct)?, fields);
            }
            Type::List(element) => (Nest::Array, &**element),
            Type::Map(key, value) if key.is_text() => (Nest::Map, &**value),
            _ => return None,
        };
        nesting.push(nest);
    };
    let column = Column { origin: Origin::Key(name.clone()), name, nesting, kind, fields };
    (0..column.nesting.len()).all(|level| !column.is_wrapped(level)).then_some(column)
}

impl Foreign {
    pub async fn read(table: &Table<'_>) -> Result<Self> {
        let (name, location) = (&table.plain_name, &table.location);
        let refuse = |cause: String, hint| {
            Error::config(format!("match_catalog needs the table {name}, which {cause}")).with_hint(hint)
        };
        let found = table.services.catalog_for(location).table(name).await?;
        let entry = found.ok_or_else(|| refuse("does not exist".into(), "create it, or leave `choices` out"))?.value;
        let (format, parquet) = (&entry.storage.format, Format::parquet());
        let has_log = ["table_type", "spark.sql.sources.provider"].iter().any(|key| {
            entry
                .parameters
                .get(*key)
                .is_some_and(|value| ["delta", "iceberg", "hudi"].contains(&&*value.to_lowercase()))
        });
        if has_log || format.serde != parquet.serde || format.input != parquet.input {
            return Err(refuse("is not plain Parquet".into(), "define a Parquet table, or leave `choices` out"));
        }
        if !entry.storage.is_at(&location.to_string()) {
            return Err(refuse(format!("is at {}", entry.storage.location), "give that as the target's location"));
        }
        let own = Column::own();
        let theirs = entry.storage.columns.iter().filter(|listed| own.iter().all(|own| own.name != listed.name));
        let columns = theirs.filter_map(|listed| column(&listed.name, &Type::parse(&listed.hive_type, &str::to_owned)));
        Ok(Self { columns: columns.chain(own.clone()).collect(), entry })
    }

    /// The columns that our files have had, with what the table has gained since.
    pub fn columns(&self, earlier: &[Column]) -> Result<Vec<Column>> {
        let mut columns = earlier.to_vec();
        for column in &self.columns {
            match columns.iter_mut().find(|old| old.name == column.name) {
                Some(old) if (old.kind, &old.nesting) != (column.kind, &column.nesting) => {
                    let (name, was) = (&old.name, old.hive_type());
                    return Err(Error::config(format!(
                        "the column `{name}` has changed its type, and files hold it as {was}"
                    ))
                    .with_hint("give it that type again, or convert to a new table"));
                }
                Some(old) => old.clone_from(column),
                None => columns.push(column.clone()),
            }
        }
        Ok(columns)
    }

    /// Without `partition_by`, each of the table's keys comes from the capture, folder or field of its name.
    pub fn partition_keys(&self, partition_by: Option<&[String]>, sources: &[&KeyValues]) -> Result<Vec<PartitionKey>> {
        let theirs: Vec<_> = self.entry.partition_keys.iter().map(|key| key.name.to_lowercase()).collect();
        let mut keys = partitioning::resolve(Some(partition_by.unwrap_or(&theirs)), sources)?;
        if partition_by.is_some() && !keys.iter().map(|key| &key.name).eq(&theirs) {
            return Err(Error::config(format!("partition_by must give the table's keys, which are {theirs:?}"))
                .with_hint("name each as in dt=day(placed_at)"));
        }
        for (key, name) in keys.iter_mut().zip(theirs) {
            key.name = name;
            let From::Row { key, .. } = &mut key.from else { continue };
            // By the time rows are partitioned, their keys have become those of their columns.
            let mut columns = &self.columns[..];
            for step in &mut key.path {
                let found =
                    columns.iter().find(|column| [step.to_lowercase(), names::safe(step)].contains(&column.name));
                let Some(column) = found else { break };
                (*step, columns) = (column.name.clone(), &column.fields);
            }
        }
        Ok(keys)
    }

    pub fn check_partition(&self, values: &[String]) -> Result<()> {
        match self.entry.partition_keys.iter().zip(values).find(|(key, value)| !hive::is_of_type(value, &key.hive_type))
        {
            Some((key, value)) => Err(Error::bad_data(format!(
                "the partition key `{}` is {}, and cannot be {value:?}",
                key.name, key.hive_type
            ))
            .with_hint("set such records aside with a rule under `validate`")),
            None => Ok(()),
        }
    }

    /// One that lies elsewhere is an error, since engines would not see what is written to its folder.
    pub async fn add_partitions(&self, table: &Table<'_>, wanted: Vec<Vec<String>>) -> Result<()> {
        let (catalog, name) = (table.services.catalog_for(&table.location), &table.plain_name);
        let keys: Vec<_> = self.entry.partition_keys.iter().map(|key| key.name.to_lowercase()).collect();
        let folder =
            |values: &[String]| table.location.join(&hive::folder(keys.iter().map(String::as_str), values)).to_string();
        let mut missing: BTreeSet<_> = wanted.iter().collect();
        for Partition { values, storage, .. } in catalog.partitions(name, &wanted).await? {
            if missing.remove(&values) && !storage.is_at(&folder(&values)) {
                return Err(Error::config(format!(
                    "{name} has the partition of {} at {}",
                    folder(&values),
                    storage.location
                ))
                .with_hint("point the partition at its usual folder, or convert to another table"));
            }
        }
        let places: Vec<_> = missing.into_iter().map(|values| (values.clone(), folder(values))).collect();
        mirror::add(catalog, name, &self.entry, &Vec::from_iter(&places)).await.map(drop)
    }
}

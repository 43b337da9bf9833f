//! Our tables and partitions as Glue's, and back. An update lays ours over what Glue holds, since Glue replaces the whole entry.
use std::collections::HashMap;

use aws_sdk_glue::types as glue;
use lakereflex_core::catalog::{Column, Format, Parameters, Partition, Rest, Storage, Table};
use lakereflex_core::{Error, Result};

fn parameters(from: Option<HashMap<String, String>>) -> Parameters {
    from.unwrap_or_default().into_iter().collect()
}

fn glue_parameters(from: &Parameters) -> Option<HashMap<String, String>> {
    Some(from.clone().into_iter().collect())
}

fn columns(from: Option<Vec<glue::Column>>) -> Vec<Column> {
    let column = |from: glue::Column| Column {
        name: from.name,
        hive_type: from.r#type.unwrap_or_default(),
        comment: from.comment,
    };
    from.unwrap_or_default().into_iter().map(column).collect()
}

fn glue_columns(ours: &[Column], present: Option<Vec<glue::Column>>) -> Result<Option<Vec<glue::Column>>> {
    let mut parameters: HashMap<_, _> =
        present.into_iter().flatten().map(|column| (column.name, column.parameters)).collect();
    let column = |ours: &Column| {
        let column = glue::Column::builder().name(&ours.name).r#type(&ours.hive_type).set_comment(ours.comment.clone());
        column.set_parameters(parameters.remove(&ours.name).flatten()).build().map_err(Error::other)
    };
    ours.iter().map(column).collect::<Result<_>>().map(Some)
}

fn storage(from: Option<glue::StorageDescriptor>) -> Storage {
    let Some(from) = from else { return Storage::default() };
    let serde = from.serde_info.unwrap_or_else(|| glue::SerDeInfo::builder().build());
    let format = Format {
        input: from.input_format.unwrap_or_default(),
        output: from.output_format.unwrap_or_default(),
        serde: serde.serialization_library.unwrap_or_default(),
        serde_parameters: parameters(serde.parameters),
    };
    Storage {
        location: from.location.unwrap_or_default(),
        columns: columns(from.columns),
        format,
        parameters: parameters(from.parameters),
    }
}

fn glue_storage(ours: &Storage, present: Option<glue::StorageDescriptor>) -> Result<glue::StorageDescriptor> {
    let mut next = present.unwrap_or_else(|| glue::StorageDescriptor::builder().build());
    next.location = Some(ours.location.clone());
    next.columns = glue_columns(&ours.columns, next.columns)?;
    next.parameters = glue_parameters(&ours.parameters);
    next.input_format = Some(ours.format.input.clone());
    next.output_format = Some(ours.format.output.clone());
    let serde = next.serde_info.get_or_insert_with(|| glue::SerDeInfo::builder().build());
    serde.serialization_library = Some(ours.format.serde.clone());
    serde.parameters = glue_parameters(&ours.format.serde_parameters);
    Ok(next)
}

pub fn table(from: glue::Table) -> Table {
    Table {
        rest: Rest::new(from.clone()),
        storage: storage(from.storage_descriptor),
        partition_keys: columns(from.partition_keys),
        parameters: parameters(from.parameters),
    }
}

pub fn table_input(name: &str, ours: &Table) -> Result<glue::TableInput> {
    let present =
        ours.rest.get().map_or_else(|| glue::Table::builder().name(name).build().map_err(Error::other), Ok)?;
    glue::TableInput::builder()
        .name(name)
        .storage_descriptor(glue_storage(&ours.storage, present.storage_descriptor)?)
        .set_partition_keys(glue_columns(&ours.partition_keys, present.partition_keys)?)
        .set_parameters(glue_parameters(&ours.parameters))
        .table_type(present.table_type.as_deref().unwrap_or("EXTERNAL_TABLE"))
        .set_description(present.description)
        .set_owner(present.owner)
        .set_last_access_time(present.last_access_time)
        .set_last_analyzed_time(present.last_analyzed_time)
        .retention(present.retention)
        .build()
        .map_err(Error::other)
}

pub fn partition(from: glue::Partition) -> Partition {
    Partition {
        rest: Rest::new(from.clone()),
        values: from.values.unwrap_or_default(),
        storage: storage(from.storage_descriptor),
        parameters: parameters(from.parameters),
    }
}

pub fn partition_input(ours: &Partition) -> Result<glue::PartitionInput> {
    let present = ours.rest.get().unwrap_or_else(|| glue::Partition::builder().build());
    let storage = present.storage_descriptor.or_else(|| ours.rest.get::<glue::Table>()?.storage_descriptor);
    Ok(glue::PartitionInput::builder()
        .set_values(Some(ours.values.clone()))
        .storage_descriptor(glue_storage(&ours.storage, storage)?)
        .set_parameters(glue_parameters(&ours.parameters))
        .set_last_access_time(present.last_access_time)
        .set_last_analyzed_time(present.last_analyzed_time)
        .build())
}

pub fn value_lists(values: &[Vec<String>]) -> Result<Vec<glue::PartitionValueList>> {
    values
        .iter()
        .map(|values| {
            glue::PartitionValueList::builder().set_values(Some(values.clone())).build().map_err(Error::other)
        })
        .collect()
}

//! A table's columns in two shapes: as a Parquet schema, and as a tree that mirrors a batch.
use std::sync::Arc;

use indexmap::IndexMap;
use lakereflex_core::Result;
use lakereflex_core::config::Compression;
use lakereflex_schema::{Column, Kind, Nest, Origin};
use parquet::basic::{LogicalType, Repetition, Type as Physical};
use parquet::errors::Result as ParquetResult;
use parquet::schema::types::{SchemaDescPtr, SchemaDescriptor, Type};

use super::{parquet_error, typed};

/// A top-level key whose value a file's folder gives back, as a string or as a bare number or boolean.
#[derive(Clone, Debug)]
pub struct InFolder {
    pub key: String,
    pub value: String,
    pub is_string: bool,
}

/// Which Parquet column, by number, takes each type at one path.
#[derive(Default)]
pub(super) struct Node {
    pub booleans: Option<usize>,
    pub integers: Option<usize>,
    pub doubles: Option<usize>,
    pub strings: Option<usize>,
    pub typed: Vec<(Kind, usize)>,
    pub fields: IndexMap<String, Node>,
    /// One for each of the maps that run in parallel here.
    pub keys: Vec<usize>,
    pub entry: Option<Box<Node>>,
    pub element: Option<Box<Node>>,
}

pub struct FileLayout {
    pub(super) schema: SchemaDescPtr,
    pub(super) record: Node,
    pub(super) source: Node,
    pub(super) rescued: Node,
    pub(super) compression: Compression,
}

impl FileLayout {
    pub fn new(columns: &[Column], compression: Compression) -> Result<Self> {
        let (mut record, mut source, mut rescued, mut leaves) =
            (Node::default(), Node::default(), Node::default(), 0..);
        for column in columns {
            let node = match &column.origin {
                Origin::Key(key) => record.fields.entry(key.clone()).or_default(),
                Origin::Record => &mut record,
                Origin::Source => &mut source,
                Origin::Rescued => &mut rescued,
            };
            node.add(column, &mut leaves);
        }
        let schema = || Type::group_type_builder("schema").with_fields(field_types(columns)?).build();
        let schema = Arc::new(SchemaDescriptor::new(Arc::new(schema().map_err(parquet_error)?)));
        Ok(Self { schema, record, source, rescued, compression })
    }
}

impl Node {
    fn add(&mut self, column: &Column, leaves: &mut impl Iterator<Item = usize>) {
        let mut node = self;
        for nest in &column.nesting {
            node = match nest {
                Nest::Array => node.element.get_or_insert_default(),
                Nest::Map => {
                    node.keys.extend(leaves.next());
                    node.entry.get_or_insert_default()
                }
            };
        }
        match column.kind {
            Kind::Boolean => node.booleans = leaves.next(),
            Kind::Bigint => node.integers = leaves.next(),
            Kind::Double => node.doubles = leaves.next(),
            Kind::String => node.strings = leaves.next(),
            Kind::Struct => {
                for field in &column.fields {
                    if let Origin::Key(key) = &field.origin {
                        node.fields.entry(key.clone()).or_default().add(field, leaves);
                    }
                }
            }
            kind => node.typed.extend(leaves.next().map(|leaf| (kind, leaf))),
        }
    }
}

fn field_types(columns: &[Column]) -> ParquetResult<Vec<Arc<Type>>> {
    columns.iter().map(|column| column_type(column, 0, &column.name)).collect()
}

fn group(
    name: &str,
    repetition: Repetition,
    logical: Option<LogicalType>,
    fields: Vec<Arc<Type>>,
) -> ParquetResult<Arc<Type>> {
    Type::group_type_builder(name)
        .with_repetition(repetition)
        .with_logical_type(logical)
        .with_fields(fields)
        .build()
        .map(Arc::new)
}

fn primitive(name: &str, repetition: Repetition, physical: Physical) -> ParquetResult<Arc<Type>> {
    let logical = (physical == Physical::BYTE_ARRAY).then_some(LogicalType::String);
    Type::primitive_type_builder(name, physical)
        .with_repetition(repetition)
        .with_logical_type(logical)
        .build()
        .map(Arc::new)
}

/// The type of `column` from one level of its nesting down.
fn column_type(column: &Column, level: usize, name: &str) -> ParquetResult<Arc<Type>> {
    let Some(nest) = column.nesting.get(level) else {
        return match column.kind {
            Kind::Boolean => primitive(name, Repetition::OPTIONAL, Physical::BOOLEAN),
            Kind::Bigint => primitive(name, Repetition::OPTIONAL, Physical::INT64),
            Kind::Double => primitive(name, Repetition::OPTIONAL, Physical::DOUBLE),
            Kind::String => primitive(name, Repetition::OPTIONAL, Physical::BYTE_ARRAY),
            Kind::Struct => group(name, Repetition::OPTIONAL, None, field_types(&column.fields)?),
            kind => typed::parquet_type(kind, name).map(Arc::new),
        };
    };
    let (logical, repeated) = match nest {
        Nest::Array => (
            LogicalType::List,
            group("list", Repetition::REPEATED, None, vec![column_type(column, level + 1, "element")?])?,
        ),
        Nest::Map => {
            let key = primitive("key", Repetition::REQUIRED, Physical::BYTE_ARRAY)?;
            (
                LogicalType::Map,
                group("key_value", Repetition::REPEATED, None, vec![key, column_type(column, level + 1, "value")?])?,
            )
        }
    };
    let container = |name| group(name, Repetition::OPTIONAL, Some(logical), vec![repeated]);
    match column.is_wrapped(level) {
        true => group(name, Repetition::OPTIONAL, None, vec![container(Nest::WRAPPER_FIELD)?]),
        false => container(name),
    }
}

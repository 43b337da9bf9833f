use delta_kernel::schema::{ColumnMetadataKey, DataType, MetadataValue, PrimitiveType, StructField, StructType};
use delta_kernel::table_configuration::TableConfiguration;
use delta_kernel::table_features::{ColumnMappingMode, TableFeature};

use crate::schema::{Field, Schema, Type};

struct Reading {
    mapping: ColumnMappingMode,
    has_old_types: bool,
}

pub fn of(settings: &TableConfiguration) -> Schema {
    let widening = [TableFeature::TypeWidening, TableFeature::TypeWideningPreview];
    let has_old_types = widening.iter().any(|feature| settings.is_feature_supported(feature));
    let mut reading = Reading { mapping: settings.column_mapping_mode(), has_old_types };
    let columns = reading.fields(&settings.logical_schema());
    let key = |name: &String| columns.iter().find(|column| column.name == *name).cloned();
    let partition_keys = settings.logical_partition_columns().iter().filter_map(key).collect();
    Schema { columns, partition_keys, has_old_types: reading.has_old_types, remarks: Vec::new() }
}

/// Of a table with no column mapping.
pub fn fields(schema: &StructType) -> Vec<Field> {
    Reading { mapping: ColumnMappingMode::None, has_old_types: false }.fields(schema)
}

impl Reading {
    fn fields(&mut self, fields: &StructType) -> Vec<Field> {
        fields.fields().map(|field| self.field(field)).collect()
    }

    fn field(&mut self, field: &StructField) -> Field {
        let id = match field.get_config_value(&ColumnMetadataKey::ColumnMappingId) {
            Some(MetadataValue::Number(id)) if self.mapping == ColumnMappingMode::Id => Some(*id),
            _ => None,
        };
        self.has_old_types |= field.get_config_value(&ColumnMetadataKey::TypeChanges).is_some();
        Field {
            stored: field.physical_name(self.mapping).to_owned(),
            comment: field.metadata.get("comment").map(ToString::to_string),
            ..Field::new(&field.name, id, self.kind(&field.data_type))
        }
    }

    fn kind(&mut self, kind: &DataType) -> Type {
        match kind {
            DataType::Struct(fields) if fields.num_fields() == 0 => Type::Other("an empty struct".to_owned()),
            DataType::Struct(fields) => Type::Struct(self.fields(fields)),
            DataType::Array(list) => Type::List(self.kind(&list.element_type).into()),
            DataType::Map(map) => Type::Map(self.kind(&map.key_type).into(), self.kind(&map.value_type).into()),
            DataType::Variant(_) => Type::Other("variant".to_owned()),
            DataType::File(_) => Type::Other("file".to_owned()),
            DataType::Primitive(primitive) => match primitive {
                PrimitiveType::Boolean => Type::Boolean,
                PrimitiveType::Byte => Type::Byte,
                PrimitiveType::Short => Type::Short,
                PrimitiveType::Integer => Type::Int,
                PrimitiveType::Long => Type::Long,
                PrimitiveType::Float => Type::Float,
                PrimitiveType::Double => Type::Double,
                PrimitiveType::Decimal(decimal) => Type::Decimal(decimal.precision(), decimal.scale()),
                PrimitiveType::String => Type::String,
                PrimitiveType::Binary => Type::Binary,
                PrimitiveType::Date => Type::Date,
                PrimitiveType::Timestamp => Type::Instant,
                PrimitiveType::TimestampNtz => Type::LocalTime,
                // Always null, so any type serves. Some writers store it all the same.
                PrimitiveType::Void => {
                    self.has_old_types = true;
                    Type::String
                }
                other => Type::Other(other.to_string()),
            },
        }
    }
}

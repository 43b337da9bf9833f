//! Whether we may write under a table's protocol and metadata.
use lakereflex_core::{Error, Result};
use serde_json::Value;

use super::settings::logged;
use crate::Head;

/// They ask nothing of a writer that changes no row, and of others only what `check_writable` looks for.
const KNOWN_FEATURES: [&str; 14] = [
    "allowColumnDefaults",
    "appendOnly",
    "changeDataFeed",
    "checkConstraints",
    "columnMapping",
    "deletionVectors",
    "domainMetadata",
    "generatedColumns",
    "identityColumns",
    "invariants",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Writing {
    Rearranges,
    Appends,
    Replaces,
}

/// Whether any field in a schema, at any depth, is `wanted`.
fn has_field(schema: &Value, wanted: &impl Fn(&Value) -> bool) -> bool {
    let inner = ["type", "elementType", "keyType", "valueType"].iter().filter_map(|name| schema.get(name));
    let fields = || schema["fields"].as_array().into_iter().flatten();
    fields().any(wanted) || fields().chain(inner).any(|inner| has_field(inner, wanted))
}

pub fn check_writable(head: &Head, writing: Writing) -> Result<()> {
    let (protocol, metadata, schema) = logged(head)?;
    let setting = |name: &str| metadata["configuration"][name].as_str().map(str::to_lowercase);
    let features = protocol["writerFeatures"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let mut settings = metadata["configuration"].as_object().into_iter().flatten();
    let has_rule = |field: &Value| {
        let is_rule = |key: &String| {
            ["delta.invariants", "delta.generation", "delta.identity"].iter().any(|rule| key.starts_with(rule))
        };
        field["nullable"] == false || field["metadata"].as_object().is_some_and(|own| own.keys().any(is_rule))
    };
    let cause = match features.into_iter().find(|feature| !KNOWN_FEATURES.contains(feature)) {
        Some(feature) => format!("the writer feature {feature}"),
        None if protocol["minWriterVersion"].as_i64() > Some(7) => {
            format!("writer version {}", protocol["minWriterVersion"])
        }
        None if setting("delta.columnMapping.mode").is_some_and(|mode| mode != "none") => "column mapping".to_owned(),
        None if has_field(&schema, &|field| field["type"] == "void") => "a void column".to_owned(),
        None if writing == Writing::Rearranges => return Ok(()),
        None if settings.any(|(key, _)| key.starts_with("delta.constraints.")) || has_field(&schema, &has_rule) => {
            "a constraint or a generated column".to_owned()
        }
        None if writing == Writing::Replaces && setting("delta.appendOnly").as_deref() == Some("true") => {
            return Err(Error::bad_data("it is set to delta.appendOnly, so a source's rows cannot be replaced"));
        }
        None => return Ok(()),
    };
    Err(Error::bad_data(format!("it has {cause}, and lakereflex does not write to such a table")))
}

//! A reader as the catalog names it, with the parameters that a Glue crawler sets for Glue's jobs.
use std::collections::BTreeMap;

use lakereflex_core::catalog::{self, Parameters, Table};

use super::model::Model;
use crate::shape::{Lines, Reading, Shape};

pub const MAPPING: &str = "mapping.";
pub const CASE_INSENSITIVE: &str = "case.insensitive";
const SKIP: &str = "skip.header.line.count";
const AVRO_SCHEMA: &str = "avro.schema.literal";

const JSON: &str = "org.openx.data.jsonserde.JsonSerDe";
const PLAIN: &str = "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe";
const QUOTED: &str = "org.apache.hadoop.hive.serde2.OpenCSVSerde";
const PATTERN: &str = "org.apache.hadoop.hive.serde2.RegexSerDe";
const ORC: &str = "org.apache.hadoop.hive.ql.io.orc.OrcSerde";
const AVRO: &str = "org.apache.hadoop.hive.serde2.avro.AvroSerDe";
const CLOUDTRAIL_INPUT: &str = "com.amazon.emr.cloudtrail.CloudTrailInputFormat";
/// The reader of quoted text always has an escape character, and by default would drop every backslash.
const NO_ESCAPE: char = '\u{1f}';

/// `None` for a reader that we do not keep.
pub fn reading(table: &Table) -> Option<Reading> {
    let format = &table.storage.format;
    let setting = |key| {
        [&format.serde_parameters, &table.parameters, &table.storage.parameters]
            .into_iter()
            .find_map(|set| set.get(key))
    };
    let character = |key, default| setting(key).and_then(|text| text.chars().next()).unwrap_or(default);
    let skip = setting(SKIP).and_then(|count| count.parse().ok()).unwrap_or(0);
    Some(match format.serde.as_str() {
        _ if format.input == CLOUDTRAIL_INPUT => Reading::CloudTrail,
        JSON => Reading::Json,
        PLAIN => Reading::Delimited(Lines {
            delimiter: character("field.delim", '\u{1}'),
            quote: None,
            has_backslash: false,
            skip,
        }),
        QUOTED => {
            let (quote, has_backslash) = (Some(character("quoteChar", '"')), character("escapeChar", '\\') == '\\');
            Reading::Delimited(Lines { delimiter: character("separatorChar", ','), quote, has_backslash, skip })
        }
        PATTERN => Reading::Pattern(setting("input.regex")?.clone()),
        ORC => Reading::Orc,
        AVRO => Reading::Avro(setting(AVRO_SCHEMA)?.clone()),
        _ if format.input == catalog::Format::parquet().input => Reading::Parquet,
        _ => return None,
    })
}

fn pairs<const N: usize>(pairs: [(&str, String); N]) -> Parameters {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

fn format(model: &Model) -> catalog::Format {
    let hive = |class| format!("org.apache.hadoop.hive.ql.io.{class}");
    let text = |serde: &str, serde_parameters| catalog::Format {
        input: "org.apache.hadoop.mapred.TextInputFormat".to_owned(),
        output: hive("HiveIgnoreKeyTextOutputFormat"),
        serde: serde.to_owned(),
        serde_parameters,
    };
    match &model.reading {
        Reading::Json if model.tells_case => text(JSON, pairs([(CASE_INSENSITIVE, "false".to_owned())])),
        Reading::Json => text(JSON, pairs([])),
        Reading::Delimited(Lines { delimiter, quote: None, .. }) => {
            text(PLAIN, pairs([("field.delim", delimiter.to_string())]))
        }
        Reading::Delimited(Lines { delimiter, quote: Some(quote), has_backslash, .. }) => {
            let escape = if *has_backslash { '\\' } else { NO_ESCAPE };
            text(
                QUOTED,
                pairs([
                    ("separatorChar", delimiter.to_string()),
                    ("quoteChar", quote.to_string()),
                    ("escapeChar", escape.to_string()),
                ]),
            )
        }
        Reading::Pattern(pattern) => text(PATTERN, pairs([("input.regex", pattern.clone())])),
        Reading::CloudTrail => catalog::Format {
            input: CLOUDTRAIL_INPUT.to_owned(),
            ..text("org.apache.hive.hcatalog.data.JsonSerDe", pairs([]))
        },
        Reading::Parquet => catalog::Format::parquet(),
        Reading::Orc => catalog::Format {
            input: hive("orc.OrcInputFormat"),
            output: hive("orc.OrcOutputFormat"),
            ..text(ORC, pairs([]))
        },
        Reading::Avro(schema) => catalog::Format {
            input: hive("avro.AvroContainerInputFormat"),
            output: hive("avro.AvroContainerOutputFormat"),
            ..text(AVRO, pairs([(AVRO_SCHEMA, schema.clone())]))
        },
    }
}

/// Sets the table's reader, unless it has that one already. `first` is a shape of its files.
pub fn write(model: &Model, first: &Shape, mappings: BTreeMap<String, String>, table: &mut Table) {
    let present = reading(table);
    if present.as_ref() != Some(&model.reading) {
        let mut parameters = match &model.reading {
            Reading::Delimited(Lines { delimiter, quote, skip, .. }) => {
                let mut set = pairs([
                    ("delimiter", delimiter.to_string()),
                    ("columnsOrdered", true.to_string()),
                    ("areColumnsQuoted", quote.is_some().to_string()),
                ]);
                set.extend((*skip > 0).then(|| (SKIP.to_owned(), skip.to_string())));
                set
            }
            Reading::Avro(schema) => pairs([(AVRO_SCHEMA, schema.clone())]),
            _ => Parameters::new(),
        };
        if present.is_none() {
            parameters.extend(pairs([
                ("classification", first.format.name()),
                ("compressionType", first.compression.first().map_or("none", String::as_str).to_owned()),
                ("typeOfData", "file".to_owned()),
                ("CrawlerSchemaSerializerVersion", "1.0".to_owned()),
                ("CrawlerSchemaDeserializerVersion", "1.0".to_owned()),
            ]));
        }
        let (mut next, old) = (format(model), &mut table.storage.format);
        next.serde_parameters =
            std::mem::take(&mut old.serde_parameters).into_iter().chain(next.serde_parameters).collect();
        *old = next;
        table.storage.parameters.extend(parameters.clone());
        table.parameters.extend(parameters);
    }
    table
        .storage
        .format
        .serde_parameters
        .extend(mappings.into_iter().map(|(name, key)| (format!("{MAPPING}{name}"), key)));
}

/// Takes away the table's columns and all that `write` set, so that it can be defined anew.
pub fn clear(table: &mut Table) {
    let ours = [SKIP, AVRO_SCHEMA, "delimiter", "columnsOrdered", "areColumnsQuoted"];
    for parameters in [&mut table.parameters, &mut table.storage.parameters] {
        parameters.retain(|key, _| !ours.contains(&key.as_str()));
    }
    (table.storage.columns, table.storage.format) = Default::default();
}

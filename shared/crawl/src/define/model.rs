//! A table, or one file, as a reader and its columns.
use std::collections::{HashMap, HashSet};

use lakereflex_core::catalog::{Column, Table};
use lakereflex_schema::names::{Role, Taken, is_usable, safe};

use super::merge::{Conflict, Rules};
use super::{avro, serde};
use crate::shape::{Lines, Reading, Shape};
use lakereflex_schema::types::{Field, Type};

#[derive(Clone)]
pub struct Model {
    pub reading: Reading,
    /// Whether JSON keys that differ in case are different fields. Otherwise every key is in lower case.
    pub tells_case: bool,
    /// Whether its columns have names of their own, where they go by position.
    has_names: bool,
    has_stray_quote: bool,
    pub fields: Vec<Field>,
}

fn twin(fields: &[Field]) -> Option<&Field> {
    let mut seen = HashSet::new();
    fields.iter().find(|field| !seen.insert(field.key.to_lowercase()))
}

/// By default the JSON reader lower-cases every key, a map's too, and fails on twins.
pub fn needs_case(shape: &Shape) -> bool {
    let mut needs = twin(&shape.fields).is_some();
    for field in &shape.fields {
        field.kind.walk(&mut |kind| {
            needs |= matches!(kind, Type::Map(..)) || matches!(kind, Type::Struct(fields) if twin(fields).is_some())
        });
    }
    needs && shape.reading == Some(Reading::Json)
}

fn folded(fields: &[Field]) -> Result<Vec<Field>, String> {
    if let Some(twin) = twin(fields) {
        return Err(format!("it has `{}` twice, in different case, which the table cannot tell apart", twin.key));
    }
    fields.iter().map(|field| Ok(Field::new(&field.key.to_lowercase(), folded_kind(&field.kind)?))).collect()
}

fn folded_kind(kind: &Type) -> Result<Type, String> {
    Ok(match kind {
        Type::Struct(fields) => Type::Struct(folded(fields)?),
        Type::List(element) => Type::List(folded_kind(element)?.into()),
        Type::Map(key, value) => Type::Map(folded_kind(key)?.into(), folded_kind(value)?.into()),
        other => other.clone(),
    })
}

/// Columns that go by position can take any names, so these are safe ones, and none is a partition key's.
fn named_by_position(shape: &Shape, keys: &[Column]) -> Result<Vec<Field>, String> {
    let mut taken = Taken::new(keys.iter().map(|key| key.name.as_str()));
    let named = |field: &Field| {
        // Spectrum finds ORC's columns by name.
        let keeps_name = shape.reading == Some(Reading::Orc) && is_usable(&field.key, Role::Column);
        let name = if keeps_name { field.key.to_lowercase() } else { safe(&field.key) };
        let wish = if keys.iter().any(|key| key.name == name) { format!("{name}_value") } else { name };
        let mut unreadable = None;
        field.kind.walk(&mut |kind| {
            unreadable = unreadable.or(if let Type::Unreadable(what) = kind { Some(what) } else { None })
        });
        match unreadable {
            Some(what) => Err(format!("its column `{}` holds {what}, which engines cannot read", field.key)),
            None => Ok(Field::new(&taken.take(&[wish]), folded_kind(&field.kind)?)),
        }
    };
    shape.fields.iter().map(named).collect()
}

fn describe(reading: &Reading) -> &'static str {
    match reading {
        Reading::Json => "JSON",
        Reading::Delimited(_) => "delimited text",
        Reading::Parquet => "Parquet",
        Reading::Orc => "ORC",
        Reading::Avro(_) => "Avro",
        Reading::Pattern(_) => "a log",
        Reading::CloudTrail => "a CloudTrail log",
    }
}

impl Model {
    pub fn of_table(table: &Table) -> Option<Self> {
        let (reading, settings) = (serde::reading(table)?, &table.storage.format.serde_parameters);
        let tells_case = settings.get(serde::CASE_INSENSITIVE).is_some_and(|value| value.eq_ignore_ascii_case("false"));
        let mappings: HashMap<_, _> =
            settings.iter().filter_map(|(name, key)| Some((name.strip_prefix(serde::MAPPING)?, key))).collect();
        let key_of = |name: &str| {
            let key = mappings.get(name).map_or(name, |key| key.as_str());
            if tells_case { key.to_owned() } else { key.to_lowercase() }
        };
        let field = |column: &Column| Field {
            key: key_of(&column.name),
            kind: Type::parse(&column.hive_type, &key_of),
            name: Some(column.name.clone()),
        };
        Some(Self {
            reading,
            tells_case,
            has_names: true,
            has_stray_quote: false,
            fields: table.storage.columns.iter().map(field).collect(),
        })
    }

    pub fn of_file(shape: &Shape, tells_case: bool, keys: &[Column]) -> Result<Self, String> {
        let reading = shape.usable().ok_or("no engine can read it")?.clone();
        let has_names = shape.has_header || reading == Reading::Orc;
        let mut file =
            Self { reading, tells_case, has_names, has_stray_quote: shape.has_stray_quote, fields: Vec::new() };
        file.fields = match file.reading {
            _ if file.is_positional() => named_by_position(shape, keys)?,
            Reading::Json if tells_case => shape.fields.clone(),
            _ => folded(&shape.fields)?,
        };
        Ok(file)
    }

    pub fn is_positional(&self) -> bool {
        matches!(self.reading, Reading::Delimited(_) | Reading::Orc | Reading::Pattern(_))
    }

    fn is_quoted(&self) -> bool {
        matches!(self.reading, Reading::Delimited(Lines { quote: Some(_), .. }))
    }

    /// As it will be published. The reader of quoted text gives only strings, and a position needs a type.
    pub fn settled(mut self) -> Self {
        let (is_quoted, is_positional) = (self.is_quoted(), self.is_positional());
        for field in self
            .fields
            .iter_mut()
            .filter(|field| field.name.is_none() && (is_quoted || is_positional && field.kind == Type::Unknown))
        {
            field.kind = Type::leaf("string");
        }
        self
    }

    /// The model that also reads `file`, or why there is none.
    pub fn with(&self, file: &Self, may_widen: bool) -> Result<Self, String> {
        let reading = match (&self.reading, &file.reading) {
            (Reading::Delimited(ours), Reading::Delimited(theirs)) => {
                Reading::Delimited(self.lines_with(*ours, file, *theirs, may_widen)?)
            }
            (Reading::Avro(ours), Reading::Avro(theirs)) => Reading::Avro(avro::merge(ours, theirs)?),
            (ours, theirs) if ours == theirs => ours.clone(),
            (Reading::Pattern(_), Reading::Pattern(_)) => {
                return Err("it is a log of another layout than the table's".to_owned());
            }
            (ours, theirs) => return Err(format!("it is {}, and the table is {}", describe(theirs), describe(ours))),
        };
        let rules =
            Rules { is_text: !matches!(reading, Reading::Parquet | Reading::Orc | Reading::Avro(_)), may_widen };
        let fields = match reading {
            Reading::Pattern(_) => self.fields.clone(),
            _ if self.is_positional() => self.by_position(file, rules)?,
            _ => rules.fields(&self.fields, &file.fields).map_err(Conflict::cause)?,
        };
        let merged = Self { reading, fields, has_stray_quote: self.has_stray_quote || file.has_stray_quote, ..*self };
        Ok(if may_widen { merged } else { merged.settled() })
    }

    fn by_position(&self, file: &Self, rules: Rules) -> Result<Vec<Field>, String> {
        let mut merged = self.fields.clone();
        for (index, (ours, theirs)) in merged.iter_mut().zip(&file.fields).enumerate() {
            if file.has_names && safe(&ours.key) != safe(&theirs.key) {
                let (number, theirs, ours) = (index + 1, &theirs.key, &ours.key);
                return Err(format!(
                    "its column {number} is `{theirs}`, the table's is `{ours}`, and engines go by position"
                ));
            }
            ours.kind = rules.kind(&ours.kind, &theirs.kind).map_err(|conflict| conflict.within(&ours.key).cause())?;
        }
        merged.extend(file.fields.iter().skip(merged.len()).cloned());
        Ok(merged)
    }

    fn lines_with(&self, ours: Lines, file: &Self, theirs: Lines, may_widen: bool) -> Result<Lines, String> {
        let all_text = may_widen || self.fields.iter().all(|field| field.kind.is_text());
        let cause = match (ours.quote, theirs.quote) {
            _ if ours.delimiter != theirs.delimiter => {
                format!("its delimiter is {:?}, and the table's is {:?}", theirs.delimiter, ours.delimiter)
            }
            _ if ours.skip != theirs.skip => {
                format!("it has {} lines of header and titles, and the table skips {}", theirs.skip, ours.skip)
            }
            (None, Some(_)) if !all_text || self.has_stray_quote => {
                "it has quoted cells, and the table's reader knows no quotes".to_owned()
            }
            (Some(_), None) if file.has_stray_quote => {
                "it has a quote inside a cell, which the table's reader would take for the start of one".to_owned()
            }
            (Some(one), Some(other)) if one != other || theirs.has_backslash && !ours.has_backslash && !may_widen => {
                "it quotes its cells otherwise than the table's files".to_owned()
            }
            _ => {
                return Ok(Lines {
                    quote: ours.quote.or(theirs.quote),
                    has_backslash: ours.has_backslash || theirs.has_backslash,
                    ..ours
                });
            }
        };
        Err(cause)
    }
}

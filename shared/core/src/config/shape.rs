//! What a target does to its records, as the user wrote it.
use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use super::{TargetSettings, Written};

/// What becomes of a value that does not fit the type that it was given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Misfits {
    #[default]
    Rescue,
    Discard,
}

/// What becomes of a field or type that the table has no column for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Drift {
    #[default]
    Evolve,
    Rescue,
    Reject,
}

pub type ByPath = BTreeMap<Spanned<String>, Dotted>;

/// TOML reads `a.b = "x"` as a table in a table.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a string for each field")]
pub enum Dotted {
    Text(String),
    Inner(BTreeMap<String, Dotted>),
}

impl Dotted {
    fn flatten(&self, path: &str) -> Vec<(String, &str)> {
        match self {
            Self::Text(text) => vec![(path.to_owned(), text)],
            Self::Inner(inner) => {
                inner.iter().flat_map(|(key, value)| value.flatten(&format!("{path}.{key}"))).collect()
            }
        }
    }
}

/// Each path with its value.
pub(super) fn pairs(key: &str, by_path: &ByPath, config: &str) -> Vec<(Written, Written)> {
    let mut pairs = Vec::new();
    for (first, value) in by_path {
        let written = |text: &str| Written::at(key, text, first.span(), config);
        pairs.extend(value.flatten(first.get_ref()).iter().map(|(path, text)| (written(path), written(text))));
    }
    pairs
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ShapeSettings {
    pub filter: Option<Written>,
    pub select: Option<Vec<Written>>,
    pub drop: Vec<Written>,
    pub resolve: Vec<(Written, Written)>,
    pub rename: Vec<(Written, Written)>,
    pub choices: Option<Written>,
    pub misfits: Misfits,
    pub drift: Drift,
    pub relationalize: bool,
    pub source_columns: bool,
}

impl ShapeSettings {
    pub(super) fn new(target: &TargetSettings, config: &str) -> Self {
        Self {
            filter: target.filter.as_ref().map(|text| Written::new("where", text, config)),
            select: target.select.as_ref().map(|paths| Written::all("select", paths, config)),
            drop: Written::all("drop", &target.drop, config),
            resolve: pairs("resolve", &target.resolve, config),
            rename: pairs("rename", &target.rename, config),
            choices: target.choices.as_ref().map(|text| Written::new("choices", text, config)),
            misfits: target.misfits,
            drift: target.drift,
            relationalize: target.relationalize,
            source_columns: target.source_columns,
        }
    }
}

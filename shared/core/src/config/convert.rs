//! A `[[convert]]` entry: what is done once for all of its targets.
use std::collections::BTreeMap;
use std::path::Path;
use std::str::FromStr;

use serde::Deserialize;
use toml::Spanned;

use super::shape::{ByPath, Dotted, pairs};
use super::written::line;
use super::{Source, Target, TargetSettings, TextSettings, Written};
use crate::{Error, Location, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ConvertSettings {
    source: Spanned<String>,
    #[serde(default)]
    exclude: Vec<String>,
    delimiter: Option<String>,
    header: Option<bool>,
    encoding: Option<String>,
    record_path: Option<Spanned<String>>,
    unwrap: Option<Unwrap>,
    #[serde(default)]
    on_delete: OnDelete,
    #[serde(default)]
    parse_json: Vec<Spanned<String>>,
    #[serde(default)]
    lookup: Vec<LookupSettings>,
    #[serde(default)]
    validate: Vec<Spanned<RuleSettings>>,
    target: Vec<Spanned<TargetSettings>>,
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "expected a SQL condition in quotes, or { name = ..., rule = ... }")]
enum RuleSettings {
    Plain(String),
    Named { name: String, rule: String },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LookupSettings {
    location: Spanned<String>,
    on: Spanned<On>,
    columns: Option<Vec<String>>,
    #[serde(default)]
    prefix: String,
    #[serde(default)]
    miss: Miss,
    delimiter: Option<String>,
    header: Option<bool>,
    encoding: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a field, a list of fields, or { field = \"the dimension's column\" }")]
enum On {
    One(String),
    Several(Vec<String>),
    Paired(BTreeMap<String, Dotted>),
}

/// What becomes of a record whose key is not in the dimension.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Miss {
    #[default]
    #[serde(alias = "nulls")]
    Null,
    Reject,
}

/// What becomes of a source's rows when someone deletes its object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnDelete {
    #[default]
    Keep,
    Forget,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Lookup {
    pub location: Location,
    /// Each field of the record, and the dimension's column if that has another name.
    pub on: Vec<(Written, Option<Written>)>,
    pub columns: Option<Vec<String>>,
    pub prefix: String,
    pub miss: Miss,
    pub text: TextSettings,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub name: String,
    pub condition: Written,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unwrap {
    Cloudtrail,
    CloudwatchLogs,
    Dynamodb,
}

impl Unwrap {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cloudtrail => "cloudtrail",
            Self::CloudwatchLogs => "cloudwatch_logs",
            Self::Dynamodb => "dynamodb",
        }
    }
}

impl FromStr for Unwrap {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let found = [Self::Cloudtrail, Self::CloudwatchLogs, Self::Dynamodb].into_iter().find(|own| own.name() == text);
        found.ok_or("expected `cloudtrail`, `cloudwatch_logs` or `dynamodb`")
    }
}

/// How an object's records are found.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    pub text: TextSettings,
    pub record_path: Option<Written>,
    pub unwrap: Option<Unwrap>,
}

#[derive(Clone, Debug, Default)]
pub struct ConvertJob {
    pub sources: Vec<Source>,
    pub reading: Reading,
    pub on_delete: OnDelete,
    pub parse_json: Vec<Written>,
    pub lookups: Vec<Lookup>,
    pub rules: Vec<Rule>,
    pub targets: Vec<Target>,
}

impl ConvertJob {
    pub(super) fn new(settings: ConvertSettings, config: &str, base: &Path) -> Result<Self> {
        let blame = |error: Error| error.context(line(config, settings.source.span()));
        let sources = vec![Source::new(settings.source.get_ref(), &settings.exclude, base).map_err(blame)?];
        if settings.target.is_empty() {
            return Err(blame(Error::config(format!("the source `{}` has no target", settings.source))));
        }
        let text = TextSettings::new(settings.delimiter.as_deref(), settings.header, settings.encoding.as_deref());
        let record_path = settings.record_path.as_ref().map(|path| Written::new("record_path", path, config));
        let target = |target: Spanned<TargetSettings>| {
            let line = line(config, target.span());
            let target =
                Target::new(target.into_inner(), &sources, config, base).map_err(|error| error.context(&line))?;
            Ok(Target { line: Some(line), ..target })
        };
        let rule = |rule: &Spanned<RuleSettings>| {
            let (name, text) = match rule.get_ref() {
                RuleSettings::Plain(text) => (text, text),
                RuleSettings::Named { name, rule } => (name, rule),
            };
            Rule { name: name.clone(), condition: Written::at("validate", text, rule.span(), config) }
        };
        Ok(Self {
            reading: Reading { text: text.map_err(blame)?, record_path, unwrap: settings.unwrap },
            on_delete: settings.on_delete,
            parse_json: Written::all("parse_json", &settings.parse_json, config),
            lookups: settings
                .lookup
                .into_iter()
                .map(|lookup| Lookup::new(lookup, config, base))
                .collect::<Result<_>>()?,
            rules: settings.validate.iter().map(rule).collect(),
            targets: settings.target.into_iter().map(target).collect::<Result<_>>()?,
            sources,
        })
    }
}

impl Lookup {
    fn new(settings: LookupSettings, config: &str, base: &Path) -> Result<Self> {
        let LookupSettings { location, on, columns, prefix, miss, delimiter, header, encoding } = settings;
        let text = TextSettings::new(delimiter.as_deref(), header, encoding.as_deref());
        let text = text.map_err(|error| error.context(line(config, location.span())))?;
        let span = on.span();
        let field = |field: &str| (Written::at("on", field, span.clone(), config), None);
        let on: Vec<_> = match on.into_inner() {
            On::One(one) => vec![field(&one)],
            On::Several(several) => several.iter().map(|one| field(one)).collect(),
            On::Paired(paired) => {
                let paired: ByPath =
                    paired.into_iter().map(|(field, column)| (Spanned::new(span.clone(), field), column)).collect();
                pairs("on", &paired, config).into_iter().map(|(field, column)| (field, Some(column))).collect()
            }
        };
        if on.is_empty() {
            let error = Error::config("`on` names no field").with_hint("give the key, as in on = \"shop_id\"");
            return Err(error.context(line(config, span)));
        }
        let location = Written::new("location", &location, config).parse(|text| Location::parse_in(text, base))?;
        Ok(Self { location, on, columns, prefix, miss, text })
    }
}

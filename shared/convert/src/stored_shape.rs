//! The settings that a table's columns follow from. Once a field has a column, those for that field are fixed.
use lakereflex_core::config::{ShapeSettings, Target, Written};
use lakereflex_core::{Error, Result};
use lakereflex_schema::{Column, Path, RowKey, Step};
use lakereflex_shred::Shape;
use serde::{Deserialize, Serialize};

use crate::Ledger;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    key: String,
    /// Empty if it is for the whole table.
    path: String,
    value: String,
}

impl Setting {
    pub fn is_match_catalog(&self) -> bool {
        self.key == "choices" && self.value.trim() == "match_catalog"
    }

    /// Its path and value, if it has this key.
    pub fn of(&self, key: &str) -> Option<(&str, &str)> {
        (self.key == key).then_some((&self.path, &self.value))
    }
}

impl std::fmt::Display for Setting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.key)?;
        [(" ", &self.path), (" = ", &self.value)]
            .iter()
            .filter(|(_, text)| !text.is_empty())
            .try_for_each(|(before, text)| write!(f, "{before}`{text}`"))
    }
}

pub fn settings(shape: &ShapeSettings) -> Vec<Setting> {
    let setting =
        |key: &str, path: &str, value: &str| Setting { key: key.into(), path: path.into(), value: value.into() };
    let paths = |key, paths: &[Written]| paths.iter().map(|path| setting(key, &path.text, "")).collect::<Vec<_>>();
    let pairs = |key, pairs: &[(Written, Written)]| {
        pairs.iter().map(|(path, value)| setting(key, &path.text, &value.text)).collect::<Vec<_>>()
    };
    let whole = [
        shape.relationalize.then(|| setting("relationalize", "", "")),
        shape.choices.as_ref().map(|choices| setting("choices", "", &choices.text)),
        shape.select.as_ref().map(|_| setting("select", "", "")),
    ];
    [
        whole.into_iter().flatten().collect(),
        paths("select", shape.select.as_deref().unwrap_or_default()),
        paths("drop", &shape.drop),
        pairs("resolve", &shape.resolve),
        pairs("rename", &shape.rename),
    ]
    .concat()
}

/// Whether some column may hold what the records have at `steps`, under the `stored` settings.
pub fn has_column(columns: &[Column], steps: &[&Step], stored: &[Setting]) -> bool {
    let Some((step, rest)) = steps.split_first() else { return true };
    let is_for_step = |setting: &&Setting| {
        Path::parse(&setting.path)
            .is_some_and(|path| path.keys().last().and_then(Step::key).is_some_and(|key| step.matches(key.as_bytes())))
    };
    let gives = |key: &str| {
        let before_type = key.rsplit_once('_').map_or("", |(before, _)| before);
        step.matches(key.as_bytes())
            || stored.iter().filter(is_for_step).any(|setting| match setting.key.as_str() {
                "rename" => setting.value == key,
                _ => setting.value == "make_cols" && step.matches(before_type.as_bytes()),
            })
    };
    columns
        .iter()
        .filter(|column| column.origin.key().is_some_and(|key| gives(key) || step.matches(column.name.as_bytes())))
        .any(|column| {
            let maps = column.nesting.iter().filter(|nest| **nest == lakereflex_schema::Nest::Map).count();
            has_column(&column.fields, rest.get(maps..).unwrap_or_default(), stored)
        })
}

/// `columns` are those of the records before any are flattened, and `flat` the table's. A field that
/// `is_retyped` keeps its type whatever `resolve` says.
pub fn check(
    stored: &[Setting],
    given: &[Setting],
    (columns, flat): (&[Column], &[Column]),
    is_retyped: impl Fn(&Path) -> bool,
) -> Result<()> {
    let path = |setting: &Setting| Path::parse(&setting.path);
    let is_selected =
        |field: &Path| given.iter().any(|own| own.key == "select" && path(own).is_some_and(|own| own.may_hold(field)));
    let is_fixed = |setting: &&Setting| match path(setting) {
        None => true,
        Some(field) if setting.key == "resolve" && is_retyped(&field) => false,
        Some(field) if setting.key == "select" && is_selected(&field) => false,
        Some(field) => {
            [columns, flat].iter().any(|columns| has_column(columns, &field.keys().collect::<Vec<_>>(), stored))
        }
    };
    let gone = stored.iter().filter(|setting| !given.contains(setting)).find(is_fixed);
    let cause = match (gone, given.iter().filter(|setting| !stored.contains(setting)).find(is_fixed)) {
        (Some(gone), _) => format!("it was made with {gone}, which is no longer given"),
        (_, Some(new)) => format!("it was made without {new}, which would change the columns that it has"),
        _ => return Ok(()),
    };
    Err(Error::config(cause)
        .with_hint("give the table's own settings, `retype` the column, or `rebuild` the table in a new location"))
}

/// Partitions come from the shaped records, so that a dropped field shows in no folder's name.
pub fn check_row_key(RowKey { path, .. }: &RowKey, shape: &Shape) -> Result<()> {
    let (name, field) = (path.join("."), Path(path.iter().cloned().map(Step::Key).collect()));
    let is_new_name = shape.rename.iter().any(|(_, new)| path.contains(new));
    let is_left_out = shape.drop.iter().any(|dropped| dropped.may_hold(&field))
        || shape.select.as_ref().is_some_and(|select| !select.iter().any(|selected| selected.may_hold(&field)));
    match shape.rename.iter().find(|(old, _)| old.may_hold(&field)) {
        _ if is_new_name => Ok(()),
        _ if is_left_out => Err(Error::config(format!("partition_by needs `{name}`, which select or drop leaves out"))
            .with_hint("keep the field, or partition by another")),
        Some((_, new)) => Err(Error::config(format!("partition_by has `{name}`, which is renamed"))
            .with_hint(format!("use its new name, `{new}`"))),
        None => Ok(()),
    }
}

impl Ledger {
    /// `parent` is the id of the root that takes this table for its child.
    pub(crate) fn check_settings(&self, (target, shape): (&Target, &Shape), parent: Option<&str>) -> Result<()> {
        self.check_not_moved()?;
        if self.format() != target.format {
            let (stored, given) = (self.format().name(), target.format.name());
            return Err(Error::config(format!("it was made with the format {stored}, and is now given {given}"))
                .with_hint("give the table's own format, or `rebuild` it in a new location"));
        }
        match (self.parent.as_deref(), parent) {
            (None, None) => {
                check(&self.shape, &settings(&target.shape), (self.record_columns(), &self.columns), |field| {
                    shape.is_among(field, &self.retyped)
                })?
            }
            (own, parent) if own == parent => {}
            (_, None) => {
                return Err(Error::config("it is a child table of another").with_hint("convert to another folder"));
            }
            _ => {
                return Err(Error::config(
                    "relationalize needs its folder for a child table, but it holds another's rows",
                )
                .with_hint("rename the array, or delete the folder if it is left from a table that was deleted"));
            }
        }
        let partition_by = target.partition_by.as_deref();
        let tidy =
            |given: &[String]| given.iter().map(|text| text.split_whitespace().collect()).collect::<Vec<String>>();
        if self.partition_by.as_deref().map(tidy) == partition_by.map(tidy) {
            return Ok(());
        }
        let show = |given: Option<&[String]>| {
            given.map_or("no partition_by".to_owned(), |given| format!("partition_by = {given:?}"))
        };
        let (stored, given) = (show(self.partition_by.as_deref()), show(partition_by));
        Err(Error::config(format!("it was made with {stored}, and is now given {given}")).with_hint(
            "give the table's own partition_by, `rebuild` it in a new location, or delete the table's folder to start again",
        ))
    }
}

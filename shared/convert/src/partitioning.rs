//! What `partition_by` says, and the values that an object's key gives.
use lakereflex_core::config::{Captures, Template};
use lakereflex_core::hive::{self, NULL_PARTITION};
use lakereflex_core::{Error, Location, Result};
use lakereflex_schema::names::{self, Taken};
use lakereflex_schema::{MAX_PARTITION_KEYS, RESCUED_COLUMN, RowKey, SOURCE_COLUMN, TimeUnit};
use serde::{Deserialize, Serialize};

/// With its value, a key must fit in one folder name.
const MAX_KEY_NAME: usize = 48;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartitionKey {
    pub name: String,
    pub from: From,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum From {
    /// One of the source's `key=value` folders, or a capture.
    Folder(String),
    Template(Template),
    Row {
        #[serde(flatten)]
        key: RowKey,
        /// Whether a moved field reads back from its folder as a string. Values of other types are rescued.
        is_string: bool,
    },
}

/// What an object's key says: its `key=value` folders, outermost first, and the source's captures.
#[derive(Clone, Debug, Default)]
pub struct KeyValues {
    pub folders: Vec<(String, String)>,
    captures: Captures,
}

impl KeyValues {
    /// Folders that the table lies in too say where the lake is, and nothing about the object.
    pub fn of(object: &Location, table: &Location, captures: Captures) -> Self {
        let shared = object.key().split_inclusive('/').zip(table.key().split_inclusive('/'));
        let shared = shared
            .take_while(|(a, b)| a == b && object.bucket() == table.bucket())
            .map(|(folder, _)| folder.len())
            .sum();
        let folders =
            hive::folder_values(&object.key()[shared..]).map(|(key, value)| (key.to_owned(), value.into_owned()));
        Self { folders: folders.collect(), captures }
    }

    fn get(&self, name: &str) -> Option<String> {
        let folder = || self.folders.iter().rfind(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value);
        self.captures.get(name).or_else(folder).filter(|value| *value != NULL_PARTITION).cloned()
    }

    fn has(&self, name: &str) -> bool {
        self.captures.contains_key(name) || self.folders.iter().any(|(key, _)| key.eq_ignore_ascii_case(name))
    }
}

/// The keys of a new table. Without `partition_by`, they are those of its first sources' folders.
pub fn resolve(partition_by: Option<&[String]>, sources: &[&KeyValues]) -> Result<Vec<PartitionKey>> {
    let mut wishes: Vec<(String, From)> = Vec::new();
    match partition_by {
        Some(expressions) => {
            for expression in expressions {
                let parsed = parse(expression, &|name| sources.iter().any(|source| source.has(name)));
                wishes.push(parsed.map_err(|error| error.context(format!("partition_by `{expression}`")))?);
            }
        }
        None => {
            for (key, _) in sources.iter().flat_map(|source| &source.folders) {
                if !wishes.iter().any(|(known, _)| known.eq_ignore_ascii_case(key)) {
                    wishes.push((key.clone(), From::Folder(key.clone())));
                }
            }
        }
    }
    if wishes.len() > MAX_PARTITION_KEYS {
        return Err(Error::config(format!(
            "{} partition keys are over the limit of {MAX_PARTITION_KEYS}",
            wishes.len()
        )));
    }
    let mut taken = Taken::new([SOURCE_COLUMN, RESCUED_COLUMN]);
    let key =
        |(wish, from): (String, From)| PartitionKey { name: taken.take(&[names::visible(&wish, MAX_KEY_NAME)]), from };
    Ok(wishes.into_iter().map(key).collect())
}

/// `[NAME=]EXPRESSION`, where that is a field, `day(field)` and the like, or text with captures.
fn parse(expression: &str, key_gives: &dyn Fn(&str) -> bool) -> Result<(String, From)> {
    let (name, body) = match expression.split_once('=').filter(|(name, _)| !name.contains('"')) {
        Some((name, body)) => (Some(name.trim().to_owned()), body.trim()),
        None => (None, expression.trim()),
    };
    if body.split('"').step_by(2).any(|unquoted| unquoted.contains(',')) {
        return Err(Error::config("it has a comma").with_hint("give each key by itself, repeating --partition-by"));
    }
    let call = body.strip_suffix(')').and_then(|call| call.split_once('('));
    if call.is_some_and(|(_, argument)| argument.contains('{') || key_gives(argument.trim())) {
        return Err(Error::config("a time function takes a field, and not a capture or folder")
            .with_hint("join captures as in dt={yyyy}-{mm}, or put a field of the same name in double quotes"));
    }
    let template = Template(body.to_owned());
    let captures = template.captures();
    if let Some(unknown) = captures.iter().find(|capture| !key_gives(capture)) {
        return Err(Error::config(format!("the source has no capture or folder named `{unknown}`")));
    }
    let row = |path: Vec<String>, unit| From::Row { key: RowKey { path, unit }, is_string: true };
    let (default_name, from) = if !captures.is_empty() {
        (captures.join("_"), From::Template(template.clone()))
    } else if let Some((function, field)) = call {
        let function = function.trim().to_ascii_lowercase();
        let unit = match function.as_str() {
            "year" => TimeUnit::Year,
            "month" => TimeUnit::Month,
            "day" => TimeUnit::Day,
            "hour" => TimeUnit::Hour,
            _ => {
                return Err(Error::config(format!("`{function}` is not one of year, month, day and hour"))
                    .with_hint("put a field's name in double quotes if it has brackets"));
            }
        };
        let path = field_path(field.trim())?;
        (format!("{}_{function}", path.join("_")), row(path, Some(unit)))
    } else if key_gives(body) {
        (body.to_owned(), From::Folder(body.to_owned()))
    } else {
        let path = field_path(body)?;
        (path.join("_"), row(path, None))
    };
    Ok((name.unwrap_or(default_name), from))
}

/// Keys joined by dots. Double quotes keep a dot inside a key.
fn field_path(text: &str) -> Result<Vec<String>> {
    let (mut path, mut key, mut is_quoted) = (Vec::new(), String::new(), false);
    for character in text.strip_prefix("$.").unwrap_or(text).chars() {
        match character {
            '"' => is_quoted = !is_quoted,
            '.' if !is_quoted => path.push(std::mem::take(&mut key)),
            _ => key.push(character),
        }
    }
    path.push(key);
    if is_quoted || path.iter().any(String::is_empty) {
        return Err(Error::config("expected a field, such as `country` or `customer.country`"));
    }
    Ok(path)
}

pub fn row_keys(keys: &[PartitionKey]) -> Vec<RowKey> {
    keys.iter().filter_map(|key| if let From::Row { key, .. } = &key.from { Some(key.clone()) } else { None }).collect()
}

/// A partition's values: those that the object's key gives, and between them `of_rows`.
pub fn values(keys: &[PartitionKey], source: &KeyValues, of_rows: Vec<String>) -> Vec<String> {
    let mut of_rows = of_rows.into_iter();
    let value = |key: &PartitionKey| match &key.from {
        From::Folder(name) => source.get(name),
        From::Template(template) => template.fill(|name| source.get(name)),
        From::Row { .. } => of_rows.next(),
    };
    keys.iter()
        .map(value)
        .map(|value| value.filter(|value| hive::is_usable_value(value)).unwrap_or_else(|| NULL_PARTITION.into()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder_for(partition_by: Option<&[&str]>) -> Result<String> {
        let object = Location::s3("b", "env=prod/raw/Year=2027/city=New%20York%2FNY/a.json");
        let captures = [("mm".to_owned(), "01".to_owned())].into();
        let source = KeyValues::of(&object, &Location::s3("b", "env=prod/lake/t/"), captures);
        let expressions: Option<Vec<_>> = partition_by.map(|all| all.iter().map(|one| one.to_string()).collect());
        let keys = resolve(expressions.as_deref(), &[&source])?;
        let of_rows = row_keys(&keys).iter().map(|key| key.path.join("+")).collect();
        Ok(hive::folder(keys.iter().map(|key| key.name.as_str()), &values(&keys, &source, of_rows)))
    }

    #[test]
    fn expressions_give_their_folders() {
        assert_eq!(folder_for(None).unwrap(), "year=2027/city=New York%2FNY/");
        for (expression, folder) in [
            ("dt={year}-{mm}", "dt=2027-01/"),
            ("mm", "mm=01/"),
            ("{mm}", "mm=01/"),
            ("year", "year=2027/"),
            ("\"year\"", "year=year/"),
            ("day(ts)", "ts_day=ts/"),
            ("dt = DAY( meta.at )", "dt=meta+at/"),
            ("\"a.b\".c", "a_b_c=a.b+c/"),
            ("_id", "id=_id/"),
            ("$.a", "a=a/"),
        ] {
            assert_eq!(folder_for(Some(&[expression])).unwrap(), folder);
        }
    }

    #[test]
    fn mistakes_are_named() {
        for (expression, cause) in [
            ("week(ts)", "`week`"),
            ("d={dd}", "`dd`"),
            ("a,b", "comma"),
            ("day({mm})", "takes a field"),
            ("day(mm)", "takes a field"),
            ("a..b", "expected a field"),
            ("", "expected a field"),
        ] {
            let error = folder_for(Some(&[expression])).unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
}

//! What an object's key says of it: whether engines read it, and its partition.
use lakereflex_core::Location;
use lakereflex_core::catalog::register::mirror::Place;
use lakereflex_core::catalog::{Column, Table};
use lakereflex_core::hive::{NULL_PARTITION, is_of_type, unescape};
use lakereflex_schema::MAX_VALUE_CHARS;
use lakereflex_schema::names::{Taken, safe};

/// On a table whose partition folders are not `key=value`, so that its keys can be renamed.
pub const BARE_FOLDERS: &str = "lakereflex.bare_folders";

/// Markers, and what engines skip. A partition has its own location, so its folder may start with `_`.
pub fn is_hidden(path: &str) -> bool {
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    let is_skipped = |name: &str| name.starts_with(['_', '.']);
    name.is_empty()
        || is_skipped(name)
        || name.ends_with("_$folder$")
        || folders.split('/').any(|folder| is_skipped(folder) && key_value(folder).is_none())
}

pub fn is_readme(name: &str) -> bool {
    let name = name.to_lowercase();
    let (stem, ending) = name.split_once('.').unwrap_or((&name, "txt"));
    name.ends_with(".md")
        || ["readme", "license", "licenses", "notice"].contains(&stem) && ["txt", "rst", "html"].contains(&ending)
}

pub fn key_value(folder: &str) -> Option<(&str, &str)> {
    folder.split_once('=').filter(|(key, _)| !key.is_empty())
}

/// A number, a date or a time, which names a partition and never a table.
pub fn is_value(folder: &str) -> bool {
    folder.starts_with(|c: char| c.is_ascii_digit())
        && unescape(folder).chars().all(|c| c.is_ascii_digit() || "-_:.TZ +".contains(c))
}

/// The folders between a table's and the object, each with its key if it has one.
pub fn levels(path: &str) -> Vec<Option<&str>> {
    let folders = path.rsplit_once('/').map(|(folders, _)| folders.split('/'));
    folders.into_iter().flatten().map(|folder| key_value(folder).map(|(key, _)| key)).collect()
}

/// Named as a Glue crawler names them.
pub fn partition_keys(levels: &[Option<&str>]) -> Vec<Column> {
    let mut taken = Taken::default();
    let key = |(index, key): (usize, &Option<&str>)| Column {
        name: taken.take(&[key.map_or_else(|| format!("partition_{index}"), |key| safe(&unescape(key)))]),
        hive_type: "string".to_owned(),
        comment: None,
    };
    levels.iter().enumerate().map(key).collect()
}

/// The partition of the object at `path` in the table's `folder`, or why it is in none.
pub fn place(table: &Table, folder: &Location, path: &str) -> Result<Place, String> {
    let (keys, takes_bare) =
        (&table.partition_keys, table.parameters.get(BARE_FOLDERS).is_some_and(|value| value == "true"));
    let folders: Vec<_> = path.split_inclusive('/').filter(|part| part.ends_with('/')).take(keys.len()).collect();
    let outside = || {
        let names: Vec<_> = keys.iter().map(|key| key.name.as_str()).collect();
        format!("it lies in no partition of its table, whose keys are {}", names.join(", "))
    };
    let value = |(key, folder): (&Column, &&str)| {
        let (folder, name) = (folder.trim_end_matches('/'), safe(&key.name));
        // A key that the path has twice ends in a number the second time.
        let is_key = |spelled: &str| {
            name.strip_prefix(&safe(&unescape(spelled))).is_some_and(|rest| rest.is_empty() || rest == "_2")
        };
        let value = match key_value(folder) {
            Some((spelled, "")) if is_key(spelled) => NULL_PARTITION.into(),
            Some((spelled, value)) if is_key(spelled) => unescape(value),
            None if !folder.is_empty() && (takes_bare || name.starts_with("partition_") || is_value(folder)) => {
                folder.into()
            }
            _ => return Err(outside()),
        };
        match value.chars().count() <= MAX_VALUE_CHARS && is_of_type(&value, &key.hive_type) {
            true => Ok(value.into_owned()),
            false => Err(format!("its folder's value for `{}` is no {} that Glue takes", key.name, key.hive_type)),
        }
    };
    if folders.len() < keys.len() {
        return Err(outside());
    }
    Ok((keys.iter().zip(&folders).map(value).collect::<Result<_, _>>()?, folder.join(&folders.concat()).to_string()))
}

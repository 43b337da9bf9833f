//! What users type. An input is a setting on one line, and then the records or the key that it is tried on.
use std::path::Path;

use lakereflex_core::config::Config;
use lakereflex_core::{Location, hive};
use lakereflex_schema::types::Type;
use lakereflex_tables::At;
use serde_json::Value;

use crate::lake;

/// Of the job and of its target. The setting takes the place of `@`.
const PLACES: [(&str, &str); 9] = [
    ("", "where = @"),
    ("validate = [@]", ""),
    ("", "partition_by = [@]"),
    ("", "resolve = { a = @ }"),
    ("", "resolve = { @ = 'timestamp' }"),
    ("", "select = [@]"),
    ("", "drop = [@]"),
    ("record_path = @", ""),
    ("parse_json = [@]", "rename = { a = @ }"),
];

pub async fn run(choice: usize, input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let (setting, rest) = text.split_once('\n').unwrap_or((text, ""));
    let quoted = Value::from(setting).to_string();
    match choice % (PLACES.len() + 3) {
        0 => whole(text),
        1 => source(&quoted, rest),
        2 => small(text),
        place => {
            let (job, target) = PLACES[place - 3];
            if let Some(config) = lake::config(&job.replace('@', &quoted), &target.replace('@', &quoted)) {
                lake::convert(&config, "a", rest.as_bytes(), lake::ONE_CHUNK).await;
            }
        }
    }
}

fn whole(text: &str) {
    let checked = Config::parse(text, Path::new("/")).and_then(|config| lakereflex_convert::check(&config.convert));
    checked.err().iter().for_each(lake::check_blames_input);
}

fn source(quoted: &str, key: &str) {
    let config = format!("[[convert]]\nsource = {quoted}\ntarget = [{{ location = 's3://lake/t/{{type}}/' }}]");
    let Ok(config) = Config::parse(&config, Path::new("/")) else { return };
    let job = &config.convert[0];
    if let Some(captures) = job.sources[0].matches(&Location::s3("raw", key)) {
        let (table, _) = job.targets[0].table_for(&captures);
        let folder = table.key().strip_prefix("t/").and_then(|rest| rest.strip_suffix('/')).unwrap();
        assert!(!folder.contains('/') && !["", ".", ".."].contains(&folder), "{table}");
    }
}

fn small(text: &str) {
    assert_eq!(hive::unescape(&hive::escape(text)), text);
    let kind = Type::parse(text, &str::to_owned);
    assert_eq!(kind.spelled().is_empty(), text.trim_matches(' ').is_empty());
    At::parse_time(text).err().iter().for_each(lake::check_blames_input);
    Location::parse_in(text, Path::new("/")).err().iter().for_each(lake::check_blames_input);
}

//! Converts one object in memory, and reads back what became of it.
use std::io::{Cursor, Read};
use std::path::Path;

use futures::TryStreamExt;
use lakereflex_convert::{Converter, Options};
use lakereflex_core::config::Config;
use lakereflex_core::store::{Condition, Store};
use lakereflex_core::{Error, Kind, Location, Services};
use serde_json::Value;

/// Larger texts only make runs slow.
const MAX_TEXT: u64 = 64 << 10;
pub const ONE_CHUNK: usize = 1 << 20;

#[derive(Debug, PartialEq)]
pub struct Converted {
    /// In the order of the files, as `cat` gives them.
    pub lines: Vec<String>,
    pub rejects: Vec<Value>,
}

pub async fn put(store: &dyn Store, at: &Location, body: &[u8]) {
    store.put(at, body.to_vec().into(), Condition::Always).await.unwrap();
}

/// No input may look like a fault of ours, or like one that trying again would mend.
pub fn check_blames_input(error: &Error) {
    assert!(matches!(error.kind(), Kind::BadData | Kind::Config), "{error:?}");
}

/// As much as `body` unpacks to before any damage, or `None` if that is much.
pub fn unpacked(body: &[u8], name: &str) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    if let Ok(unpacked) = lakereflex_shred::unpack(Box::new(Cursor::new(body.to_vec())), name) {
        let _ = unpacked.content.take(MAX_TEXT).read_to_end(&mut text);
    }
    (text.len() < MAX_TEXT as usize).then_some(text)
}

/// `None` if the settings are refused. The table is `s3://lake/t/`.
pub fn config(job: &str, target: &str) -> Option<Config> {
    let text =
        format!("[[convert]]\nsource = 's3://raw/'\n{job}\n[[convert.target]]\nlocation = 's3://lake/t/'\n{target}");
    let config = Config::parse(&text, Path::new("/"));
    let checked = config.and_then(|config| lakereflex_convert::check(&config.convert).map(|()| config));
    checked.inspect_err(check_blames_input).ok()
}

/// `None` if the object is refused.
pub async fn convert(config: &Config, name: &str, body: &[u8], chunk_size: usize) -> Option<Converted> {
    let (services, table) = (Services::in_memory(), Location::s3("lake", "t/"));
    let (store, source) = (&*services.store, Location::s3("raw", name));
    put(store, &source, body).await;
    let converter = Converter::new(services.clone(), Options { threads: 1, chunk_size, ..Options::new("lake") });
    let (report, _) = converter.on_notices(&config.convert, &[lakereflex_core::Notice::created(source)]).await;
    if let Some(failure) = report.failures.first() {
        check_blames_input(&failure.error);
        return None;
    }
    let (mut lines, mut rejects) = (Vec::new(), Vec::new());
    if report.counts.records > 0 {
        let mut text = Vec::new();
        lakereflex_convert::cat(&services.store, &table, &mut text).await.unwrap();
        lines.extend(String::from_utf8(text).unwrap().lines().map(str::to_owned));
    }
    for file in store.list(&table.join("_lakereflex/rejects/")).try_collect::<Vec<_>>().await.unwrap() {
        let (body, _) = store.get(&file.location).await.unwrap().unwrap();
        rejects.extend(serde_json::Deserializer::from_slice(&body).into_iter::<Value>().map(Result::unwrap));
    }
    assert_eq!((lines.len() as u64, rejects.len() as u64), (report.counts.records, report.counts.rejected));
    Some(Converted { lines, rejects })
}

/// Converts in one chunk and in many, which must come to the same.
pub async fn convert_both_ways(config: &Config, name: &str, body: &[u8]) -> Option<Converted> {
    let whole = convert(config, name, body, ONE_CHUNK).await;
    let cut = convert(config, name, body, 64 + body.len() / 6).await;
    let plain = |converted: &Option<Converted>| {
        converted.as_ref().map(|Converted { lines, rejects }| {
            // The order of columns, and so of members, follows the chunks.
            let record = |line: &String| serde_json::from_str(line).ok().map(|value| normal(value).to_string());
            let mut records: Vec<_> = lines.iter().map(record).collect();
            records.sort();
            (records, rejects.clone())
        })
    };
    assert_eq!(plain(&whole), plain(&cut), "it reads otherwise in small chunks");
    whole
}

/// Drops null members, sorts the others, and makes `2.0` equal to `2`.
pub fn normal(value: Value) -> Value {
    match value {
        Value::Object(mut members) => {
            members.sort_keys();
            members.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key, normal(value))).collect()
        }
        Value::Array(elements) => elements.into_iter().map(normal).collect(),
        Value::Number(number) => match number.as_f64() {
            Some(whole) if number.is_f64() && whole.fract() == 0.0 && whole.abs() <= 2f64.powi(53) => {
                (whole as i64).into()
            }
            _ => number.into(),
        },
        other => other,
    }
}

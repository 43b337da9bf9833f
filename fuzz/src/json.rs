//! JSON, from its compression to Parquet and back.
use std::io::Cursor;
use std::sync::Arc;

use lakereflex_shred::{Keep, Lane, Outcome, Settings, Spool, stage_json};
use serde_json::Value;

use crate::lake::{self, Converted, normal};

/// The settings of the job and of its target, and whether the records come back as they were.
const SETTINGS: [(&str, &str, bool); 9] = [
    ("", "", true),
    ("", "partition_by = ['a', 'day(ts)']\ncompression = 'zstd'", true),
    ("", "relationalize = true", false),
    ("parse_json = ['message', 'a']", "drop = ['b.c']", false),
    ("record_path = '$.features[*]'", "", false),
    ("record_path = '$.a[*].b'", "", false),
    ("unwrap = 'cloudtrail'", "", false),
    ("unwrap = 'cloudwatch_logs'", "", false),
    ("unwrap = 'dynamodb'", "", false),
];

pub async fn run(choice: usize, input: &[u8]) {
    let (job, target, is_plain) = match SETTINGS.get(choice) {
        Some(settings) => settings,
        None if choice == SETTINGS.len() => return snappy(input),
        None => return assert_eq!(cut(input, choice - SETTINGS.len()), cut(input, input.len() + 1)),
    };
    let Some(text) = lake::unpacked(input, "a") else { return };
    let converted = lake::convert_both_ways(&lake::config(job, target).unwrap(), "a", input).await;
    if *is_plain && text == input {
        compare_with_serde(input, converted);
    }
}

/// The number of records and the rejects, without the time that Parquet takes.
fn cut(text: &[u8], chunk: usize) -> Option<(u64, String)> {
    let lanes = vec![Arc::new(Lane { keep: Keep::Values, ..Lane::default() })];
    // Of a text of unknown size, a chunk takes a 32nd of the most.
    let settings = Settings { lanes, threads: 1, chunk_size: chunk * 32, ..Settings::default() };
    let outcomes = stage_json(Box::new(Cursor::new(text.to_vec())), 0, &settings, &Spool::new(usize::MAX));
    let Outcome::Staged(staged) = outcomes.inspect_err(lake::check_blames_input).ok()?.pop()? else { return None };
    let rejects = staged.set_aside.blobs.iter().flat_map(|blob| blob.load().unwrap());
    Some((staged.records, String::from_utf8(rejects.collect()).unwrap()))
}

/// Takes only the layouts in which it is beyond doubt what the records are.
fn records(text: &[u8]) -> Option<Vec<Value>> {
    let values = serde_json::Deserializer::from_slice(text).into_iter().collect::<Result<Vec<Value>, _>>().ok()?;
    match &values[..] {
        [Value::Array(elements)] => Some(elements.clone()),
        _ => values.iter().all(Value::is_object).then_some(values),
    }
}

fn compare_with_serde(text: &[u8], converted: Option<Converted>) {
    let Some(expected) = records(text) else {
        let rejects = converted.into_iter().flat_map(|converted| converted.rejects);
        return rejects.for_each(|reject| check_is_in(text, &reject));
    };
    let Converted { lines, rejects } = converted.unwrap();
    assert!(rejects.is_empty(), "{rejects:?}");
    let sorted = |records: Vec<Value>| {
        let mut texts: Vec<_> = records.into_iter().map(|record| normal(record).to_string()).collect();
        texts.sort();
        texts
    };
    assert_eq!(sorted(lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect()), sorted(expected));
}

fn check_is_in(text: &[u8], reject: &Value) {
    // Offsets count in UTF-8, and UTF-16 has neither `[` nor `{` for its first byte.
    if let (Some(held), Some(b'[' | b'{')) = (reject["text"].as_str(), text.first()) {
        assert!(text[reject["offset"].as_u64().unwrap() as usize..].starts_with(held.as_bytes()), "{reject}");
    }
}

fn snappy(input: &[u8]) {
    lake::unpacked(input, "a.snappy");
    let text = [b"{\"a\":", input].concat();
    let sized = |bytes: &[u8]| (bytes.len() as u32).to_be_bytes();
    let (mut hadoop, mut java) = (Vec::new(), b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01".to_vec());
    for group in text.chunks(700) {
        hadoop.extend(sized(group));
        for block in group.chunks(300).map(|block| snap::raw::Encoder::new().compress_vec(block).unwrap()) {
            hadoop.extend(sized(&block).iter().chain(&block));
            java.extend(sized(&block).iter().chain(&block));
        }
    }
    for packed in [hadoop, java, snap::raw::Encoder::new().compress_vec(&text).unwrap()] {
        assert_eq!(lake::unpacked(&packed, "a.snappy").as_ref(), Some(&text));
    }
}

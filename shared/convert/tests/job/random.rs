use fastrand::Rng;
use serde_json::{Value, json};

const KEYS: [&str; 16] = [
    "a",
    "A",
    "b",
    "p",
    "a_string",
    "",
    "0",
    "x/y",
    "~0",
    "é",
    "q\"\n",
    "_source",
    "_rescued",
    "value",
    "items",
    "a key that is too long to be predicted from the last",
];
const TEXTS: [&str; 10] =
    ["", "x", "7", "true", "}{", "\n{\"a\":1}", "\\", "\u{0}é東🍎", "../..", "__HIVE_DEFAULT_PARTITION__"];

/// Few keys and many types, so that every path is soon a choice.
pub fn value(rng: &mut Rng, depth: u32) -> Value {
    match rng.u8(..if depth == 0 { 10 } else { 16 }) {
        0 => Value::Null,
        1 => json!(rng.bool()),
        2 | 3 => json!(rng.i64(-3..8)),
        4 => json!(rng.i64(..) >> rng.u8(..64)),
        5 => json!(f64::from(rng.i32(-999..999)) / 8.0),
        6 => json!(rng.f64() * 10f64.powi(rng.i32(-30..30))),
        7 | 8 => json!(TEXTS[rng.usize(..TEXTS.len())]),
        9 => json!(
            (0..rng.usize(..90))
                .map(|_| if rng.u8(..9) == 0 { rng.char(..) } else { rng.alphanumeric() })
                .collect::<String>()
        ),
        10..=12 => (0..rng.usize(..4)).map(|_| value(rng, depth - 1)).collect(),
        _ => object(rng, depth - 1),
    }
}

pub fn object(rng: &mut Rng, depth: u32) -> Value {
    let mut members: serde_json::Map<_, _> =
        (0..rng.usize(..5)).map(|_| (KEYS[rng.usize(..KEYS.len())].to_owned(), value(rng, depth))).collect();
    if rng.u8(..12) == 0 {
        members.insert(
            "ids".into(),
            (0..rng.usize(..12)).map(|_| (format!("id{:06}", rng.u32(..999)), value(rng, depth.min(1)))).collect(),
        );
    }
    members.into()
}

/// JSON Lines of mostly objects.
pub fn records(rng: &mut Rng) -> (Vec<Value>, String) {
    let depth = rng.u32(1..4);
    let mut records = vec![object(rng, depth)];
    records.extend((0..rng.usize(..40)).map(|_| if rng.u8(..9) > 0 { object(rng, depth) } else { value(rng, depth) }));
    let text = records.iter().map(|record| format!("{record}\n")).collect();
    (records, text)
}

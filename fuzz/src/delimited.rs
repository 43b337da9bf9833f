//! Delimited text, from finding its dialect to Parquet and back.
use serde_json::Value;

use crate::lake;

const SETTINGS: [(&str, &str); 6] = [
    ("a", ""),
    ("a.csv", ""),
    ("a.tsv", "header = false"),
    ("a", "delimiter = ';'\nheader = true"),
    ("a", "delimiter = ' '"),
    ("a.csv", "encoding = 'windows-1252'"),
];

pub async fn run(choice: usize, input: &[u8]) {
    let Some((name, job)) = SETTINGS.get(choice % (SETTINGS.len() + 1)) else { return written_cells(input).await };
    if lake::unpacked(input, name).is_some() {
        lake::convert_both_ways(&lake::config(job, "").unwrap(), name, input).await;
    }
}

/// Any text comes back from a cell that is quoted as RFC 4180 says.
async fn written_cells(input: &[u8]) {
    // A backslash before a quote reads as an escape in some dialects, and control characters tell a binary file.
    let is_doubtful = |c: char| c == '\\' || c < ' ' && !"\t\r\n".contains(c);
    let text = String::from_utf8_lossy(input).replace(is_doubtful, "/");
    let cells: Vec<_> = text.split('|').map(|cell| format!("x{cell}x")).collect();
    let rows = cells.iter().enumerate().map(|(id, cell)| format!("{id},\"{}\"\n", cell.replace('"', "\"\"")));
    let (file, config) =
        (format!("id,text\n{}", String::from_iter(rows)), lake::config("delimiter = ','\nheader = true", ""));
    let converted = lake::convert(&config.unwrap(), "a.csv", file.as_bytes(), lake::ONE_CHUNK).await.unwrap();
    let read = converted.lines.iter().map(|line| serde_json::from_str::<Value>(line).unwrap()["text"].take());
    assert_eq!(read.collect::<Vec<_>>(), cells);
}

//! The envelopes of AWS services. Each function takes one valid value, and writes its records.
use std::borrow::Cow;
use std::ops::Range;

use lakereflex_core::config::Unwrap;

use super::parts::{Part, key, parts};
use crate::json::skip::skip_value;
use crate::json::{number, skip_space};
use crate::records::write_string;

/// Their keys and types differ for every call of every service.
const CLOUDTRAIL_TEXT: [&[u8]; 4] =
    [b"requestParameters", b"responseElements", b"additionalEventData", b"serviceEventDetails"];
const DYNAMODB_IMAGES: [&[u8]; 3] = [b"Keys", b"NewImage", b"OldImage"];
/// DynamoDB's own limit is 32.
const MAX_ITEM_DEPTH: usize = 64;

/// Takes a record's stretch of the source, and its text.
pub type Emit<'a> = &'a mut dyn FnMut(Range<usize>, &[u8]);

/// Gives nothing to `emit` if the value is not what it should be, and says what that is.
pub fn records(unwrap: Unwrap, text: &[u8], value: Range<usize>, emit: Emit) -> Result<(), &'static str> {
    let mut out = Vec::with_capacity(value.len());
    match unwrap {
        Unwrap::CloudwatchLogs => return log_events(text, value.start, emit).ok_or("a CloudWatch Logs message"),
        Unwrap::Cloudtrail => cloudtrail_event(text, value.start, &mut out).ok_or("a CloudTrail event")?,
        Unwrap::Dynamodb => match dynamodb_record(text, value.start, &mut out) {
            Some(end) => end,
            None => return dynamodb_records(text, value.start, emit).ok_or("a DynamoDB item or stream record"),
        },
    };
    emit(value, &out);
    Ok(())
}

/// Copies the object or array at `start`, in one pass. `write` takes each key and the start of its value. Like the
/// functions below, it gives the position after what it has written.
fn rewrite(
    text: &[u8],
    (start, brackets): (usize, &[u8; 2]),
    out: &mut Vec<u8>,
    mut write: impl FnMut(&[u8], usize, &mut Vec<u8>) -> Option<usize>,
) -> Option<usize> {
    out.push(Some(text[start]).filter(|opener| *opener == brackets[0])?);
    let mut at = skip_space(text, start + 1);
    while text[at] != brackets[1] {
        let (key, value) = if brackets == b"{}" { key(text, at).ok()? } else { (Cow::default(), at) };
        out.extend_from_slice(&text[at..value]);
        at = skip_space(text, write(&key, value, out)?);
        if text[at] == b',' {
            out.push(b',');
            at = skip_space(text, at + 1);
        }
    }
    out.push(brackets[1]);
    Some(at + 1)
}

fn copy(text: &[u8], start: usize, out: &mut Vec<u8>) -> Option<usize> {
    skip_value(text, start, 0).ok().inspect(|end| out.extend_from_slice(&text[start..*end]))
}

fn cloudtrail_event(text: &[u8], start: usize, out: &mut Vec<u8>) -> Option<usize> {
    rewrite(text, (start, b"{}"), out, |key, start, out| {
        if !CLOUDTRAIL_TEXT.contains(&key) || text[start] == b'n' {
            return copy(text, start, out);
        }
        let end = skip_value(text, start, 0).ok()?;
        write_string(str::from_utf8(&text[start..end]).ok()?, out);
        Some(end)
    })
}

/// Each event, with the other members of its message. A message that only tests the subscription has none.
fn log_events(text: &[u8], start: usize, emit: Emit) -> Option<()> {
    let (mut shared, mut events, mut is_control) = (vec![b'{'], None, false);
    for part in parts(text, start) {
        match &*part.key {
            b"logEvents" => events = Some(part.value.start),
            b"messageType" => is_control = &text[part.value] == b"\"CONTROL_MESSAGE\"",
            _ => shared.extend(text[part.start..part.value.end].iter().chain(b",")),
        }
    }
    let events: Vec<_> = parts(text, events.filter(|start| text[*start] == b'[')?).map(|event| event.value).collect();
    events.iter().all(|event| text[event.start] == b'{').then_some(())?;
    for event in events.into_iter().filter(|_| !is_control) {
        let (mut record, members) = (shared.clone(), text[event.start + 1..event.end].trim_ascii_start());
        record.pop_if(|last| *last == b',' && members == b"}");
        record.extend_from_slice(members);
        emit(event, &record);
    }
    Some(())
}

/// An array of records, or the answer to a scan.
fn dynamodb_records(text: &[u8], start: usize, emit: Emit) -> Option<()> {
    let array = parts(text, start).find(|part| *part.key == *b"Items").map_or(start, |part| part.value.start);
    let plain = |record: Part| {
        let mut out = Vec::new();
        dynamodb_record(text, record.value.start, &mut out).map(|_| (record.value, out))
    };
    let records: Vec<_> =
        parts(text, Some(array).filter(|array| text[*array] == b'[')?).map(plain).collect::<Option<_>>()?;
    records.into_iter().for_each(|(record, plain)| emit(record, &plain));
    Some(())
}

/// A full export's `Item` is the record. In a change, the images are made plain where they stand.
fn dynamodb_record(text: &[u8], start: usize, out: &mut Vec<u8>) -> Option<usize> {
    let exported = only_member(text, start, |key, value| (key == b"Item").then(|| item(text, value, 0, out))?);
    exported
        .or_else(|| {
            out.clear();
            item(text, start, 0, out)
        })
        .or_else(|| {
            out.clear();
            parts(text, start).find(|part| matches!(&*part.key, b"dynamodb" | b"Keys"))?;
            let image = |key: &[u8], start: usize, out: &mut Vec<u8>| match DYNAMODB_IMAGES.contains(&key) {
                true if text[start] != b'n' => item(text, start, 0, out),
                _ => copy(text, start, out),
            };
            rewrite(text, (start, b"{}"), out, |key, start, out| match key {
                b"dynamodb" => rewrite(text, (start, b"{}"), out, image),
                _ => image(key, start, out),
            })
        })
}

fn only_member(text: &[u8], start: usize, write: impl FnOnce(&[u8], usize) -> Option<usize>) -> Option<usize> {
    let (key, value) = (text[start] == b'{').then(|| key(text, skip_space(text, start + 1)).ok())??;
    let closer = skip_space(text, write(&key, value)?);
    (text[closer] == b'}').then_some(closer + 1)
}

fn item(text: &[u8], start: usize, depth: usize, out: &mut Vec<u8>) -> Option<usize> {
    rewrite(text, (start, b"{}"), out, |_, start, out| attribute(text, start, depth + 1, out))
}

fn attribute(text: &[u8], start: usize, depth: usize, out: &mut Vec<u8>) -> Option<usize> {
    only_member(text, start, |kind, value| match kind {
        _ if depth > MAX_ITEM_DEPTH => None,
        b"S" | b"B" | b"BOOL" | b"SS" | b"BS" => copy(text, value, out),
        b"NULL" => skip_value(text, value, 0).ok().inspect(|_| out.extend_from_slice(b"null")),
        b"N" => unquote_number(text, value, out),
        b"NS" => rewrite(text, (value, b"[]"), out, |_, start, out| unquote_number(text, start, out)),
        b"L" => rewrite(text, (value, b"[]"), out, |_, start, out| attribute(text, start, depth + 1, out)),
        b"M" => item(text, value, depth, out),
        _ => None,
    })
}

/// Digits that JSON would not take as a number stay a string.
fn unquote_number(text: &[u8], start: usize, out: &mut Vec<u8>) -> Option<usize> {
    match number::parse(text, start + 1) {
        Ok((_, end)) if text[start] == b'"' && text[end] == b'"' => {
            out.extend_from_slice(&text[start + 1..end]);
            Some(end + 1)
        }
        _ => copy(text, start, out),
    }
}

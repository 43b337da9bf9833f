//! The envelopes of AWS services. Each function takes one valid value, and writes its records.
use std::ops::Range;

use lakereflex_core::config::Unwrap;

use super::parts::{Part, parts};
use crate::json::number;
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
        Unwrap::Dynamodb => return dynamodb_records(text, value, emit).ok_or("a DynamoDB item or stream record"),
    }
    emit(value, &out);
    Ok(())
}

/// Copies the object or array at `start`, with each value as `write` gives it.
fn rewrite(
    text: &[u8],
    (start, brackets): (usize, &[u8; 2]),
    out: &mut Vec<u8>,
    mut write: impl FnMut(&Part, &mut Vec<u8>) -> Option<()>,
) -> Option<()> {
    out.push(Some(text[start]).filter(|opener| *opener == brackets[0])?);
    for part in parts(text, start) {
        out.extend_from_slice(&text[part.start..part.value.start]);
        write(&part, out)?;
        out.push(b',');
    }
    out.pop_if(|last| *last == b',');
    out.push(brackets[1]);
    Some(())
}

fn copy(text: &[u8], part: &Part, out: &mut Vec<u8>) -> Option<()> {
    out.extend_from_slice(&text[part.value.clone()]);
    Some(())
}

fn cloudtrail_event(text: &[u8], start: usize, out: &mut Vec<u8>) -> Option<()> {
    rewrite(text, (start, b"{}"), out, |part, out| match &text[part.value.clone()] {
        value if CLOUDTRAIL_TEXT.contains(&&*part.key) && value != b"null" => {
            str::from_utf8(value).ok().map(|value| write_string(value, out))
        }
        _ => copy(text, part, out),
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

/// One record, an array of them, or the answer to a scan.
fn dynamodb_records(text: &[u8], value: Range<usize>, emit: Emit) -> Option<()> {
    let scanned = parts(text, value.start).find(|part| *part.key == *b"Items").map(|part| part.value.start);
    let records = match scanned.into_iter().chain([value.start]).find(|start| text[*start] == b'[') {
        Some(array) => parts(text, array).map(|element| element.value).collect(),
        None => vec![value],
    };
    let plain = |record: &Range<usize>| {
        let (mut wrapped, mut bare) = (Vec::new(), Vec::new());
        dynamodb_record(text, record.start, &mut wrapped)
            .map(|()| wrapped)
            .or_else(|| item(text, record.start, 0, &mut bare).map(|()| bare))
    };
    let texts = records.iter().map(plain).collect::<Option<Vec<_>>>()?;
    records.into_iter().zip(texts).for_each(|(record, plain)| emit(record, &plain));
    Some(())
}

/// A full export's `Item` is the record. Elsewhere the images are made plain where they stand.
fn dynamodb_record(text: &[u8], start: usize, out: &mut Vec<u8>) -> Option<()> {
    let members: Vec<_> = parts(text, start).collect();
    if let [only] = &members[..]
        && *only.key == *b"Item"
    {
        return item(text, only.value.start, 0, out);
    }
    members.iter().find(|part| matches!(&*part.key, b"dynamodb" | b"Keys"))?;
    let image = |part: &Part, out: &mut Vec<u8>| match DYNAMODB_IMAGES.contains(&&*part.key) {
        true if text[part.value.start] != b'n' => item(text, part.value.start, 0, out),
        _ => copy(text, part, out),
    };
    rewrite(text, (start, b"{}"), out, |part, out| match &*part.key {
        b"dynamodb" => rewrite(text, (part.value.start, b"{}"), out, image),
        _ => image(part, out),
    })
}

fn item(text: &[u8], start: usize, depth: usize, out: &mut Vec<u8>) -> Option<()> {
    rewrite(text, (start, b"{}"), out, |part, out| attribute(text, part.value.start, depth + 1, out))
}

fn attribute(text: &[u8], start: usize, depth: usize, out: &mut Vec<u8>) -> Option<()> {
    let mut members = parts(text, start);
    let typed = members.next().filter(|_| members.next().is_none() && depth <= MAX_ITEM_DEPTH)?;
    let list = (typed.value.start, b"[]");
    match &*typed.key {
        b"S" | b"B" | b"BOOL" | b"SS" | b"BS" => copy(text, &typed, out),
        b"NULL" => {
            out.extend_from_slice(b"null");
            Some(())
        }
        b"N" => unquote_number(text, &typed, out),
        b"NS" => rewrite(text, list, out, |part, out| unquote_number(text, part, out)),
        b"L" => rewrite(text, list, out, |part, out| attribute(text, part.value.start, depth + 1, out)),
        b"M" => item(text, typed.value.start, depth, out),
        _ => None,
    }
}

/// Digits that JSON would not take as a number stay a string.
fn unquote_number(text: &[u8], part: &Part, out: &mut Vec<u8>) -> Option<()> {
    let start = part.value.start;
    if text[start] == b'"' && number::parse(text, start + 1).is_ok_and(|(_, end)| end + 1 == part.value.end) {
        out.extend_from_slice(&text[start + 1..part.value.end - 1]);
        return Some(());
    }
    copy(text, part, out)
}

//! What chunks hand on in order, and the verdicts on the whole object that follow from it.
use lakereflex_core::{Error, Result};
use lakereflex_schema::Observed;

use crate::MAX_RECORD_BYTES;
use crate::json::{Framing, Parsed};

/// So much text with no object in it is enough to say that it is not JSON.
const ENOUGH_TO_JUDGE: u64 = 1 << 20;

pub enum Stop {
    Failed(Error),
    TooManyPaths,
}

/// What the chunks so far have settled.
#[derive(Default)]
pub struct Turn {
    pub index: usize,
    /// The start of a record that the last chunk did not finish, and its offset.
    pub carry: Vec<u8>,
    pub offset: u64,
    pub framing: Option<Framing>,
    pub observed: Observed,
    pub records: u64,
    pub rejected: u64,
    pub first_reject: Option<String>,
    /// Whether that is not even the start of an object.
    is_first_reject_junk: bool,
    pub stop: Option<Stop>,
}

impl Turn {
    pub fn settle(&mut self, parsed: &Parsed, text: &[u8], is_last: bool) -> Result<()> {
        let records = [parsed.longest_record.clone(), parsed.consumed..text.len()];
        if let Some(record) = records.into_iter().find(|record| record.len() > MAX_RECORD_BYTES) {
            let (at, limit) = (self.offset + record.start as u64, MAX_RECORD_BYTES >> 20);
            return Err(Error::bad_data(format!("the record at byte {at} is over the limit of {limit} MiB")));
        }
        if let Some(first) = parsed.rejects.first().filter(|_| self.rejected == 0) {
            let opens_object = |rest: &[u8]| rest.trim_ascii_start().first().is_none_or(|&byte| byte == b'"');
            self.is_first_reject_junk = !text[first.range.start..].strip_prefix(b"{").is_some_and(opens_object);
            self.first_reject = Some(format!("at byte {}: {}", self.offset + first.range.start as u64, first.reason()));
        }
        self.observed.merge(parsed.batch.root.observe());
        self.records += u64::from(parsed.batch.rows);
        self.rejected += parsed.rejects.len() as u64;
        self.offset += parsed.consumed as u64;
        self.carry = text[parsed.consumed..].to_vec();
        self.framing = Some(parsed.framing);
        self.index += 1;

        let has_members =
            self.observed.object.as_ref().is_some_and(|object| !object.fields.is_empty() || object.entries.is_some());
        // Bare values among junk are more likely a column of a CSV file than JSON.
        let is_bare =
            self.observed.object.is_none() && self.observed.list.is_none() && parsed.framing == Framing::Values;
        let is_mostly_junk =
            (is_bare || !has_members && self.rejected > self.records) && (is_last || self.offset >= ENOUGH_TO_JUDGE);
        if let Some(reason) = self.first_reject.as_ref().filter(|_| self.is_first_reject_junk && is_mostly_junk) {
            return Err(Error::bad_data(format!("it is not JSON {reason}")));
        }
        if parsed.has_overflowed || self.observed.is_overfull() {
            self.stop = Some(Stop::TooManyPaths);
        }
        Ok(())
    }
}

//! JSON that arrives inside strings.
use std::sync::Arc;

use lakereflex_core::Result;
use lakereflex_schema::Maps;

use super::PADDING;
use super::shredder::Shredder;
use super::skip::skip_value;
use crate::batch::{Leaf, Slot, Strings};
use crate::too_many_paths;

pub fn is_one_value(text: &str) -> bool {
    skip_value(&[text.as_bytes(), &[0; PADDING]].concat(), 0, 0) == Ok(text.len())
}

/// After a parse ran out of paths: reads more of the objects in `seen` as maps, or says that none can be.
pub fn widen_maps(maps: &mut Arc<Maps>, seen: &Slot, pinned: &[&str]) -> bool {
    let found = maps.with_found(&seen.observe(), &[], pinned);
    let is_wider = found != **maps;
    *maps = Arc::new(found);
    is_wider
}

/// The values of the strings that hold JSON, each at its string's position. They lie `depth` levels down.
pub fn parse_strings(strings: &Leaf<Strings>, depth: usize) -> Result<Slot> {
    // A zero ends every token, so no value runs on into the next string.
    let mut text = Vec::with_capacity(strings.values.plain().len() + PADDING);
    strings.values.iter().for_each(|string| text.extend(string.iter().chain(&[0])));
    text.resize(text.len() + PADDING, 0);
    let mut maps = Arc::new(Maps::default());
    loop {
        let (mut shredder, mut slot, mut start) = (Shredder::new(&text), Slot::following(Some(&maps)), 0);
        for (position, string) in strings.rows.iter().zip(strings.values.iter()) {
            // The words are more likely text than what Python writes for numbers.
            if !matches!(string.trim_ascii(), b"NaN" | b"Infinity" | b"-Infinity") {
                shredder.embedded(&mut slot, position as u32, start..start + string.len(), depth);
            }
            start += string.len() + 1;
        }
        if !shredder.has_overflowed {
            return Ok(slot);
        }
        if !widen_maps(&mut maps, &slot, &[]) {
            return Err(too_many_paths());
        }
    }
}

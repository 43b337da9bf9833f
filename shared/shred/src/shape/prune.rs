//! `select` and `drop`. What they leave out must not live on in the text of something around it.
use std::cell::Cell;

use lakereflex_schema::{Path, Step, names};

use super::walk;
use crate::batch::{Items, Leaf, List, Object, Slot, Strings};

fn is_container(text: &[u8]) -> bool {
    matches!(text.trim_ascii_start(), [b'{' | b'[', ..])
}

pub fn select(slot: &Slot, paths: &[&[Step]], discarded: &mut u64) -> Slot {
    let paths: Vec<_> =
        paths.iter().map(|steps| &steps[steps.iter().take_while(|step| step.is_in_array()).count()..]).collect();
    if paths.iter().any(|steps| steps.is_empty()) {
        return slot.clone();
    }
    *discarded +=
        slot.exact.iter().flat_map(|leaf| leaf.values.iter()).filter(|text| is_container(text)).count() as u64;
    let below = |is_taken: &dyn Fn(&Step) -> bool| {
        paths.iter().filter(|steps| is_taken(&steps[0])).map(|steps| &steps[1..]).collect::<Vec<_>>()
    };
    let items = |items: &Items, paths: &[&[Step]], discarded: &mut u64| Items {
        ends: items.ends.clone(),
        keys: items.keys.clone(),
        values: select(&items.values, paths, discarded),
    };
    let mut selected = Slot::default();
    if let Some(list) = &slot.list {
        selected.list = Some(Box::new(List { rows: list.rows.clone(), items: items(&list.items, &paths, discarded) }));
    }
    if let Some(from) = &slot.object {
        let object = selected.object.insert(Box::new(Object::at(from.rows.clone())));
        for field in &from.fields {
            let inner = below(&|step| step.matches(field.key.as_bytes()));
            if !inner.is_empty() {
                *object.field(&field.key) = select(&field.slot, &inner, discarded);
            }
        }
        let inner = below(&|step| step.key().is_none());
        let entries = from.entries.as_ref().filter(|_| !inner.is_empty());
        object.entries = entries.map(|entries| Box::new(items(entries, &inner, discarded)));
    }
    selected
}

/// Takes out the texts that `is_doomed`, and counts them.
fn discard(leaf: &mut Option<Box<Leaf<Strings>>>, is_doomed: impl Fn(&[u8]) -> bool) -> u64 {
    let Some(old) = leaf.take_if(|leaf| leaf.values.iter().any(&is_doomed)) else { return 0 };
    let kept = || old.rows.iter().zip(old.values.iter()).filter(|(_, text)| !is_doomed(text));
    *leaf = Leaf::boxed(kept().map(|(position, _)| position as u32).collect(), kept().map(|(_, text)| text).collect());
    (old.rows.len() - kept().count()) as u64
}

pub fn drop(root: &mut Slot, path: &Path, discarded: &mut u64) {
    let Some(last) = path.keys().last() else { return };
    let wanted = last.key().unwrap_or_default().to_lowercase();
    // Also by its column's name, which is what people see.
    let is_doomed = |key: &[u8]| {
        let is_plain = key.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
        last.matches(key)
            || !is_plain && matches!(last, Step::Name(_)) && names::safe(&String::from_utf8_lossy(key)) == wanted
    };
    let count = Cell::new(0);
    let mut scrub = |slot: &mut Slot| {
        let may_hold_it =
            |text: &[u8]| is_container(text) && String::from_utf8_lossy(text).to_lowercase().contains(&wanted);
        let may_spell_it = |text: &[u8]| is_container(text) || text.strip_prefix(b"\"").is_some_and(may_hold_it);
        slot.text = None;
        count.update(|count| count + discard(&mut slot.exact, may_spell_it) + discard(&mut slot.strings, may_hold_it));
    };
    walk::owners(root, &path.0, &mut scrub, &mut |object| {
        if last.key().is_none() {
            object.entries = None;
        }
        object.lift(is_doomed);
        object.remove(|key| is_doomed(key.as_bytes()));
    });
    *discarded += count.get();
}

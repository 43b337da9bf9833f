//! `select` and `drop`. What they leave out must not live on in the text of something around it.
use std::cell::Cell;

use lakereflex_schema::{Path, Step, names};

use super::walk;
use crate::batch::{Items, Leaf, List, Object, Slot, Strings};

pub fn is_container(text: &[u8]) -> bool {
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
    // Null, and not gone, so that a key is the same as a field and as an entry of a map.
    let containers = || slot.list.iter().map(|list| &list.rows).chain(slot.object.iter().map(|object| &object.rows));
    if !slot.nulls.is_empty() || slot.variants().count() > containers().count() {
        let is_other = |position: &u32| containers().all(|rows| rows.index_of(*position).is_none());
        selected.nulls = slot.positions_with_nulls().into_iter().filter(is_other).collect();
    }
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
pub fn discard(leaf: &mut Option<Box<Leaf<Strings>>>, is_doomed: impl Fn(&[u8]) -> bool) -> u64 {
    let Some(old) = leaf.take_if(|leaf| leaf.values.iter().any(&is_doomed)) else { return 0 };
    let kept = || old.rows.iter().zip(old.values.iter()).filter(|(_, text)| !is_doomed(text));
    *leaf = Leaf::boxed(kept().map(|(position, _)| position as u32).collect(), kept().map(|(_, text)| text).collect());
    (old.rows.len() - kept().count()) as u64
}

/// Whether a string could be JSON, whole or not and however often escaped, that has the `folded` key.
fn may_hold(text: &[u8], folded: &str) -> bool {
    if !text.contains(&b'{') {
        return false;
    }
    let text = String::from_utf8_lossy(text);
    let mut parts = text.split("\\u");
    let mut unescaped = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let escape =
            part.split_at_checked(4).and_then(|(digits, rest)| Some((u32::from_str_radix(digits, 16).ok()?, rest)));
        unescaped.extend(escape.map_or(Some('u'), |(code, _)| char::from_u32(code)));
        unescaped.push_str(escape.map_or(part, |(_, rest)| rest));
    }
    names::folded(&unescaped).contains(folded)
}

pub fn drop(root: &mut Slot, path: &Path, discarded: &mut u64) {
    let Some(last) = path.keys().last() else { return };
    let (folded, count) = (names::folded(last.key().unwrap_or_default()), Cell::new(0));
    let mut scrub = |slot: &mut Slot| {
        slot.text = None;
        let exact = discard(&mut slot.exact, |text| is_container(text) || may_hold(text, &folded));
        count.update(|count| count + exact + discard(&mut slot.strings, |text| may_hold(text, &folded)));
    };
    walk::owners(root, &path.0, &mut scrub, &mut |object| {
        if last.key().is_none() {
            object.entries = None;
        }
        object.lift(|key| last.matches(key));
        object.remove(|key| last.matches(key.as_bytes()));
    });
    *discarded += count.get();
}

/// What else people mean when they drop a field: the keys whose columns have its names, one key with dots in it,
/// and in a `flat` table the fields whose column it names.
pub fn spellings(path: &Path, is_flat: bool) -> Vec<Path> {
    /// Each word doubles the spellings.
    const MAX_WORDS: usize = 8;
    let by_column = |step: &Step| if let Step::Name(name) = step { Step::Column(name.clone()) } else { step.clone() };
    let mut all = vec![Path(path.0.iter().map(by_column).collect())];
    let names = path.0.iter().map(|step| if let Step::Name(name) = step { Some(name.as_str()) } else { None });
    let (words, joint): (Vec<_>, _) = match names.collect::<Option<Vec<_>>>().as_deref() {
        Some([column]) if is_flat => (column.splitn(MAX_WORDS, '_').collect(), "_"),
        Some(names) if names.len() <= MAX_WORDS => (names.to_vec(), "."),
        _ => return all,
    };
    for cuts in 0..1 << (words.len() - 1) {
        let mut ends = (0..).map(|place| cuts >> place & 1 == 1);
        let keys = words.chunk_by(|_, _| ends.next() == Some(false)).map(|words| Step::Column(words.join(joint)));
        all.extend(Some(Path(keys.collect())).filter(|spelling| *spelling != all[0]));
    }
    all
}

//! Turns nested records into flat tables. Values stay in the memory that they are in; only keys are made.
//!
//! A flat key is the path within its table: `a.b`, with quotes around a key that could be mistaken. No key of a
//! record can then be one of ours: `a[count]`, `a[keys]`, `[value]`, `_row_id`, `_parent_id`, `_index` or `_key`.
use std::collections::BTreeSet;
use std::fmt::NumBuffer;

use crate::batch::{Batch, Items, Leaf, Object, Rows, Slot, Strings, Values};

pub const ROW_ID: &str = "_row_id";
pub const PARENT_ID: &str = "_parent_id";
const INDEX: &str = "_index";
const KEY: &str = "_key";
/// With its offset, this much of a source's id tells a row from all others.
const SOURCE_DIGITS: usize = 20;

/// The root table under the empty path, then the child tables under paths such as `items[]tags[]`.
/// `offsets` has each record's in its source. With `only_children`, other arrays and maps stay as they are.
pub fn relationalize(
    batch: Batch,
    (source_id, offsets): (&str, &[u64]),
    only_children: Option<&BTreeSet<String>>,
) -> Vec<(String, Batch)> {
    let mut tables = Tables { only_children, done: Vec::new() };
    let prefix = format!("{source_id:.SOURCE_DIGITS$}-");
    let write_id = |row: usize, out: &mut Vec<u8>| {
        out.extend_from_slice(prefix.as_bytes());
        out.extend_from_slice(offsets[row].format_into(&mut NumBuffer::new()).as_bytes());
    };
    tables.add(String::new(), batch, &[], &write_id);
    tables.done
}

struct Tables<'a> {
    only_children: Option<&'a BTreeSet<String>>,
    done: Vec<(String, Batch)>,
}

/// The arrays or maps at one path.
struct Nested {
    path: String,
    owners: Rows,
    items: Items,
}

/// One table in the making.
struct Flat<'a> {
    path: &'a str,
    only_children: Option<&'a BTreeSet<String>>,
    columns: Vec<(String, Slot)>,
    nested: Vec<Nested>,
}

impl Tables<'_> {
    /// Leaves room for `keys` before the table's own columns.
    fn add(&mut self, path: String, batch: Batch, keys: &[&str], write_id: &dyn Fn(usize, &mut Vec<u8>)) {
        let mut flat = Flat { path: &path, only_children: self.only_children, columns: Vec::new(), nested: Vec::new() };
        flat.add("", batch.root);
        let Flat { columns, nested, .. } = flat;
        // Most rows are the elements of innermost arrays, and nothing refers to those.
        let mut has_id = vec![path.is_empty(); batch.rows as usize];
        nested.iter().flat_map(|nested| nested.owners.iter()).for_each(|row| has_id[row] = true);
        let with_id: Rows = (0..batch.rows).filter(|row| has_id[*row as usize]).collect();
        let mut ids = Strings::default();
        with_id.iter().for_each(|row| ids.push_written(|out| write_id(row, out)));
        let place = self.done.len();
        for nested in nested.into_iter().filter(|nested| nested.items.len() > 0) {
            let id_of = |owner| with_id.index_of(nested.owners.get(owner)).unwrap_or_default();
            let ids_of_owners: Vec<_> = (0..nested.owners.len()).map(id_of).collect();
            self.add_child(nested, &ids, &ids_of_owners);
        }
        let mut object = Object::at(Rows::all(batch.rows as usize));
        *object.field(ROW_ID) = Slot::of_strings(with_id, ids);
        keys.iter().for_each(|key| _ = object.field(key));
        columns.into_iter().for_each(|(key, slot)| *object.field(&key) = slot);
        self.done.insert(place, (path, Batch { rows: batch.rows, root: Slot::of_object(object) }));
    }

    fn add_child(&mut self, Nested { path, items, .. }: Nested, ids: &Strings, ids_of_owners: &[usize]) {
        let (rows, is_map) = (items.len(), items.keys.len() > 0);
        let (mut parents, mut indexes) = (Strings::default(), Vec::with_capacity(rows as usize));
        parents.reserve(rows as usize, ids.get(ids.len() - 1).len());
        for (owner, id) in ids_of_owners.iter().enumerate() {
            for index in 0..items.range(owner).len() {
                parents.push_from(ids, *id);
                indexes.push(index as i64);
            }
        }
        let (Items { keys, values, .. }, place) = (items, self.done.len());
        // A key's length comes first, so that no two keys in a row read as two others.
        let write_id = |row: usize, out: &mut Vec<u8>| {
            let (key, number) =
                if is_map { (keys.get(row), keys.get(row).len() as i64) } else { (&[][..], indexes[row]) };
            out.extend_from_slice(parents.get(row));
            out.push(b'.');
            out.extend_from_slice(number.format_into(&mut NumBuffer::new()).as_bytes());
            out.extend(is_map.then_some(b':').iter().chain(key));
        };
        self.add(path, Batch { rows, root: values }, &[PARENT_ID, if is_map { KEY } else { INDEX }], &write_id);
        let (object, all) = (self.done[place].1.members_of_all(), Rows::all(rows as usize));
        *object.field(PARENT_ID) = Slot::of_strings(all.clone(), parents);
        match is_map {
            true => *object.field(KEY) = Slot::of_strings(all, keys),
            false => *object.field(INDEX) = Slot::of_integers(all, indexes),
        }
    }
}

fn join(above: &str, key: &str) -> String {
    let is_plain =
        !key.is_empty() && !key.contains(['.', '"', '[', '{']) && ![ROW_ID, PARENT_ID, INDEX, KEY].contains(&key);
    let dot = if above.is_empty() { "" } else { "." };
    if is_plain { format!("{above}{dot}{key}") } else { format!("{above}{dot}\"{}\"", key.replace('"', "\"\"")) }
}

impl Flat<'_> {
    /// The slot has a position for each of the table's rows.
    fn add(&mut self, key: &str, mut slot: Slot) {
        let (place, own_key) = (self.columns.len(), if key.is_empty() { "[value]" } else { key });
        let [list_path, map_path] = ["[]", "{}"].map(|brackets| format!("{}{key}{brackets}", self.path));
        let may_make = |path: &String| self.only_children.is_none_or(|only| only.contains(path));
        let (takes_list, takes_map) = (may_make(&list_path), may_make(&map_path));
        if let Some(list) = slot.list.take_if(|_| takes_list) {
            self.nest(format!("{key}[count]"), Nested { path: list_path, owners: list.rows, items: list.items });
        }
        if let Some(list) = &slot.list {
            // Empty arrays make no table, so they may have had a count all along.
            let empty: Rows = (0..list.rows.len())
                .filter(|owner| list.items.range(*owner).is_empty())
                .map(|owner| list.rows.get(owner))
                .collect();
            slot = slot.only(|position| empty.index_of(position).is_none());
            self.columns.push((format!("{key}[count]"), Slot::of_integers(empty.clone(), vec![0; empty.len()])));
        }
        if let Some(mut object) = slot.object.take() {
            if object.entries.is_none() && !(self.path.is_empty() && key.is_empty()) {
                keep_empties(&object, &mut slot);
            }
            for (inner, mut field) in object.take_fields() {
                field.hoist(&object.rows);
                self.add(&join(key, &inner), field);
            }
            match object.entries.take_if(|_| takes_map) {
                Some(items) => {
                    self.nest(format!("{key}[keys]"), Nested { path: map_path, owners: object.rows, items: *items })
                }
                None => slot.object = object.entries.is_some().then_some(object),
            }
        }
        if !slot.is_empty() {
            self.columns.insert(place, (own_key.to_owned(), slot));
        }
    }

    /// The count tells an empty array from none.
    fn nest(&mut self, count_key: String, nested: Nested) {
        let counts = (0..nested.owners.len()).map(|owner| nested.items.range(owner).len() as i64).collect();
        self.columns.push((count_key, Slot::of_integers(nested.owners.clone(), counts)));
        self.nested.push(nested);
    }
}

/// An object with no values would leave no trace in the flat columns, so it is kept as its text.
fn keep_empties(object: &Object, slot: &mut Slot) {
    let all = || object.fields.iter().flat_map(|field| field.slot.variants());
    if all().any(|rows| rows.len() == object.rows.len()) {
        return;
    }
    let mut is_empty = vec![true; object.rows.len()];
    all().flat_map(Rows::iter).for_each(|index| is_empty[index] = false);
    let mut exact = Slot { exact: slot.exact.take(), ..Slot::default() };
    let empties =
        object.rows.iter().zip(is_empty).filter_map(|(position, is_empty)| is_empty.then_some(position as u32));
    let empties: Rows = empties.filter(|position| !exact.has_value_at(*position)).collect();
    let texts = empties.iter().map(|_| "{}").collect();
    exact.merge(Slot { exact: Leaf::boxed(empties, texts), ..Slot::default() });
    slot.exact = exact.exact;
}

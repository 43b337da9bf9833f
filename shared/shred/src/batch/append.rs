//! Joins batches that were staged apart.
use super::{Batch, Items, Leaf, Slot, Values};

impl Batch {
    /// Adds records that are not sealed.
    pub fn append(&mut self, other: &Self) {
        append_slot(&mut self.root, &other.root, self.rows);
        self.rows += other.rows;
    }
}

fn append_leaf<V: Values>(to: &mut Leaf<V>, from: &Leaf<V>, start: u32) {
    to.rows.append(&from.rows, start);
    to.values.extend_from(&from.values);
}

fn append_boxed<V: Values>(to: &mut Option<Box<Leaf<V>>>, from: &Option<Box<Leaf<V>>>, start: u32) {
    from.iter().for_each(|from| append_leaf(to.get_or_insert_default(), from, start));
}

fn append_items(to: &mut Items, from: &Items) {
    let start = to.len();
    to.ends.extend(from.ends.iter().map(|end| start + end));
    to.keys.extend_from(&from.keys);
    append_slot(&mut to.values, &from.values, start);
}

/// The positions of `from` count from `start`.
fn append_slot(to: &mut Slot, from: &Slot, start: u32) {
    append_boxed(&mut to.strings, &from.strings, start);
    append_boxed(&mut to.integers, &from.integers, start);
    append_boxed(&mut to.doubles, &from.doubles, start);
    append_boxed(&mut to.booleans, &from.booleans, start);
    append_boxed(&mut to.exact, &from.exact, start);
    from.typed.iter().for_each(|(kind, leaf)| append_leaf(to.typed_leaf(*kind), leaf, start));
    if let Some(from) = &from.list {
        let list = to.list.get_or_insert_default();
        list.rows.append(&from.rows, start);
        append_items(&mut list.items, &from.items);
    }
    if let Some(from) = &from.object {
        let object = to.object.get_or_insert_default();
        let before = object.rows.len();
        object.rows.append(&from.rows, start);
        from.fields.iter().for_each(|field| append_slot(object.field(&field.key), &field.slot, before as u32));
        from.entries.iter().for_each(|entries| append_items(object.entries_of(before), entries));
        if object.entries.is_some() {
            object.entries_of(object.rows.len());
        }
    }
}

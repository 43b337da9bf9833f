//! Finds the values that a table has no column for.
use lakereflex_schema::Kind;

use super::layout::{FileLayout, Node};
use super::rescue::Trail;
use crate::batch::{Batch, Rows, Slot};

/// Takes the path, the type and the records of such values.
type Found<'a> = &'a mut dyn FnMut(&str, Kind, &mut dyn Iterator<Item = usize>);

impl FileLayout {
    /// The `moved` keys live in folder names.
    pub(crate) fn find_strays(&self, batch: &Batch, moved: &[&str], found: Found) {
        search(&batch.root, &self.record, (&Trail::Record, "$"), moved, found);
    }
}

fn search(slot: &Slot, node: &Node, (trail, path): (&Trail, &str), moved: &[&str], found: Found) {
    let mut check = |kind, rows: Option<&Rows>, has_column: bool| {
        if let Some(rows) = rows.filter(|_| !has_column) {
            found(path, kind, &mut rows.iter().map(|position| trail.row(position)));
        }
    };
    check(Kind::String, slot.strings.as_ref().map(|leaf| &leaf.rows), node.strings.is_some());
    check(Kind::Boolean, slot.booleans.as_ref().map(|leaf| &leaf.rows), node.booleans.is_some());
    check(Kind::Double, slot.doubles.as_ref().map(|leaf| &leaf.rows), node.doubles.is_some());
    check(Kind::Bigint, slot.integers.as_ref().map(|leaf| &leaf.rows), node.integers.or(node.doubles).is_some());
    for (kind, leaf) in &slot.typed {
        check(*kind, Some(&leaf.rows), node.typed.iter().any(|(own, _)| own == kind));
    }
    let none = Node::default();
    if let Some(list) = &slot.list {
        let trail = Trail::Item { above: trail, owners: &list.rows, items: &list.items };
        let node = node.element.as_deref().unwrap_or(&none);
        search(&list.items.values, node, (&trail, &format!("{path}[*]")), &[], found);
    }
    let Some(object) = &slot.object else { return };
    for field in object.fields.iter().filter(|field| !moved.contains(&&*field.key)) {
        let trail = Trail::Field { above: trail, objects: &object.rows, key: &field.key };
        let node = node.fields.get(&*field.key).unwrap_or(&none);
        search(&field.slot, node, (&trail, &format!("{path}.{}", field.key)), &[], found);
    }
    if let Some(items) = &object.entries {
        let trail = Trail::Item { above: trail, owners: &object.rows, items };
        search(&items.values, node.entry.as_deref().unwrap_or(&none), (&trail, &format!("{path}.*")), &[], found);
    }
}

//! Moves an object's members: to other keys, and between its fields and the entries of its map.
use indexmap::IndexMap;
use lakereflex_schema::{MAX_OBSERVED_KEYS, Maps};

use super::gather::Pile;
use super::{Batch, Items, Object, Pick, Rows, Slot, Strings, Values};

impl Object {
    /// Makes fields of the entries whose keys are `wanted`, up to the number that makes an object overfull.
    pub fn lift(&mut self, wanted: impl Fn(&[u8]) -> bool) {
        let Some(entries) = self.entries.take_if(|entries| entries.keys.iter().any(&wanted)) else { return };
        let (mut lifted, mut left, mut staying) = (IndexMap::<_, Vec<_>>::new(), Items::default(), Vec::new());
        for owner in 0..entries.ends.len() {
            for index in entries.range(owner) {
                let key = entries.keys.get(index);
                if wanted(key) && (lifted.len() < MAX_OBSERVED_KEYS || lifted.contains_key(key)) {
                    lifted.entry(key).or_default().push(Pick { from: index as u32, to: owner as u32 });
                } else {
                    staying.push(Pick { from: index as u32, to: staying.len() as u32 });
                    left.keys.push_from(&entries.keys, index);
                }
            }
            left.ends.push(staying.len() as u32);
        }
        for (key, picks) in lifted {
            self.field(&String::from_utf8_lossy(key)).merge(entries.values.gather(&picks));
        }
        left.values = entries.values.gather(&staying);
        self.entries = Some(Box::new(left));
    }

    /// Makes entries of the fields whose keys are `wanted`.
    pub fn sink(&mut self, wanted: impl Fn(&str) -> bool) {
        let (sunk, owners) = (self.remove(wanted), self.rows.len());
        let entries = self.entries_of(owners);
        if sunk.is_empty() {
            return;
        }
        let (mut pile, mut keys) = (Pile::default(), std::mem::take(&mut entries.keys));
        let own = |owner| entries.range(owner).map(move |index| (index as u32, (owner as u32, index)));
        pile.add(&entries.values, (0..owners).flat_map(own));
        for (key, slot) in sunk {
            pile.add(&slot, slot.positions_with_nulls().into_iter().map(|owner| (owner, (owner, keys.len()))));
            keys.push(key.as_bytes());
        }
        let (values, tags) = pile.into_order(|rank, _| rank);
        let ends = (0..owners as u32).map(|owner| tags.partition_point(|(own, _)| *own <= owner) as u32).collect();
        *entries = Items { ends, keys: tags.iter().map(|(_, key)| keys.get(*key)).collect::<Strings>(), values };
    }

    /// Takes out the fields whose keys are `wanted`.
    pub fn remove(&mut self, wanted: impl Fn(&str) -> bool) -> Vec<(Box<str>, Slot)> {
        if !self.fields.iter().any(|field| wanted(&field.key)) {
            return Vec::new();
        }
        let (removed, kept): (Vec<_>, Vec<_>) = self.take_fields().partition(|(key, _)| wanted(key));
        kept.into_iter().for_each(|(key, slot)| *self.field(&key) = slot);
        removed
    }

    /// Puts the values under `key` in the objects that have none there, and gives the others back.
    pub fn put(&mut self, key: &str, mut slot: Slot) -> Slot {
        self.lift(|other| other == key.as_bytes());
        let present = self.field(key);
        if !present.has_values() {
            *present = slot;
            return Slot::default();
        }
        (present.nulls, slot.nulls) = (Rows::default(), Rows::default());
        let clashing = slot.only(|position| present.has_value_at(position));
        present.merge(slot.only(|position| !clashing.has_value_at(position)));
        clashing
    }

    /// Adds `_` to the key for as long as it is taken.
    pub fn put_somewhere(&mut self, key: &str, mut slot: Slot) {
        let mut key = key.to_owned();
        while slot.has_values() {
            slot = self.put(&key, slot);
            key.push('_');
        }
    }

    /// In an object that has the new key already, a member keeps its old one.
    pub fn rename<'a>(&mut self, new_key: impl Fn(&[u8]) -> Option<&'a str>) {
        let new_key = |key: &[u8]| new_key(key).filter(|new| new.as_bytes() != key);
        self.lift(|key| new_key(key).is_some());
        let mut moving = Vec::new();
        for (key, slot) in self.take_fields() {
            match new_key(key.as_bytes()) {
                Some(new) => {
                    // Holds its place among the columns.
                    self.field(new);
                    moving.push((new, key, slot));
                }
                None => *self.field(&key) = slot,
            }
        }
        let clashing: Vec<_> = moving.into_iter().map(|(new, old, slot)| (old, self.put(new, slot))).collect();
        clashing.into_iter().for_each(|(old, slot)| self.put_somewhere(&old, slot));
    }
}

impl Slot {
    /// Makes the objects that `maps` names into maps, and no others.
    pub fn regroup(&mut self, maps: Option<&Maps>) {
        if let Some(list) = &mut self.list {
            list.items.values.regroup(maps.and_then(|maps| maps.element.as_deref()));
        }
        let Some(object) = &mut self.object else { return };
        match maps.and_then(|maps| maps.only_fields.as_ref()) {
            _ if object.is_map => object.sink(|_| true),
            Some(only) => {
                if !only.is_empty() {
                    object.lift(|key| only.contains(&*String::from_utf8_lossy(key)));
                }
                object.sink(|key| !only.contains(key));
            }
            None => {
                object.lift(|_| true);
                object.entries.take_if(|entries| entries.len() == 0);
            }
        }
        for field in &mut object.fields {
            field.slot.regroup(maps.and_then(|maps| maps.fields.get(&*field.key)).map(|maps| &**maps));
        }
        if let Some(entries) = &mut object.entries {
            entries.values.regroup(maps.and_then(|maps| maps.entry.as_deref()));
        }
    }
}

impl Batch {
    /// Gives every record the members of an object, also one that is none.
    pub fn members_of_all(&mut self) -> &mut Object {
        let object = self.root.object.get_or_insert_default();
        let own = std::mem::replace(&mut object.rows, Rows::all(self.rows as usize));
        object.fields.iter_mut().for_each(|field| field.slot.hoist(&own));
        if let Some(entries) = &mut object.entries {
            let mut end = 0;
            let end_of = |row| {
                end = own.index_of(row).map_or(end, |index| entries.ends[index]);
                end
            };
            entries.ends = (0..self.rows).map(end_of).collect();
        }
        object
    }
}

//! Copies values from any positions, in any order and any number of times.
use super::{Items, Leaf, Object, Rows, Slot, Values};

#[derive(Clone, Copy)]
pub struct Pick {
    pub from: u32,
    /// These must rise.
    pub to: u32,
}

impl Pick {
    pub fn in_place(position: u32) -> Self {
        Self { from: position, to: position }
    }
}

fn gather_leaf<V: Values>(from: &Leaf<V>, picks: &[Pick], to: &mut Leaf<V>) {
    for (pick, index) in from.rows.find_all(picks) {
        to.rows.push(pick.to);
        to.values.push_from(&from.values, index);
    }
}

fn gather_boxed<V: Values>(from: &Option<Box<Leaf<V>>>, picks: &[Pick], to: &mut Option<Box<Leaf<V>>>) {
    if let Some(from) = from {
        let sized =
            || Leaf { values: V::sized_like(&from.values, picks.len().min(from.rows.len())), ..Leaf::default() };
        gather_leaf(from, picks, to.get_or_insert_with(|| Box::new(sized())));
        to.take_if(|leaf| leaf.rows.is_empty());
    }
}

/// Gives the picks of the containers themselves.
fn gather_rows(from: &Rows, picks: &[Pick], to: &mut Rows) -> Vec<Pick> {
    let mut inner = Vec::new();
    for (pick, index) in from.find_all(picks) {
        inner.push(Pick { from: index as u32, to: to.len() as u32 });
        to.push(pick.to);
    }
    inner
}

fn gather_items(from: &Items, owners: &[Pick], to: &mut Items) {
    let mut picks = Vec::new();
    for owner in owners {
        let (range, start) = (from.range(owner.from as usize), to.len());
        picks.extend(range.clone().zip(start..).map(|(from, to)| Pick { from: from as u32, to }));
        to.ends.push(start + range.len() as u32);
        if from.keys.len() > 0 {
            range.for_each(|index| to.keys.push_from(&from.keys, index));
        }
    }
    from.values.gather_into(&picks, &mut to.values);
}

fn gather_object(from: &Object, picks: &[Pick], to: &mut Object) {
    let before = to.rows.len();
    let owners = gather_rows(&from.rows, picks, &mut to.rows);
    for field in &from.fields {
        if let Some(index) = to.find(field.key.as_bytes()) {
            field.slot.gather_into(&owners, &mut to.fields[index].slot);
        } else if let Some(slot) = Some(field.slot.gather(&owners)).filter(|slot| !slot.is_empty()) {
            *to.field(&field.key) = slot;
        }
    }
    if let Some(entries) = &from.entries {
        gather_items(entries, &owners, to.entries_of(before));
    }
    if to.entries.is_some() {
        to.entries_of(to.rows.len());
    }
    to.is_map |= from.is_map;
}

fn sorted<'a>(all: impl Iterator<Item = &'a Rows>) -> Vec<u32> {
    let mut positions: Vec<_> = all.flat_map(Rows::iter).map(|position| position as u32).collect();
    positions.sort();
    positions.dedup();
    positions
}

impl Slot {
    /// The picks must go past what `to` has.
    pub fn gather_into(&self, picks: &[Pick], to: &mut Self) {
        gather_boxed(&self.strings, picks, &mut to.strings);
        gather_boxed(&self.integers, picks, &mut to.integers);
        gather_boxed(&self.doubles, picks, &mut to.doubles);
        gather_boxed(&self.booleans, picks, &mut to.booleans);
        gather_boxed(&self.exact, picks, &mut to.exact);
        gather_boxed(&self.text, picks, &mut to.text);
        self.typed.iter().for_each(|(kind, leaf)| gather_leaf(leaf, picks, to.typed_leaf(*kind)));
        to.typed.retain(|(_, leaf)| !leaf.rows.is_empty());
        if !self.nulls.is_empty() {
            gather_rows(&self.nulls, picks, &mut to.nulls);
        }
        if let Some(from) = &self.list {
            let list = to.list.get_or_insert_default();
            gather_items(&from.items, &gather_rows(&from.rows, picks, &mut list.rows), &mut list.items);
            to.list.take_if(|list| list.rows.is_empty());
        }
        if let Some(from) = &self.object {
            gather_object(from, picks, to.object.get_or_insert_default());
            to.object.take_if(|object| object.rows.is_empty());
        }
    }

    pub fn gather(&self, picks: &[Pick]) -> Self {
        let mut gathered = Self::default();
        if !picks.is_empty() {
            self.gather_into(picks, &mut gathered);
        }
        gathered
    }

    /// Those that have a value, in order.
    pub fn positions(&self) -> Vec<u32> {
        sorted(self.variants())
    }

    pub fn positions_with_nulls(&self) -> Vec<u32> {
        sorted(self.variants().chain([&self.nulls]))
    }

    /// The values and nulls whose positions are `wanted`, where they are.
    pub fn only(&self, wanted: impl Fn(u32) -> bool) -> Self {
        let positions = self.positions_with_nulls().into_iter().filter(|position| wanted(*position));
        self.gather(&positions.map(Pick::in_place).collect::<Vec<_>>())
    }

    pub fn has_value_at(&self, position: u32) -> bool {
        self.variants().any(|rows| rows.index_of(position).is_some())
    }

    /// Adds the values of `other`, at positions where this has nothing.
    pub fn merge(&mut self, other: Self) {
        if self.is_empty() {
            *self = other;
        } else if !other.is_empty() {
            let mut pile = Pile::default();
            for part in [&*self, &other] {
                pile.add(part, part.positions_with_nulls().into_iter().map(|position| (position, position)));
            }
            *self = pile.into_order(|_, position| position).0;
        }
    }

    /// Moves each value from the place of its object among all objects to the position of that object.
    pub fn hoist(&mut self, objects: &Rows) {
        if objects.is_dense() {
            return;
        }
        let texts = [&mut self.strings, &mut self.exact, &mut self.text].into_iter().flatten();
        let all = texts
            .map(|leaf| &mut leaf.rows)
            .chain(self.typed.iter_mut().map(|(_, leaf)| &mut leaf.rows))
            .chain(self.integers.iter_mut().map(|leaf| &mut leaf.rows))
            .chain(self.doubles.iter_mut().map(|leaf| &mut leaf.rows))
            .chain(self.booleans.iter_mut().map(|leaf| &mut leaf.rows))
            .chain(self.object.iter_mut().map(|object| &mut object.rows))
            .chain(self.list.iter_mut().map(|list| &mut list.rows))
            .chain([&mut self.nulls]);
        all.for_each(|rows| *rows = rows.iter().map(|index| objects.get(index)).collect());
    }
}

/// Values from several slots, each with a tag by which they are then put in order.
pub(super) struct Pile<T> {
    values: Slot,
    tags: Vec<(T, u32)>,
}

impl<T> Default for Pile<T> {
    fn default() -> Self {
        Self { values: Slot::default(), tags: Vec::new() }
    }
}

impl<T: Ord + Copy> Pile<T> {
    pub fn add(&mut self, slot: &Slot, tagged: impl Iterator<Item = (u32, T)>) {
        let pick = |(from, tag)| {
            self.tags.push((tag, self.tags.len() as u32));
            Pick { from, to: self.tags.len() as u32 - 1 }
        };
        slot.gather_into(&tagged.map(pick).collect::<Vec<_>>(), &mut self.values);
    }

    /// `position` gives each value's, from its rank and its tag.
    pub fn into_order(mut self, position: impl Fn(u32, T) -> u32) -> (Slot, Vec<T>) {
        self.tags.sort();
        let picks = self.tags.iter().zip(0..).map(|(&(tag, from), rank)| Pick { from, to: position(rank, tag) });
        (self.values.gather(&picks.collect::<Vec<_>>()), self.tags.into_iter().map(|(tag, _)| tag).collect())
    }
}

//! Records taken apart: a tree with one node for each path, and under it one column for each type seen there.
//!
//! A node lists the positions at which it has a value. The root's positions are the records, a field's are
//! the instances of its object, and an element's count the elements of all instances of its list. So an
//! absent field costs nothing, and a late one changes no other.
mod append;
mod cell;
mod gather;
mod members;
mod object;
mod retain;
mod rows;
mod scatter;
mod values;

use std::ops::Range;
use std::sync::Arc;

pub use cell::Cell;
pub use gather::Pick;
use lakereflex_schema::{Kind, Maps, Observed, ObservedList, ObservedObject};
pub use object::Object;
pub use rows::Rows;
use serde::{Deserialize, Serialize};
pub use values::{Strings, Values};

use crate::encode::Sealed;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Batch {
    pub rows: u32,
    pub root: Slot,
}

/// Everything at one path.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Slot {
    pub strings: Option<Box<Leaf<Strings>>>,
    pub integers: Option<Box<Leaf<Vec<i64>>>>,
    pub doubles: Option<Box<Leaf<Vec<f64>>>>,
    pub booleans: Option<Box<Leaf<Vec<bool>>>>,
    pub object: Option<Box<Object>>,
    pub list: Option<Box<List>>,
    /// The text of values that the typed columns hold only roughly, or not at all.
    pub exact: Option<Box<Leaf<Strings>>>,
    /// Values that a hint gave a type which JSON does not have, as `crate::typed` holds them. They are never sealed.
    pub typed: Vec<(Kind, Leaf<Vec<i128>>)>,
    /// The text of objects and arrays, where a target wants that in their place.
    #[serde(skip)]
    pub text: Option<Box<Leaf<Strings>>>,
    /// Only counted: a null is written as the absence of every type.
    #[serde(skip)]
    pub nulls: Rows,
    #[serde(skip)]
    pub maps: Option<Arc<Maps>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Leaf<V> {
    pub rows: Rows,
    pub values: V,
    /// Stands in for `rows` and `values` once they are encoded.
    pub sealed: Option<Box<Sealed>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct List {
    pub rows: Rows,
    pub items: Items,
}

/// The elements of a path's lists, or the entries of its maps.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Items {
    /// For each list or object, the position after its last item.
    #[serde(with = "values::as_bytes")]
    pub ends: Vec<u32>,
    /// Empty for lists.
    pub keys: Strings,
    pub values: Slot,
}

impl<V: Values> Leaf<V> {
    /// `None` if there are no values.
    pub fn boxed(rows: Rows, values: V) -> Option<Box<Self>> {
        (!rows.is_empty()).then(|| Box::new(Self { rows, values, sealed: None }))
    }

    /// Keeps the memory.
    pub fn clear(&mut self) {
        self.rows.cut_at(0);
        self.values.truncate(0);
    }
}

impl Items {
    #[inline]
    pub fn len(&self) -> u32 {
        self.ends.last().copied().unwrap_or(0)
    }

    #[inline]
    pub fn range(&self, owner: usize) -> Range<usize> {
        owner.checked_sub(1).map_or(0, |previous| self.ends[previous] as usize)..self.ends[owner] as usize
    }

    /// Takes back the items of all later lists or objects.
    pub fn keep_owners(&mut self, owners: usize) {
        self.ends.truncate(owners);
        self.keys.truncate(self.len() as usize);
        self.values.cut_at(self.len());
    }
}

fn cut_leaf<V: Values>(leaf: &mut Option<Box<Leaf<V>>>, end: u32) {
    leaf.take_if(|leaf| {
        leaf.rows.cut_at(end);
        leaf.values.truncate(leaf.rows.len());
        leaf.rows.is_empty()
    });
}

fn make_leaf_room<V: Values>(leaf: &mut Option<Box<Leaf<V>>>, factor: usize, spare: Option<Box<Leaf<V>>>) {
    let Some(leaf) = leaf else { return };
    let mut roomy = spare.unwrap_or_default();
    roomy.clear();
    roomy.sealed = None;
    for (index, position) in leaf.rows.iter().enumerate() {
        roomy.rows.push(position as u32);
        roomy.values.push_from(&leaf.values, index);
    }
    roomy.rows.reserve_times(factor);
    roomy.values.reserve_times(factor);
    *leaf = roomy;
}

fn count<V>(leaf: &Option<Box<Leaf<V>>>) -> u64 {
    leaf.as_ref().map_or(0, |leaf| leaf.rows.len() as u64)
}

impl Slot {
    pub fn following(maps: Option<&Arc<Maps>>) -> Self {
        Self { maps: maps.cloned(), ..Self::default() }
    }

    /// Takes back everything from position `end` on, and leaves no trace of paths and types seen only there.
    pub fn cut_at(&mut self, end: u32) {
        self.nulls.cut_at(end);
        cut_leaf(&mut self.strings, end);
        cut_leaf(&mut self.integers, end);
        cut_leaf(&mut self.doubles, end);
        cut_leaf(&mut self.booleans, end);
        cut_leaf(&mut self.exact, end);
        cut_leaf(&mut self.text, end);
        self.list.take_if(|list| {
            if list.rows.cut_at(end) {
                list.items.keep_owners(list.rows.len());
            }
            list.rows.is_empty()
        });
        self.object.take_if(|object| {
            object.cut_at(end);
            object.rows.is_empty()
        });
    }

    /// Makes room for `factor` times the values so far, in the memory of `spare` where that has the same
    /// paths. Fresh memory costs page faults, and growing by doubling would touch twice as much.
    pub fn make_room(&mut self, factor: usize, spare: Self) {
        make_leaf_room(&mut self.strings, factor, spare.strings);
        make_leaf_room(&mut self.integers, factor, spare.integers);
        make_leaf_room(&mut self.doubles, factor, spare.doubles);
        make_leaf_room(&mut self.booleans, factor, spare.booleans);
        if let Some(list) = &mut self.list {
            list.items.values.make_room(factor, spare.list.unwrap_or_default().items.values);
        }
        if let Some(object) = &mut self.object {
            let mut spare = spare.object.unwrap_or_default();
            for field in &mut object.fields {
                let twin = spare.find(field.key.as_bytes()).map(|index| std::mem::take(&mut spare.fields[index].slot));
                field.slot.make_room(factor, twin.unwrap_or_default());
            }
        }
    }

    /// The positions of each type that is present.
    pub fn variants(&self) -> impl Iterator<Item = &Rows> {
        let texts = [&self.strings, &self.exact, &self.text].into_iter().flatten().map(|leaf| &leaf.rows);
        texts
            .chain(self.typed.iter().map(|(_, leaf)| &leaf.rows))
            .chain(self.integers.iter().map(|leaf| &leaf.rows))
            .chain(self.doubles.iter().map(|leaf| &leaf.rows))
            .chain(self.booleans.iter().map(|leaf| &leaf.rows))
            .chain(self.object.iter().map(|object| &object.rows))
            .chain(self.list.iter().map(|list| &list.rows))
    }

    pub fn has_values(&self) -> bool {
        self.variants().next().is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.nulls.is_empty() && !self.has_values()
    }

    pub fn of_strings(rows: Rows, values: Strings) -> Self {
        Self { strings: Leaf::boxed(rows, values), ..Self::default() }
    }

    pub fn of_integers(rows: Rows, values: Vec<i64>) -> Self {
        Self { integers: Leaf::boxed(rows, values), ..Self::default() }
    }

    pub fn of_object(object: Object) -> Self {
        Self { object: (!object.rows.is_empty()).then(|| Box::new(object)), ..Self::default() }
    }

    pub fn typed_leaf(&mut self, kind: Kind) -> &mut Leaf<Vec<i128>> {
        let index = self.typed.iter().position(|(own, _)| *own == kind).unwrap_or_else(|| {
            self.typed.push((kind, Leaf::default()));
            self.typed.len() - 1
        });
        &mut self.typed[index].1
    }

    /// The partial schema of a batch that is not sealed yet.
    pub fn observe(&self) -> Observed {
        let object = |object: &Object| ObservedObject {
            count: object.rows.len() as u64,
            fields: object.fields.iter().map(|field| (field.key.to_string(), field.slot.observe())).collect(),
            entries: object.entries.as_ref().map(|entries| entries.values.observe()),
        };
        let list = |list: &List| ObservedList { count: list.rows.len() as u64, element: list.items.values.observe() };
        let is_whole = |text: &&[u8]| text.iter().all(|byte| byte.is_ascii_digit() || *byte == b'-');
        Observed {
            nulls: self.nulls.len() as u64,
            booleans: count(&self.booleans),
            integers: count(&self.integers),
            doubles: count(&self.doubles),
            strings: count(&self.strings),
            exact: count(&self.exact),
            long_integers: self.exact.iter().flat_map(|leaf| leaf.values.iter()).filter(is_whole).count() as u64,
            typed: self.typed.iter().map(|(kind, leaf)| (*kind, leaf.rows.len() as u64)).collect(),
            object: self.object.as_deref().map(object).map(Box::new),
            list: self.list.as_deref().map(list).map(Box::new),
        }
    }
}

#[inline(always)]
pub fn push<T>(leaf: &mut Option<Box<Leaf<Vec<T>>>>, position: u32, value: T) {
    let leaf = leaf.get_or_insert_default();
    leaf.rows.push(position);
    leaf.values.push(value);
}

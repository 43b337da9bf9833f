use indexmap::IndexMap;
use serde::Serialize;

use crate::{Kind, MAX_OBSERVED_KEYS, MAX_PATHS};

/// How often each type was seen at one path. More than one type makes the path a choice.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Observed {
    pub nulls: u64,
    pub booleans: u64,
    pub integers: u64,
    pub doubles: u64,
    pub strings: u64,
    /// Values kept as their text, because no column gives them back.
    pub exact: u64,
    /// Of those, the whole numbers beyond 64 bits.
    #[serde(skip)]
    pub long_integers: u64,
    /// Values that a hint gave a type which JSON does not have.
    #[serde(skip)]
    pub typed: Vec<(Kind, u64)>,
    pub object: Option<Box<ObservedObject>>,
    pub list: Option<Box<ObservedList>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ObservedObject {
    pub count: u64,
    /// In order of first appearance.
    pub fields: IndexMap<String, Observed>,
    /// The values of the keys that were read as map entries.
    pub entries: Option<Observed>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ObservedList {
    pub count: u64,
    pub element: Observed,
}

impl Observed {
    /// Adds what later records held. Merging is associative.
    pub fn merge(&mut self, later: Self) {
        self.nulls += later.nulls;
        self.booleans += later.booleans;
        self.integers += later.integers;
        self.doubles += later.doubles;
        self.strings += later.strings;
        self.exact += later.exact;
        self.long_integers += later.long_integers;
        for (kind, count) in later.typed {
            match self.typed.iter_mut().find(|(own, _)| *own == kind) {
                Some((_, own)) => *own += count,
                None => self.typed.push((kind, count)),
            }
        }
        if let Some(later) = later.list {
            let list = self.list.get_or_insert_default();
            list.count += later.count;
            list.element.merge(later.element);
        }
        if let Some(later) = later.object {
            let object = self.object.get_or_insert_default();
            object.count += later.count;
            for (key, field) in later.fields {
                object.fields.entry(key).or_default().merge(field);
            }
            if let Some(entries) = later.entries {
                object.entries.get_or_insert_default().merge(entries);
            }
        }
    }

    pub fn scalars(&self) -> u64 {
        self.booleans
            + self.integers
            + self.doubles
            + self.strings
            + self.typed.iter().map(|(_, count)| count).sum::<u64>()
    }

    /// Values of any type, null too.
    pub fn count(&self) -> u64 {
        let containers = self.object.as_ref().map_or(0, |o| o.count) + self.list.as_ref().map_or(0, |l| l.count);
        self.nulls + self.scalars() + containers
    }

    fn children(&self) -> impl Iterator<Item = &Self> {
        let members = self.object.iter().flat_map(|object| object.fields.values().chain(&object.entries));
        members.chain(self.list.iter().map(|list| &list.element))
    }

    /// Whether anything here or below could fill a column.
    pub fn has_values(&self) -> bool {
        self.scalars() > 0 || self.children().any(Self::has_values)
    }

    fn paths(&self) -> usize {
        1 + self.children().map(Self::paths).sum::<usize>()
    }

    /// Whether there are so many paths that reading on is of no use until some objects become maps.
    pub fn is_overfull(&self) -> bool {
        self.paths() > MAX_PATHS || self.has_overfull_object()
    }

    fn has_overfull_object(&self) -> bool {
        self.object.as_ref().is_some_and(|object| object.fields.len() >= MAX_OBSERVED_KEYS)
            || self.children().any(Self::has_overfull_object)
    }

    pub fn field(&self, key: &str) -> Option<&Self> {
        self.object.as_ref()?.fields.get(key)
    }
}

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use lakereflex_schema::Maps;
use serde::{Deserialize, Serialize};

use super::{Items, Rows, Slot};
use crate::json::Spelling;

/// The objects at one path. What is not serialised serves only while values are being added.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Object {
    pub rows: Rows,
    pub fields: Vec<Field>,
    /// Present where only some keys are fields.
    pub entries: Option<Box<Items>>,
    #[serde(skip)]
    pub maps: Option<Arc<Maps>>,
    /// Whether a hint made it a map, whatever its keys look like.
    #[serde(skip)]
    pub is_map: bool,
    /// The field that came first last time.
    #[serde(skip)]
    pub first: u32,
    /// Counts objects begun, also those taken back.
    #[serde(skip)]
    pub visits: u32,
    #[serde(skip)]
    index: HashTable<u32>,
    #[serde(skip)]
    hasher: RandomState,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Field {
    pub key: Box<str>,
    pub slot: Slot,
    #[serde(skip)]
    pub spelling: Spelling,
    /// The field that followed this one last time.
    #[serde(skip)]
    pub next: u32,
    /// The last visit that had this key; twice in one is a repeated key.
    #[serde(skip)]
    pub visit: u32,
}

impl Object {
    pub fn following(maps: Option<&Arc<Maps>>) -> Self {
        let entries = maps
            .filter(|maps| maps.only_fields.is_some())
            .map(|maps| Box::new(Items { values: Slot::following(maps.entry.as_ref()), ..Items::default() }));
        Self { entries, maps: maps.cloned(), ..Self::default() }
    }

    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<usize> {
        let found =
            self.index.find(self.hasher.hash_one(key), |&index| self.fields[index as usize].key.as_bytes() == key);
        found.map(|&index| index as usize)
    }

    pub fn add(&mut self, key: &str, spelling: Spelling) -> usize {
        let slot = Slot::following(self.maps.as_ref().and_then(|maps| maps.fields.get(key)));
        let index = self.fields.len();
        self.fields.push(Field { key: key.into(), slot, spelling, next: 0, visit: 0 });
        let hash = |&index: &u32| self.hasher.hash_one(self.fields[index as usize].key.as_bytes());
        self.index.insert_unique(hash(&(index as u32)), index as u32, hash);
        index
    }

    /// Objects at `rows`, with no members yet.
    pub fn at(rows: Rows) -> Self {
        Self { rows, ..Self::default() }
    }

    /// Adds the field if it is not there.
    pub fn field(&mut self, key: &str) -> &mut Slot {
        let index = self.find(key.as_bytes()).unwrap_or_else(|| self.add(key, Spelling::default()));
        &mut self.fields[index].slot
    }

    pub fn take_fields(&mut self) -> impl Iterator<Item = (Box<str>, Slot)> + use<> {
        self.index.clear();
        std::mem::take(&mut self.fields).into_iter().map(|field| (field.key, field.slot))
    }

    /// The entries, in which objects up to `owners` that had none have an end too.
    pub fn entries_of(&mut self, owners: usize) -> &mut Items {
        let entries = self.entries.get_or_insert_default();
        entries.ends.resize(owners.max(entries.ends.len()), entries.len());
        entries
    }

    pub(super) fn cut_at(&mut self, end: u32) {
        if !self.rows.cut_at(end) {
            return;
        }
        let kept = self.rows.len();
        self.fields.iter_mut().for_each(|field| field.slot.cut_at(kept as u32));
        // Fields are in order of first appearance, so those seen only in what was cut come last.
        while let Some(field) = self.fields.pop_if(|field| field.slot.is_empty()) {
            let (hash, gone) = (self.hasher.hash_one(field.key.as_bytes()), self.fields.len());
            if let Ok(entry) = self.index.find_entry(hash, |&index| index as usize == gone) {
                entry.remove();
            }
        }
        if let Some(entries) = &mut self.entries {
            entries.keep_owners(kept);
        }
    }
}

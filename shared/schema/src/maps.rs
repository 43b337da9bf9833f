//! Tells objects whose keys are data, such as ids, from those whose keys are a schema.
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Column, JsonType, Kind, Nest, Observed, ObservedObject, Origin};

/// Leaves room under Spectrum's column limit for siblings, and for the map that takes further keys.
const MAX_TOP_LEVEL_FIELDS: usize = 1_550;
const MAX_NESTED_FIELDS: usize = 1_000;
/// So many keys that look like ids, with no others, are no schema.
const SEVERAL_IDS: usize = 8;
/// So many keys that look like ids, or that hold objects of one shape, are no schema.
const MANY_IDS: usize = 32;
/// Nor are so many rare keys with values of one type.
const MANY_RARE_KEYS: usize = 200;

/// Which objects at and below one path are read as maps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Maps {
    /// If set, only these keys are fields here, and every other key is an entry of a map.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only_fields: Option<BTreeSet<String>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub fields: BTreeMap<String, Arc<Maps>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub element: Option<Arc<Maps>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entry: Option<Arc<Maps>>,
    #[serde(skip)]
    pub keep_text: KeepText,
}

/// Whether the parser keeps the text of the objects and arrays at a path, for a target that wants it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum KeepText {
    #[default]
    No,
    Also,
    /// Nothing needs their parts.
    Only,
}

/// A path's place among the published columns.
#[derive(Clone)]
pub(crate) struct Place<'a> {
    columns: Vec<&'a Column>,
    level: usize,
}

impl<'a> Place<'a> {
    pub fn of(columns: &'a [Column], origin: &Origin) -> Self {
        Self { columns: columns.iter().filter(|column| column.origin == *origin).collect(), level: 0 }
    }

    pub fn inside(&self, nest: Nest) -> Self {
        let columns = self.columns.iter().copied().filter(|column| column.nesting.get(self.level) == Some(&nest));
        Self { columns: columns.collect(), level: self.level + 1 }
    }

    /// The type of the column that has the bare name, if JSON has that type.
    pub fn first_type(&self) -> Option<JsonType> {
        let first = self.columns.first()?;
        let word = match first.nesting.get(self.level) {
            Some(Nest::Map) => Kind::Struct.word(),
            Some(nest) => nest.word(),
            None => first.kind.word(),
        };
        JsonType::ALL.into_iter().find(|own| own.word() == word)
    }

    pub fn fields(&self) -> &'a [Column] {
        let is_struct_here = |column: &&&Column| column.kind == Kind::Struct && column.nesting.len() == self.level;
        self.columns.iter().find(is_struct_here).map_or(&[], |column| &column.fields)
    }
}

impl Maps {
    /// These maps, and those that `observed` shows. Published fields and the `pinned` keys stay fields.
    pub fn with_found(&self, observed: &Observed, columns: &[Column], pinned: &[&str]) -> Self {
        self.search(observed, &Place::of(columns, &Origin::Record), Some(columns), pinned)
    }

    fn search(&self, observed: &Observed, place: &Place, top_level: Option<&[Column]>, pinned: &[&str]) -> Self {
        let below = |known: Option<&Arc<Self>>, observed: &Observed, place: &Place| {
            let found = known.map_or(&Self::default(), |known| known).search(observed, place, None, pinned);
            (found != Self::default()).then(|| Arc::new(found))
        };
        let mut next = self.clone();
        if let Some(list) = &observed.list {
            next.element = below(self.element.as_ref(), &list.element, &place.inside(Nest::Array));
        }
        let Some(object) = &observed.object else { return next };
        let published = top_level.unwrap_or_else(|| place.fields());
        if next.only_fields.is_none() {
            next.only_fields = fields_to_keep(object, published, top_level.is_some(), pinned);
        }
        if let Some(entries) = &object.entries {
            next.entry = below(self.entry.as_ref(), entries, &place.inside(Nest::Map));
        }
        for (key, field) in &object.fields {
            let is_field = next.only_fields.as_ref().is_none_or(|only| only.contains(key));
            if is_field && (field.object.is_some() || field.list.is_some()) {
                let found = below(self.fields.get(key), field, &Place::of(published, &Origin::Key(key.clone())));
                next.fields.extend(found.map(|found| (key.clone(), found)));
            }
        }
        next
    }
}

type Member<'a> = (&'a String, &'a Observed);

/// `None` if every key should be a field.
fn fields_to_keep(
    object: &ObservedObject,
    published: &[Column],
    is_record: bool,
    pinned: &[&str],
) -> Option<BTreeSet<String>> {
    let published: HashSet<_> = published
        .iter()
        .filter_map(|column| if let Origin::Key(key) = &column.origin { Some(key) } else { None })
        .collect();
    let new: Vec<Member> = object.fields.iter().filter(|(key, _)| !published.contains(key)).collect();
    let room = if is_record { MAX_TOP_LEVEL_FIELDS } else { MAX_NESTED_FIELDS }.saturating_sub(published.len());
    let is_too_wide = new.len() > room;
    // One object alone says nothing of which keys come back. A record's keys get the benefit of the doubt.
    let is_rare = |field: &Observed| if object.count == 1 { !is_record } else { field.count() * 2 <= object.count };
    let rare: Vec<Member> = new.iter().copied().filter(|(_, field)| is_rare(field)).collect();
    let is_id = |(key, field): &Member| {
        looks_like_id(key)
            && (!is_record || is_rare(field) || object.count == 1 && (field.object.is_some() || is_surely_id(key)))
    };
    let ids: Vec<Member> = new.iter().copied().filter(is_id).collect();

    let only_ids = published.is_empty()
        && ids.len() == object.fields.len()
        && (ids.len() >= SEVERAL_IDS || !ids.is_empty() && ids.iter().all(|(key, _)| is_surely_id(key)));
    let earlier_ids = published.iter().filter(|key| !is_record && !ids.is_empty() && looks_like_id(key)).count();
    let data = if only_ids || ids.len() + earlier_ids >= MANY_IDS {
        // Among mostly ids, the other rare keys are ids that happen to have few digits.
        if ids.len() * 2 >= rare.len() { [ids, rare].concat() } else { ids }
    } else if !is_record && new.len() >= MANY_IDS && have_one_shape(&new)
        || !is_record && is_too_wide && have_one_type(&new)
    {
        new.clone()
    } else if rare.len() >= MANY_RARE_KEYS && have_one_type(&rare) && (!is_record || is_too_wide) {
        rare
    } else if is_too_wide {
        rare.into_iter().filter(|(_, field)| field.count() == 1 && object.count > 1).collect()
    } else {
        return None;
    };
    let data: HashSet<_> = data.into_iter().map(|(key, _)| key).collect();
    let mut schema: Vec<Member> = new.into_iter().filter(|(key, _)| !data.contains(key)).collect();
    schema.sort_by_key(|(_, field)| Reverse(field.count()));
    let kept = schema.into_iter().take(room).map(|(key, _)| key).chain(published).cloned();
    Some(kept.chain(pinned.iter().map(|key| (*key).to_owned())).collect())
}

/// Numbers, dates, addresses, UUIDs and hashes, also after a prefix; but not `address2` or `sha256`.
fn looks_like_id(key: &str) -> bool {
    let digits = key.bytes().filter(u8::is_ascii_digit).count();
    digits >= 5 && digits * 3 >= key.len()
}

/// One key like `iso27001` or `q1_2024` may well be a name.
fn is_surely_id(key: &str) -> bool {
    key.len() >= 24 || !key.contains(char::is_alphabetic)
}

fn have_one_type(members: &[Member]) -> bool {
    let types: [fn(&Observed) -> bool; 5] = [
        |seen| seen.integers + seen.doubles > 0,
        |seen| seen.strings > 0,
        |seen| seen.booleans > 0,
        |seen| seen.object.is_some(),
        |seen| seen.list.is_some(),
    ];
    // One odd value in a hundred does not make a schema of the rest.
    types.iter().any(|has| {
        members.iter().filter(|(_, seen)| has(seen) || seen.count() == seen.nulls).count() * 100 >= members.len() * 99
    })
}

/// Whether all are objects, which on average have half of the keys that any has.
fn have_one_shape(members: &[Member]) -> bool {
    let Some(objects) = members.iter().map(|(_, seen)| seen.object.as_deref()).collect::<Option<Vec<_>>>() else {
        return false;
    };
    let all_keys: HashSet<_> = objects.iter().flat_map(|object| object.fields.keys()).collect();
    objects.iter().map(|object| object.fields.len()).sum::<usize>() * 2 >= all_keys.len() * objects.len()
}

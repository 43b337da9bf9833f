//! Adds columns for what was observed. Nothing that exists is renamed, moved or retyped.
use std::cmp::Reverse;
use std::collections::HashMap;

use crate::names::{self, Taken};
use crate::{
    Column, Kind, MAX_PARTITION_KEYS, MAX_SPECTRUM_COLUMNS, MAX_TYPE_CHARS, Nest, Observed, ObservedObject, Origin,
};

pub const MAX_TOP_LEVEL: usize = MAX_SPECTRUM_COLUMNS - MAX_PARTITION_KEYS;
const MAX_LEAVES: usize = 10_000;

/// One type at one path, which needs a column.
struct Need<'a> {
    nesting: Vec<Nest>,
    kind: Kind,
    /// How common the outermost value is, then the innermost.
    rank: (u64, u64),
    object: Option<&'a ObservedObject>,
}

struct Budget {
    leaves: usize,
    /// Of the top-level column being grown.
    type_string: usize,
}

/// `reserved` are the partition keys' names, and `moved` the top-level keys that live in folder names.
/// What does not fit the engines' limits gets no column, and so goes to `_rescued`.
pub fn grow(columns: &mut Vec<Column>, observed: &Observed, reserved: &[&str], moved: &[&str]) {
    let own = Column::own();
    let is_new = columns.is_empty();
    let fields =
        observed.object.iter().flat_map(|object| &object.fields).filter(|(key, _)| !moved.contains(&key.as_str()));
    let mut members: Vec<_> = fields.map(|(key, field)| (Origin::Key(key.clone()), needs(field))).collect();
    let mut of_record = needs(observed);
    of_record.retain(|need| need.kind != Kind::Struct || !need.nesting.is_empty());
    members.push((Origin::Record, of_record));

    let taken =
        Taken::new(reserved.iter().copied().chain(own.iter().chain(&*columns).map(|column| column.name.as_str())));
    let leaves = MAX_LEAVES.saturating_sub(columns.iter().map(Column::leaves).sum());
    let room = MAX_TOP_LEVEL - if is_new { own.len() } else { 0 };
    grow_struct(columns, members, taken, &mut Budget { leaves, type_string: 0 }, Some(room));
    if is_new {
        columns.extend(own);
    }
}

fn needs(observed: &Observed) -> Vec<Need<'_>> {
    let scalars = [
        (Kind::Bigint, observed.integers),
        (Kind::Double, observed.doubles),
        (Kind::String, observed.strings),
        (Kind::Boolean, observed.booleans),
    ];
    let plain = |kind, count, object| Need { nesting: vec![], kind, rank: (count, count), object };
    let scalars = scalars.into_iter().filter(|(_, count)| *count > 0).chain(observed.typed.iter().copied());
    let mut found: Vec<_> = scalars.map(|(kind, count)| plain(kind, count, None)).collect();
    let mut inside = Vec::new();
    if let Some(object) = observed.object.as_deref() {
        if object.fields.values().any(Observed::has_values) {
            found.push(plain(Kind::Struct, object.count, Some(object)));
        }
        // Beside a struct, the map holds only the leftover keys, and leaves it the bare name.
        let count = if found.iter().any(|need| need.kind == Kind::Struct) { 0 } else { object.count };
        inside.extend(object.entries.iter().map(|entries| (Nest::Map, count, entries)));
    }
    inside.extend(observed.list.iter().map(|list| (Nest::Array, list.count, &list.element)));
    for (nest, count, inner) in inside {
        for mut need in needs(inner) {
            need.nesting.insert(0, nest);
            need.rank.0 = count;
            found.push(need);
        }
    }
    found
}

/// Whole numbers go to a `double` column where there is one, or will be, unless a `bigint` is already published.
fn fold_integers(needs: &mut Vec<Need>, has: impl Fn(&[Nest], Kind) -> bool) {
    let mut index = 0;
    while index < needs.len() {
        let Need { nesting, kind, rank, .. } = &needs[index];
        if *kind == Kind::Bigint && !has(nesting, Kind::Bigint) {
            let (is_plain, rank) = (nesting.is_empty(), *rank);
            let double = needs.iter().position(|need| need.kind == Kind::Double && need.nesting == *nesting);
            if double.is_some() || has(nesting, Kind::Double) {
                if let Some(double) = double {
                    needs[double].rank.0 += if is_plain { rank.0 } else { 0 };
                    needs[double].rank.1 += rank.1;
                }
                needs.remove(index);
                continue;
            }
        }
        index += 1;
    }
}

/// `top_level_room` is how many columns the table may have; a struct inside it has `None`.
fn grow_struct(
    columns: &mut Vec<Column>,
    members: Vec<(Origin, Vec<Need>)>,
    mut taken: Taken,
    budget: &mut Budget,
    top_level_room: Option<usize>,
) {
    let mut by_origin: HashMap<Origin, Vec<usize>> = HashMap::new();
    for (index, column) in columns.iter().enumerate() {
        by_origin.entry(column.origin.clone()).or_default().push(index);
    }
    let mut additions = Vec::new();
    for (origin, mut needs) in members {
        let present = by_origin.get(&origin).map_or(&[][..], Vec::as_slice);
        let find = |columns: &[Column], nesting: &[Nest], kind| {
            present.iter().copied().find(|&index| columns[index].kind == kind && columns[index].nesting == nesting)
        };
        fold_integers(&mut needs, |nesting, kind| find(columns, nesting, kind).is_some());
        needs.sort_by_key(|need| Reverse(need.rank));
        let mut first_nesting = present.first().map(|&index| columns[index].nesting.clone());
        for need in needs {
            if let Some(index) = find(columns, &need.nesting, need.kind) {
                grow_fields(&mut columns[index], need.object, budget, top_level_room.is_some());
                continue;
            }
            let (priority, wishes) = name_wishes(&origin, &need, first_nesting.as_deref());
            first_nesting.get_or_insert_with(|| need.nesting.clone());
            let column = Column {
                name: String::new(),
                origin: origin.clone(),
                nesting: need.nesting,
                kind: need.kind,
                fields: vec![],
            };
            additions.push((priority, wishes, column, need.object, need.rank));
        }
    }
    if let Some(room) =
        top_level_room.map(|room| room.saturating_sub(columns.len())).filter(|room| *room < additions.len())
    {
        // The commonest get the columns that are left.
        additions.sort_by_key(|(.., rank)| Reverse(*rank));
        additions.truncate(room);
    }
    for turn in [Priority::OwnKey, Priority::ChangedKey, Priority::Sibling] {
        for (_, wishes, column, ..) in additions.iter_mut().filter(|(priority, ..)| *priority == turn) {
            column.name = taken.take(wishes);
        }
    }
    for (_, _, mut column, object, _) in additions {
        let text = column.name.len() + column.hive_type().len() + ":,".len();
        let has_room = top_level_room.is_some() || text <= budget.type_string;
        if has_room && column.leaves() <= budget.leaves {
            budget.leaves -= column.leaves() - usize::from(column.kind == Kind::Struct);
            budget.type_string = budget.type_string.saturating_sub(text);
            grow_fields(&mut column, object, budget, top_level_room.is_some());
            if column.kind != Kind::Struct || !column.fields.is_empty() {
                columns.push(column);
            }
        }
    }
}

fn grow_fields(column: &mut Column, object: Option<&ObservedObject>, budget: &mut Budget, is_top_level: bool) {
    let Some(object) = object else { return };
    if is_top_level {
        budget.type_string = MAX_TYPE_CHARS.saturating_sub(column.hive_type().len());
    }
    let members = object.fields.iter().map(|(key, field)| (Origin::Key(key.clone()), needs(field))).collect();
    let taken = Taken::new(column.fields.iter().map(|field| field.name.as_str()));
    grow_struct(&mut column.fields, members, taken, budget, None);
}

/// Who picks a name first: a key that is a safe name keeps it, whatever else would like it.
#[derive(Clone, Copy, PartialEq)]
enum Priority {
    OwnKey,
    ChangedKey,
    Sibling,
}

/// A sibling is named after the first level at which its type differs from the first column's.
fn name_wishes(origin: &Origin, need: &Need, first_nesting: Option<&[Nest]>) -> (Priority, Vec<String>) {
    let (stem, is_own) = match origin {
        Origin::Key(key) => (names::safe(key), names::safe(key) == *key),
        _ => ("value".to_owned(), false),
    };
    let Some(first_nesting) = first_nesting else {
        return (if is_own { Priority::OwnKey } else { Priority::ChangedKey }, vec![stem]);
    };
    let shared = need.nesting.iter().zip(first_nesting).take_while(|(a, b)| a == b).count();
    let wishes = match need.nesting.get(shared) {
        Some(nest) => vec![format!("{stem}_{}", nest.word()), format!("{stem}_{}_{}", nest.word(), need.kind.word())],
        None => vec![format!("{stem}_{}", need.kind.word())],
    };
    (Priority::Sibling, wishes)
}

//! Gives a path one type, or its types a column each.
use lakereflex_core::Result;
use lakereflex_schema::{Action, JsonType, Kind, Path, TimeFormat};

use super::prune::{discard, is_container};
use super::walk;
use crate::batch::{Leaf, Object, Pick, Rows, Slot, Strings, push};
use crate::encode::SlotText;
use crate::typed::{self, to_boolean, to_double, to_integer};

pub struct Resolver {
    discards: bool,
    /// Values that did not fit, and were kept as their text.
    pub rescued: u64,
    pub discarded: u64,
}

fn rows_of(slot: &Slot, wanted: JsonType) -> Option<&Rows> {
    match wanted {
        JsonType::Boolean => slot.booleans.as_ref().map(|leaf| &leaf.rows),
        JsonType::Bigint => slot.integers.as_ref().map(|leaf| &leaf.rows),
        JsonType::Double => slot.doubles.as_ref().map(|leaf| &leaf.rows),
        JsonType::String => slot.strings.as_ref().map(|leaf| &leaf.rows),
        JsonType::Struct => slot.object.as_ref().map(|object| &object.rows),
        JsonType::Array => slot.list.as_ref().map(|list| &list.rows),
    }
}

/// The positions of each type. A value that only has its text counts as a double, which most such are.
fn by_type(slot: &Slot) -> impl Iterator<Item = (JsonType, Vec<u32>)> {
    let is_of = |own, position| rows_of(slot, own).is_some_and(|rows| rows.index_of(position).is_some());
    let mut groups = JsonType::ALL.map(|own| (own, Vec::new()));
    for position in slot.positions() {
        let place = JsonType::ALL.iter().position(|own| is_of(*own, position));
        groups[place.unwrap_or(1)].1.push(position);
    }
    groups.into_iter().filter(|(_, positions)| !positions.is_empty())
}

fn texts(slot: &Slot, positions: &[u32]) -> Result<Option<Box<Leaf<Strings>>>> {
    if positions.is_empty() {
        return Ok(None);
    }
    let (mut text, mut texts) = (SlotText::of(slot)?, Strings::default());
    positions.iter().for_each(|position| _ = texts.push_written(|out| text.write(*position as usize, out)));
    Ok(Leaf::boxed(positions.iter().copied().collect(), texts))
}

impl Resolver {
    pub(super) fn new(discards: bool) -> Self {
        Self { discards, rescued: 0, discarded: 0 }
    }

    pub fn at(&mut self, root: &mut Slot, path: &Path, action: &Action) -> Result<()> {
        let (mut outcome, discards, lost) = (Ok(()), self.discards, std::cell::Cell::new(0));
        let mut passing = |slot: &mut Slot| {
            slot.text = None;
            // A discarded value would live on in the text of an object around it.
            lost.update(|lost| lost + if discards { discard(&mut slot.exact, is_container) } else { 0 });
        };
        match (action, path.0.last()) {
            (Action::MakeCols, Some(last)) if last.key().is_some() => {
                walk::owners(root, &path.0, &mut passing, &mut |object| {
                    object.lift(|key| last.matches(key));
                    make_cols(object, |key| last.matches(key.as_bytes()));
                });
            }
            _ => walk::slots(root, &path.0, &mut passing, &mut |slot| {
                outcome = outcome.clone().and_then(|()| self.apply(slot, action));
            }),
        }
        self.discarded += lost.get();
        outcome
    }

    pub fn apply(&mut self, slot: &mut Slot, action: &Action) -> Result<()> {
        let nulls = std::mem::take(&mut slot.nulls);
        match action {
            Action::Cast(kind, format) => self.cast(slot, *kind, format)?,
            Action::Project(wanted) => self.project(slot, *wanted)?,
            Action::Map => {
                self.project(slot, JsonType::Struct)?;
                if let Some(object) = &mut slot.object {
                    object.sink(|_| true);
                    object.is_map = true;
                }
            }
            Action::Json => *slot = Slot { strings: texts(slot, &slot.positions())?, ..Slot::default() },
            Action::MakeStruct => {
                let mut object = Object::at(slot.positions().into_iter().collect());
                for (own, positions) in by_type(slot) {
                    let pick = |from| Some(Pick { from, to: object.rows.index_of(from)? as u32 });
                    *object.field(own.word()) =
                        slot.gather(&positions.into_iter().filter_map(pick).collect::<Vec<_>>());
                }
                *slot = Slot::of_object(object);
            }
            // With no key to add a type to, each type has a column already.
            Action::MakeCols => {}
        }
        slot.nulls = nulls;
        Ok(())
    }

    /// Keeps in `to` the text of the values at `misfits`, or only counts them.
    fn set_aside(&mut self, from: &Slot, misfits: &[u32], to: &mut Slot) -> Result<()> {
        *if self.discards { &mut self.discarded } else { &mut self.rescued } += misfits.len() as u64;
        let mut kept = if self.discards { Vec::new() } else { misfits.to_vec() };
        kept.extend(to.exact.iter().flat_map(|leaf| leaf.rows.iter()).map(|position| position as u32));
        kept.sort();
        kept.dedup();
        to.exact = texts(from, &kept)?;
        Ok(())
    }

    fn project(&mut self, slot: &mut Slot, wanted: JsonType) -> Result<()> {
        if rows_of(slot, wanted).is_some() && slot.variants().nth(1).is_none() {
            return Ok(());
        }
        let is_of = |own, position| rows_of(slot, own).is_some_and(|rows| rows.index_of(position).is_some());
        let fits =
            |position| is_of(wanted, position) || wanted == JsonType::Double && is_of(JsonType::Bigint, position);
        let (mut kept, mut misfits) = (slot.only(fits), slot.positions());
        misfits.retain(|position| !fits(*position));
        // Or whole numbers alone would make a `bigint` column.
        if wanted == JsonType::Double {
            self.cast(&mut kept, Kind::Double, &TimeFormat::Usual)?;
        }
        self.set_aside(slot, &misfits, &mut kept)?;
        *slot = kept;
        Ok(())
    }

    fn cast(&mut self, slot: &mut Slot, kind: Kind, format: &TimeFormat) -> Result<()> {
        let own = JsonType::ALL.into_iter().find(|own| own.word() == kind.word()).and_then(|own| rows_of(slot, own));
        let has_it = own.is_some() || slot.typed.iter().any(|(own, _)| *own == kind);
        if has_it && slot.variants().count() == 1 + usize::from(slot.exact.is_some() && !slot.typed.is_empty()) {
            return Ok(());
        }
        // Of the values that are kept as their text already, only numbers and containers are cast again.
        let (mut cast, mut misfits) = (Slot { exact: slot.exact.clone(), ..Slot::default() }, Vec::new());
        discard(&mut cast.exact, |text| !matches!(text, [b'"' | b't' | b'f', ..]));
        let mut nested = (kind == Kind::String).then(|| SlotText::of(slot)).transpose()?;
        for (position, cell) in slot.cells() {
            let is_exact = match kind {
                Kind::Boolean => to_boolean(&cell).map(|value| push(&mut cast.booleans, position, value)).is_some(),
                Kind::Bigint => to_integer(&cell).map(|value| push(&mut cast.integers, position, value)).is_some(),
                Kind::Double => to_double(&cell).is_some_and(|(value, is_exact)| {
                    push(&mut cast.doubles, position, value);
                    is_exact
                }),
                Kind::String => {
                    let leaf = cast.strings.get_or_insert_default();
                    leaf.rows.push(position);
                    leaf.values.push_written(|out| {
                        cell.write(out) || nested.as_mut().is_some_and(|text| text.write(position as usize, out))
                    });
                    true
                }
                _ => typed::cast(&cell, kind, format).is_some_and(|(value, is_exact)| {
                    let leaf = cast.typed_leaf(kind);
                    leaf.rows.push(position);
                    leaf.values.push(value);
                    is_exact
                }),
            };
            misfits.extend((!is_exact).then_some(position));
        }
        self.set_aside(slot, &misfits, &mut cast)?;
        *slot = cast;
        Ok(())
    }
}

fn make_cols(object: &mut Object, is_wanted: impl Fn(&str) -> bool) {
    for (key, slot) in object.remove(is_wanted) {
        for (own, positions) in by_type(&slot) {
            let picks: Vec<_> = positions.into_iter().map(Pick::in_place).collect();
            object.put_somewhere(&format!("{key}_{}", own.word()), slot.gather(&picks));
        }
    }
}

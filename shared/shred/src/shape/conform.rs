//! Fits records to the columns of a table that someone else defined.
use std::collections::HashMap;

use lakereflex_core::Result;
use lakereflex_schema::{Action, Column, JsonType, Kind, Nest, TimeFormat, names};

use super::Resolver;
use crate::batch::Slot;

impl Resolver {
    /// A key goes to the column that has its name in any case, or the name that we would give it.
    pub fn conform(&mut self, slot: &mut Slot, columns: &[Column]) -> Result<()> {
        let Some(object) = &mut slot.object else { return Ok(()) };
        let by_key: HashMap<_, _> = columns.iter().filter_map(|column| Some((column.origin.key()?, column))).collect();
        object.rename(|key| {
            let key = String::from_utf8_lossy(key);
            let named = |name: String| by_key.get_key_value(&*name).map(|(key, _)| *key);
            named(key.to_lowercase()).or_else(|| named(names::safe(&key)))
        });
        object.lift(|key| by_key.contains_key(&*String::from_utf8_lossy(key)));
        for field in &mut object.fields {
            if let Some(column) = by_key.get(&*field.key) {
                self.conform_value(&mut field.slot, column, &column.nesting)?;
            }
        }
        Ok(())
    }

    fn conform_value(&mut self, slot: &mut Slot, column: &Column, nesting: &[Nest]) -> Result<()> {
        let action = match (nesting.first(), column.kind) {
            (Some(Nest::Array), _) => Action::Project(JsonType::Array),
            (Some(Nest::Map), _) => Action::Map,
            (None, Kind::Struct) => Action::Project(JsonType::Struct),
            (None, kind) => Action::Cast(kind, TimeFormat::Usual),
        };
        self.apply(slot, &action)?;
        let Some((_, inner)) = nesting.split_first() else { return self.conform(slot, &column.fields) };
        let entries = slot.object.as_mut().and_then(|object| object.entries.as_deref_mut());
        let items = entries.or(slot.list.as_mut().map(|list| &mut list.items));
        items.map_or(Ok(()), |items| self.conform_value(&mut items.values, column, inner))
    }
}

//! From a target's settings as they were written to what they mean, or to the mistake in them.
use std::cmp::Reverse;

use lakereflex_core::config::{ShapeSettings, Written};
use lakereflex_core::{Error, Result};
use lakereflex_schema::{Action, Path, Step, TimeFormat};

use super::named::{Named, Use};
use super::{Shape, prune};
use crate::sql::Condition;
use crate::time::check_pattern;

const ACTIONS: &str = "the actions are cast:TYPE, project:TYPE, make_cols, make_struct, map and json; the types are \
                       boolean, tinyint, smallint, int, bigint, float, double, string, date, timestamp, timestamp:ms, \
                       timestamp:PATTERN and decimal(P,S) with P up to 38";

fn mistake(written: &Written, cause: &str, hint: &str) -> Error {
    written.blame(Error::config(cause)).with_hint(hint)
}

pub fn parse_action(written: &Written) -> Result<Action> {
    match Action::parse(&written.text) {
        Some(ref action @ Action::Cast(_, TimeFormat::Pattern(ref pattern))) => {
            written.parse(|_| check_pattern(pattern)).map(|()| action.clone())
        }
        Some(action) => Ok(action),
        None if written.text.contains("match_catalog") => {
            Err(mistake(written, "it is for a whole table", "write choices = \"match_catalog\""))
        }
        None => Err(mistake(written, "it is not known", ACTIONS)),
    }
}

impl Shape {
    pub fn new(settings: &ShapeSettings) -> Result<Self> {
        let mut shape = Self { settings: settings.clone(), ..Self::default() };
        let select = settings.select.as_ref().map(|paths| paths.iter().map(|path| shape.field(path)).collect());
        shape.select = select.transpose()?;
        for written in &settings.drop {
            let mut named = Named::parse(written, Use::Shaped)?;
            named.spellings = prune::spellings(&named.path, settings.relationalize);
            shape.drop.extend_from_slice(&named.spellings);
            shape.named.push(named);
        }
        settings.resolve.iter().try_for_each(|(field, action)| shape.add_resolve(field, action))?;
        settings.rename.iter().try_for_each(|(field, name)| shape.add_rename(field, &name.text))?;
        shape.check_names_are_old()?;
        if let Some(written) = &settings.filter {
            let filter = shape.filter.insert(written.parse(Condition::parse)?);
            shape.named.extend(Named::in_condition(filter, written));
        }
        settings.choices.iter().try_for_each(|choices| shape.set_choices(choices))?;
        shape.resolve.sort_by_key(|(path, _)| Reverse(path.0.len()));
        shape.rename.sort_by_key(|(path, _)| Reverse(path.keys().count()));
        Ok(shape)
    }

    fn field(&mut self, written: &Written) -> Result<Path> {
        Ok(self.named.push_mut(Named::parse(written, Use::Shaped)?).path.clone())
    }

    fn add_resolve(&mut self, field: &Written, given: &Written) -> Result<()> {
        let path = self.field(field)?;
        let is_same = |(own, other): (&Step, &Step)| {
            own == other || matches!((own, other), (Step::Name(a), Step::Name(b)) if a.eq_ignore_ascii_case(b))
        };
        if self
            .resolve
            .iter()
            .any(|(other, _)| other.0.len() == path.0.len() && other.0.iter().zip(&path.0).all(is_same))
        {
            return Err(mistake(
                field,
                "it has two actions",
                "a key stands for itself in any case, unless it is in quotes",
            ));
        }
        self.resolve.push((path, parse_action(given)?));
        Ok(())
    }

    fn add_rename(&mut self, field: &Written, name: &str) -> Result<()> {
        let path = self.field(field)?;
        if name.is_empty() || name.contains('.') || path.0.last().and_then(Step::key).is_none() {
            let hint = "a field stays in its object, so give only its new key, as in \"customer.id\" = \"number\"";
            return Err(mistake(field, "it must end in a key, and get a name with no dots", hint));
        }
        self.rename.push((path, name.to_owned()));
        Ok(())
    }

    fn set_choices(&mut self, choices: &Written) -> Result<()> {
        self.matches_catalog = choices.text.trim() == "match_catalog";
        self.choices = (!self.matches_catalog).then(|| parse_action(choices)).transpose()?;
        if self.matches_catalog && self.settings.relationalize {
            return Err(mistake(choices, "it cannot go with relationalize", "use two targets"));
        }
        (self.choices != Some(Action::Map))
            .ok_or_else(|| mistake(choices, "it is for one field", "name the field under `resolve`"))
    }

    /// A setting that used a new name would find nothing, and for `drop` that would be a leak.
    fn check_names_are_old(&self) -> Result<()> {
        let named = &self.named;
        let mentions =
            |path: &Path| named.iter().filter(|named| named.path.may_hold(path) && path.may_hold(&named.path)).count();
        for (old, name) in &self.rename {
            let new = Path([&old.0[..old.0.len() - 1], &[Step::Key(name.clone())]].concat());
            // Where both names are given, the records have both.
            if mentions(old) == 1
                && !old.may_hold(&new)
                && !self.rename.iter().any(|(other, _)| other.may_hold(&new))
                && let Some(user) = named
                    .iter()
                    .find(|named| new.may_hold(&named.path) && named.path.keys().all(|step| step.key().is_some()))
            {
                return Err(user
                    .written
                    .blame(Error::config(format!("`{name}` is a name that rename gives")))
                    .with_hint("rename comes last, so name the field as the records have it"));
            }
        }
        Ok(())
    }
}

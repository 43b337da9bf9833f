//! What the config does to records between parsing and encoding. All of it works on whole batches.
mod conform;
mod lookup;
mod prune;
mod relationalize;
mod resolve;
mod steps;
mod walk;

use lakereflex_core::config::{Misfits, ShapeSettings, Written};
use lakereflex_core::{Error, Result};
use lakereflex_schema::{Action, Kind, Path, Step, TimeFormat};
pub use lookup::Dimension;
pub use relationalize::relationalize;
pub use resolve::Resolver;
pub use steps::{Steps, Verdicts};
use walk::Named;

use crate::batch::{Batch, Slot};
use crate::sql::Condition;
use crate::time::is_usable_pattern;

const ACTIONS: &str = "the choices are cast:TYPE, project:TYPE, make_cols, make_struct, timestamp, timestamp:ms, \
                       timestamp:PATTERN, date, decimal(P,S), map and json";

/// One target's settings, checked.
#[derive(Debug, Default)]
pub struct Shape {
    pub settings: ShapeSettings,
    pub(crate) filter: Option<Condition>,
    pub select: Option<Vec<Path>>,
    pub drop: Vec<Path>,
    /// Inner paths first, as are the renames.
    pub resolve: Vec<(Path, Action)>,
    pub rename: Vec<(Path, String)>,
    /// For every choice that `resolve` does not name.
    pub choices: Option<Action>,
    pub matches_catalog: bool,
    named: Vec<Named>,
}

fn field(written: &Written) -> Result<Path> {
    written.parse(|text| {
        Path::parse(text).filter(|path| path.keys().next().is_some()).ok_or_else(|| {
            Error::config("it is not a field")
                .with_hint("write it as in customer.email, items[*].sku, users.*.email or '\"a key.with dots\"'")
        })
    })
}

fn action(text: &str) -> Result<Action> {
    match Action::parse(text) {
        Some(Action::Cast(_, TimeFormat::Pattern(pattern))) if !is_usable_pattern(&pattern) => {
            Err(Error::config("its pattern gives no date")
                .with_hint("write s, ms, us or ns for an epoch, or a strftime pattern such as %d/%m/%Y %H:%M:%S"))
        }
        Some(action) => Ok(action),
        None if text.contains("match_catalog") => {
            Err(Error::config("it is for a whole table").with_hint("write choices = \"match_catalog\""))
        }
        None => Err(Error::config("it is not known").with_hint(ACTIONS)),
    }
}

fn whole_table_action(text: &str) -> Result<Action> {
    match action(text)? {
        Action::Map => Err(Error::config("it is for one field").with_hint("name the field under `resolve`")),
        action => Ok(action),
    }
}

impl Shape {
    pub fn new(settings: &ShapeSettings) -> Result<Self> {
        let mut shape = Self { settings: settings.clone(), ..Self::default() };
        let mut named = Vec::new();
        let mut field = |written: &Written| field(written).inspect(|path| named.push(Named::new(path, written, false)));
        shape.select = settings.select.as_ref().map(|paths| paths.iter().map(&mut field).collect()).transpose()?;
        shape.drop = settings.drop.iter().map(&mut field).collect::<Result<_>>()?;
        for (path, text) in &settings.resolve {
            shape.resolve.push((field(path)?, text.parse(action)?));
        }
        for (path, name) in &settings.rename {
            shape.rename.push((field(path)?, name.text.clone()));
            if name.text.is_empty() || shape.rename.last().and_then(|(path, _)| path.0.last()?.key()).is_none() {
                return Err(path
                    .blame(Error::config("it needs one key, and a new name"))
                    .with_hint("write old = \"new\""));
            }
        }
        shape.check_names_are_old(&named)?;
        if let Some(written) = &settings.filter {
            let filter = shape.filter.insert(written.parse(Condition::parse)?);
            named.extend(filter.fields.iter().map(|path| Named::new(path, written, true)));
        }
        shape.matches_catalog = settings.choices.as_ref().is_some_and(|choices| choices.text.trim() == "match_catalog");
        if let Some(choices) = &settings.choices {
            if shape.matches_catalog && settings.relationalize {
                return Err(choices
                    .blame(Error::config("it cannot go with relationalize"))
                    .with_hint("use two targets"));
            }
            shape.choices = (!shape.matches_catalog).then(|| choices.parse(whole_table_action)).transpose()?;
        }
        shape.resolve.sort_by_key(|(path, _)| std::cmp::Reverse(path.0.len()));
        shape.rename.sort_by_key(|(path, _)| std::cmp::Reverse(path.keys().count()));
        Ok(Self { named, ..shape })
    }

    /// A setting that used a new name would find nothing, and for `drop` that would be a leak.
    fn check_names_are_old(&self, named: &[Named]) -> Result<()> {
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

    /// Whether some fields must show nowhere in the target.
    pub fn hides_fields(&self) -> bool {
        self.select.is_some() || !self.drop.is_empty()
    }

    pub(crate) fn takes_all(&self) -> bool {
        self.select.is_none() && self.filter.is_none()
    }

    /// The key that a top-level field gets.
    pub fn new_key<'a>(&'a self, key: &'a str) -> &'a str {
        let renames = |(path, _): &&(Path, String)| matches!(&path.0[..], [only] if only.matches(key.as_bytes()));
        self.rename.iter().find(renames).map_or(key, |(_, name)| name)
    }

    pub(crate) fn casts_to_string(&self, key: &str) -> bool {
        let is_key = |path: &Path| matches!(&path.0[..], [only] if only.matches(key.as_bytes()));
        self.resolve.iter().any(|(path, action)| is_key(path) && matches!(action, Action::Cast(Kind::String, _)))
    }

    /// The settings whose fields no record has had so far.
    pub fn unseen(&self) -> impl Iterator<Item = String> {
        self.named.iter().filter_map(Named::if_unseen)
    }

    pub(crate) fn prepare(&self, batch: &mut Batch) {
        self.named.iter().for_each(|named| named.prepare(batch));
    }

    pub(crate) fn resolver(&self) -> Resolver {
        Resolver::new(self.settings.misfits == Misfits::Discard)
    }

    pub(crate) fn selected(&self, batch: &Batch, resolver: &mut Resolver) -> Option<Batch> {
        let paths: Vec<_> = self.select.as_ref()?.iter().map(|path| &path.0[..]).collect();
        Some(Batch { rows: batch.rows, root: prune::select(&batch.root, &paths, &mut resolver.discarded) })
    }

    pub(crate) fn json_paths(&self) -> impl Iterator<Item = &Path> {
        self.resolve.iter().filter(|(_, action)| *action == Action::Json).map(|(path, _)| path)
    }

    /// Drops, resolves and renames. The text that was kept for other `targets` must make no difference to this one.
    pub(crate) fn apply(&self, root: &mut Slot, resolver: &mut Resolver, targets: &[&Self]) -> Result<()> {
        for path in targets.iter().flat_map(|other| other.json_paths()) {
            if self.json_paths().all(|own| own != path) {
                walk::slots(root, &path.0, &mut |_| {}, &mut |slot| slot.text = None);
            }
        }
        self.drop.iter().for_each(|path| prune::drop(root, path, &mut resolver.discarded));
        self.resolve.iter().try_for_each(|(path, action)| resolver.at(root, path, action))?;
        let mut parents: Vec<&[Step]> = Vec::new();
        for (path, _) in &self.rename {
            let parent = &path.0[..path.0.len() - 1];
            if parents.contains(&parent) {
                continue;
            }
            parents.push(parent);
            let new_key = |key: &[u8]| {
                let renames = |(path, _): &&(Path, String)| {
                    path.0.split_last().is_some_and(|(last, above)| above == parent && last.matches(key))
                };
                self.rename.iter().find(renames).map(|(_, name)| name.as_str())
            };
            walk::owners(root, &path.0, &mut |_| {}, &mut |object| object.rename(new_key));
        }
        Ok(())
    }
}

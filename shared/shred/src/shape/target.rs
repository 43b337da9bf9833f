//! What one target does to its records.
use std::borrow::Cow;

use lakereflex_core::Result;
use lakereflex_core::config::{Misfits, ShapeSettings};
use lakereflex_schema::{Action, Kind, Path, Step, TimeFormat};

use super::named::Named;
use super::{Resolver, prune, walk};
use crate::batch::{Batch, Slot};
use crate::sql::Condition;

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
    /// Whether its records are a table's own rows, in which a retype has left times as ISO 8601.
    pub is_for_own_rows: bool,
    /// The renames that give such rows their sources' keys back, outer ones first.
    pub restore: Vec<(Path, String)>,
    pub(super) named: Vec<Named>,
}

pub(crate) fn rename(root: &mut Slot, renames: &[(Path, String)]) {
    let mut parents: Vec<&[Step]> = Vec::new();
    for (path, _) in renames {
        let parent = &path.0[..path.0.len() - 1];
        if parents.contains(&parent) {
            continue;
        }
        parents.push(parent);
        let new_key = |key: &[u8]| {
            let is_it = |(path, _): &&(Path, String)| {
                path.0.split_last().is_some_and(|(last, above)| above == parent && last.matches(key))
            };
            renames.iter().find(is_it).map(|(_, name)| name.as_str())
        };
        walk::owners(root, &path.0, &mut |_| {}, &mut |object| object.rename(new_key));
    }
}

impl Shape {
    /// Whether some fields must show nowhere in the target.
    pub fn hides_fields(&self) -> bool {
        self.select.is_some() || !self.drop.is_empty()
    }

    /// About the bytes of the keys and source columns that it adds, which can be many times those of the values.
    pub(crate) fn growth(&self, batch: &Batch) -> usize {
        fn elements(slot: &Slot) -> usize {
            let entries = slot.object.iter().flat_map(|object| object.entries.as_deref());
            let items = entries.chain(slot.list.iter().map(|list| &list.items));
            let in_fields = slot.object.iter().flat_map(|object| &object.fields).map(|field| elements(&field.slot));
            items.map(|items| items.len() as usize + elements(&items.values)).chain(in_fields).sum()
        }
        let keys = if self.settings.relationalize { batch.rows as usize + elements(&batch.root) } else { 0 };
        keys * 64 + batch.rows as usize * usize::from(self.settings.source_columns) * 128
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
        self.named.iter().filter(|_| !self.is_for_own_rows).filter_map(Named::if_unseen)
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

    /// Whether a field, once renamed, is the one at some of these paths.
    pub fn is_among(&self, field: &Path, paths: &[Path]) -> bool {
        let mut renamed = Path(field.keys().cloned().collect());
        for (old, name) in self.rename.iter().filter(|(old, _)| old.may_hold(field)) {
            renamed.0[old.keys().count() - 1] = Step::Key(name.clone());
        }
        let has_same_keys = |path: &Path| {
            path.keys().map(|step| step.key().is_some()).eq(renamed.keys().map(|step| step.key().is_some()))
        };
        paths.iter().any(|path| has_same_keys(path) && renamed.may_hold(path))
    }

    /// The fields that its `where` looks at.
    pub fn filtered_by(&self) -> impl Iterator<Item = &Path> {
        self.filter.iter().flat_map(|filter| filter.fields.iter().chain(&filter.arrays))
    }

    /// Drops, resolves and renames. The text that was kept for other `targets` must make no difference to this one.
    /// A field whose column was `retyped` must reach that cast as it came.
    pub(crate) fn apply(
        &self,
        root: &mut Slot,
        resolver: &mut Resolver,
        targets: &[&Self],
        retyped: &[Path],
    ) -> Result<()> {
        for path in targets.iter().flat_map(|other| other.json_paths()) {
            if self.json_paths().all(|own| own != path) {
                walk::slots(root, &path.0, &mut |_| {}, &mut |slot| slot.text = None);
            }
        }
        self.drop.iter().for_each(|path| prune::drop(root, path, &mut resolver.discarded));
        for (path, action) in &self.resolve {
            if retyped.is_empty()
                || !matches!(action, Action::Cast(..) | Action::Project(_))
                || !self.is_among(path, retyped)
            {
                resolver.at(root, path, action)?;
            }
        }
        rename(root, &self.rename);
        Ok(())
    }

    /// One of the ledger's choices, as it fits these records.
    pub(crate) fn as_read<'a>(&self, action: &'a Action) -> Cow<'a, Action> {
        match action {
            Action::Cast(kind, _) if self.is_for_own_rows => Cow::Owned(Action::Cast(*kind, TimeFormat::Usual)),
            action => Cow::Borrowed(action),
        }
    }
}

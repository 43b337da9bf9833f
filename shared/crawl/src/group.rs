//! Decides which folders are tables and which are partitions, level by level.
use std::collections::{BTreeMap, HashMap, HashSet};

use indexmap::IndexMap;
use lakereflex_core::config::CrawlJob;

use crate::define::commonest;
use crate::objects::{Object, Shapes};
use crate::paths::{is_value, key_value, levels};

/// A table's folder, as a key, and every object under it.
pub struct Group<'a> {
    pub folder: &'a str,
    pub objects: &'a [Object],
    pub why: String,
}

impl<'a> Group<'a> {
    /// The commonest run of partition folders. With files in its own folder and only named ones below, it has none.
    pub fn levels(&self, shapes: &Shapes) -> Vec<Option<&'a str>> {
        let mut counts = IndexMap::<_, u64>::new();
        let paths = || {
            self.objects
                .iter()
                .filter(|object| shapes.usable(object).is_some())
                .map(|object| &object.key[self.folder.len()..])
        };
        paths().for_each(|path| *counts.entry(levels(path)).or_default() += 1);
        let has_partitions = paths().any(|path| path.split_once('/').is_some_and(|(folder, _)| is_partition(folder)));
        if counts.contains_key(&Vec::new()) && !has_partitions {
            return Vec::new();
        }
        // Engines read a partition's subfolders, so a run of bare folders also takes in the longer ones.
        let takes = |run: &Vec<Option<&str>>| -> u64 {
            let is_taken = |other: &&Vec<_>| other.starts_with(run) && other[run.len()..].iter().all(Option::is_none);
            counts.keys().filter(is_taken).map(|other| counts[other]).sum()
        };
        counts.keys().rev().filter(|run| !run.is_empty()).max_by_key(|run| takes(run)).cloned().unwrap_or_default()
    }
}

#[derive(Default)]
pub struct Grouping<'a> {
    pub groups: Vec<Group<'a>>,
    /// Usable objects that can be in no table for their place, with why.
    pub strays: Vec<(&'a Object, &'static str)>,
}

enum Verdict<'a> {
    Nothing,
    /// It may yet turn out to be a partition of a folder above.
    Table(Group<'a>),
    /// Its tables are decided.
    Tables,
}

pub struct Grouper<'a> {
    pub job: &'a CrawlJob,
    pub shapes: &'a Shapes,
    /// The folders of the tables that exist, and whether we keep each.
    pub fixed: &'a BTreeMap<String, bool>,
    pub found: Grouping<'a>,
}

fn is_partition(folder: &str) -> bool {
    key_value(folder).is_some() || is_value(folder)
}

fn name(folder: &str) -> &str {
    folder.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

impl<'a> Grouper<'a> {
    /// `objects` are in key order.
    pub fn group(mut self, objects: &'a [Object]) -> Grouping<'a> {
        let root = self.job.root.key();
        let above = self.fixed.keys().rfind(|folder| root.starts_with(folder.as_str()));
        if let Verdict::Table(group) = self.decide(above.map_or(root, String::as_str), objects, 0) {
            self.found.groups.push(group);
        }
        self.found.groups.sort_by_key(|group| group.folder);
        self.found
    }

    fn keep(&mut self, folder: &'a str, objects: &'a [Object], why: String) -> Verdict<'a> {
        self.found.groups.push(Group { folder, objects, why });
        Verdict::Tables
    }

    /// A folder's own usable objects, and its subfolders that have any.
    fn split(&self, folder: &str, objects: &'a [Object]) -> (Vec<&'a Object>, Vec<(&'a str, &'a [Object])>) {
        let inner =
            |object: &'a Object| object.key[folder.len()..].find('/').map(|slash| &object.key[..=folder.len() + slash]);
        let (mut own, mut children, mut rest) = (Vec::new(), Vec::new(), objects);
        while let Some(first) = rest.first() {
            let child = inner(first);
            let (part, after) =
                rest.split_at(child.map_or(1, |child| rest.partition_point(|object| object.key.starts_with(child))));
            rest = after;
            match child {
                Some(child)
                    if self.holds_fixed(child) || part.iter().any(|object| self.shapes.usable(object).is_some()) =>
                {
                    children.push((child, part))
                }
                None if self.shapes.usable(first).is_some() => own.push(first),
                _ => {}
            }
        }
        (own, children)
    }

    fn holds_fixed(&self, folder: &str) -> bool {
        self.fixed.range(folder.to_owned()..).next().is_some_and(|(fixed, _)| fixed.starts_with(folder))
    }

    fn decide(&mut self, folder: &'a str, objects: &'a [Object], depth: usize) -> Verdict<'a> {
        match self.fixed.get(folder) {
            Some(true) => return self.keep(folder, objects, "it is published, so its folder stays".to_owned()),
            Some(false) => return Verdict::Tables,
            None => {}
        }
        let (own, children) = self.split(folder, objects);
        let is_free = !self.holds_fixed(folder);
        let count = |test: fn(&str) -> bool| children.iter().filter(|(child, _)| test(name(child))).count() * 2;
        let table = |why: &str| Verdict::Table(Group { folder, objects, why: why.to_owned() });
        match self.job.table_depth {
            _ if is_free && own.is_empty() && children.is_empty() => return Verdict::Nothing,
            _ if !is_free => {}
            Some(wanted) if wanted == depth => {
                return self.keep(folder, objects, format!("it is at the table depth of {depth}"));
            }
            Some(_) => {}
            None if children.is_empty() => return table("it has files and no folders"),
            None if count(|child| key_value(child).is_some()) >= children.len() => {
                return self.keep(folder, objects, "its folders are key=value".to_owned());
            }
            None if count(is_partition) > children.len() => return table("its folders are numbers or dates"),
            None => {}
        }
        let (mut tables, mut are_all_open) = (Vec::new(), is_free && self.job.table_depth.is_none());
        for (child, objects) in children {
            match self.decide(child, objects, depth + 1) {
                Verdict::Table(group) => tables.push((child, group)),
                Verdict::Tables => are_all_open = false,
                Verdict::Nothing => {}
            }
        }
        let unlike = match are_all_open {
            true if own.is_empty() && tables.len() == 1 => {
                return tables.pop().map_or(Verdict::Nothing, |(_, only)| Verdict::Table(only));
            }
            true => match self.compare(&own, &tables) {
                Ok(least) => {
                    return table(&format!(
                        "its folders are alike, with at least {:.0}% of their columns in common",
                        least * 100.0
                    ));
                }
                Err(unlike) => format!("; {unlike}"),
            },
            false => String::new(),
        };
        self.found.groups.extend(tables.into_iter().map(|(_, group)| Group { why: group.why + &unlike, ..group }));
        let cause = match self.job.table_depth {
            Some(_) => "it lies above the table depth",
            None => "it lies beside the folders of other tables, which a table of its own would take in",
        };
        self.found.strays.extend(own.into_iter().map(|object| (object, cause)));
        Verdict::Tables
    }

    /// The least share of columns that a sibling has in common with the largest, or how two of them differ.
    fn compare(&self, own: &[&Object], siblings: &[(&'a str, Group<'a>)]) -> Result<f64, String> {
        let likeness = |label: &'a str, objects: &mut dyn Iterator<Item = &Object>| {
            let shapes = self.shapes.counted(objects.filter_map(|object| self.shapes.usable(object)));
            let family = commonest(&shapes)?.family();
            let fields =
                shapes.iter().filter(|(_, shape, _)| shape.family() == family).flat_map(|(_, shape, _)| &shape.fields);
            Some((label, family, fields.map(|field| field.key.to_lowercase()).collect::<HashSet<_>>()))
        };
        let of_siblings = siblings.iter().map(|(child, group)| likeness(name(child), &mut group.objects.iter()));
        let all: Vec<_> =
            of_siblings.chain([likeness("the files beside it", &mut own.iter().copied())]).flatten().collect();
        let Some((largest, family, columns)) = all.iter().rev().max_by_key(|(.., columns)| columns.len()) else {
            return Ok(1.0);
        };
        let mut least = 1.0f64;
        for (other, other_family, other_columns) in &all {
            least = least.min(columns.intersection(other_columns).count() as f64 / columns.len().max(1) as f64);
            if other_family != family {
                return Err(format!("`{largest}` and `{other}` differ in format"));
            } else if least < self.job.similarity {
                return Err(format!(
                    "`{largest}` and `{other}` have only {:.0}% of their columns in common",
                    least * 100.0
                ));
            }
        }
        let depths: HashMap<_, _> = siblings
            .iter()
            .map(|(child, group)| {
                (Group { folder: child, why: String::new(), ..*group }.levels(self.shapes).len(), name(child))
            })
            .collect();
        match depths.len() > 1 && own.is_empty() {
            true => Err("it and its siblings have their files at different depths".to_owned()),
            false => Ok(least),
        }
    }
}

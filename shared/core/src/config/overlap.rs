//! What could lie in a target's folders, whatever its captures come to be.
use super::{Source, Target, Template};
use crate::Location;
use crate::state::STATE_FOLDER;

impl Target {
    /// The folders of its tables and of their children, with captures for what varies, and how much of each key is plain.
    fn folders(&self) -> impl Iterator<Item = (Location, usize)> {
        let own = self.root.join(&self.rest.0).as_folder();
        let children = own.with_key(format!("{}_{{child}}/", own.key().trim_end_matches('/')));
        let fixed = self.root.key().len();
        [(own, fixed)].into_iter().chain(self.shape.relationalize.then_some((children, fixed.saturating_sub(1))))
    }

    /// Whether a folder could be that of one of its tables, other than a child.
    pub fn is_table(&self, folder: &Location) -> bool {
        let (own, names) = (segments(&self.rest.0), folder.relative_to(&self.root).map(segments));
        names.is_some_and(|names| names.len() == own.len() && may_coincide(&own, &names))
    }

    /// Whether an object lies in one of this target's tables.
    pub fn holds(&self, object: &Location) -> bool {
        let is_in = |(folder, fixed): (Location, usize)| {
            let Some(rest) = object.key().strip_prefix(&folder.key()[..fixed]) else { return false };
            let (own, names) =
                (segments(&folder.key()[fixed..]), rest.split('/').map(Segment::Fixed).collect::<Vec<_>>());
            object.bucket() == folder.bucket() && names.len() > own.len() && may_coincide(&own, &names)
        };
        object.relative_to(&self.root).is_some_and(|rest| rest.starts_with(STATE_FOLDER)) || self.folders().any(is_in)
    }

    /// Whether what this target writes could be taken for input of `source`, or that input for rows.
    pub fn overlaps(&self, source: &Source) -> bool {
        let theirs = source.root.join(&source.rest.0);
        self.folders().any(|(ours, _)| {
            let is_excluded =
                |file: &str| ours.join(file).relative_to(&source.root).is_some_and(|key| source.excludes(key));
            ours.bucket() == theirs.bucket()
                && may_coincide(&segments(ours.key()), &segments(theirs.key()))
                && !(is_excluded("a.parquet") && is_excluded("k=v/a.parquet"))
        })
    }

    /// Whether a table of one target could lie inside a table of the other.
    pub fn nests_with(&self, other: &Self) -> bool {
        let theirs = other.root.join(&other.rest.0);
        self.folders().any(|(ours, _)| {
            let (our_path, their_path) = (segments(ours.key()), segments(theirs.key()));
            ours.bucket() == theirs.bucket()
                && our_path.len() != their_path.len()
                && may_coincide(&our_path, &their_path)
        })
    }
}

enum Segment<'a> {
    Fixed(&'a str),
    /// Has a capture after this text.
    Starting(&'a str),
}

impl Segment<'_> {
    fn may_equal(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Fixed(a), Self::Fixed(b)) => a == b,
            (Self::Fixed(whole), Self::Starting(start)) | (Self::Starting(start), Self::Fixed(whole)) => {
                whole.starts_with(start)
            }
            (Self::Starting(a), Self::Starting(b)) => a.starts_with(b) || b.starts_with(a),
        }
    }
}

fn segments(path: &str) -> Vec<Segment<'_>> {
    let segment = |name: &'_ str| Template(name.to_owned()).literal_start().len();
    path.split_terminator('/')
        .map(|name| match segment(name) {
            whole if whole == name.len() => Segment::Fixed(name),
            start => Segment::Starting(&name[..start]),
        })
        .collect()
}

/// Whether one path could be the other, or a folder above it.
fn may_coincide(a: &[Segment], b: &[Segment]) -> bool {
    a.iter().zip(b).all(|(a, b)| a.may_equal(b))
}

//! Iceberg records absolute paths, so a table that was copied still names the files of the original.
use lakereflex_core::{Error, Location, Result};

use crate::paths::{ReadFrom, absolute, allowed, is_inside, is_plain, kept, split_host};
use crate::table::Source;

#[derive(Debug)]
pub struct Paths {
    root: Location,
    /// The table's folder as its metadata spells it, with a last `/`.
    recorded: String,
    is_moved: bool,
    pub read_from: ReadFrom,
}

fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|segment| *segment != ".").skip_while(|segment| segment.is_empty())
}

impl Paths {
    pub fn new(source: &Source, recorded: &str) -> Result<Self> {
        let root = source.root.clone();
        let is_root = |at: Location| {
            // A local folder may have been reached through a link.
            at.as_folder() == root || Location::parse(&at.as_folder().to_string()).is_ok_and(|real| real == root)
        };
        let is_in_place = absolute(&root, recorded).is_some_and(is_root);
        if !is_in_place && !source.is_moved {
            return Err(Error::bad_data(format!("its metadata says that the table is at {recorded}")).with_hint(
                "if it was copied from there, pass --moved, or set moved in the config, to read its files from here",
            ));
        }
        Ok(Self {
            root,
            recorded: format!("{}/", recorded.trim_end_matches('/')),
            is_moved: !is_in_place,
            read_from: source.read_from.as_deref().map(Into::into),
        })
    }

    /// A recorded path as tables keep it. In a moved table, a file keeps its place relative to the table's folder.
    pub fn normal(&self, path: &str) -> Result<String> {
        if let Some(inner) = path.strip_prefix(&self.recorded).filter(|inner| is_plain(inner)) {
            return Ok(inner.to_owned());
        }
        let ((old_host, folder), (host, file)) = (split_host(self.recorded.trim_end_matches('/')), split_host(path));
        if self.is_moved && (host == old_host || host.is_empty() || old_host.is_empty()) {
            let shared = segments(folder).zip(segments(file)).take_while(|(a, b)| a == b).count();
            let way = segments(folder).skip(shared).map(|_| "..").chain(segments(file).skip(shared));
            return Ok(kept(&self.root, &self.root.join(&way.collect::<Vec<_>>().join("/"))));
        }
        match absolute(&self.root, path) {
            Some(at) => Ok(kept(&self.root, &at)),
            None if is_inside(path) => Err(Error::bad_data(format!("it has the relative path `{path}`"))),
            None => Ok(path.to_owned()),
        }
    }

    /// Where a path that is normal already leads.
    pub fn allowed(&self, path: &str) -> Result<Location> {
        allowed(&self.root, path, &self.read_from)
    }

    pub fn locate(&self, recorded: &str) -> Result<Location> {
        self.allowed(&self.normal(recorded)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_moved_table_has_its_paths_rebased() {
        let source = |is_moved| Source { is_moved, ..Source::folder(&Location::s3("b", "lake/t/")) };
        for (recorded, is_moved, path, expected) in [
            ("s3://b/lake/t", false, "s3://b/lake/t/data/a%20b", "data/a%20b"),
            ("s3a://b/lake/t/", false, "s3://b/lake/t/f", "f"),
            ("s3://b/lake/t", false, "s3://b/lake/t2/f", "s3://b/lake/t2/f"),
            ("s3://b/lake/t", false, "s3://b/lake/t/../../f", "s3://b/f"),
            ("s3://b/lake/t", true, "s3://b/else/f", "s3://b/else/f"),
            ("s3://old/w/x", true, "s3://old/w/x/f", "f"),
            ("s3://old/w/x", true, "s3a://old/w/imported/f", "s3://b/lake/imported/f"),
            ("s3://old/w/x", true, "s3://third/w/x/f", "s3://third/w/x/f"),
            ("hdfs://node:8020/w/x", true, "/w/x/f", "f"),
            ("./x", true, "x/data/f", "data/f"),
            ("file://w/x", true, "file://w/x/f", "f"),
        ] {
            assert_eq!(Paths::new(&source(is_moved), recorded).unwrap().normal(path).unwrap(), expected, "{path}");
        }
        for recorded in ["s3://b/lake/t2", "s3://c/lake/t", "/lake/t", "lake/t"] {
            assert!(Paths::new(&source(false), recorded).is_err(), "{recorded}");
        }
    }
}

use std::collections::BTreeMap;
use std::path::Path;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use regex_lite::Regex;

use super::template::{Part, Template};
use crate::state::STATE_FOLDER;
use crate::{Error, Location, Result, hive};

pub type Captures = BTreeMap<String, String>;

/// The objects that a job reads: one object or a folder, which may go on with captures.
#[derive(Clone, Debug)]
pub struct Source {
    /// The part before any capture.
    pub root: Location,
    pub(super) rest: Template,
    pattern: Regex,
    exclude: GlobSet,
}

impl Source {
    pub fn new(text: &str, exclude: &[String], base: &Path) -> Result<Self> {
        let template = Template(text.to_owned());
        let (root, rest) = template.split_folders();
        let captures = rest.captures();
        if let Some((_, name)) = captures.iter().enumerate().find(|(index, name)| captures[..*index].contains(name)) {
            return Err(Error::config(format!("the source `{text}` has the capture {{{name}}} twice")));
        }
        Ok(Self { root: Location::parse_in(root, base)?, pattern: pattern(&rest)?, rest, exclude: globs(exclude)? })
    }

    pub fn capture_names(&self) -> Vec<&str> {
        self.rest.captures()
    }

    /// The captures of an object that belongs to this source.
    pub fn matches(&self, object: &Location) -> Option<Captures> {
        if *object == self.root && !object.is_folder() {
            return Some(Captures::new());
        }
        let relative =
            object.relative_to(&self.root).filter(|relative| !is_marker(relative) && !self.excludes(relative))?;
        let found = self.pattern.captures(relative)?;
        let values = found.iter().skip(1).flatten().map(|value| hive::unescape(value.as_str()).into_owned());
        Some(self.capture_names().into_iter().map(str::to_owned).zip(values).collect())
    }

    pub(super) fn excludes(&self, relative: &str) -> bool {
        self.exclude.is_match(relative)
    }
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.root, self.rest.0)
    }
}

fn pattern(rest: &Template) -> Result<Regex> {
    let parts = rest.parts();
    let mut pattern = String::from("^");
    for (index, part) in parts.iter().enumerate() {
        // Only a width can tell where one capture ends and the next begins.
        let touches_next = matches!(parts.get(index + 1), Some(Part::Capture(_)));
        match part {
            Part::Text(text) => pattern.push_str(&regex_lite::escape(text)),
            Part::Capture("yyyy") if touches_next => pattern.push_str("([0-9]{4})"),
            Part::Capture("mm" | "dd" | "hh") if touches_next => pattern.push_str("([0-9]{2})"),
            Part::Capture(name) if touches_next => {
                return Err(Error::config(format!("nothing tells where the capture {{{name}}} ends in `{}`", rest.0)));
            }
            Part::Capture(_) => pattern.push_str("([^/]+?)"),
        }
    }
    if !rest.0.is_empty() && !rest.0.ends_with('/') {
        pattern.push_str("(?:/|$)");
    }
    Regex::new(&pattern).map_err(Error::config)
}

fn globs(patterns: &[String]) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let glob = match pattern {
            folder if folder.ends_with('/') => format!("{folder}**"),
            name if !name.contains('/') => format!("**/{name}"),
            path => path.clone(),
        };
        set.add(
            GlobBuilder::new(&glob).literal_separator(true).build().map_err(|e| Error::config(e).context("exclude"))?,
        );
    }
    set.build().map_err(Error::config)
}

/// Folder markers, hidden files, and what Hadoop, Spark and we ourselves leave beside data.
fn is_marker(relative: &str) -> bool {
    let is_bookkeeping = |name: &str| {
        name.starts_with('.') && name != "." && name != ".."
            || ["_SUCCESS", "_temporary", "_spark_metadata", STATE_FOLDER.trim_end_matches('/')].contains(&name)
            || ["_started_", "_committed_"].iter().any(|start| name.starts_with(start))
    };
    relative.is_empty()
        || relative.ends_with('/')
        || relative.ends_with("_$folder$")
        || relative.split('/').any(is_bookkeeping)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn captures(source: &str, exclude: &[&str], key: &str) -> Option<Vec<String>> {
        let exclude: Vec<_> = exclude.iter().map(|glob| glob.to_string()).collect();
        let source = Source::new(source, &exclude, Path::new(".")).unwrap();
        let found = source.matches(&Location::s3("raw", key))?;
        Some(source.capture_names().iter().map(|name| found[*name].clone()).collect())
    }

    #[test]
    fn captures_take_their_segments() {
        for (source, key, expected) in [
            ("s3://raw/e/{type}/{yyyy}/{mm}/", "e/click/2027/01/04/a.gz", Some(vec!["click", "2027", "01"])),
            ("s3://raw/e/{type}/{yyyy}/{mm}/", "e/click/a.gz", None),
            ("s3://raw/e/app-{env}/dt={yyyy}{mm}{dd}", "e/app-qa/dt=20270104/a", Some(vec!["qa", "2027", "01", "04"])),
            ("s3://raw/{type}.json", "a.b.json", Some(vec!["a.b"])),
            ("s3://raw/e", "e/a", Some(vec![])),
            ("s3://raw/e", "e", Some(vec![])),
            ("s3://raw/e", "e2/a", None),
        ] {
            let expected = expected.map(|values| values.iter().map(|value| value.to_string()).collect());
            assert_eq!(captures(source, &[], key), expected, "{source} {key}");
        }
    }

    #[test]
    fn markers_and_excluded_objects_do_not_match() {
        for key in
            ["e/_SUCCESS", "e/d/", "e/d_$folder$", "e/.a.crc", "e/_temporary/0/a", "e/x/a.tmp", "e/old/x/a", "e/n/1.md"]
        {
            assert_eq!(captures("s3://raw/e/", &["*.tmp", "old/", "n/*.md"], key), None, "{key}");
        }
        for key in ["e/_data.json", "e/n/deeper/1.md", "e/x/old/a"] {
            assert!(captures("s3://raw/e/", &["*.tmp", "old/", "n/*.md"], key).is_some(), "{key}");
        }
    }
}

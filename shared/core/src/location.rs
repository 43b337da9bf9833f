use std::fmt;
use std::path::{Component, Path, PathBuf};

use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Host {
    Disk,
    Bucket(String),
    NameNode(String),
}

/// An object or folder, on S3, local disk or HDFS. A folder's key ends with `/`, or is empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Location {
    host: Host,
    key: String,
}

impl Location {
    pub fn s3(bucket: impl Into<String>, key: impl Into<String>) -> Self {
        Self { host: Host::Bucket(bucket.into()), key: key.into() }
    }

    /// `parse` never gives one, since only some commands read HDFS, and none writes it.
    pub fn hdfs(name_node: impl Into<String>, path: impl Into<String>) -> Self {
        Self { host: Host::NameNode(name_node.into()), key: path.into() }
    }

    /// A path that is already absolute.
    pub fn local(path: &Path) -> Result<Self> {
        let key = path.to_str().ok_or_else(|| Error::bad_data(format!("the path {path:?} is not UTF-8")))?;
        Ok(Self { host: Host::Disk, key: key.to_owned() })
    }

    /// Reads `s3://bucket/key`, `file:///path`, or a path relative to the working directory.
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_in(text, Path::new("."))
    }

    /// A local folder gets one spelling however it is reached, since receipts are kept by source location.
    pub fn parse_in(text: &str, base: &Path) -> Result<Self> {
        if let Some(rest) = text.strip_prefix("s3://") {
            let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
            if bucket.is_empty() {
                return Err(Error::config(format!("`{text}` names no bucket")));
            }
            return Ok(Self::s3(bucket, key));
        }
        let in_url = text.strip_prefix("file://").or(text.strip_prefix("file:")).filter(|path| path.starts_with('/'));
        let text = in_url.unwrap_or(text);
        if text.contains("://") {
            return Err(Error::config(format!("`{text}` is neither a local path nor an s3:// URL")));
        }
        let path = resolve_folders(&std::path::absolute(base.join(text))?);
        let location = Self::local(&path)?;
        Ok(if text.ends_with('/') || path.is_dir() { location.as_folder() } else { location })
    }

    pub fn bucket(&self) -> Option<&str> {
        if let Host::Bucket(bucket) = &self.host { Some(bucket) } else { None }
    }

    pub fn name_node(&self) -> Option<&str> {
        if let Host::NameNode(server) = &self.host { Some(server) } else { None }
    }

    /// The object key, or the absolute path.
    pub fn key(&self) -> &str {
        &self.key
    }

    pub fn is_folder(&self) -> bool {
        self.key.is_empty() || self.key.ends_with('/')
    }

    pub fn as_folder(&self) -> Self {
        if self.is_folder() { self.clone() } else { self.with_key(format!("{}/", self.key)) }
    }

    pub fn with_key(&self, key: impl Into<String>) -> Self {
        Self { host: self.host.clone(), key: key.into() }
    }

    pub fn join(&self, relative: &str) -> Self {
        let mut joined = self.as_folder();
        joined.key.push_str(relative);
        joined
    }

    /// The last folder or file name; for a bucket's root, the bucket.
    pub fn name(&self) -> &str {
        self.key.rsplit('/').find(|name| !name.is_empty()).or(self.bucket()).unwrap_or_default()
    }

    /// The folders above, innermost first.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> {
        let ends = self.key.trim_end_matches('/').rmatch_indices('/').map(|(slash, _)| slash + 1);
        let bucket_root = (self.bucket().is_some() && !self.key.is_empty()).then_some(0);
        ends.chain(bucket_root).map(|end| self.with_key(&self.key[..end]))
    }

    /// The rest of the key, if this lies in `folder`.
    pub fn relative_to(&self, folder: &Self) -> Option<&str> {
        let rest = self.key.strip_prefix(&folder.key).filter(|_| self.host == folder.host)?;
        if folder.is_folder() { Some(rest) } else { rest.strip_prefix('/') }
    }
}

/// Follows links to folders and drops `..`, also in a path whose end does not exist yet.
fn resolve_folders(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            resolved.pop();
            continue;
        }
        resolved.push(component);
        if resolved.is_symlink() && resolved.is_dir() {
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
    }
    resolved
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            Host::Bucket(bucket) => write!(f, "s3://{bucket}/{}", self.key),
            Host::NameNode(server) => write!(f, "hdfs://{server}{}", self.key),
            Host::Disk => f.write_str(&self.key),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_local_folder_has_one_spelling() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir(root.path().join("real")).unwrap();
        std::os::unix::fs::symlink(root.path().join("real"), root.path().join("link")).unwrap();
        let parse = |text| Location::parse_in(text, root.path()).unwrap();
        for spelling in ["real/", "./real", "link", "real/../link/."] {
            assert_eq!(parse(spelling), parse("real"), "{spelling}");
        }
        assert_eq!(parse("link/new/a.json"), parse("real").join("new/a.json"));
    }

    #[test]
    fn a_sibling_with_a_longer_name_is_not_inside() {
        let folder = Location::s3("b", "orders");
        assert_eq!(Location::s3("b", "orders/a").relative_to(&folder), Some("a"));
        assert_eq!(Location::s3("b", "orders_old/a").relative_to(&folder), None);
        assert_eq!(Location::s3("c", "orders/a").relative_to(&folder), None);
    }
}

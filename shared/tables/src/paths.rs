//! A file's path as a table keeps it: relative if it lies in the table's folder, and otherwise absolute or a URL.
use std::path::Path;
use std::sync::Arc;

use lakereflex_core::{Error, Location, Result};

/// The scheme and the rest of `scheme:/…`.
pub fn split_scheme(path: &str) -> Option<(&str, &str)> {
    let end = path.find(|c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c))?;
    let (scheme, rest) = path.split_at(end);
    (!scheme.is_empty() && rest.starts_with(":/")).then(|| (scheme, &rest[1..]))
}

/// The bucket or server, which may be empty, and the path after it.
pub fn split_host(path: &str) -> (&str, &str) {
    let Some((_, rest)) = split_scheme(path) else { return ("", path) };
    rest.strip_prefix("//").map_or(("", rest), |rest| rest.split_at(rest.find('/').unwrap_or(rest.len())))
}

pub fn is_inside(path: &str) -> bool {
    !path.starts_with('/') && split_scheme(path).is_none()
}

fn is_dot(segment: &str) -> bool {
    segment == "." || segment == ".."
}

/// Whether a relative path is kept as it is.
pub fn is_plain(path: &str) -> bool {
    is_inside(path) && !path.split('/').any(is_dot)
}

/// What an absolute path or a URL names, if it is of a kind that we read.
pub fn absolute(root: &Location, path: &str) -> Option<Location> {
    let (host, rest) = split_host(path);
    match (split_scheme(path).map(|(scheme, _)| scheme), host) {
        _ if is_inside(path) => None,
        (Some("s3" | "s3a" | "s3n"), _) => Some(Location::s3(host, rest.strip_prefix('/').unwrap_or(rest))),
        (None | Some("hdfs"), "") if root.name_node().is_some() => Some(root.with_key(rest)),
        // On HDFS it would be kept as a path with no scheme, which is one of that file system.
        (None | Some("file"), "") if root.name_node().is_none() => Location::local(rest.as_ref()).ok(),
        (Some("hdfs"), _) if !host.is_empty() => Some(Location::hdfs(host, rest)),
        _ => None,
    }
}

/// The one spelling of all that name a file.
pub fn kept(root: &Location, at: &Location) -> String {
    let mut segments = Vec::new();
    for segment in at.key().split('/') {
        match segment {
            // The empty segment that starts a local path stays.
            ".." if segments != [""] => drop(segments.pop()),
            segment if !is_dot(segment) => segments.push(segment),
            _ => {}
        }
    }
    let at = at.with_key(segments.join("/"));
    at.relative_to(root).filter(|inner| is_inside(inner)).map_or_else(|| at.to_string(), str::to_owned)
}

/// Where a kept path leads. A table on S3 cannot have us read the local disk, nor one on HDFS call another server.
pub fn locate(root: &Location, path: &str) -> Result<Location> {
    if is_inside(path) {
        return Ok(root.join(path));
    }
    let storage = |at: &Location| match at.bucket() {
        Some(_) => "S3".to_owned(),
        None => at.name_node().map_or("local disk".to_owned(), |server| format!("hdfs://{server}")),
    };
    absolute(root, path).filter(|at| storage(at) == storage(root)).ok_or_else(|| {
        Error::bad_data(format!("it names the file {path}, which is not on {} as the table is", storage(root)))
    })
}

/// Whether a file lies in one of the folders, also once any links on local disk are followed.
fn lies_in(at: &Location, folders: &[Location]) -> bool {
    let (path, inner) = (Path::new(at.key()), folders.iter().find_map(|folder| at.relative_to(folder)));
    let is_direct = |inner: &str| !path.ancestors().take(inner.split('/').count()).any(Path::is_symlink);
    if at.bucket().or(at.name_node()).is_some() || inner.is_some_and(is_direct) {
        return inner.is_some();
    }
    match path.canonicalize() {
        Ok(real) => folders.iter().any(|folder| folder.bucket().is_none() && real.starts_with(folder.key())),
        // Reading it will say what is wrong.
        Err(_) => inner.is_some(),
    }
}

/// `folders` are the config's. With none given, there is no limit.
pub fn check_allowed(at: &Location, folders: Option<&[Location]>) -> Result<()> {
    match folders.is_none_or(|folders| lies_in(at, folders)) {
        true => Ok(()),
        false => Err(Error::bad_data(format!(
            "it names the file {at}, which lies outside the locations that the config allows"
        ))
        .with_hint("if the table's readers may see that file, add its folder to the read_from of its [[sync]] entry")),
    }
}

/// The folders whose files a table may have us read, or `None` for all.
pub type ReadFrom = Option<Arc<[Location]>>;

pub fn only_from(root: &Location) -> ReadFrom {
    Some([root.as_folder()].into())
}

/// Where a kept path leads, if it may be read.
pub fn allowed(root: &Location, path: &str, folders: &ReadFrom) -> Result<Location> {
    let at = locate(root, path)?;
    check_allowed(&at, folders.as_deref()).map(|()| at)
}

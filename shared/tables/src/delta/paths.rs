use std::borrow::Cow;

use lakereflex_core::{Error, Location, Result};
use percent_encoding::percent_decode_str;

use crate::paths::{absolute, is_inside, is_plain, kept};

/// One spelling for all the URIs that name a file: decoded once, and relative if it lies in the table's folder.
pub fn normal<'a>(root: &Location, uri: &'a str) -> Result<Cow<'a, str>> {
    let path = percent_decode_str(uri).decode_utf8().ok().filter(|path| !path.is_empty());
    let path = path.ok_or_else(|| Error::bad_data(format!("its log has the path `{uri}`, which names no file")))?;
    Ok(match is_inside(uri) {
        true if is_plain(&path) => path,
        true => kept(root, &root.join(&path)).into(),
        false => absolute(root, &path).map_or(path, |at| kept(root, &at).into()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_has_one_spelling() {
        let (on_s3, on_disk) = (Location::s3("b", "lake/t/"), Location::local("/lake/t/".as_ref()).unwrap());
        for (root, uri, expected) in [
            (&on_s3, "c=New%20York/f", "c=New York/f"),
            (&on_s3, "c=New York/a+b", "c=New York/a+b"),
            (&on_s3, "t=00%253A00/f", "t=00%3A00/f"),
            (&on_s3, "t=00:/f", "t=00:/f"),
            (&on_s3, "a%3A/f", "s3://b/lake/t/a:/f"),
            (&on_s3, "./x/../f", "f"),
            (&on_s3, "../u/f", "s3://b/lake/u/f"),
            (&on_s3, "s3a://b/lake/t/a%20b", "a b"),
            (&on_s3, "s3://b/lake/t2/f", "s3://b/lake/t2/f"),
            (&on_s3, "s3://b/lake/t/../../../f", "s3://b/f"),
            (&on_s3, "abfss://c@a/f", "abfss://c@a/f"),
            (&on_disk, "file:/lake/t/f", "f"),
            (&on_disk, "file:///else/f%23", "/else/f#"),
            (&on_disk, "/else/f", "/else/f"),
            (&on_disk, "%2E%2E/../../../f", "/f"),
        ] {
            assert_eq!(normal(root, uri).unwrap(), expected, "{uri}");
        }
        assert!(normal(&on_s3, "%FF").is_err() && normal(&on_s3, "").is_err());
    }
}

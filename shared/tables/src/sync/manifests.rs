//! The two kinds of manifest, made from one list of files.
use bytes::Bytes;
use lakereflex_core::{Error, Location, Result};

use super::folders::Folders;
use crate::DataFile;
use crate::files::Served;

/// The file's name in each folder of symlink manifests.
pub const SYMLINK_NAME: &str = "manifest";

pub struct Manifests {
    table: String,
    copies: String,
}

impl Manifests {
    pub fn new(table: &Location, folders: &Folders) -> Self {
        Self { table: table.to_string(), copies: folders.copies.to_string() }
    }

    /// The folder, path and size of what stands for a file.
    fn served<'a>(&'a self, file: &'a DataFile) -> (&'a str, &'a str, u64) {
        match &file.served {
            Served::Copy(copy) => (&self.copies, &copy.name, copy.size),
            Served::Resized(size) => (&self.table, &file.path, *size),
            Served::AsIs | Served::Undecided => (&self.table, &file.path, file.size),
        }
    }

    pub fn symlinks(&self, files: &[DataFile]) -> Bytes {
        let lines = files.iter().map(|file| self.served(file)).flat_map(|(folder, path, _)| [folder, path, "\n"]);
        lines.collect::<String>().into()
    }

    /// `mandatory` makes a query fail on a missing file, and not skip it.
    pub fn spectrum(&self, files: &[DataFile]) -> Result<Bytes> {
        let mut body = br#"{"entries":["#.to_vec();
        for (index, (folder, path, size)) in files.iter().map(|file| self.served(file)).enumerate() {
            body.extend((index > 0).then_some(b','));
            body.extend(b"\n{\"url\":");
            serde_json::to_writer(&mut body, &[folder, path].concat()).map_err(Error::other)?;
            body.extend(format!(r#","mandatory":true,"meta":{{"content_length":{size}}}}}"#).bytes());
        }
        body.extend(b"\n]}\n");
        Ok(body.into())
    }
}

//! The names of the files that tell an Iceberg table's versions.
use crate::Location;

pub const METADATA_FOLDER: &str = "metadata/";
pub const VERSION_HINT: &str = "version-hint.text";
/// The commonest first.
pub const ENDINGS: [&str; 3] = [".metadata.json", ".gz.metadata.json", ".metadata.json.gz"];

/// How a metadata file is numbered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Numbered {
    /// `vN`: making the file is the commit.
    InFolder(u64),
    /// `NNNNN-uuid`: written before a catalog commits it, and left behind if that fails.
    InCatalog(u64),
}

/// A metadata file's name without its ending.
pub fn stem(name: &str) -> Option<&str> {
    ENDINGS.iter().rev().find_map(|ending| name.strip_suffix(ending))
}

pub fn numbered(name: &str) -> Option<Numbered> {
    let number = |digits: &str| digits.parse().ok().filter(|_| digits.bytes().all(|byte| byte.is_ascii_digit()));
    match stem(name)?.split_once('-') {
        // Eight digits may start the uuid of a temporary file.
        Some((digits, _)) => number(digits).filter(|_| (5..8).contains(&digits.len())).map(Numbered::InCatalog),
        None => number(stem(name)?.strip_prefix('v')?).map(Numbered::InFolder),
    }
}

pub fn is_metadata_file(file: &Location) -> bool {
    !file.is_folder() && stem(file.name()).is_some()
}

/// The table that has `file` as a metadata file or as its version hint.
pub fn table_of(file: &Location) -> Option<Location> {
    let mut above = file.ancestors().filter(|_| is_metadata_file(file) || file.name() == VERSION_HINT);
    above.next().filter(|folder| folder.name() == METADATA_FOLDER.trim_end_matches('/'))?;
    above.next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_writers_own_names_have_a_number() {
        for (name, expected) in [
            ("v12.metadata.json", Some(Numbered::InFolder(12))),
            ("v2.gz.metadata.json", Some(Numbered::InFolder(2))),
            ("v2.metadata.json.gz", Some(Numbered::InFolder(2))),
            ("00003-8d01e4aa-d143.gz.metadata.json", Some(Numbered::InCatalog(3))),
            ("v3.1.metadata.json", None),
            ("v+3.metadata.json", None),
            ("vfinal.metadata.json", None),
            ("2027-report.pdf.metadata.json", None),
            ("04719283-d143-49c9-898e-b5e477577b70.metadata.json", None),
        ] {
            assert_eq!(numbered(name), expected, "{name}");
        }
    }
}

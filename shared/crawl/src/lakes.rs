//! Folders whose files only a log or a ledger can make sense of.
use futures::{StreamExt, TryStreamExt, future};
use lakereflex_core::iceberg::{METADATA_FOLDER, VERSION_HINT, stem};
use lakereflex_core::store::Store;
use lakereflex_core::{Location, Result};

/// A path in a table's folder that gives it away, and what the table then is.
const MARKS: [(&str, &str); 4] = [
    ("_delta_log/", "a Delta table, which `sync` publishes"),
    (METADATA_FOLDER, "an Iceberg table, which `sync` publishes"),
    (".hoodie/", "a Hudi table"),
    ("_lakereflex/schema.json", "a converted table"),
];
/// Among so many files of an Iceberg table's `metadata/`, one is sure to give it away.
const FILES_TRIED: usize = 1_000;

fn is_iceberg_metadata(name: &str) -> bool {
    stem(name).is_some() || name == VERSION_HINT || name.ends_with("-m0.avro")
}

/// The key of the table that an object's key gives away, and what that table is.
pub fn marked_by(key: &str) -> Option<(&str, &'static str)> {
    let starts = || [0].into_iter().chain(key.match_indices('/').map(|(slash, _)| slash + 1));
    let is_mark = |rest: &str, mark: &str| {
        rest.strip_prefix(mark)
            .is_some_and(|name| mark != METADATA_FOLDER || !name.contains('/') && is_iceberg_metadata(name))
    };
    starts().find_map(|start| {
        MARKS.iter().find(|(mark, _)| is_mark(&key[start..], mark)).map(|(_, what)| (&key[..start], *what))
    })
}

/// What the table at `folder` is, if it is one of these.
pub async fn at(store: &dyn Store, folder: &Location) -> Result<Option<&'static str>> {
    let look = async |(mark, what): (&str, &'static str)| {
        let at = folder.join(mark);
        let is_found = match at.is_folder() {
            true => {
                let marks = |key: &str| marked_by(key).is_some_and(|(table, _)| table == folder.key());
                store.list(&at).take(FILES_TRIED).try_any(|file| future::ready(marks(file.location.key()))).await?
            }
            false => store.head(&at).await?.is_some(),
        };
        Ok(is_found.then_some(what))
    };
    future::try_join_all(MARKS.map(look)).await.map(|found| found.into_iter().flatten().next())
}

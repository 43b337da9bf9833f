//! Finds the folders that each hold one kind of data, from a few listings and the first files in them.
use futures::{StreamExt, TryStreamExt, future};
use lakereflex_convert::Ledger;
use lakereflex_core::config::TextSettings;
use lakereflex_core::store::{Entry, Store};
use lakereflex_core::{Location, Result};
use lakereflex_crawl::{Shape, classify, is_hidden, is_readme, is_value, key_value};

/// One page of a listing.
const SAMPLE: usize = 1_000;
const FILES_READ: usize = 3;
const MAX_FOLDERS: usize = 300;
/// What `init` writes.
pub const OWN_FILES: [&str; 2] = ["lakereflex.toml", "samconfig.toml"];

pub enum Holds {
    /// A Delta or Iceberg table.
    Table,
    Files {
        shapes: Vec<Shape>,
        /// The sampled files' paths in the folder.
        paths: Vec<String>,
        /// The names of all folders directly in it.
        folders: Vec<String>,
    },
}

#[derive(Default)]
pub struct Survey {
    pub found: Vec<(Location, Holds)>,
    /// Each with the reason.
    pub left_out: Vec<(Location, String)>,
}

/// It does not look into `lake`, where the tables are to go.
pub async fn survey(store: &dyn Store, root: &Location, lake: &Location) -> Result<Survey> {
    let (mut survey, mut open) = (Survey::default(), std::collections::VecDeque::from([root.as_folder()]));
    for _ in 0..MAX_FOLDERS {
        let Some(folder) = open.pop_front() else { break };
        open.extend(survey.visit(store, folder, lake).await?);
    }
    let cause = format!("only {MAX_FOLDERS} folders are looked at");
    survey.left_out.extend(open.into_iter().map(|folder| (folder, cause.clone())));
    survey.found.sort_by(|(a, _), (b, _)| a.cmp(b));
    Ok(survey)
}

impl Survey {
    /// Gives the folders in it that are to be looked at.
    async fn visit(&mut self, store: &dyn Store, folder: Location, lake: &Location) -> Result<Vec<Location>> {
        if Ledger::read(store, &folder).await?.is_some() {
            self.left_out.push((folder, "lakereflex made that table".to_owned()));
            return Ok(Vec::new());
        } else if lakereflex_tables::exists(store, &folder).await? {
            self.found.push((folder, Holds::Table));
            return Ok(Vec::new());
        }
        let mut inner = store.folders(&folder).await?;
        inner.retain(|inner| inner != lake && !is_hidden(&format!("{}/file", inner.name())));
        let path = |file: &Entry| file.location.relative_to(&folder).unwrap_or_default().to_owned();
        let is_data = |file: &Entry| {
            let is_ours = file.location.relative_to(lake).is_some() || OWN_FILES.contains(&file.location.name());
            file.size > 0 && !is_ours && !is_hidden(&path(file)) && !is_readme(file.location.name())
        };
        let files: Vec<_> =
            store.list(&folder).take(SAMPLE).try_filter(|file| future::ready(is_data(file))).try_collect().await?;
        let is_partition = |inner: &Location| key_value(inner.name()).is_some() || is_value(inner.name());
        if !inner.is_empty() && !inner.iter().any(is_partition) {
            if let Some(loose) = files.iter().find(|file| !path(file).contains('/')) {
                self.left_out.push((loose.location.clone(), "it lies beside folders, as may others".to_owned()));
            }
            return Ok(inner);
        }
        let mut shapes = Vec::new();
        for file in files.iter().filter(|file| !file.is_archived).take(FILES_READ) {
            shapes.extend(classify(store, &file.location, file.size, &TextSettings::default()).await?);
        }
        if !shapes.is_empty() {
            let (paths, folders) =
                (files.iter().map(path).collect(), inner.iter().map(|own| own.name().to_owned()).collect());
            self.found.push((folder, Holds::Files { shapes, paths, folders }));
        } else if !files.is_empty() {
            self.left_out.push((folder, "its first objects are archived".to_owned()));
        }
        Ok(Vec::new())
    }
}

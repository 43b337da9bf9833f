//! Finds the folders that each hold one kind of data, from a few listings and the first files in them.
use std::collections::{BTreeMap, VecDeque};

use futures::{StreamExt, TryStreamExt, future};
use lakereflex_convert::Ledger;
use lakereflex_core::config::TextSettings;
use lakereflex_core::store::{Entry, Store};
use lakereflex_core::{Location, Result};
use lakereflex_crawl::{Shape, classify, is_hidden, is_readme, is_value, key_value};

/// One page of a listing.
const SAMPLE: usize = 1_000;
/// Each with another ending.
const FILES_READ: usize = 5;
const MAX_FOLDERS: usize = 300;
/// What `init` writes.
pub const OWN_FILES: [&str; 2] = ["lakereflex.toml", "samconfig.toml"];
pub const REGION: &str = "[a-z]{2}(-[a-z]+)+-[0-9]";

pub enum Holds {
    /// A Delta or Iceberg table.
    Table,
    Files(Files),
}

pub struct Files {
    pub shapes: Vec<Shape>,
    /// Of a sample, in the folder.
    pub paths: Vec<String>,
    /// The names of the folders directly in it: those that are its partitions, and those that are no part of it.
    pub partitions: Vec<String>,
    pub others: Vec<String>,
}

#[derive(Default)]
pub struct Survey {
    pub found: Vec<(Location, Holds)>,
    /// Each with the reason.
    pub left_out: Vec<(Location, String)>,
    /// The names of the folders that the lake has.
    pub(crate) in_lake: Vec<String>,
}

/// `lake` is where the tables are to go.
pub async fn survey(store: &dyn Store, root: &Location, lake: &Location) -> Result<Survey> {
    let (mut survey, mut open) = (Survey::default(), VecDeque::from([root.as_folder()]));
    for _ in 0..MAX_FOLDERS {
        let Some(folder) = open.pop_front() else { break };
        open.extend(survey.visit(store, folder, lake).await?);
    }
    let cause = format!("only {MAX_FOLDERS} folders are looked at");
    survey.left_out.extend(open.into_iter().map(|folder| (folder, cause.clone())));
    survey.found.sort_by(|(a, _), (b, _)| a.cmp(b));
    survey.in_lake = store.folders(lake).await?.iter().map(|folder| folder.name().to_owned()).collect();
    Ok(survey)
}

/// Whether each text starts with the pattern.
pub fn fit(pattern: &str, texts: &[impl AsRef<str>]) -> bool {
    regex_lite::Regex::new(&format!("^(?:{pattern})"))
        .is_ok_and(|pattern| texts.iter().all(|text| pattern.is_match(text.as_ref())))
}

/// Whether it is named after a value: a key's, a number, a date, a region or an id. In AWSLogs, an account's folder
/// holds the logs of several services.
fn is_partition(folder: &Location) -> bool {
    let (name, is_account) = (folder.name(), folder.ancestors().next().is_some_and(|above| above.name() == "AWSLogs"));
    key_value(name).is_some()
        || is_value(name) && !is_account
        || fit(&format!("({REGION}|[0-9a-fA-F-]{{32,}})$"), &[name])
}

/// Those of Firehose's failed records, and of CloudTrail's checksums.
fn is_byproduct(folder: &Location) -> bool {
    fit("(.*-failed|errors?|CloudTrail-Digest)$", &[folder.name()])
}

impl Survey {
    /// Gives the folders in it that are to be looked at.
    async fn visit(&mut self, store: &dyn Store, folder: Location, lake: &Location) -> Result<Vec<Location>> {
        if Ledger::read(store, &folder).await?.is_some() {
            return Ok(Vec::new());
        } else if lakereflex_tables::exists(store, &folder).await? {
            self.found.push((folder, Holds::Table));
            return Ok(Vec::new());
        }
        let visible =
            store.folders(&folder).await?.into_iter().filter(|inner| !is_hidden(&format!("{}/a", inner.name())));
        let (partitions, mut others): (Vec<_>, Vec<_>) = visible.partition(is_partition);
        let path = |file: &Entry| file.location.relative_to(&folder).unwrap_or_default().to_owned();
        let is_data = |file: &Entry| {
            let (name, is_others) =
                (file.location.name(), others.iter().any(|own| file.location.relative_to(own).is_some()));
            file.size > 0 && !is_others && !OWN_FILES.contains(&name) && !is_hidden(&path(file)) && !is_readme(name)
        };
        let sample =
            |within| store.list(within).take(SAMPLE).try_filter(|file| future::ready(is_data(file))).try_collect();
        let mut files: Vec<_> = sample(&folder).await?;
        if let Some(first) = partitions.first().filter(|_| files.is_empty()) {
            files = sample(first).await?;
        }
        match files.first() {
            Some(loose) if partitions.is_empty() && others.iter().any(|other| other != lake) => {
                self.left_out.push((loose.location.clone(), "it lies beside folders, as may others".to_owned()));
            }
            Some(_) => {
                let names = |folders: &[Location]| folders.iter().map(|own| own.name().to_owned()).collect();
                let (shapes, paths) = (shapes_of(store, &files).await?, files.iter().map(path).collect());
                let files = Files { shapes, paths, partitions: names(&partitions), others: names(&others) };
                self.found.push((folder, Holds::Files(files)));
            }
            None => {}
        }
        let is_beside_data = !partitions.is_empty() || others.iter().any(|other| other.name() == "CloudTrail");
        let byproducts = others.extract_if(.., |other| is_beside_data && is_byproduct(other));
        self.left_out
            .extend(byproducts.map(|folder| (folder, "it holds what its writer puts beside the data".to_owned())));
        Ok(others)
    }
}

async fn shapes_of(store: &dyn Store, files: &[Entry]) -> Result<Vec<Shape>> {
    let ending = |file: &Entry| file.location.name().rsplit_once('.').map(|(_, ending)| ending.to_owned());
    let by_ending: BTreeMap<_, _> =
        files.iter().rev().filter(|file| !file.is_archived).map(|file| (ending(file), file)).collect();
    let mut shapes = Vec::new();
    for file in by_ending.values().take(FILES_READ) {
        shapes.extend(classify(store, &file.location, file.size, &TextSettings::default()).await?);
    }
    Ok(shapes)
}

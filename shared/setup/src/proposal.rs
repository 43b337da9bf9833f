//! The config's entries for what a survey found.
use lakereflex_core::Location;
use lakereflex_core::config::{Config, SyncJob};
use lakereflex_crawl::{Format, Shape};
use lakereflex_schema::names::{Taken, safe};

use crate::Survey;
use crate::survey::{Files, Holds, OWN_FILES, REGION, fit};

/// Folders of dates, the deepest first, and the partition key that each gives.
const DATES: [(&str, &str); 4] = [
    ("{yyyy}/{mm}/{dd}/", "dt={yyyy}-{mm}-{dd}"),
    ("{yyyy}/{mm}/", "month={yyyy}-{mm}"),
    ("{yyyy}-{mm}-{dd}/", "dt={yyyy}-{mm}-{dd}"),
    ("{yyyy}{mm}{dd}/", "dt={yyyy}-{mm}-{dd}"),
];
const CAPTURES: [(&str, &str); 4] = [
    ("{yyyy}", "(19|20)[0-9][0-9]"),
    ("{mm}", "(0[1-9]|1[0-2])"),
    ("{dd}", "([0-2][0-9]|3[01])"),
    ("{region}", REGION),
];

/// A JSON string is a TOML string too, apart from DEL.
pub fn quoted(text: &str) -> String {
    serde_json::json!(text).to_string().replace('\x7f', "\\u007F")
}

fn listed(texts: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", texts.into_iter().map(|text| quoted(&text)).collect::<Vec<_>>().join(", "))
}

struct Proposal<'a> {
    lake: &'a Location,
    names: Taken,
    crawled: Vec<Location>,
}

/// The entries to add to a config. JSON is converted into `lake`, and so is delimited text that no engine reads in
/// place. The rest stays where it is. What can have no entry is added to the survey's `left_out`.
pub fn propose(survey: &mut Survey, lake: &Location, present: &Config) -> String {
    // A new source never gets a folder that holds, or is meant for, another's rows.
    let targets = present.targets().map(|target| target.root.name());
    let synced = present.sync.iter().map(|job| job.table.as_deref().unwrap_or(job.location.name()));
    let crawled: Vec<_> = present.crawl.iter().map(|job| job.root.clone()).collect();
    let taken = survey
        .in_lake
        .iter()
        .map(String::as_str)
        .chain(targets)
        .chain(synced)
        .chain(crawled.iter().map(Location::name));
    let (mut proposal, mut entries) = (Proposal { lake, names: Taken::new(taken), crawled }, String::new());
    for (folder, holds) in survey.found.iter().filter(|(folder, holds)| !has_entry(present, folder, holds)) {
        match proposal.entry(folder, holds) {
            Ok(entry) => entries.extend(["\n", &entry]),
            Err(cause) => survey.left_out.push((folder.clone(), cause)),
        }
    }
    entries
}

fn has_entry(config: &Config, folder: &Location, holds: &Holds) -> bool {
    let Holds::Files(Files { paths, .. }) = holds else { return SyncJob::closest(&config.sync, folder).is_some() };
    config.crawl.iter().any(|job| folder.relative_to(&job.root).is_some_and(|path| !job.excludes(&format!("{path}a"))))
        || paths.iter().any(|path| lakereflex_convert::is_source(&config.convert, &folder.join(path)))
}

impl Proposal<'_> {
    fn name(&mut self, folder: &Location) -> String {
        let with_above = folder.ancestors().next().map(|above| safe(&format!("{}_{}", above.name(), folder.name())));
        self.names.take(&[safe(folder.name())].into_iter().chain(with_above).collect::<Vec<_>>())
    }

    fn entry(&mut self, folder: &Location, holds: &Holds) -> Result<String, String> {
        let files = match holds {
            _ if folder.key().contains(['{', '}']) => {
                return Err("a config cannot name a folder with braces".to_owned());
            }
            Holds::Table => {
                return Ok(format!(
                    "[[sync]]\nlocation = {}\ntable = {}\n",
                    spelled(folder),
                    quoted(&self.name(folder))
                ));
            }
            Holds::Files(files) => files,
        };
        let is_text = |shape: &Shape| matches!(shape.format, Format::Json | Format::Csv | Format::Cloudtrail);
        match (files.shapes.iter().find_map(reading), files.shapes.iter().find_map(|shape| shape.obstacle.as_ref())) {
            _ if files.shapes.is_empty() => Err("its first objects are archived".to_owned()),
            (Some(reading), _) if files.shapes.iter().all(is_text) => Ok(self.conversion(folder, files, &reading)),
            _ if files.shapes.iter().any(|shape| shape.format != files.shapes[0].format) => {
                Err("it has files of several formats".to_owned())
            }
            (_, Some(obstacle)) => Err(obstacle.cause.clone()),
            _ if self.crawled.iter().any(|root| folder.relative_to(root).or(root.relative_to(folder)).is_some()) => {
                Err("it lies in or around the folder of another table".to_owned())
            }
            _ => {
                self.name(folder);
                self.crawled.push(folder.clone());
                Ok(format!(
                    "[[crawl]]\nroot = {}\n{}table_depth = 0\n",
                    spelled(folder),
                    exclusions(folder, files, self.lake)
                ))
            }
        }
    }

    fn conversion(&mut self, folder: &Location, files: &Files, reading: &str) -> String {
        let ((captures, partitions), target) = (dates(files), self.lake.join(&self.name(folder)).as_folder());
        let exclude = exclusions(folder, files, if self.lake == folder { &target } else { self.lake });
        let (source, target) = (spelled(&folder.join(&captures)), spelled(&target));
        format!(
            "[[convert]]\nsource = {source}\n{exclude}{reading}  [[convert.target]]\n  location = {target}\n{partitions}"
        )
    }
}

/// A folder under the working directory is named from there, so that the two can move together.
fn spelled(folder: &Location) -> String {
    let here = Location::parse("./").ok();
    let relative = here.and_then(|here| Some(format!("./{}", folder.relative_to(&here)?)));
    quoted(&relative.unwrap_or_else(|| folder.to_string()))
}

fn exclusions(folder: &Location, files: &Files, tables: &Location) -> String {
    let mut globs: Vec<_> = files.others.iter().map(|name| format!("{}/", globset::escape(name))).collect();
    if let Some(inside) = tables.relative_to(folder).filter(|inside| !inside.is_empty()).map(globset::escape) {
        globs.retain(|glob| *glob != inside);
        globs.extend([inside].into_iter().chain(OWN_FILES.map(str::to_owned)));
    }
    if globs.is_empty() { String::new() } else { format!("exclude = {}\n", listed(globs)) }
}

/// The settings with which `convert` reads a file, if it should.
fn reading(shape: &Shape) -> Option<String> {
    match (shape.format, &shape.obstacle) {
        (Format::Cloudtrail, _) => Some("unwrap = \"cloudtrail\"\n".to_owned()),
        (format, None) => (format == Format::Json).then(String::new),
        // The options have the names of the settings.
        (_, Some(obstacle)) => {
            let options = obstacle.convert_with.as_ref()?.split(" --").filter_map(|option| option.split_once(' '));
            Some(options.map(|(name, value)| format!("{} = {}\n", name.replace('-', "_"), quoted(value))).collect())
        }
    }
}

/// The source's captures and the target's `partition_by`. What does not fit a source is skipped, so all that was seen must.
fn dates(files: &Files) -> (String, String) {
    let all_fit = |captures: &str| {
        let pattern =
            |captures: &str| CAPTURES.iter().fold(captures.to_owned(), |text, (name, own)| text.replace(name, own));
        let (whole, first) = (pattern(captures), pattern(captures.split('/').next().unwrap_or_default()) + "$");
        fit(&whole, &files.paths) && fit(&first, &files.partitions)
    };
    let mut layouts = ["", "{region}/"]
        .into_iter()
        .flat_map(|region| DATES.map(|(date, key)| (format!("{region}{date}"), region, key)));
    let Some((captures, region, key)) = layouts.find(|(captures, ..)| all_fit(captures)) else {
        return Default::default();
    };
    let keys = [region.trim_end_matches('/'), key].into_iter().filter(|key| !key.is_empty()).map(str::to_owned);
    (captures, format!("  partition_by = {}\n", listed(keys)))
}

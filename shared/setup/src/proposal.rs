//! The text of a config for what a survey found.
use std::fmt::Write;

use lakereflex_core::Location;
use lakereflex_crawl::{Format, Shape};
use lakereflex_schema::names::{Taken, safe};

use crate::Survey;
use crate::survey::{Holds, OWN_FILES};

/// Folders of dates, widest first: the widths of their names, and the source and partition keys that they give.
const DATES: [(&[usize], &str, &str); 3] = [
    (&[4, 2, 2], "{yyyy}/{mm}/{dd}/", "dt={yyyy}-{mm}-{dd}"),
    (&[4, 2], "{yyyy}/{mm}/", "month={yyyy}-{mm}"),
    (&[10], "{dt}/", "{dt}"),
];

/// A JSON string is a TOML string too, apart from DEL.
pub fn quoted(text: &str) -> String {
    serde_json::json!(text).to_string().replace('\x7f', "\\u007F")
}

/// JSON is converted into `lake`, and so is delimited text that no engine reads in place. The rest stays where it is.
/// What gets no entry is added to the survey's `left_out`. `None` if nothing gets one.
pub fn propose(survey: &mut Survey, lake: &Location, database: &str) -> Option<String> {
    let (mut entries, mut names) = (String::new(), Taken::default());
    for (folder, holds) in &survey.found {
        let mut name = || {
            let above = folder.ancestors().next().map(|above| format!("{}_{}", above.name(), folder.name()));
            names.take(&[folder.name().to_owned()].into_iter().chain(above).map(|own| safe(&own)).collect::<Vec<_>>())
        };
        let exclude = exclusions(folder, lake);
        let entry = match holds {
            _ if folder.key().contains(['{', '}']) => Err("a config cannot name a folder with braces".to_owned()),
            Holds::Table => Ok(format!("[[sync]]\nlocation = {}\ntable = {}\n", spelled(folder), quoted(&name()))),
            Holds::Files { shapes, paths, folders } => match shapes.iter().find_map(reading) {
                Some(reading) => {
                    let (captures, partitions) = dates(paths, folders);
                    let (source, target) = (spelled(&folder.join(captures)), spelled(&lake.join(&name()).as_folder()));
                    Ok(format!(
                        "[[convert]]\nsource = {source}\n{exclude}{reading}  [[convert.target]]\n  location = {target}\n{partitions}"
                    ))
                }
                None => match shapes.iter().map(|shape| shape.obstacle.as_ref()).collect::<Option<Vec<_>>>() {
                    Some(obstacles) => Err(obstacles[0].cause.clone()),
                    None => {
                        name();
                        Ok(format!("[[crawl]]\nroot = {}\n{exclude}table_depth = 0\n", spelled(folder)))
                    }
                },
            },
        };
        match entry {
            Ok(entry) => _ = write!(entries, "\n{entry}"),
            Err(cause) => survey.left_out.push((folder.clone(), cause)),
        }
    }
    (!entries.is_empty()).then(|| format!("database = {}\n{entries}", quoted(database)))
}

/// A folder under the working directory is named from there, so that the two can move together.
fn spelled(folder: &Location) -> String {
    let here = Location::parse("./").ok();
    let relative = here.and_then(|here| Some(format!("./{}", folder.relative_to(&here)?)));
    quoted(&relative.unwrap_or_else(|| folder.to_string()))
}

fn exclusions(folder: &Location, lake: &Location) -> String {
    let Some(inside) = lake.relative_to(folder) else { return String::new() };
    let globs: Vec<_> = [globset::escape(inside)].into_iter().chain(OWN_FILES.map(str::to_owned)).collect();
    format!("exclude = [{}]\n", globs.iter().map(|glob| quoted(glob)).collect::<Vec<_>>().join(", "))
}

/// The settings with which `convert` reads a file, if it should.
fn reading(shape: &Shape) -> Option<String> {
    let Some(obstacle) = &shape.obstacle else { return (shape.format == Format::Json).then(String::new) };
    // The options have the names of the settings.
    let options = obstacle.convert_with.as_ref()?.split(" --").filter_map(|option| option.split_once(' '));
    Some(options.map(|(name, value)| format!("{} = {}\n", name.replace('-', "_"), quoted(value))).collect())
}

/// Objects that do not fit a source's captures are skipped, so all that were seen must.
fn dates(paths: &[String], folders: &[String]) -> (&'static str, String) {
    let is_date =
        |name: &str, width: usize| name.len() == width && name.bytes().all(|c| c.is_ascii_digit() || c == b'-');
    let fits = |widths: &[usize]| {
        let has_them = |path: &String| {
            let names: Vec<_> = path.split('/').collect();
            names.len() > widths.len() && names.iter().zip(widths).all(|(name, width)| is_date(name, *width))
        };
        paths.iter().all(has_them) && folders.iter().all(|name| is_date(name, widths[0]))
    };
    let found = DATES.into_iter().find(|(widths, ..)| fits(widths));
    found.map_or(("", String::new()), |(_, captures, key)| (captures, format!("  partition_by = [{}]\n", quoted(key))))
}

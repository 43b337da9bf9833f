use std::path::Path;

use lakereflex_core::config::{CONFIG_VARIABLE, Config};
use lakereflex_core::{Error, Location, Result, shell_word};
use lakereflex_setup::{Account, OWN_FILES, Parameters, is_local, propose, quoted, survey};
use serde::Serialize;

use super::StackArgs;
use crate::context::Context;
use crate::output::{self, Status, aside};

#[derive(clap::Args)]
pub struct Args {
    /// The bucket or folder to look at [default: none; write only the stack's parameters, for the config that there is]
    location: Option<String>,
    /// The folder for converted tables [default: lake/ in the same bucket, or in the working directory]
    #[arg(long, value_name = "LOCATION", requires = "location")]
    to: Option<String>,
    #[command(flatten)]
    stack: StackArgs,
    /// Write over samconfig.toml
    #[arg(long)]
    force: bool,
}

#[derive(Default, Serialize)]
struct Report {
    /// By their names.
    files: std::collections::BTreeMap<&'static str, String>,
    parameters: Option<Parameters>,
    left_out: Vec<String>,
    unknown: Vec<String>,
}

pub async fn execute(args: Args, context: &Context) -> Result<Status> {
    let ([config_file, stack_file], mut report) = (OWN_FILES, Report::default());
    let config = match &args.location {
        Some(root) => {
            let text = config_text(&Location::parse(root)?, args.to.as_deref(), context, &mut report).await?;
            let config = Config::parse(&text, Path::new("."))?;
            report.files.insert(config_file, text);
            config
        }
        None => context.config()?.clone(),
    };
    if !is_local(&config) || args.location.is_none() {
        let (account, at) = (Account::connect().await?, context.config_at.as_ref().filter(|_| args.location.is_none()));
        let (parameters, unknown) = Parameters::for_config(&context.services, &account, &config, at).await?;
        unknown.iter().for_each(output::warning);
        report.unknown = unknown.iter().map(ToString::to_string).collect();
        report.files.insert(stack_file, parameters.samconfig(&args.stack.stack, &account.region()));
        report.parameters = Some(parameters);
    }
    let differs = |text: &String| std::fs::read_to_string(stack_file).is_ok_and(|present| present != *text);
    if report.files.get(stack_file).is_some_and(differs) && !args.force && !context.dry_run {
        return Err(Error::config(format!("{stack_file} is there already, with other parameters"))
            .with_hint("pass --force to write over it, or --dry-run to see"));
    }
    for (name, text) in report.files.iter().filter(|_| !context.dry_run) {
        std::fs::write(name, text).map_err(|error| Error::from(error).context(name))?;
    }
    output::report(&report, &lines(&report, context), context.json);
    Ok(if report.left_out.is_empty() && report.unknown.is_empty() { Status::Done } else { Status::SetAside })
}

/// The config that there is, if any, with entries for what it lacks. So no source ever changes its table.
async fn config_text(root: &Location, to: Option<&str>, context: &Context, report: &mut Report) -> Result<String> {
    let (store, own) = (&*context.services.store, Location::parse(OWN_FILES[0])?);
    if let Some(other) = context.config_at.as_ref().filter(|at| **at != own) {
        return Err(Error::config(format!("`init` adds only to ./{}, and the config is {other}", OWN_FILES[0]))
            .with_hint(format!("copy it here, and neither pass --config nor set {CONFIG_VARIABLE}")));
    } else if !root.is_folder() && store.head(root).await?.is_some() {
        return Err(Error::config(format!("{root} is a file")).with_hint("give its folder, or `convert` it"));
    }
    let lake = match to {
        None if root.bucket().is_some() => root.with_key("lake/"),
        to => Location::parse(to.unwrap_or("lake/"))?.as_folder(),
    };
    let mut found = survey(store, root, &lake).await?;
    let entries = propose(&mut found, &lake, &context.any_config);
    report.left_out = found.left_out.iter().map(|(at, cause)| format!("{at}: {cause}")).collect();
    report.left_out.iter().for_each(|line| aside(&format!("left out {line}")));
    match context.config_at {
        Some(_) if !found.found.is_empty() => Ok(std::fs::read_to_string(OWN_FILES[0])? + &entries),
        None if !entries.is_empty() => Ok(format!("database = {}\n{entries}", quoted(&context.database))),
        _ => Err(Error::other(format!("found no files to make tables of in {}", root.as_folder()))
            .with_hint("`init` takes a bucket or a folder that has some data already")),
    }
}

fn lines(report: &Report, context: &Context) -> Vec<String> {
    let done = if context.dry_run { "would write" } else { "wrote" };
    let all: String = report.files.iter().map(|(name, text)| format!("# {done} {name}\n{text}\n")).collect();
    let mut lines: Vec<_> = all.lines().map(str::to_owned).collect();
    let Some(parameters) = &report.parameters else {
        lines.push("# next: lakereflex run".to_owned());
        return lines;
    };
    let (at, here) = (parameters.config_location(), std::env::current_dir().unwrap_or_default());
    let own = context
        .config_at
        .as_ref()
        .filter(|_| report.files.len() == 1)
        .map_or(OWN_FILES[0].to_owned(), Location::to_string);
    lines.push("# next:".to_owned());
    lines
        .push("lakereflex doctor    # tells, for one, whether the buckets send their events to EventBridge".to_owned());
    lines.extend((own != at.to_string()).then(|| format!("aws s3 cp {} {}", shell_word(&own), shell_word(&at))));
    lines.push(format!(
        "sam build && sam deploy --config-file {}    # in the checkout",
        shell_word(here.join(OWN_FILES[1]).display())
    ));
    lines.push("lakereflex doctor".to_owned());
    lines.push(
        "lakereflex run    # for the objects that are there already; or `backfill`, if they are very many".to_owned(),
    );
    lines
}

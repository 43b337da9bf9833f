use std::path::Path;

use lakereflex_core::config::Config;
use lakereflex_core::{Error, Location, Result, shell_word};
use lakereflex_setup::{Account, OWN_FILES, Parameters, is_local, propose, survey};
use serde::Serialize;

use super::StackArgs;
use crate::context::Context;
use crate::output::{self, Status, aside};

#[derive(clap::Args)]
pub struct Args {
    /// The bucket or folder to look at [default: none; write only the stack's parameters, for the config that there is]
    pub location: Option<String>,
    /// The folder for converted tables [default: lake/ in the same bucket, or in the working directory]
    #[arg(long, value_name = "LOCATION", requires = "location")]
    to: Option<String>,
    #[command(flatten)]
    stack: StackArgs,
    /// Write over lakereflex.toml and samconfig.toml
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
    if let Some(present) = report.files.keys().find(|name| Path::new(name).exists() && !args.force && !context.dry_run)
    {
        return Err(Error::config(format!("{present} is there already"))
            .with_hint("pass --force to write over it, or --dry-run to see"));
    }
    for (name, text) in report.files.iter().filter(|_| !context.dry_run) {
        std::fs::write(name, text).map_err(|error| Error::from(error).context(name))?;
    }
    output::report(&report, &lines(&report, context), context.json);
    Ok(if report.left_out.is_empty() && report.unknown.is_empty() { Status::Done } else { Status::SetAside })
}

async fn config_text(root: &Location, to: Option<&str>, context: &Context, report: &mut Report) -> Result<String> {
    let lake = match to {
        None if root.bucket().is_some() => root.with_key("lake/"),
        to => Location::parse(to.unwrap_or("lake/"))?.as_folder(),
    };
    let mut found = survey(&*context.services.store, root, &lake).await?;
    let text = propose(&mut found, &lake, &context.database);
    report.left_out = found.left_out.iter().map(|(at, cause)| format!("{at}: {cause}")).collect();
    report.left_out.iter().for_each(|line| aside(&format!("left out {line}")));
    text.ok_or_else(|| {
        Error::other(format!("found no files to make tables of in {}", root.as_folder()))
            .with_hint("`init` takes a bucket or a folder that has some data already")
    })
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
    lines.extend((own != at.to_string()).then(|| format!("aws s3 cp {} {}", shell_word(&own), shell_word(&at))));
    lines.push(format!(
        "sam build && sam deploy --config-file {}    # in the checkout",
        shell_word(here.join(OWN_FILES[1]).display())
    ));
    lines.push("lakereflex doctor".to_owned());
    lines
}

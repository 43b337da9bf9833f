//! The `lakereflex` command: the functions' jobs on a local folder or on S3.
mod commands;
mod context;
mod examples;
mod output;
mod progress;
mod summary;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use commands::{
    backfill, cat, classify, compact, convert, crawl, describe, doctor, files, forget, init, invoke, rebuild, replay,
    retype, run, schema, status, sync,
};
use context::{Context, Globals};
use lakereflex_core::Result;
use output::Status;

/// Turns files, and Delta and Iceberg tables, into tables that Athena and Redshift Spectrum can query.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

#[derive(Subcommand)]
enum Command {
    /// Look at a bucket or folder, and write a config and the stack's parameters for it
    Init(init::Args),
    /// Find what would leave the stack silent or failing, and say how to fix it
    Doctor(commands::StackArgs),
    /// Convert JSON or CSV files, folders or S3 prefixes into a table
    Convert(convert::Args),
    /// Find the tables and partitions in a folder, and register them where they lie
    Crawl(crawl::Args),
    /// Show the format, compression and columns of files
    Classify(classify::Args),
    /// Publish Delta and Iceberg tables as NAME_spectrum and NAME_athena
    Sync(sync::Args),
    /// Print a converted table's records, or the rows of a Delta or Iceberg table or of Parquet files, as JSON Lines
    Cat(cat::Args),
    /// List a Delta or Iceberg table's live data files
    Files(files::Args),
    /// Show the types that JSON or CSV files hold, with their counts
    Schema(schema::Args),
    /// Show a table as engines see it: columns, their source keys, partitions and DDL
    Describe(describe::Args),
    /// Show how far behind each table is, and its rows, rejects, drift and last error
    Status(status::Args),
    /// Merge the small files of a converted table, or of a Delta table
    Compact(compact::Args),
    /// Give a column another type, and fold its siblings into it
    Retype(retype::Args),
    /// Make a table anew in another location, with new settings, and give that its name
    Rebuild(rebuild::Args),
    /// Erase rows for good, with their child rows, rejects and old files
    Forget(forget::Args),
    /// Bring every table in the config up to date
    Run(run::Args),
    /// Have the deployed functions convert or classify the objects that are there already
    Backfill(backfill::Args),
    /// Convert the records that were set aside again, after a fix to the config or a dimension
    Replay(replay::Args),
    /// Run a function's handler on one event
    Invoke(invoke::Args),
    /// Print a shell's script for completing commands and options
    Completions { shell: clap_complete::Shell },
}

async fn dispatch(Cli { command, globals }: Cli) -> Result<Status> {
    // A shell asks for this when it starts, wherever that is.
    let context = Context::load(globals, !matches!(command, Command::Completions { .. })).await?;
    match command {
        Command::Init(args) => init::execute(args, &context).await,
        Command::Doctor(args) => doctor::execute(args, &context).await,
        Command::Completions { shell } => {
            clap_complete::generate(shell, &mut Cli::command(), "lakereflex", &mut output::Stdout);
            Ok(Status::Done)
        }
        Command::Convert(args) => convert::execute(args, &context).await,
        Command::Cat(args) => cat::execute(args, &context).await,
        Command::Crawl(args) => crawl::execute(args, &context).await,
        Command::Classify(args) => classify::execute(args, &context).await,
        Command::Sync(args) => sync::execute(args, &context).await,
        Command::Files(args) => files::execute(args, &context).await,
        Command::Schema(args) => schema::execute(args, &context).await,
        Command::Describe(args) => describe::execute(args, &context).await,
        Command::Compact(args) => compact::execute(args, &context).await,
        Command::Status(args) => status::execute(args, &context).await,
        Command::Retype(args) => retype::execute(args, &context).await,
        Command::Rebuild(args) => rebuild::execute(args, &context).await,
        Command::Forget(args) => forget::execute(args, &context).await,
        Command::Run(args) => run::execute(args, &context).await,
        Command::Backfill(args) => backfill::execute(args, &context).await,
        Command::Replay(args) => replay::execute(args, &context).await,
        Command::Invoke(args) => invoke::execute(args, &context).await,
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let matches = examples::added_to(Cli::command()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let is_json = cli.globals.json;
    let status = dispatch(cli).await.unwrap_or_else(|error| {
        output::error(&error);
        if is_json {
            output::json(&serde_json::json!({"error": error.to_string(), "hint": error.hint()}));
        }
        Status::of_error(&error)
    });
    ExitCode::from(status as u8)
}

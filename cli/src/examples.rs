//! The examples at the end of each `--help`.
use clap::Command;

const FIRST_STEPS: &str = "\
Examples:
  lakereflex convert raw/orders/ --to lake/orders/
  lakereflex describe orders
  lakereflex init s3://my-bucket/

Exit status: 0 done, 1 failed, 2 wrong call, 3 done with something set aside or not checked.";

/// Each starts with its command.
const EXAMPLES: &[&str] = &[
    "init s3://my-bucket/raw/ --to s3://my-lake/",
    "init ./data",
    "init --config next.toml --force",
    "doctor",
    "doctor --stack ingest --json",
    "convert raw/orders/ --to lake/orders/",
    "convert s3://raw/orders/ --to s3://lake/orders/ --partition-by 'day(placed_at)' --format delta",
    "convert 's3://raw/events/{type}/{yyyy}/{mm}/{dd}/' --to 's3://lake/{type}/' --partition-by 'dt={yyyy}-{mm}-{dd}'",
    "crawl s3://lake/landing/ --dry-run",
    "crawl s3://lake/landing/ --table-depth 1 --adopt",
    "classify landing/visits.csv landing/orders.parquet",
    "sync s3://lake/bookings/",
    "sync s3://lake/bookings/ --full",
    "cat lake/orders/",
    "cat s3://lake/bookings/ --version 7",
    "files s3://lake/bookings/",
    "schema raw/orders/",
    "describe orders",
    "status",
    "status orders --json",
    "compact orders",
    "retype orders size string",
    "retype orders items.price 'decimal(10,2)' --dry-run",
    "rebuild orders --to s3://lake/orders2/ --format delta",
    "forget orders --where \"email = 'ann@example.com'\"",
    "forget --source s3://raw/orders/monday.jsonl",
    "run",
    "run --watch --config s3://my-lake/lakereflex.toml",
    "backfill --dry-run",
    "backfill s3://raw/orders/2025/ --queue https://sqs.eu-west-1.amazonaws.com/111111111111/convert",
    "replay orders",
    "invoke convert events/s3.json --config events/lakereflex.toml",
    "completions bash > ~/.local/share/bash-completion/completions/lakereflex",
    "completions zsh > ~/.zfunc/_lakereflex",
];

fn of(command: &str) -> impl Iterator<Item = &&str> {
    EXAMPLES.iter().filter(move |example| example.split(' ').next() == Some(command))
}

pub fn added_to(cli: Command) -> Command {
    cli.after_help(FIRST_STEPS).mut_subcommands(|command| {
        let lines: String = of(command.get_name()).map(|example| format!("\n  lakereflex {example}")).collect();
        command.after_help(format!("Examples:{lines}"))
    })
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn each_command_has_examples_that_parse() {
        for command in crate::Cli::command().get_subcommands() {
            assert!(of(command.get_name()).count() > 0, "{}", command.get_name());
        }
        for example in EXAMPLES {
            let line = format!("lakereflex {}", example.split(" > ").next().unwrap());
            // What stands in double quotes is one word.
            let words = line.split('"').enumerate().flat_map(|(index, part)| match index % 2 {
                0 => part.split_whitespace().map(|word| word.trim_matches('\'')).collect(),
                _ => vec![part],
            });
            crate::Cli::command().try_get_matches_from(words).map_err(|error| error.to_string()).unwrap();
        }
    }
}

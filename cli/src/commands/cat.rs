use std::io::{self, ErrorKind, Write};

use lakereflex_core::{Location, Result};

use crate::context::Context;
use crate::output::Status;

#[derive(clap::Args)]
pub struct Args {
    /// The table's folder: a path or an S3 URL
    location: String,
}

/// Ends the process quietly once its reader, such as `head`, has had enough.
struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match io::stdout().write(bytes) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => std::process::exit(Status::Done as i32),
            written => written,
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

pub async fn execute(args: Args, context: &Context) -> Result<Status> {
    let table = Location::parse(&args.location)?.as_folder();
    lakereflex_convert::cat(&*context.services.store, &table, Stdout).await?.flush()?;
    Ok(Status::Done)
}

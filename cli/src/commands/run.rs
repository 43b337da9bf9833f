use lakereflex_core::Result;

use crate::context::Context;
use crate::output::{self, Status};
use crate::progress;

pub async fn execute(context: &Context) -> Result<Status> {
    let (config, converter) = (context.config()?, context.converter());
    let report = progress::shown(&converter.progress, converter.sweep(&config.convert)).await;
    if report.tables.is_empty() && report.failures.is_empty() && !context.json {
        output::line("the sources hold nothing to convert");
    }
    Ok(output::report(&report, context))
}

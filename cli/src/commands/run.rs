use lakereflex_core::Result;

use crate::context::Context;
use crate::output::Status;
use crate::{progress, summary};

pub async fn execute(context: &Context) -> Result<Status> {
    let (config, converter) = (context.config()?, context.converter());
    let report = progress::shown(&converter.progress, converter.sweep(&config.convert)).await;
    Ok(summary::show(&report, context))
}

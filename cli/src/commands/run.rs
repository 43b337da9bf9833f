use lakereflex_core::Result;
use serde::Serialize;

use crate::context::Context;
use crate::output::{self, Status};
use crate::{progress, summary};

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    convert: lakereflex_convert::Report,
    sync: lakereflex_tables::Report,
}

pub async fn execute(context: &Context) -> Result<Status> {
    let (config, converter) = (context.config()?, context.converter());
    let convert = progress::shown(&converter.progress, converter.sweep(&config.convert)).await;
    let sync = context.publisher(false).sweep(&config.sync).await;
    summary::convert::failures(&convert.failures);
    summary::convert::warnings(&convert);
    summary::sync::problems(&sync);
    let status = Status::of_report(&convert).and(summary::sync::status(&sync));
    let lines = [summary::convert::lines(&convert, context), summary::sync::lines(&sync, context)].concat();
    output::report(&Report { convert, sync }, &lines, context.json);
    Ok(status)
}

use lakereflex_core::Result;
use lakereflex_setup::{Finding, Level, examine};

use super::StackArgs;
use crate::context::Context;
use crate::output::{self, Status};

pub async fn execute(args: StackArgs, context: &Context) -> Result<Status> {
    let config = context.config_at.as_ref().map(|at| (&context.any_config, at));
    let mut findings = examine(&context.services, config, &args.stack).await?;
    findings.sort_by_key(|finding| finding.level);
    let lines = |Finding { level, message, fix }: &Finding| {
        let first = format!("{:9}{message}", format!("{level:?}").to_lowercase());
        [first].into_iter().chain(fix.as_ref().map(|fix| format!("{:9}fix: {fix}", "")))
    };
    let shown: Vec<_> = findings.iter().flat_map(lines).collect();
    output::report(&serde_json::json!({"findings": findings}), &shown, context.json);
    Ok(match findings.last().map(|worst| worst.level) {
        Some(Level::Problem) => Status::Failed,
        Some(Level::Unknown) => Status::SetAside,
        _ => Status::Done,
    })
}

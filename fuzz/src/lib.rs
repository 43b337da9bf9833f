//! Fuzz targets, which `fuzz/run` builds and starts. An input's first byte picks among related parsers.
#![expect(clippy::unwrap_used, clippy::panic, reason = "a panic is how a target reports a find")]
mod classify;
mod delimited;
mod json;
mod lake;
mod settings;
mod tables;

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ_TARGET").unwrap_or_default());
static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_time().build().unwrap());

pub fn run(input: &[u8]) {
    let Some((&choice, input)) = input.split_first() else { return };
    RUNTIME.block_on(async {
        match TARGET.as_str() {
            "json" => json::run(choice.into(), input).await,
            "delimited" => delimited::run(choice.into(), input).await,
            "classify" => classify::run(choice.into(), input).await,
            "settings" => settings::run(choice.into(), input).await,
            "tables" => tables::run(choice.into(), input).await,
            other => panic!("there is no target `{other}`"),
        }
    });
}

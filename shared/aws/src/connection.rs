use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_smithy_http_client::tls;
use lakereflex_core::{Error, Result};
use tokio::sync::OnceCell;

use crate::errors::GlueRetries;

/// The SDK's three attempts give up within a second, which is too soon for a throttled burst.
const ATTEMPTS: u32 = 6;
/// Less than the margin of a lease, under which Glue is written.
const GLUE_ATTEMPT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Clients {
    pub s3: aws_sdk_s3::Client,
    pub glue: aws_sdk_glue::Client,
    /// For clients that only some binaries link.
    pub shared: aws_config::SdkConfig,
}

/// Clients set up from the SDK's usual chain, on first use.
#[derive(Default)]
pub struct Connection(OnceCell<Clients>);

impl Connection {
    pub async fn clients(&self) -> Result<&Clients> {
        self.0.get_or_try_init(|| Box::pin(connect())).await
    }
}

async fn connect() -> Result<Clients> {
    let tls = tls::Provider::Rustls(tls::rustls_provider::CryptoMode::Ring);
    let timeouts =
        || TimeoutConfig::builder().connect_timeout(Duration::from_secs(5)).read_timeout(Duration::from_secs(60));
    let mut loader = aws_config::from_env()
        .http_client(aws_smithy_http_client::Builder::new().tls_provider(tls).build_https())
        .timeout_config(timeouts().build());
    if std::env::var_os("AWS_MAX_ATTEMPTS").is_none() {
        loader = loader.retry_config(
            RetryConfig::standard().with_max_attempts(ATTEMPTS).with_initial_backoff(Duration::from_millis(200)),
        );
    }
    let shared = loader.load().await;
    if shared.region().is_none() {
        return Err(
            Error::config("no AWS region is set").with_hint("set AWS_REGION, or AWS_PROFILE to a profile that has one")
        );
    }
    // A local server has no host name for each bucket.
    let is_custom = shared.endpoint_url().is_some() || std::env::var_os("AWS_ENDPOINT_URL_S3").is_some();
    let s3 = aws_sdk_s3::config::Builder::from(&shared).force_path_style(is_custom);
    let glue = aws_sdk_glue::config::Builder::from(&shared)
        .retry_classifier(GlueRetries)
        .timeout_config(timeouts().operation_attempt_timeout(GLUE_ATTEMPT).build());
    Ok(Clients {
        s3: aws_sdk_s3::Client::from_conf(s3.build()),
        glue: aws_sdk_glue::Client::from_conf(glue.build()),
        shared,
    })
}

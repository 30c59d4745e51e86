//! The lake's bucket.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::{BackoffConfig, ClientOptions, ObjectStore, RetryConfig};
use spillway_domain::Cause;
use spillway_domain::settings::S3;
use url::Url;

use super::credentials::CredentialChain;
use crate::{LakeError, LakeResult};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

/// Enough to ride out a server that fails one request in three. An outage is for the caller to wait out.
const RETRIES: RetryConfig = RetryConfig {
    backoff: BackoffConfig { init_backoff: Duration::from_millis(20), max_backoff: Duration::from_secs(1), base: 2.0 },
    max_retries: 10,
    retry_timeout: Duration::from_secs(10),
};

pub fn bucket(settings: &S3) -> LakeResult<(Arc<dyn ObjectStore>, Url)> {
    let mut builder = match (&settings.access_key_id, &settings.secret_access_key) {
        (Some(id), Some(secret)) => AmazonS3Builder::new().with_access_key_id(id).with_secret_access_key(&secret.0),
        _ => AmazonS3Builder::new().with_credentials(Arc::new(CredentialChain::new(&settings.region))),
    };
    if let Some(endpoint) = &settings.endpoint {
        builder = builder.with_endpoint(endpoint);
    }
    let client =
        ClientOptions::new().with_allow_http(true).with_connect_timeout(CONNECT_TIMEOUT).with_timeout(REQUEST_TIMEOUT);
    let invalid = |error: Cause| LakeError::Invalid(Cause::within("cannot use the `s3` settings", error));
    let store = builder
        .with_region(&settings.region)
        .with_bucket_name(&settings.lake_bucket)
        .with_client_options(client)
        .with_retry(RETRIES)
        .build()
        .map_err(|error| invalid(error.into()))?;
    let url = Url::parse(&format!("s3://{}/", settings.lake_bucket)).map_err(|error| invalid(error.into()))?;
    Ok((Arc::new(store), url))
}

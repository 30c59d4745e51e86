//! The AWS SDK's credential chain, for object_store, whose own chain is shorter. Both buckets must be reached as
//! the same identity.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::Region;
use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_credential_types::provider::ProvideCredentials;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use tokio::sync::Mutex;
use tokio::time::timeout;

/// Credentials are renewed this long before they expire.
const RENEW_AHEAD: Duration = Duration::from_secs(60);
/// How long credentials with no expiry time are cached.
const USUAL_LIFE: Duration = Duration::from_secs(15 * 60);
/// The time limit for getting credentials, including the wait for another caller's lookup.
const TIMEOUT: Duration = Duration::from_secs(10);

type Expiring = (Arc<AwsCredential>, SystemTime);

pub struct CredentialChain {
    region: Region,
    current: Arc<Mutex<Option<Expiring>>>,
}

impl CredentialChain {
    pub fn new(region: &str) -> Self {
        Self { region: Region::new(region.to_owned()), current: Arc::default() }
    }

    async fn resolve(&self) -> Result<Arc<AwsCredential>, Box<dyn std::error::Error + Send + Sync>> {
        let (mut current, now) = (self.current.clone().lock_owned().await, SystemTime::now());
        if let Some((credential, _)) = current.as_ref().filter(|(_, expiry)| now + RENEW_AHEAD < *expiry) {
            return Ok(credential.clone());
        }
        let chain = DefaultCredentialsChain::builder().region(self.region.clone());
        // The lookup outlives its caller, who may have used up its time in the queue.
        let lookup = tokio::spawn(async move {
            let found = timeout(TIMEOUT, async { chain.build().await.provide_credentials().await }).await??;
            let credential = Arc::new(AwsCredential {
                key_id: found.access_key_id().to_owned(),
                secret_key: found.secret_access_key().to_owned(),
                token: found.session_token().map(str::to_owned),
            });
            *current = Some((credential.clone(), found.expiry().unwrap_or(now + USUAL_LIFE)));
            Ok(credential)
        });
        lookup.await?
    }
}

impl std::fmt::Debug for CredentialChain {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the AWS credential chain")
    }
}

#[async_trait]
impl CredentialProvider for CredentialChain {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let resolved = timeout(TIMEOUT, self.resolve()).await.unwrap_or_else(|late| Err(late.into()));
        resolved.map_err(|source| object_store::Error::Generic { store: "AWS credentials", source })
    }
}

//! The few S3 requests that we make, and what their answers mean.

use std::error::Error;
use std::fmt;
use std::ops::Range;

use aws_sdk_s3::config::retry::RetryConfig;
use aws_sdk_s3::config::{
    BehaviorVersion, Builder, Credentials, Region, RequestChecksumCalculation, ResponseChecksumValidation,
};
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_s3::types::{CreateBucketConfiguration, ObjectVersion};
use aws_sdk_s3::{Client, Config};
use bytes::Bytes;
use spillway_domain::{Cause, StoreError, StoreResult, settings};

use super::retry::{AttemptError, READ_RETRIES, WRITE_RETRIES};
use crate::cluster::error::{missing, with_sources};

/// What the names of format 1's objects start with.
pub const SINGLES_PREFIX: &str = "pastes/";
/// The version id of an object that was written without versioning.
pub const UNVERSIONED: &str = "null";
/// The one region that must not be named when a bucket is created.
const DEFAULT_REGION: &str = "us-east-1";

#[derive(Clone)]
pub struct Bucket {
    client: Client,
    server: String,
    region: String,
    name: String,
}

#[derive(Default)]
pub struct Found {
    pub bytes: Bytes,
    pub e_tag: String,
    version: Option<String>,
}

impl Found {
    /// The version's id, as a listing of versions gives it.
    pub fn version(&self) -> &str {
        self.version.as_deref().unwrap_or(UNVERSIONED)
    }
}

pub struct Listed {
    /// Without the prefix. A folder's ends with `/`.
    pub name: String,
    /// `None` for a folder, and for an empty object.
    pub e_tag: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Condition<'a> {
    Always,
    IfAbsent,
    IfMatch(&'a str),
}

impl Bucket {
    pub async fn new(settings: &settings::S3) -> StoreResult<Self> {
        let mut config = with_credentials(settings)
            .await?
            .behavior_version(BehaviorVersion::latest())
            .region(Region::new(settings.region.clone()))
            .retry_config(RetryConfig::disabled())
            // A paste has its own checksum, and not every S3 server supports the SDK's checksums.
            .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
            .response_checksum_validation(ResponseChecksumValidation::WhenRequired);
        if let Some(endpoint) = &settings.endpoint {
            check_endpoint(endpoint)?;
            config = config.endpoint_url(endpoint).force_path_style(true);
        }
        Ok(Self {
            client: Client::from_conf(config.build()),
            server: settings.endpoint.clone().unwrap_or_else(|| format!("AWS {}", settings.region)),
            region: settings.region.clone(),
            name: settings.pastes_bucket.clone(),
        })
    }

    pub fn with_name(&self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self.clone() }
    }

    pub async fn exists(&self) -> StoreResult<bool> {
        READ_RETRIES.run(&self.server, || self.head()).await
    }

    async fn head(&self) -> Result<bool, AttemptError> {
        match self.client.head_bucket().bucket(&self.name).send().await {
            Ok(_) => Ok(true),
            Err(error) if status(&error) == Some(404) => Ok(false),
            Err(error) => Err(self.classify(error)),
        }
    }

    pub async fn create(&self) -> StoreResult<()> {
        let location = CreateBucketConfiguration::builder().location_constraint(self.region.as_str().into()).build();
        let location = Some(location).filter(|_| self.region != DEFAULT_REGION);
        let attempt = || async {
            // Checking first lets an operator make the buckets, and withhold that permission from us.
            if self.head().await? {
                return Ok(());
            }
            // The loser of a race gets 409, and finds the bucket at its next attempt.
            let create =
                self.client.create_bucket().bucket(&self.name).set_create_bucket_configuration(location.clone());
            create.send().await.map(drop).map_err(|error| self.classify(error))
        };
        WRITE_RETRIES.run(&self.server, attempt).await
    }

    pub async fn get(&self, object: &str) -> StoreResult<Option<Bytes>> {
        Ok(self.get_part(object, None).await?.map(|found| found.bytes))
    }

    /// A whole object, or as much of a range as it has.
    pub async fn get_part(&self, object: &str, range: Option<Range<u32>>) -> StoreResult<Option<Found>> {
        // HTTP has no empty range.
        let header = range.as_ref().map(|it| format!("bytes={}-{}", it.start, it.end.saturating_sub(1).max(it.start)));
        let attempt = || async {
            match self.client.get_object().bucket(&self.name).key(object).set_range(header.clone()).send().await {
                Ok(found) => {
                    let body =
                        found.body.collect().await.map_err(|error| AttemptError::Transient(with_sources(error)))?;
                    // Copied, or a small body in a cache would pin the connection's whole read buffer.
                    let mut bytes = Bytes::from(body.to_vec().into_boxed_slice());
                    bytes.truncate(range.as_ref().map_or(usize::MAX, Range::len));
                    Ok(Some(Found { bytes, e_tag: found.e_tag.unwrap_or_default(), version: found.version_id }))
                }
                Err(error) if error.code() == Some("NoSuchKey") => Ok(None),
                // The object ends before the range starts.
                Err(error) if status(&error) == Some(416) => Ok(Some(Found::default())),
                Err(error) => Err(self.classify(error)),
            }
        };
        READ_RETRIES.run(&self.server, attempt).await
    }

    /// Says whether the condition held. If it did not, an earlier attempt of this very call may be why.
    pub async fn put(&self, object: &str, body: Bytes, condition: Condition<'_>) -> StoreResult<bool> {
        let attempt = || async {
            let put = self.client.put_object().bucket(&self.name).key(object).body(body.clone().into());
            let put = match condition {
                Condition::Always => put,
                Condition::IfAbsent => put.if_none_match("*"),
                Condition::IfMatch(e_tag) => put.if_match(e_tag),
            };
            match put.send().await {
                Ok(_) => Ok(true),
                Err(error) if status(&error) == Some(412) || error.code() == Some("NoSuchKey") => Ok(false),
                Err(error) => Err(self.classify(error)),
            }
        };
        WRITE_RETRIES.run(&self.server, attempt).await
    }

    /// The objects and folders directly under `prefix`.
    pub async fn list(&self, prefix: &str) -> StoreResult<Vec<Listed>> {
        let (mut names, mut token) = (Vec::new(), None);
        loop {
            let attempt = || async {
                let list = self.client.list_objects_v2().bucket(&self.name).prefix(prefix).delimiter("/");
                list.set_continuation_token(token.clone()).send().await.map_err(|error| self.classify(error))
            };
            let page = READ_RETRIES.run(&self.server, attempt).await?;
            let folders = page.common_prefixes().iter().map(|it| (it.prefix(), None));
            let objects = page.contents().iter().map(|it| (it.key(), it.e_tag().filter(|_| it.size() != Some(0))));
            names.extend(objects.chain(folders).filter_map(|(name, e_tag)| {
                Some(Listed { name: name?.strip_prefix(prefix)?.to_owned(), e_tag: e_tag.map(str::to_owned) })
            }));
            token = page.next_continuation_token;
            if page.is_truncated != Some(true) {
                return Ok(names);
            }
        }
    }

    /// Whether versioning is or ever was on. `None` if the server does not say, or not to us.
    pub async fn has_versioning(&self) -> StoreResult<Option<bool>> {
        let attempt = || async {
            match self.client.get_bucket_versioning().bucket(&self.name).send().await {
                Ok(found) => Ok(Some(found.status().is_some_and(|status| !status.as_str().is_empty()))),
                Err(error) if matches!(status(&error), Some(400 | 403 | 405 | 501)) => Ok(None),
                Err(error) => Err(self.classify(error)),
            }
        };
        READ_RETRIES.run(&self.server, attempt).await
    }

    /// A page of the versions of objects that start with `prefix` and come after `after`, and whether there are more.
    pub async fn versions(&self, prefix: &str, after: Option<&str>) -> StoreResult<(Vec<ObjectVersion>, bool)> {
        let attempt = || async {
            let list = self.client.list_object_versions().bucket(&self.name).prefix(prefix);
            let page = list.set_key_marker(after.map(Into::into)).send().await.map_err(|error| self.classify(error))?;
            Ok((page.versions.unwrap_or_default(), page.is_truncated == Some(true)))
        };
        READ_RETRIES.run(&self.server, attempt).await
    }

    pub async fn delete_version(&self, version: &ObjectVersion) -> StoreResult<()> {
        let attempt = || async {
            let delete = self.client.delete_object().bucket(&self.name).set_key(version.key.clone());
            let deleted = delete.version_id(version.version_id().unwrap_or(UNVERSIONED)).send().await;
            deleted.map(drop).map_err(|error| self.classify(error))
        };
        WRITE_RETRIES.run(&self.server, attempt).await
    }

    fn classify<E: ProvideErrorMetadata + Error + Send + Sync + 'static>(&self, error: SdkError<E>) -> AttemptError {
        let Some(status) = status(&error) else { return AttemptError::Transient(with_sources(error)) };
        let details = [error.code(), error.message()].into_iter().flatten();
        let answer = details.fold(format!("HTTP {status}"), |text, detail| format!("{text}: {detail}"));
        let code = error.code().map(str::to_owned);
        let cause = Cause::from(error).reworded(|_| answer);
        match (status, code.as_deref()) {
            (_, Some("NoSuchBucket")) => AttemptError::Permanent(missing(self)),
            // The wrong region, a bad name, the wrong credentials, or a server that lacks what we need.
            (301 | 401 | 403 | 501, _) | (_, Some("InvalidBucketName")) => {
                AttemptError::Permanent(StoreError::refused(Cause::within(format!("{self} refused a request"), cause)))
            }
            _ => AttemptError::Transient(cause),
        }
    }
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the S3 bucket {} at {}", self.name, self.server)
    }
}

fn status<E>(error: &SdkError<E>) -> Option<u16> {
    error.raw_response().map(|response| response.status().as_u16())
}

/// Errors name the endpoint, so it must hold no password; and this error does not quote it.
fn check_endpoint(endpoint: &str) -> StoreResult<()> {
    match endpoint.split_once("://") {
        Some(("http" | "https", rest)) if !rest.is_empty() && !rest.contains('@') => Ok(()),
        _ => Err(StoreError::refused("`s3.endpoint` is like https://s3.example.com, with no user or password")),
    }
}

async fn with_credentials(settings: &settings::S3) -> StoreResult<Builder> {
    match (&settings.access_key_id, &settings.secret_access_key) {
        (Some(id), Some(secret)) => {
            Ok(Config::builder().credentials_provider(Credentials::new(id, &secret.0, None, None, "settings")))
        }
        (None, None) => {
            let chain = aws_config::defaults(BehaviorVersion::latest()).region(Region::new(settings.region.clone()));
            // Credentials alone: the chain may also have found an endpoint, which the lake's client would not use.
            let mut config = Config::builder();
            config.set_credentials_provider(chain.load().await.credentials_provider());
            Ok(config)
        }
        _ => Err(StoreError::refused("set both of `s3.access_key_id` and `s3.secret_access_key`, or neither")),
    }
}

//! A bucket with versioning keeps what an erasure overwrites, so there the old versions are deleted too.

use std::collections::BTreeSet;

use aws_sdk_s3::types::ObjectVersion;
use serde::{Deserialize, Serialize};
use spillway_domain::{Cause, StoreError, StoreResult, check_format, to_json};

use super::bucket::{Bucket, Condition, SINGLES_PREFIX, UNVERSIONED};

const PROGRESS_FILE: &str = "old-versions.json";
const FORMAT: u32 = 1;
/// A page holds a thousand versions.
const PAGES_PER_CALL: usize = 50;

/// The progress of the one-off scan for pastes that were erased without deleting their old versions.
#[derive(Default, Serialize, Deserialize)]
struct ScanProgress {
    format: u32,
    #[serde(default)]
    after: Option<String>,
    #[serde(default)]
    is_done: bool,
}

/// Deletes every version of a pack but the current one.
pub async fn delete_replaced(bucket: &Bucket, object: &str) -> StoreResult<()> {
    loop {
        let (mut versions, has_more) = bucket.versions(object, None).await.map_err(name_permissions)?;
        // The current version is read after the listing, so every other version that is listed is older.
        let Some(current) = bucket.get_part(object, Some(0..1)).await?.filter(|it| !it.bytes.is_empty()) else {
            return Ok(());
        };
        versions.retain(|it| it.key() == Some(object) && it.version_id().unwrap_or(UNVERSIONED) != current.version());
        for old in &versions {
            bucket.delete_version(old).await.map_err(name_permissions)?;
        }
        if !has_more || versions.is_empty() {
            return Ok(());
        }
    }
}

/// Deletes a single body's versions that hold text, if it is erased. Other versions are the operator's to keep.
pub async fn delete_erased(bucket: &Bucket, object: &str) -> StoreResult<()> {
    let (mut versions, _) = bucket.versions(object, None).await.map_err(name_permissions)?;
    versions.retain(|version| version.key() == Some(object) && !is_empty(version));
    // The object is read, since the listing cannot tell: SeaweedFS also marks a pre-versioning version as the latest.
    if !versions.is_empty() && bucket.get(object).await?.is_some_and(|body| body.is_empty()) {
        for old in &versions {
            bucket.delete_version(old).await.map_err(name_permissions)?;
        }
    }
    Ok(())
}

/// Continues the one-off scan for a few pages.
pub async fn delete_erased_earlier(bucket: &Bucket) -> StoreResult<()> {
    let damaged =
        |error| StoreError::refused(Cause::within(format!("{bucket} has an unreadable {PROGRESS_FILE}"), error));
    let saved = bucket.get(PROGRESS_FILE).await?.map(|text| serde_json::from_slice(&text)).transpose();
    let mut progress: ScanProgress = saved.map_err(damaged)?.unwrap_or_default();
    check_format(PROGRESS_FILE, progress.format, FORMAT)?;
    if progress.is_done {
        return Ok(());
    }
    for _ in 0..PAGES_PER_CALL {
        let (versions, has_more) =
            bucket.versions(SINGLES_PREFIX, progress.after.as_deref()).await.map_err(name_permissions)?;
        // The last object's old versions may be on the next page.
        let last = versions.iter().filter_map(ObjectVersion::key).max();
        let with_text = versions.iter().filter(|version| !is_empty(version));
        let with_old: BTreeSet<&str> = with_text.filter_map(ObjectVersion::key).chain(last).collect();
        for object in versions.iter().filter(|version| is_empty(version)).filter_map(ObjectVersion::key) {
            if with_old.contains(object) {
                delete_erased(bucket, object).await?;
            }
        }
        progress = ScanProgress { format: FORMAT, after: last.map(Into::into).or(progress.after), is_done: !has_more };
        if progress.is_done {
            break;
        }
    }
    // The last key must not stay in the file: an earlier release's key is also its paste's link.
    progress.after.take_if(|_| progress.is_done);
    bucket.put(PROGRESS_FILE, to_json(&progress).into(), Condition::Always).await.map(drop)
}

fn is_empty(version: &ObjectVersion) -> bool {
    version.size() == Some(0)
}

fn name_permissions(error: StoreError) -> StoreError {
    match error {
        StoreError::Refused(cause) => StoreError::Refused(cause.reworded(|cause| format!(
            "{cause}. It has versioning, so erasing a paste needs `s3:ListBucketVersions` and `s3:DeleteObjectVersion`, \
             and no object lock"
        ))),
        outage => outage,
    }
}

//! A bucket with versioning keeps what an erasure overwrites, so there the old versions are deleted too.

use std::collections::BTreeSet;

use aws_sdk_s3::types::ObjectVersion;
use serde::{Deserialize, Serialize};
use spillway_domain::{StoreError, StoreResult, check_format, to_json};

use super::{Bucket, PREFIX};

const PROGRESS_FILE: &str = "old-versions.json";
const FORMAT: u32 = 1;
/// Of a thousand versions each.
const PAGES_A_TURN: usize = 50;

/// How far the one pass has come that looks for pastes which were erased before anyone minded their versions.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    format: u32,
    #[serde(default)]
    after: Option<String>,
    #[serde(default)]
    is_done: bool,
}

/// Deletes an object's versions that hold text, if it is erased. Any others are the operator's to keep.
pub async fn delete_erased(bucket: &Bucket, object: &str) -> StoreResult<()> {
    let (mut versions, _) = bucket.versions(object, None).await.map_err(explain)?;
    versions.retain(|version| version.key() == Some(object) && !is_empty(version));
    // The list cannot tell: SeaweedFS also calls a version the latest if it is from before versioning.
    if !versions.is_empty() && bucket.get(object).await?.is_some_and(|body| body.is_empty()) {
        for old in &versions {
            bucket.delete_version(old).await.map_err(explain)?;
        }
    }
    Ok(())
}

/// Takes the pass a turn further.
pub async fn delete_erased_earlier(bucket: &Bucket) -> StoreResult<()> {
    let damaged = |error| StoreError::refused(format!("{bucket} has an unreadable {PROGRESS_FILE}: {error}"));
    let saved = bucket.get(PROGRESS_FILE).await?.map(|text| serde_json::from_slice(&text)).transpose();
    let mut progress: Progress = saved.map_err(damaged)?.unwrap_or_default();
    check_format(PROGRESS_FILE, progress.format, FORMAT)?;
    if progress.is_done {
        return Ok(());
    }
    for _ in 0..PAGES_A_TURN {
        let (versions, has_more) = bucket.versions(PREFIX, progress.after.as_deref()).await.map_err(explain)?;
        // The last object's old versions may be on the next page.
        let last = versions.iter().filter_map(ObjectVersion::key).max();
        let with_text = versions.iter().filter(|version| !is_empty(version));
        let with_old: BTreeSet<&str> = with_text.filter_map(ObjectVersion::key).chain(last).collect();
        for object in versions.iter().filter(|version| is_empty(version)).filter_map(ObjectVersion::key) {
            if with_old.contains(object) {
                delete_erased(bucket, object).await?;
            }
        }
        progress = Progress { format: FORMAT, after: last.map(Into::into).or(progress.after), is_done: !has_more };
        if progress.is_done {
            break;
        }
    }
    // A key is a link, if an earlier release made it.
    progress.after.take_if(|_| progress.is_done);
    bucket.put(PROGRESS_FILE, to_json(&progress).into()).await.map(drop)
}

fn is_empty(version: &ObjectVersion) -> bool {
    version.size() == Some(0)
}

fn explain(error: StoreError) -> StoreError {
    match error {
        StoreError::Refused(cause) => StoreError::refused(format!(
            "{cause}. It has versioning, so erasing a paste needs `s3:ListBucketVersions` and `s3:DeleteObjectVersion`, \
             and no object lock"
        )),
        outage => outage,
    }
}

//! Pastes' bodies as objects in an S3 bucket.

mod bucket;
mod retry;
mod versions;

use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use bytes::Bytes;
use spillway_domain::install::{Install, Stamp};
use spillway_domain::paste::{PasteId, PasteKey};
use spillway_domain::stores::blobs::{Blobs, Put};
use spillway_domain::{StoreError, StoreResult, to_json};

pub use self::bucket::Bucket;
use self::bucket::PASTES_PREFIX;
use super::error::{in_use, missing};
use crate::serial_mark;

const FORMAT: u32 = 1;

pub struct S3Blobs {
    bucket: Bucket,
    stamp: Stamp,
    // Flags and not locks: during an outage, callers must not wait out each other's timeouts.
    stamp_checked: AtomicBool,
    server_probed: AtomicBool,
    versioning_checked: AtomicBool,
    /// Versioning can be suspended, but its versions stay, so this flag is never unset.
    has_versions: AtomicBool,
}

impl S3Blobs {
    pub fn new(bucket: Bucket, install: &Install) -> Self {
        Self {
            bucket,
            stamp: Stamp { format: FORMAT, install: install.id.clone() },
            stamp_checked: AtomicBool::new(false),
            server_probed: AtomicBool::new(false),
            versioning_checked: AtomicBool::new(false),
            has_versions: AtomicBool::new(false),
        }
    }

    /// Creates and stamps the pastes' bucket. The lake's bucket is only created, since the lake manages its contents.
    pub async fn create_buckets(&self, lake_bucket: &str) -> StoreResult<()> {
        self.bucket.create().await?;
        if self.bucket.get(Stamp::FILE).await?.is_none() {
            self.bucket.put_if_absent(Stamp::FILE, to_json(&self.stamp).into()).await?;
        }
        self.check_before_writing().await?;
        if self.check_versioning().await? {
            tracing::info!("{} has versioning: erasing a paste deletes its old versions too", self.bucket);
            versions::delete_erased(&self.bucket, Stamp::FILE).await?;
        }
        self.bucket.with_name(lake_bucket).create().await
    }

    async fn check_versioning(&self) -> StoreResult<bool> {
        let is_on = self.bucket.has_versioning().await? == Some(true);
        self.versioning_checked.store(true, Ordering::Relaxed);
        Ok(self.has_versions.fetch_or(is_on, Ordering::Relaxed) || is_on)
    }

    async fn read_stamp(&self) -> StoreResult<Bytes> {
        let found = self.bucket.get(Stamp::FILE).await?;
        let found = found.ok_or_else(|| missing(format!("{} in {}", Stamp::FILE, self.bucket)))?;
        self.stamp.check(&self.bucket.to_string(), &found)?;
        self.stamp_checked.store(true, Ordering::Relaxed);
        Ok(found)
    }

    /// Reads an object, once the bucket is known to be this install's.
    async fn read(&self, object: &str) -> StoreResult<Option<Bytes>> {
        if !self.stamp_checked.load(Ordering::Relaxed) {
            self.read_stamp().await?;
        }
        self.bucket.get(object).await
    }

    /// Some servers ignore `If-None-Match` in silence. The probe writes the stamp over itself, which harms nothing.
    async fn check_before_writing(&self) -> StoreResult<()> {
        if self.server_probed.load(Ordering::Relaxed) {
            return Ok(());
        }
        if self.bucket.put_if_absent(Stamp::FILE, self.read_stamp().await?).await? == Put::Stored {
            return Err(StoreError::refused(format!(
                "the server of {} ignores conditional writes (`If-None-Match: *`), so a late write could undo an \
                 erasure: use one that honours them",
                self.bucket
            )));
        }
        self.server_probed.store(true, Ordering::Relaxed);
        Ok(())
    }
}

/// Refuses a bucket that some install has stamped.
pub async fn check_unused(bucket: &Bucket) -> StoreResult<()> {
    if bucket.exists().await? && bucket.get(Stamp::FILE).await?.is_some() {
        return Err(in_use(bucket, "name other buckets"));
    }
    Ok(())
}

fn object(key: PasteKey) -> String {
    format!("{PASTES_PREFIX}{key}")
}

#[async_trait]
impl Blobs for S3Blobs {
    async fn put_if_absent(&self, key: PasteKey, body: Bytes) -> StoreResult<Put> {
        self.check_before_writing().await?;
        self.bucket.put_if_absent(&object(key), body).await
    }

    async fn replace(&self, key: PasteKey, body: Bytes) -> StoreResult<()> {
        self.check_before_writing().await?;
        self.has_versions.fetch_or(self.bucket.put(&object(key), body).await?, Ordering::Relaxed);
        Ok(())
    }

    async fn get(&self, key: PasteKey) -> StoreResult<Option<Bytes>> {
        Ok(self.read(&object(key)).await?.filter(|body| !body.is_empty()))
    }

    fn location(&self, key: PasteKey) -> String {
        format!("{} in {}", object(key), self.bucket)
    }

    async fn is_erased(&self, key: PasteKey) -> StoreResult<bool> {
        Ok(self.read(&object(key)).await?.is_some_and(|body| body.is_empty()))
    }

    async fn erase(&self, key: PasteKey) -> StoreResult<()> {
        if !self.versioning_checked.load(Ordering::Relaxed) {
            self.check_versioning().await?;
        }
        self.replace(key, Bytes::new()).await?;
        if self.has_versions.load(Ordering::Relaxed) {
            versions::delete_erased(&self.bucket, &object(key)).await?;
        }
        Ok(())
    }

    async fn serial_mark(&self) -> StoreResult<PasteId> {
        let Some(text) = self.read(serial_mark::FILE).await? else { return Ok(0) };
        serial_mark::decode(&self.bucket, &text).map(|(serial, ())| serial)
    }

    async fn set_serial_mark(&self, serial: PasteId) -> StoreResult<()> {
        self.check_before_writing().await?;
        self.bucket.put(serial_mark::FILE, serial_mark::encode(serial, ()).into()).await.map(drop)
    }

    /// Each object is one PUT, and an interrupted PUT leaves nothing. Only versioning leaves data behind.
    async fn reclaim(&self) -> StoreResult<()> {
        self.check_before_writing().await?;
        if self.check_versioning().await? {
            versions::delete_erased_earlier(&self.bucket).await?;
        }
        Ok(())
    }
}

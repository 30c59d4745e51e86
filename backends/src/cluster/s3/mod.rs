//! Bodies as objects in an S3 bucket.

mod bucket;
mod retry;

use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use bytes::Bytes;
use spillway_domain::blobs::{Blobs, Put};
use spillway_domain::index::to_document;
use spillway_domain::install::{Install, Stamp};
use spillway_domain::key::{PasteId, PasteKey};
use spillway_domain::{StoreError, StoreResult};

pub use self::bucket::Bucket;
use super::{in_use, missing};
use crate::serial_mark;

const FORMAT: u32 = 1;

pub struct S3Blobs {
    bucket: Bucket,
    stamp: Stamp,
    // Flags and not locks: during an outage, callers must not wait out each other's timeouts.
    stamp_checked: AtomicBool,
    server_probed: AtomicBool,
}

impl S3Blobs {
    pub fn new(bucket: Bucket, install: &Install) -> Self {
        Self {
            bucket,
            stamp: Stamp { format: FORMAT, install: install.id.clone() },
            stamp_checked: AtomicBool::new(false),
            server_probed: AtomicBool::new(false),
        }
    }

    /// Creates and stamps our bucket. The lake's is only created: what goes into it is not our business.
    pub async fn create_buckets(&self, lake_bucket: &str) -> StoreResult<()> {
        self.bucket.create().await?;
        if self.bucket.get(Stamp::FILE).await?.is_none() {
            self.bucket.put_if_absent(Stamp::FILE, to_document(&self.stamp).into()).await?;
        }
        self.check_before_writing().await?;
        self.bucket.sibling(lake_bucket).create().await
    }

    async fn read_stamp(&self) -> StoreResult<Bytes> {
        let found = self.bucket.get(Stamp::FILE).await?;
        let found = found.ok_or_else(|| missing(format!("{} in {}", Stamp::FILE, self.bucket)))?;
        self.stamp.check(&self.bucket.to_string(), &found)?;
        self.stamp_checked.store(true, Ordering::Relaxed);
        Ok(found)
    }

    async fn check_before_reading(&self) -> StoreResult<()> {
        if !self.stamp_checked.load(Ordering::Relaxed) {
            self.read_stamp().await?;
        }
        Ok(())
    }

    /// Some servers ignore `If-None-Match` in silence. The probe writes the stamp over itself, which harms nothing.
    async fn check_before_writing(&self) -> StoreResult<()> {
        if self.server_probed.load(Ordering::Relaxed) {
            return Ok(());
        }
        if self.bucket.put_if_absent(Stamp::FILE, self.read_stamp().await?).await? == Put::Stored {
            return Err(StoreError::Refused(format!(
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
    format!("pastes/{key}")
}

#[async_trait]
impl Blobs for S3Blobs {
    async fn put_if_absent(&self, key: PasteKey, body: Bytes) -> StoreResult<Put> {
        self.check_before_writing().await?;
        self.bucket.put_if_absent(&object(key), body).await
    }

    async fn replace(&self, key: PasteKey, body: Bytes) -> StoreResult<()> {
        self.check_before_writing().await?;
        self.bucket.put(&object(key), body).await
    }

    async fn get(&self, key: PasteKey) -> StoreResult<Option<Bytes>> {
        self.check_before_reading().await?;
        Ok(self.bucket.get(&object(key)).await?.filter(|body| !body.is_empty()))
    }

    async fn is_erased(&self, key: PasteKey) -> StoreResult<bool> {
        self.check_before_reading().await?;
        Ok(self.bucket.get(&object(key)).await?.is_some_and(|body| body.is_empty()))
    }

    async fn erase(&self, key: PasteKey) -> StoreResult<()> {
        self.replace(key, Bytes::new()).await
    }

    async fn serial_mark(&self) -> StoreResult<PasteId> {
        self.check_before_reading().await?;
        let Some(text) = self.bucket.get(serial_mark::FILE).await? else { return Ok(0) };
        serial_mark::decode(&self.bucket, &text).map(|(serial, ())| serial)
    }

    async fn set_serial_mark(&self, serial: PasteId) -> StoreResult<()> {
        self.check_before_writing().await?;
        self.bucket.put(serial_mark::FILE, serial_mark::encode(serial, ()).into()).await
    }

    /// Each object is one PUT, and an interrupted PUT leaves nothing.
    async fn reclaim(&self) -> StoreResult<()> {
        Ok(())
    }
}

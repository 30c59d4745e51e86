//! Pastes' bodies as objects in an S3 bucket.
//!
//! A draft is an empty object. Completing it, cancelling it and erasing are each one PUT that names the `ETag` of what
//! it replaces, so none of them undoes another.

mod bucket;
mod retry;
mod versions;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use bytes::Bytes;
use spillway_domain::install::{Install, Stamp};
use spillway_domain::pack::{Hour, PackName, Toc};
use spillway_domain::paste::{PasteId, PasteKey};
use spillway_domain::runtime::backoff::Backoff;
use spillway_domain::stores::blobs::{BLOBS_FORMAT, Blobs, Object};
use spillway_domain::{StoreError, StoreResult, to_json};
use tokio::sync::Semaphore;

pub use self::bucket::Bucket;
use self::bucket::{Condition, Found, SINGLES_PREFIX, UNVERSIONED};
use super::error::{in_use, missing};
use crate::serial_mark;

/// How often an erasure reads a pack again, because another writer was first.
const EDIT_ATTEMPTS: usize = 20;
/// An `ETag` that is well formed, and that no object has.
const NO_OBJECTS_TAG: &str = "\"00000000000000000000000000000000\"";
/// Each edit holds a pack in memory twice.
const EDITS_AT_ONCE: usize = 2;

pub struct S3Blobs {
    bucket: Bucket,
    stamp: Stamp,
    edits: Semaphore,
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
            stamp: Stamp { format: BLOBS_FORMAT, install: install.id.clone() },
            edits: Semaphore::new(EDITS_AT_ONCE),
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
            self.bucket.put(Stamp::FILE, to_json(&self.stamp).into(), Condition::IfAbsent).await?;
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

    /// Returns the stamp, and its format.
    async fn read_stamp(&self) -> StoreResult<(Found, u32)> {
        let found = self.bucket.get_part(Stamp::FILE, None).await?;
        let found = found.ok_or_else(|| missing(format!("{} in {}", Stamp::FILE, self.bucket)))?;
        let format = self.stamp.check(&self.bucket.to_string(), &found.bytes)?;
        self.stamp_checked.store(true, Ordering::Relaxed);
        Ok((found, format))
    }

    /// Makes sure that the bucket is this install's.
    async fn check_before_reading(&self) -> StoreResult<()> {
        if !self.stamp_checked.load(Ordering::Relaxed) {
            self.read_stamp().await?;
        }
        Ok(())
    }

    /// Some servers ignore conditions in silence. The probes write the stamp over itself, which harms nothing. Then a
    /// stamp of an earlier format is brought up to date.
    async fn check_before_writing(&self) -> StoreResult<()> {
        if self.server_probed.load(Ordering::Relaxed) {
            return Ok(());
        }
        let (stamp, format) = self.read_stamp().await?;
        let unmet = [(Condition::IfAbsent, "If-None-Match: *"), (Condition::IfMatch(NO_OBJECTS_TAG), "If-Match")];
        for (condition, header) in unmet {
            if self.bucket.put(Stamp::FILE, stamp.bytes.clone(), condition).await? {
                return Err(StoreError::refused(format!(
                    "the server of {} ignores conditional writes (`{header}`), so a late write could undo an erasure: \
                     use one that honours them",
                    self.bucket
                )));
            }
        }
        if format < self.stamp.format {
            self.bucket.put(Stamp::FILE, to_json(&self.stamp).into(), Condition::IfMatch(&stamp.e_tag)).await?;
        }
        self.server_probed.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Deletes what an erasure has overwritten, if the bucket keeps it.
    async fn delete_old_versions(&self, object: Object) -> StoreResult<()> {
        if !self.versioning_checked.load(Ordering::Relaxed) {
            self.check_versioning().await?;
        }
        let name = name_of(object);
        // Versioning may have been turned on since it was checked, or the server may not say so to us.
        if !self.has_versions.load(Ordering::Relaxed) {
            // An erased single body is empty, and the refusal of a range names no version.
            let current = self.bucket.get_part(&name, matches!(object, Object::Pack(_)).then_some(0..1)).await?;
            if current.is_none_or(|it| it.version() == UNVERSIONED) {
                return Ok(());
            }
            self.has_versions.store(true, Ordering::Relaxed);
        }
        match object {
            Object::Pack(_) => versions::delete_replaced(&self.bucket, &name).await,
            Object::Single(_) => versions::delete_erased(&self.bucket, &name).await,
        }
    }
}

/// Refuses a bucket that some install has stamped.
pub async fn check_unused(bucket: &Bucket) -> StoreResult<()> {
    if bucket.exists().await? && bucket.get(Stamp::FILE).await?.is_some() {
        return Err(in_use(bucket, "name other buckets"));
    }
    Ok(())
}

fn name_of(object: Object) -> String {
    match object {
        Object::Pack(pack) => format!("packs/{pack}"),
        Object::Single(key) => format!("{SINGLES_PREFIX}{key}"),
    }
}

#[async_trait]
impl Blobs for S3Blobs {
    async fn begin(&self, pack: PackName) -> StoreResult<()> {
        self.check_before_writing().await?;
        self.bucket.put(&name_of(Object::Pack(pack)), Bytes::new(), Condition::IfAbsent).await.map(drop)
    }

    async fn complete(&self, pack: PackName, contents: Bytes) -> StoreResult<bool> {
        self.check_before_writing().await?;
        let name = name_of(Object::Pack(pack));
        let Some(draft) = self.bucket.get_part(&name, None).await?.filter(|it| it.bytes.is_empty()) else {
            return Ok(false);
        };
        // The condition also fails if an attempt took effect and its reply was lost.
        Ok(self.bucket.put(&name, contents.clone(), Condition::IfMatch(&draft.e_tag)).await?
            || self.bucket.get(&name).await? == Some(contents))
    }

    async fn read(&self, object: Object, range: Range<u32>) -> StoreResult<Option<Bytes>> {
        self.check_before_reading().await?;
        Ok(self.bucket.get_part(&name_of(object), Some(range)).await?.map(|found| found.bytes))
    }

    async fn hours(&self) -> StoreResult<Vec<Hour>> {
        self.check_before_reading().await?;
        Ok(self.bucket.list("packs/").await?.iter().filter_map(|it| Hour::parse(it.name.strip_suffix('/')?)).collect())
    }

    async fn packs(&self, hour: Hour) -> StoreResult<Vec<PackName>> {
        self.check_before_reading().await?;
        let listed = self.bucket.list(&format!("packs/{hour}/")).await?;
        Ok(listed.iter().filter_map(|it| PackName::parse(hour, &it.name)).collect())
    }

    async fn tags(&self, hour: Hour) -> StoreResult<Vec<(PackName, String)>> {
        self.check_before_reading().await?;
        let listed = self.bucket.list(&format!("packs/{hour}/")).await?;
        Ok(listed.into_iter().filter_map(|it| PackName::parse(hour, &it.name).zip(it.e_tag)).collect())
    }

    async fn import(&self, object: Object, contents: Bytes) -> StoreResult<()> {
        self.check_before_writing().await?;
        self.bucket.put(&name_of(object), contents, Condition::Always).await?;
        self.delete_old_versions(object).await
    }

    async fn erase(&self, pack: PackName, keys: &HashSet<PasteKey>) -> StoreResult<()> {
        self.check_before_writing().await?;
        let (object, _turn) = (Object::Pack(pack), self.edits.acquire().await);
        let (name, mut backoff) = (name_of(object), Backoff::for_races());
        for _ in 0..EDIT_ATTEMPTS {
            let Some(Found { bytes, e_tag, .. }) = self.bucket.get_part(&name, None).await? else { return Ok(()) };
            let edited = match bytes.is_empty() {
                true => object.cleared(),
                false => Toc::decode_sound(pack, &bytes)?.erase(&bytes, |key| keys.contains(&key)).apply(&bytes),
            };
            if edited == bytes || self.bucket.put(&name, edited, Condition::IfMatch(&e_tag)).await? {
                return self.delete_old_versions(object).await;
            }
            backoff.wait().await;
        }
        Err(StoreError::unavailable("S3", format!("{} changes too often to be erased", self.location(object))))
    }

    async fn clear(&self, object: Object) -> StoreResult<()> {
        self.check_before_writing().await?;
        let Some(start) = self.read(object, 0..1).await? else { return Ok(()) };
        if start != object.cleared() {
            self.bucket.put(&name_of(object), object.cleared(), Condition::Always).await?;
        }
        self.delete_old_versions(object).await
    }

    fn location(&self, object: Object) -> String {
        format!("{} in {}", name_of(object), self.bucket)
    }

    async fn serial_mark(&self) -> StoreResult<PasteId> {
        self.check_before_reading().await?;
        let Some(text) = self.bucket.get(serial_mark::FILE).await? else { return Ok(0) };
        serial_mark::decode(&self.bucket, &text).map(|(serial, ())| serial)
    }

    async fn set_serial_mark(&self, serial: PasteId) -> StoreResult<()> {
        self.check_before_writing().await?;
        self.bucket.put(serial_mark::FILE, serial_mark::encode(serial, ()).into(), Condition::Always).await.map(drop)
    }

    /// An interrupted PUT leaves nothing, and a draft holds no text. Only versioning leaves data behind.
    async fn reclaim(&self) -> StoreResult<()> {
        self.check_before_writing().await?;
        if self.check_versioning().await? {
            versions::delete_erased_earlier(&self.bucket).await?;
        }
        Ok(())
    }
}

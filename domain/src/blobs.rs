//! The blobs seam: one object for each paste's body.

use async_trait::async_trait;
use bytes::Bytes;

use crate::StoreResult;
use crate::key::PasteKey;

/// Every call answers or fails within a bounded time, and a write that succeeds is durable.
#[async_trait]
pub trait Blobs: Send + Sync {
    /// Stores a body unless the key has an object already, even an erased one. So a late write undoes no erasure.
    async fn put_if_absent(&self, key: PasteKey, body: Bytes) -> StoreResult<()>;

    /// `None` if the body is not stored yet, or is erased.
    async fn get(&self, key: PasteKey) -> StoreResult<Option<Bytes>>;

    /// Leaves an empty object for ever, whether or not there was a body.
    async fn erase(&self, key: PasteKey) -> StoreResult<()>;

    /// Removes whatever interrupted writes left behind.
    async fn reclaim(&self) -> StoreResult<()>;
}

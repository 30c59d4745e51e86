//! The blobs: one object for each paste's body.

use async_trait::async_trait;
use bytes::Bytes;

use crate::StoreResult;
use crate::paste::{PasteId, PasteKey};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Put {
    Stored,
    /// The key has an object already: this body from an earlier attempt, an erasure, or other bytes altogether.
    AlreadyThere,
}

/// Every call answers or fails within a bounded time, and a write that succeeds is durable.
#[async_trait]
pub trait Blobs: Send + Sync {
    /// Stores a body unless the key has an object already, even an erased one. So a late write undoes no erasure.
    async fn put_if_absent(&self, key: PasteKey, body: Bytes) -> StoreResult<Put>;

    /// Stores a body over whatever is there, an erasure included.
    async fn replace(&self, key: PasteKey, body: Bytes) -> StoreResult<()>;

    /// `None` if the body is not stored yet, or is erased.
    async fn get(&self, key: PasteKey) -> StoreResult<Option<Bytes>>;

    /// Whether the object is the empty marker that [`Blobs::erase`] leaves, as opposed to a body or nothing.
    async fn is_erased(&self, key: PasteKey) -> StoreResult<bool>;

    /// Where an operator finds the object: a path, or a name in a bucket.
    fn location(&self, key: PasteKey) -> String;

    /// Leaves an empty object for ever, whether or not there was a body, and no older version of it.
    async fn erase(&self, key: PasteKey) -> StoreResult<()>;

    /// What [`Blobs::set_serial_mark`] last stored, or 0. It tells a restored index roughly which keys have objects.
    async fn serial_mark(&self) -> StoreResult<PasteId>;

    async fn set_serial_mark(&self, serial: PasteId) -> StoreResult<()>;

    /// Removes whatever interrupted writes, or earlier erasures, left behind.
    async fn reclaim(&self) -> StoreResult<()>;
}

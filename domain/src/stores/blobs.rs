//! The blobs: pastes' bodies, in packs.
//!
//! A writer begins a pack, then checks which of its pastes are alive, and then completes it. An eraser records the
//! removal, then lists the packs, and cancels those that are only begun. So however long a writer stalls, either it
//! sees the removal or the eraser sees its pack.

use std::collections::HashSet;
use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;

use crate::StoreResult;
use crate::pack::{self, Hour, PackName};
use crate::paste::{PasteId, PasteKey};

/// The format that the blobs are stamped with. Format 1 has no packs.
pub const BLOBS_FORMAT: u32 = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Object {
    Pack(PackName),
    /// One body and nothing else, as format 1 stored it. An empty object is an erased body.
    Single(PasteKey),
}

impl Object {
    /// What [`Blobs::clear`] leaves.
    pub fn cleared(self) -> Bytes {
        match self {
            Self::Pack(_) => pack::encode(&[]),
            Self::Single(_) => Bytes::new(),
        }
    }
}

/// Every call answers or fails within a bounded time, and a write that succeeds is durable.
#[async_trait]
pub trait Blobs: Send + Sync {
    /// Makes a draft: a pack that is listed, and has no contents yet.
    async fn begin(&self, pack: PackName) -> StoreResult<()>;

    /// Gives a draft its contents. `false` if the draft was cancelled: the writer must start again with a new name.
    async fn complete(&self, pack: PackName, contents: Bytes) -> StoreResult<bool>;

    /// As much of the range as the object has, in a buffer of that size. A draft is absent or empty.
    async fn read(&self, object: Object, range: Range<u32>) -> StoreResult<Option<Bytes>>;

    /// The hours that have packs, in no order.
    async fn hours(&self) -> StoreResult<Vec<Hour>>;

    /// Every pack of this hour that was begun before the call, drafts included.
    async fn packs(&self, hour: Hour) -> StoreResult<Vec<PackName>>;

    /// This hour's packs that have contents, each with a tag that changes whenever they do.
    async fn tags(&self, hour: Hour) -> StoreResult<Vec<(PackName, String)>>;

    /// Writes an object whatever is there, and leaves no older version of it. Only for blobs that are not in use.
    async fn import(&self, object: Object, contents: Bytes) -> StoreResult<()>;

    /// Erases these pastes' bodies in a pack and in its older versions, or cancels a draft. Safe to repeat and to race.
    async fn erase(&self, pack: PackName, keys: &HashSet<PasteKey>) -> StoreResult<()>;

    /// Empties an object if there is one, whatever it holds, and leaves no older version of it.
    async fn clear(&self, object: Object) -> StoreResult<()>;

    /// Where an operator finds the object: a path, or a name in a bucket.
    fn location(&self, object: Object) -> String;

    /// What [`Blobs::set_serial_mark`] last stored, or 0. It tells a restored index roughly which keys have bodies.
    async fn serial_mark(&self) -> StoreResult<PasteId>;

    async fn set_serial_mark(&self, serial: PasteId) -> StoreResult<()>;

    /// Removes whatever interrupted writes, or earlier erasures, left behind.
    async fn reclaim(&self) -> StoreResult<()>;
}

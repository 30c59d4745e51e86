//! The index: pastes' rows, heads, removals, last accesses, the queue of erasures, and collections of small documents.

mod collection;
pub mod entries;
mod rows;

use async_trait::async_trait;
use jiff::Timestamp;

pub use self::collection::{Collection, Ttl};
use self::entries::{Cursor, Entry, Page, Table};
pub use self::rows::{Erasure, ListEntry, Listing, PasteRow, PasteState};
use crate::paste::{Head, PasteKey};
use crate::{StoreResult, UserName};

/// Every call answers or fails within a bounded time. A write that succeeds is durable, and every node's next read
/// sees it. Times are kept to the microsecond.
#[async_trait]
pub trait Index: Send + Sync {
    /// Writes a row and lists it. Safe to repeat, and it never brings back what [`Index::erase`] took.
    async fn insert(&self, row: &PasteRow) -> StoreResult<()>;

    /// As [`Index::insert`] for rows that have a place, which replaces any earlier one. The timeout grows with the
    /// number of rows, and a call that fails may have stored some of them.
    async fn record_places(&self, rows: &[PasteRow]) -> StoreResult<()>;

    /// Says nothing of expiry, which is the caller's to check.
    async fn find(&self, key: PasteKey) -> StoreResult<PasteState>;

    /// From a paste's row, which outlasts its removal. So for a removed paste, `None` means that it is erased.
    async fn created_at(&self, key: PasteKey) -> StoreResult<Option<Timestamp>>;

    /// At most `limit` keys that have a row and come after `after`, in an order of the index's own. Fewer means the end.
    async fn keys(&self, after: Option<PasteKey>, limit: usize) -> StoreResult<Vec<PasteKey>>;

    /// Records for ever that a paste is removed, unless that is recorded already. Returns whether the record holds
    /// this `nonce`; if the write's outcome is unknown, it finds out before it answers.
    async fn remove(&self, key: PasteKey, nonce: i64) -> StoreResult<bool>;

    /// `None` for a paste that nobody has edited. A removed paste's head stays, and never changes again.
    async fn head(&self, key: PasteKey) -> StoreResult<Option<Head>>;

    /// Compare-and-set: stores `new` if the head is `old` and the paste is not removed. After `false` the caller reads
    /// the head again: a write that was in doubt may have been applied, and replaced since.
    async fn swap_head(&self, key: PasteKey, old: Option<&Head>, new: &Head) -> StoreResult<bool>;

    /// Deletes a paste's row, its places in lists and its last access. Its removal stays.
    async fn erase(&self, key: PasteKey) -> StoreResult<()>;

    /// Deletes the title from a paste's row for good, and leaves zeros for its checksum.
    async fn erase_first_revision(&self, key: PasteKey) -> StoreResult<()>;

    /// Keeps each paste's latest access time, in whatever order they come, unless the paste is erased. Safe to repeat.
    /// The timeout grows with the number of accesses, and a call that fails may have stored some of them.
    async fn record_accesses(&self, accesses: &[(PasteKey, Timestamp)]) -> StoreResult<()>;

    async fn last_access(&self, key: PasteKey) -> StoreResult<Option<Timestamp>>;

    /// At most `limit` entries, newest first (by time, then key), that come after `after`. Fewer means the end.
    /// An entry may name a paste that is gone.
    async fn list(&self, listing: &Listing, after: Option<ListEntry>, limit: usize) -> StoreResult<Vec<ListEntry>>;

    /// Safe to repeat. No entry is lost, however far in the past it is due.
    async fn queue_erasure(&self, erasure: Erasure) -> StoreResult<()>;

    /// At most `limit` entries due by `until`, in order (by time, then key), that come after `after`. Fewer means the
    /// end. The cost does not grow with the entries that are not due.
    async fn due_erasures(&self, until: Timestamp, after: Option<Erasure>, limit: usize) -> StoreResult<Vec<Erasure>>;

    async fn finish_erasure(&self, erasure: Erasure) -> StoreResult<()>;

    /// A document's JSON. One that has outlived its `ttl` is absent, here and in the next four. Callers reach these five
    /// through [`super::documents`], which gives each document its type.
    async fn get(&self, collection: Collection, name: &str) -> StoreResult<Option<String>>;

    /// Every document in a collection, with its name, in no order.
    async fn all(&self, collection: Collection) -> StoreResult<Vec<(String, String)>>;

    /// Compare-and-set: stores `new` if the document is `old`, and says whether this call did.
    async fn swap(
        &self,
        collection: Collection,
        name: &str,
        old: Option<&str>,
        new: &str,
        ttl: Ttl,
    ) -> StoreResult<bool>;

    /// Compare-and-set: deletes the document if it is `old`, and says whether this call did.
    async fn delete(&self, collection: Collection, name: &str, old: &str) -> StoreResult<bool>;

    /// Overwrites a document. Only for `Notices`, `Outbox` and `DeletedRevisions`: Cassandra cannot order this against a `swap`.
    async fn put(&self, collection: Collection, name: &str, new: &str, ttl: Ttl) -> StoreResult<()>;

    /// Deletes a user's document, and every entry that is keyed by their name, for good.
    async fn erase_user(&self, name: &UserName) -> StoreResult<()>;

    /// A page of a table, in an order of the index's own. An entry that is there throughout comes exactly once.
    async fn export(&self, table: Table, after: Option<Cursor>) -> StoreResult<Page>;

    /// Overwrites these entries, with none of the rules of the calls above. Only for an index that is not in use.
    async fn import(&self, entries: &[Entry]) -> StoreResult<()>;

    /// Deletes these entries, so that they can be imported again. Only for an index that is not in use.
    async fn discard(&self, entries: &[Entry]) -> StoreResult<()>;

    /// Wipes and frees the space of erased rows and expired documents, unless the database does so itself.
    async fn reclaim(&self) -> StoreResult<()>;

    /// Also wipes the stray copies that a database makes as it moves rows. Writes may wait for it, so it is done seldom.
    async fn scrub(&self) -> StoreResult<()>;
}

//! The index seam: pastes' rows, removals, last accesses, the queue of erasures, and shelves of small documents.

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::accounts::UserName;
use crate::backoff::Backoff;
use crate::key::PasteKey;
use crate::log::Position;
use crate::paste::PasteRow;
use crate::{StoreError, StoreResult};

/// Every call answers or fails within a bounded time. A write that succeeds is durable, and every node's next read
/// sees it. Times are kept to the microsecond.
#[async_trait]
pub trait Index: Send + Sync {
    /// Writes a row and lists it. Safe to repeat, and it never brings back what [`Index::erase`] took.
    async fn insert(&self, row: &PasteRow) -> StoreResult<()>;

    /// Says nothing of expiry, which is the caller's to check.
    async fn find(&self, key: PasteKey) -> StoreResult<Standing>;

    /// At most `limit` keys that have a row and come after `after`, in an order of the index's own. Fewer means the end.
    async fn keys(&self, after: Option<PasteKey>, limit: usize) -> StoreResult<Vec<PasteKey>>;

    /// Records for ever that a paste is removed, unless that is recorded already. Returns whether the record holds
    /// this `nonce`; if the write's outcome is unknown, it finds out before it answers.
    async fn remove(&self, key: PasteKey, nonce: i64) -> StoreResult<bool>;

    /// Deletes a paste's row, its places in lists and its last access. Its removal stays.
    async fn erase(&self, key: PasteKey) -> StoreResult<()>;

    /// Keeps each paste's latest time, in whatever order they come, unless it is erased. Safe to repeat. The time
    /// that it may take grows with their number, and after a failure some may be kept.
    async fn record_accesses(&self, accesses: &[(PasteKey, Timestamp)]) -> StoreResult<()>;

    async fn last_access(&self, key: PasteKey) -> StoreResult<Option<Timestamp>>;

    /// At most `limit` entries, newest first (by time, then key), that come after `after`. Fewer means the end.
    /// An entry may name a paste that is gone.
    async fn list(&self, listing: &Listing, after: Option<Listed>, limit: usize) -> StoreResult<Vec<Listed>>;

    /// Safe to repeat. No entry is lost, however far in the past it is due.
    async fn queue_erasure(&self, erasure: Erasure) -> StoreResult<()>;

    /// At most `limit` entries due by `until`, in order (by time, then key), that come after `after`. Fewer means the
    /// end. The cost does not grow with the entries that are not due.
    async fn due_erasures(&self, until: Timestamp, after: Option<Erasure>, limit: usize) -> StoreResult<Vec<Erasure>>;

    async fn finish_erasure(&self, erasure: Erasure) -> StoreResult<()>;

    /// A document that has outlived its `keep` is absent, here and in the next four.
    async fn get(&self, shelf: Shelf, name: &str) -> StoreResult<Option<String>>;

    /// Every document on a shelf, with its name, in no order.
    async fn all(&self, shelf: Shelf) -> StoreResult<Vec<(String, String)>>;

    /// Compare-and-set: stores `new` if the document is `old`, and says whether this call did.
    async fn swap(&self, shelf: Shelf, name: &str, old: Option<&str>, new: &str, keep: Keep) -> StoreResult<bool>;

    /// Compare-and-set: deletes the document if it is `old`, and says whether this call did.
    async fn delete(&self, shelf: Shelf, name: &str, old: &str) -> StoreResult<bool>;

    /// Overwrites a document. Only for `Notices` and `Outbox`: Cassandra cannot order this against a `swap`.
    async fn put(&self, shelf: Shelf, name: &str, new: &str, keep: Keep) -> StoreResult<()>;

    /// Deletes a user's document, and every entry that is keyed by their name, for good.
    async fn erase_user(&self, name: &UserName) -> StoreResult<()>;

    /// Wipes and frees the space of erased rows and outlived documents, where that is ours to do.
    async fn reclaim(&self) -> StoreResult<()>;

    /// Also wipes the stray copies that a database makes as it moves rows. Writes may wait for it, so it is done seldom.
    async fn scrub(&self) -> StoreResult<()>;
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Standing {
    /// Never written. After [`Index::erase`] of a paste that had no removal, either this or `Removed`.
    Unknown,
    Stored(Box<PasteRow>),
    Removed,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Listing {
    /// The pastes for which [`crate::paste::Paste::is_listed`] holds.
    Public,
    OwnedBy(UserName),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Listed {
    pub created_at: Timestamp,
    pub key: PasteKey,
}

/// A paste to look at, and to erase if it is gone. `due` and `key` identify the entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Erasure {
    pub due: Timestamp,
    pub key: PasteKey,
    /// Its record in the `pastes` topic, which must be trimmed too.
    pub position: Position,
}

/// How long a document stays, in whole seconds; `None` is for ever. On `System` and `Notices`, a minute at most.
pub type Keep = Option<Duration>;

/// A namespace of JSON documents.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shelf {
    /// The install, the next serial number, the flows.
    System,
    Users,
    ApiKeys,
    /// Browsers that are logged in.
    Logins,
    /// Pastes that someone has reported, until an admin deals with them.
    Reports,
    /// Idempotency keys, and forms that have been sent.
    Claims,
    /// Each day's salt for `visitor`.
    Salts,
    /// What running processes tell each other, briefly.
    Notices,
    /// The events of deletes, until they are in the log.
    Outbox,
    /// Requests to forget a user, under a keyed hash of the name.
    Forgotten,
}

impl Shelf {
    /// Part of the stored format.
    pub fn name(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::Users => "users",
            Self::ApiKeys => "api_keys",
            Self::Logins => "logins",
            Self::Reports => "reports",
            Self::Claims => "claims",
            Self::Salts => "salts",
            Self::Notices => "notices",
            Self::Outbox => "outbox",
            Self::Forgotten => "forgotten",
        }
    }
}

/// How often a change to a document loses a race before it gives up.
const UPDATE_ATTEMPTS: usize = 50;

impl dyn Index {
    pub async fn read<T: DeserializeOwned>(&self, shelf: Shelf, name: &str) -> StoreResult<Option<T>> {
        self.get(shelf, name).await?.map(|text| parse_document(shelf, &text)).transpose()
    }

    /// Stores `new` unless there is a document already, and returns the one that stands.
    pub async fn read_or_create<T>(&self, shelf: Shelf, name: &str, new: T, keep: Keep) -> StoreResult<T>
    where
        T: Serialize + DeserializeOwned,
    {
        if self.swap(shelf, name, None, &to_document(&new), keep).await? {
            return Ok(new);
        }
        let standing = self.read(shelf, name).await?;
        standing.ok_or_else(|| StoreError::unavailable("the index", "a document lapsed while it was being read"))
    }

    /// Changes a document atomically, starting from the default. `change` runs again whenever it loses a race.
    pub async fn update<T, R, E>(
        &self,
        shelf: Shelf,
        name: &str,
        mut change: impl FnMut(&mut T) -> Result<R, E>,
    ) -> Result<R, E>
    where
        T: Serialize + DeserializeOwned + Default,
        E: From<StoreError>,
    {
        let mut backoff = Backoff::for_races();
        for _ in 0..UPDATE_ATTEMPTS {
            let old = self.get(shelf, name).await?;
            let mut value = old.as_deref().map(|text| parse_document(shelf, text)).transpose()?.unwrap_or_default();
            let result = change(&mut value)?;
            if self.swap(shelf, name, old.as_deref(), &to_document(&value), None).await? {
                return Ok(result);
            }
            backoff.wait().await;
        }
        Err(contended(shelf).into())
    }

    /// Deletes a document whatever it holds, and says whether this call did.
    pub async fn discard(&self, shelf: Shelf, name: &str) -> StoreResult<bool> {
        let mut backoff = Backoff::for_races();
        for _ in 0..UPDATE_ATTEMPTS {
            let Some(old) = self.get(shelf, name).await? else { return Ok(false) };
            if self.delete(shelf, name, &old).await? {
                return Ok(true);
            }
            backoff.wait().await;
        }
        Err(contended(shelf))
    }
}

fn contended(shelf: Shelf) -> StoreError {
    StoreError::unavailable("the index", format!("too many writers are changing an entry in {}", shelf.name()))
}

pub fn to_document(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("documents are plain data with text keys")
}

pub fn parse_document<T: DeserializeOwned>(shelf: Shelf, text: &str) -> StoreResult<T> {
    serde_json::from_str(text)
        .map_err(|error| StoreError::Refused(format!("the index has an unreadable entry in {}: {error}", shelf.name())))
}

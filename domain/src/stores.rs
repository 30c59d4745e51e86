//! The stores of one install, and how they fail.

use std::fmt::Display;
use std::sync::Arc;

use bytes::Bytes;

use crate::blobs::{Blobs, Put};
use crate::cache::Cache;
use crate::failpoint::Failpoint;
use crate::index::{Erasure, Index, Standing};
use crate::install::Install;
use crate::log::Log;
use crate::paste::{Paste, PasteRow};
use crate::time;

/// A store's failure, sorted by what the caller should do about it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// Try again later. A write that fails this way may still have taken effect.
    #[error("{store} is unavailable: {cause}")]
    Unavailable { store: &'static str, cause: String },
    /// Only an operator can mend it: a newer format, another install's bucket, a missing `spillway init`.
    #[error("{0}")]
    Refused(String),
}

pub type StoreResult<T> = Result<T, StoreError>;

impl StoreError {
    pub fn unavailable(store: &'static str, cause: impl Display) -> Self {
        Self::Unavailable { store, cause: cause.to_string() }
    }
}

/// Refuses what a newer release stamped, since this one might misread or damage it.
pub fn check_format(what: impl Display, stamped: u32, known: u32) -> StoreResult<()> {
    if stamped <= known {
        return Ok(());
    }
    Err(StoreError::Refused(format!(
        "{what} has format version {stamped}, and this Spillway knows versions up to {known}: upgrade Spillway"
    )))
}

#[derive(Clone)]
pub struct Stores {
    pub log: Arc<dyn Log>,
    pub blobs: Arc<dyn Blobs>,
    pub index: Arc<dyn Index>,
    pub cache: Arc<dyn Cache>,
    pub install: Install,
}

/// One try at deleting or burning a paste.
#[derive(Clone, Copy)]
pub(crate) struct Removal {
    pub erasure: Erasure,
    pub nonce: i64,
}

impl Removal {
    pub fn of(row: &PasteRow) -> Self {
        Self {
            erasure: Erasure { due: time::now(), key: row.paste.key, position: row.position },
            nonce: rand::random(),
        }
    }
}

impl Stores {
    /// Deletes or burns a paste. Of all the calls that race for one paste, at most one gets `true`.
    pub async fn remove(&self, row: &PasteRow) -> StoreResult<bool> {
        self.carry_out(Removal::of(row)).await
    }

    pub(crate) async fn carry_out(&self, Removal { erasure, nonce }: Removal) -> StoreResult<bool> {
        // Queued first: after a crash between the two, a spare entry is harmless, but a missing one erases nothing.
        self.index.queue_erasure(erasure).await?;
        Failpoint::RemoveQueued.reach();
        let won = self.index.remove(erasure.key, nonce).await?;
        Failpoint::RemoveWritten.reach();
        Ok(won)
    }

    /// Succeeds only once the blobs hold bytes with this paste's checksum, or the paste is gone. That something is in
    /// its place already proves nothing. The paste's row must have been written.
    pub async fn store_body(&self, paste: &Paste, body: Bytes) -> StoreResult<()> {
        if self.blobs.put_if_absent(paste.key, body.clone()).await? == Put::Stored
            || self.blobs.get(paste.key).await?.is_some_and(|found| paste.matches(&found))
            || !self.is_alive(paste).await?
        {
            return Ok(());
        }
        // The index gives the key to this paste, so no link leads to what is there.
        self.blobs.replace(paste.key, body).await?;
        if !self.is_alive(paste).await? {
            self.blobs.erase(paste.key).await?;
        }
        Ok(())
    }

    async fn is_alive(&self, paste: &Paste) -> StoreResult<bool> {
        match self.index.find(paste.key).await? {
            Standing::Stored(row) if row.paste.checksum != paste.checksum => Err(StoreError::Refused(format!(
                "two pastes have the id {0}, and the index has the other: save both, then remove it with \
                 `DELETE /api/v1/admin/pastes/{0}`",
                paste.id
            ))),
            Standing::Stored(_) => Ok(!paste.is_expired(time::now())),
            Standing::Unknown | Standing::Removed => Ok(false),
        }
    }
}

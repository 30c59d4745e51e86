//! The stores of one install, and how they fail.

use std::fmt::Display;
use std::sync::Arc;

use crate::blobs::Blobs;
use crate::cache::Cache;
use crate::failpoint::Failpoint;
use crate::index::{Erasure, Index};
use crate::install::Install;
use crate::log::Log;
use crate::paste::PasteRow;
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

impl Stores {
    /// Deletes or burns a paste. Of all the calls that race for one paste, at most one gets `true`.
    pub async fn remove(&self, row: &PasteRow) -> StoreResult<bool> {
        // Queued first: after a crash between the two, a spare entry is harmless, but a missing one erases nothing.
        self.index.queue_erasure(Erasure { due: time::now(), key: row.paste.key, position: row.position }).await?;
        Failpoint::RemoveQueued.reach();
        let won = self.index.remove(row.paste.key, rand::random()).await?;
        Failpoint::RemoveWritten.reach();
        Ok(won)
    }
}

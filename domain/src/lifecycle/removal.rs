//! Deleting and burning. The index decides: of all the calls that race to remove one paste, at most one wins.

use crate::runtime::failpoint::Failpoint;
use crate::stores::index::{Erasure, Index, PasteRow};
use crate::{StoreResult, time};

/// Whether this call is the one that removed the paste.
pub async fn remove(index: &dyn Index, row: &PasteRow) -> StoreResult<bool> {
    Removal::of(row).carry_out(index).await
}

/// One try at removing a paste.
#[derive(Clone, Copy)]
pub(super) struct Removal {
    pub erasure: Erasure,
    pub nonce: i64,
}

impl Removal {
    pub fn of(row: &PasteRow) -> Self {
        Self { erasure: row.erasure(time::now()), nonce: rand::random() }
    }

    pub async fn carry_out(self, index: &dyn Index) -> StoreResult<bool> {
        // The erasure is queued first: after a crash, a spare entry is harmless, but a missing one erases nothing.
        index.queue_erasure(self.erasure).await?;
        Failpoint::RemoveQueued.reach();
        let won = index.remove(self.erasure.key, self.nonce).await?;
        Failpoint::RemoveWritten.reach();
        Ok(won)
    }
}

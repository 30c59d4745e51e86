//! Hands out keys that are unique by construction: each node leases blocks of serial numbers and permutes them.

use std::ops::Range;
use std::sync::Arc;

use tokio::sync::Mutex;

use crate::index::{Index, Shelf};
use crate::install::Install;
use crate::key::{KEY_SPACE, PasteId, PasteKey, Permutation};
use crate::{StoreError, StoreResult};

/// One compare-and-set buys this many serial numbers. A restart wastes what is left of them.
const BLOCK: PasteId = 1000;
/// More keys than the design load uses in a month.
const RESTORE_GAP: PasteId = 100_000_000;
const DOCUMENT: &str = "leased_serials";

pub struct KeyService {
    index: Arc<dyn Index>,
    permutation: Permutation,
    lease: Mutex<Range<PasteId>>,
}

impl KeyService {
    pub fn new(index: Arc<dyn Index>, install: &Install) -> Self {
        Self { index, permutation: Permutation::new(install), lease: Mutex::new(0..0) }
    }

    pub async fn take(&self) -> StoreResult<(PasteId, PasteKey)> {
        loop {
            let id = self.next_serial().await?;
            let key = self.permutation.key(id);
            if key.is_fit_to_issue() {
                return Ok((id, key));
            }
        }
    }

    /// The serial number behind a key. Every key has one; only those up to [`Self::last_leased`] can be a paste's.
    pub fn id_of(&self, key: PasteKey) -> PasteId {
        self.permutation.id(key)
    }

    /// The highest serial number that any node has leased.
    pub async fn last_leased(&self) -> StoreResult<PasteId> {
        Ok(self.index.read(Shelf::System, DOCUMENT).await?.unwrap_or(0))
    }

    async fn next_serial(&self) -> StoreResult<PasteId> {
        let mut lease = self.lease.lock().await;
        if lease.is_empty() {
            *lease = self.index.update(Shelf::System, DOCUMENT, lease_block).await?;
        }
        let id = lease.start;
        lease.start += 1;
        Ok(id)
    }
}

/// For a copy of an index. Its original goes on issuing keys, whose links must not lead to other pastes after a restore.
pub async fn skip_ahead(index: &(dyn Index + 'static)) -> StoreResult<()> {
    let skip = |last_leased: &mut PasteId| {
        *last_leased += RESTORE_GAP;
        Ok(())
    };
    index.update(Shelf::System, DOCUMENT, skip).await
}

fn lease_block(last_leased: &mut PasteId) -> StoreResult<Range<PasteId>> {
    let block = *last_leased + 1..*last_leased + 1 + BLOCK;
    if block.end > KEY_SPACE {
        return Err(StoreError::Refused("every key has been used".into()));
    }
    *last_leased += BLOCK;
    Ok(block)
}

//! Hands out keys that are unique by construction: each node leases blocks of serial numbers and permutes them.
//!
//! The index holds the counter, and the log a high-water mark of it. So when either has gone back in time, or both are
//! a copy, the counter jumps ahead before a key is issued twice.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::timeout;

use crate::paste::{KEY_SPACE, PasteId, PasteKey, Permutation};
use crate::stores::documents::Document;
use crate::stores::index::{Collection, Index};
use crate::stores::log::{Log, SerialMark};
use crate::{StoreError, StoreResult, Stores, time};

/// One compare-and-set buys this many serial numbers. A restart wastes what is left of them.
const BLOCK: PasteId = 1000;
/// A restore jumps at least this far: more keys than the design load uses in a month.
const LEAST_JUMP: PasteId = 100_000_000;
/// A restore also jumps by a random part of this fraction of the remaining serial numbers, so that two restores of one
/// backup land far apart, and no number of restores uses up the serial numbers.
const JUMP_DIVISOR: PasteId = 256;
/// Serial numbers that a start skips for each second since the last lease: ten times the design load.
const SKIPPED_A_SECOND: PasteId = 400;
/// Caps the skip, so that a clock which is far ahead cannot use up the keys.
const LONGEST_SKIP_SECONDS: i64 = 365 * 24 * 60 * 60;
/// An install's first paste gets the first serial number, if it comes this soon.
const NEW_FOR_SECONDS: i64 = 60 * 60;
/// How long a caller waits for a block, including the wait behind other callers' attempts.
const LEASE_WAIT: Duration = Duration::from_secs(12);
const LAST_LEASED: Document<PasteId> = Document::new(Collection::System, "leased_serials");

/// Its clones share one lease.
#[derive(Clone)]
pub struct KeyService {
    index: Arc<dyn Index>,
    log: Arc<dyn Log>,
    permutation: Arc<Permutation>,
    lease: Arc<Mutex<Range<PasteId>>>,
}

impl KeyService {
    pub fn new(stores: &Stores) -> Self {
        let (index, log) = (stores.index.clone(), stores.log.clone());
        Self { index, log, permutation: Permutation::new(&stores.install).into(), lease: Mutex::new(0..0).into() }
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

    /// Returns once a key can be taken without asking a store.
    pub async fn lease_ahead(&self) -> StoreResult<()> {
        self.unspent_lease().await.map(drop)
    }

    /// The serial number behind a key. Every key has one; only those up to [`Self::last_leased`] can be a paste's.
    pub fn id_of(&self, key: PasteKey) -> PasteId {
        self.permutation.id(key)
    }

    /// The highest serial number that any node has leased.
    pub async fn last_leased(&self) -> StoreResult<PasteId> {
        Ok(LAST_LEASED.get(&*self.index).await?.unwrap_or(0))
    }

    /// Jumps ahead if the stores were restored. `known` is the highest serial number that the caller has seen anywhere.
    /// Returns the log's mark if there was no need.
    pub async fn recover(&self, known: PasteId) -> StoreResult<Option<SerialMark>> {
        let (leased, mark) = (self.last_leased().await?, self.log.serial_mark().await?);
        let highest = mark.map_or(known, |mark| known.max(mark.serial));
        if mark.is_some() && leased >= highest {
            return Ok(mark);
        }
        // Another node may have leased, or jumped, since the counter was read.
        let jump = |counter: &mut PasteId| {
            if *counter < highest || (mark.is_none() && *counter == leased) {
                let from = highest.max(*counter);
                *counter = from + LEAST_JUMP + rand::random_range(0..=(KEY_SPACE - from).max(0) / JUMP_DIVISOR);
            }
            StoreResult::Ok(*counter)
        };
        self.log.set_serial_mark(LAST_LEASED.update(&*self.index, jump).await?).await?;
        Ok(None)
    }

    async fn next_serial(&self) -> StoreResult<PasteId> {
        let lease = timeout(LEASE_WAIT, self.unspent_lease()).await;
        let mut lease = lease.map_err(|_| StoreError::unavailable("the key service", "no lease came in time"))??;
        lease.start += 1;
        Ok(lease.start - 1)
    }

    /// A renewal outlives its caller. In a long queue each caller has only a moment left when its turn comes, so
    /// renewals that ended with their callers would never finish, however well the stores were by then.
    async fn unspent_lease(&self) -> StoreResult<OwnedMutexGuard<Range<PasteId>>> {
        let mut lease = self.lease.clone().lock_owned().await;
        if !lease.is_empty() {
            return Ok(lease);
        }
        let service = self.clone();
        let renewal = tokio::spawn(async move {
            *lease = service.lease_after(lease.end - 1).await?;
            Ok(lease)
        });
        renewal.await.map_err(|error| StoreError::unavailable("the key service", error))?
    }

    /// `own_last` is negative for a process's first lease.
    async fn lease_after(&self, own_last: PasteId) -> StoreResult<Range<PasteId>> {
        let skipped = self.recover(own_last).await?.filter(|_| own_last < 0).map_or(0, could_be_issued_since);
        let block = LAST_LEASED.update(&*self.index, |counter| lease_block(counter, skipped)).await?;
        self.log.set_serial_mark(block.end - 1).await?;
        Ok(block)
    }
}

/// The serial numbers to skip at a start. Restoring a snapshot of a whole machine leaves no trace in any store, so the
/// skip goes by the clock. Its random part keeps two restores of one snapshot apart.
fn could_be_issued_since(mark: SerialMark) -> PasteId {
    let seconds = time::now().duration_since(mark.at).as_secs().clamp(0, LONGEST_SKIP_SECONDS);
    let is_new_install = mark.serial == 0 && seconds < NEW_FOR_SECONDS;
    let least = if is_new_install { 0 } else { seconds * SKIPPED_A_SECOND };
    rand::random_range(least..=2 * least)
}

fn lease_block(counter: &mut PasteId, skipped: PasteId) -> StoreResult<Range<PasteId>> {
    let start = *counter + skipped + 1;
    if start + BLOCK > KEY_SPACE {
        return Err(StoreError::refused("every key has been used"));
    }
    *counter = start + BLOCK - 1;
    Ok(start..start + BLOCK)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leases_never_overlap_and_end_with_the_key_space() {
        let mut counter = 0;
        assert_eq!(lease_block(&mut counter, 0), Ok(1..1001));
        assert_eq!(lease_block(&mut counter, 50), Ok(1051..2051));
        counter = KEY_SPACE - BLOCK - 1;
        assert_eq!(lease_block(&mut counter, 0), Ok(KEY_SPACE - BLOCK..KEY_SPACE));
        assert_eq!(lease_block(&mut counter, 0), Err(StoreError::refused("every key has been used")));
    }

    #[test]
    fn a_start_skips_what_could_have_been_issued_unless_the_install_is_new() {
        let skipped =
            |serial, hours| could_be_issued_since(SerialMark { serial, at: time::now() - Duration::from_hours(hours) });
        assert_eq!(skipped(0, 0), 0);
        assert!((400 * 7200..=800 * 7300).contains(&skipped(0, 2)));
        assert!(skipped(1000, 24 * 365 * 50) <= 800 * LONGEST_SKIP_SECONDS);
    }
}

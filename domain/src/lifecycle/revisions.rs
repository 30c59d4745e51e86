//! Adding and removing revisions. A paste's head decides: of the edits that race for one number, at most one wins.
//!
//! An edit is appended to the log and gets its row as an upload does, and then it is settled: by its node, and again
//! by the paste writer, in case that node crashed.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::removal::{Removal, remove};
use crate::paste::{FIRST_REVISION, Head, PasteKey, RevisionOf};
use crate::runtime::backoff::Backoff;
use crate::runtime::failpoint::Failpoint;
use crate::stores::documents::Documents;
use crate::stores::index::{Collection, Erasure, Index, PasteRow, PasteState};
use crate::{StoreError, StoreResult, check_format};

/// How often a change to a head loses a race before it gives up.
const SWAP_ATTEMPTS: usize = 20;

const DELETED: Documents<Deleted> = Documents::new(Collection::DeletedRevisions, "");
const FORMAT: u32 = 1;
/// Reconciling runs many times within this.
const NOTE_TTL: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// A note of a revision's removal, which makes no event. It shows one whose erasure a wrong clock has put off.
#[derive(Serialize, Deserialize)]
struct Deleted {
    format: u32,
    key: PasteKey,
    at: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Deletion {
    Done,
    /// The paste is gone, or has no such revision.
    NotFound,
    /// A paste keeps at least one revision.
    OnlyRevision,
}

/// Adds an edit to its paste's head, or else removes the edit. Says whether it was added. Safe to repeat.
pub async fn settle(index: &dyn Index, edit: &PasteRow, RevisionOf { paste, number }: RevisionOf) -> StoreResult<bool> {
    let mut backoff = Backoff::for_races();
    for _ in 0..SWAP_ATTEMPTS {
        // In this order, since a head that is read after the removal is final.
        let (is_removed, old) = (index.find(paste).await? == PasteState::Removed, index.head(paste).await?);
        let head = old.clone().unwrap_or_else(|| Head::unedited(paste));
        if head.key_of(number) == Some(edit.paste.key) {
            return Ok(true);
        }
        let Some(new) = head.with(number, edit.paste.key).filter(|_| !is_removed) else {
            return remove(index, edit).await.map(|_| false);
        };
        if index.swap_head(paste, old.as_ref(), &new).await? {
            Failpoint::EditSettled.reach();
            return Ok(true);
        }
        backoff.wait().await;
    }
    Err(contended())
}

/// Removes one revision of a paste.
pub async fn delete(index: &dyn Index, paste: PasteKey, number: u32) -> StoreResult<Deletion> {
    let mut backoff = Backoff::for_races();
    for _ in 0..SWAP_ATTEMPTS {
        let PasteState::Stored(row) = index.find(paste).await? else { return Ok(Deletion::NotFound) };
        let head = row.history();
        let Some(key) = head.key_of(number) else { return Ok(Deletion::NotFound) };
        let Some(new) = head.without(number) else { return Ok(Deletion::OnlyRevision) };
        // As in any removal the erasure is queued first. The sweeper goes by the head, so no step need follow the swap.
        if let PasteState::Stored(revision) = index.find(key).await? {
            let erasure = Erasure { is_first_revision: number == FIRST_REVISION, ..Removal::of(&revision).erasure };
            let (note, name) = (Deleted { format: FORMAT, key, at: erasure.due }, DELETED.named(key));
            tokio::try_join!(index.queue_erasure(erasure), name.put(index, Some(&note), NOTE_TTL))?;
        }
        if index.swap_head(paste, Some(&head), &new).await? {
            Failpoint::EditDeleted.reach();
            return Ok(Deletion::Done);
        }
        backoff.wait().await;
    }
    Err(contended())
}

/// The keys of the revisions whose removal is dated after `now`.
pub async fn deleted_after(index: &dyn Index, now: Timestamp) -> StoreResult<Vec<PasteKey>> {
    let notes = DELETED.all(index).await?.into_iter().map(|(_, note)| note.value);
    let key = |it: Deleted| check_format("a note of a deleted revision", it.format, FORMAT).map(|()| it.key);
    notes.filter(|it| it.at > now).map(key).collect()
}

/// Whether this is the row of an edit that its paste's head has dropped.
pub async fn is_dropped(index: &dyn Index, row: &PasteRow) -> StoreResult<bool> {
    let Some(RevisionOf { paste, number }) = row.paste.revision_of else { return Ok(false) };
    Ok(index.head(paste).await?.is_some_and(|head| head.has_dropped(number, row.paste.key)))
}

/// Removes the edits of a paste that is removed, and returns their entries in the queue of erasures.
pub(super) async fn remove_edits(index: &dyn Index, paste: PasteKey) -> StoreResult<Vec<Erasure>> {
    let Some(head) = index.head(paste).await? else { return Ok(Vec::new()) };
    let mut queued = Vec::new();
    for (_, key) in head.revisions().filter(|&(_, key)| key != paste).collect::<Vec<_>>() {
        if let PasteState::Stored(edit) = index.find(key).await? {
            let removal = Removal::of(&edit);
            removal.carry_out(index).await?;
            queued.push(removal.erasure);
        }
    }
    Ok(queued)
}

fn contended() -> StoreError {
    StoreError::unavailable("the index", "too many writers are changing a paste's head")
}

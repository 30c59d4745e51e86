//! Erases pastes that are gone: every copy of their bodies, and then their rows.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::bodies::start_of;
use super::revisions::remove_edits;
use crate::pack::{Hour, PackKind, PackName, Toc};
use crate::paste::PasteKey;
use crate::runtime::failpoint::Failpoint;
use crate::stores::blobs::Object;
use crate::stores::index::{Erasure, Index, PasteRow, PasteState};
use crate::{StoreError, StoreResult, Stores};

/// A paste whose removal the index has recorded, so that no writer which begins a pack from now on stores it.
#[derive(Debug, Clone)]
pub struct Gone {
    key: PasteKey,
    /// `None` if the paste has no row: it is erased already, or it never came as far as a pack.
    created_at: Option<Timestamp>,
    /// Only its first revision is gone, so most of its row stays.
    is_first_revision: bool,
    /// The entries that marking it has queued for its edits.
    pub edits: Vec<Erasure>,
}

impl Gone {
    /// The first revision of a paste, if its head has dropped that.
    pub fn first_revision(row: &PasteRow) -> Option<Self> {
        let (key, created_at) = (row.paste.key, Some(row.paste.created_at));
        (!row.has_body()).then_some(Self { key, created_at, is_first_revision: true, edits: Vec::new() })
    }

    /// Records the removal, unless `state` shows it. An expired paste needs one too: a writer's clock may be behind.
    pub async fn mark(
        index: &dyn Index,
        key: PasteKey,
        state: &PasteState,
        orphan_created_at: Option<Timestamp>,
    ) -> StoreResult<Self> {
        if *state != PasteState::Removed {
            index.remove(key, rand::random()).await?;
            Failpoint::EraseMarked.reach();
        }
        let (created_at, edits) = tokio::try_join!(index.created_at(key), remove_edits(index, key))?;
        Ok(Self { key, created_at: created_at.or(orphan_created_at), is_first_revision: false, edits })
    }
}

/// Erases some pastes with one listing of each hour and one edit of each pack, however many of the pastes it holds.
pub struct Eraser<'a> {
    stores: &'a Stores,
    keys: HashSet<PasteKey>,
    listings: HashMap<Hour, OnceCell<StoreResult<Vec<PackName>>>>,
    edits: Mutex<HashMap<PackName, Arc<OnceCell<StoreResult<()>>>>>,
}

impl<'a> Eraser<'a> {
    pub fn new(stores: &'a Stores, pastes: &[Gone]) -> Self {
        let listings = pastes.iter().filter_map(|it| Some((Hour::of(it.created_at?), OnceCell::new()))).collect();
        Self { stores, keys: pastes.iter().map(|it| it.key).collect(), listings, edits: Mutex::default() }
    }

    /// Erases one of the pastes that this eraser was made with. The row goes last, since it leads to the packs.
    pub async fn erase(&self, &Gone { key, created_at, is_first_revision, .. }: &Gone) -> StoreResult<()> {
        let Stores { blobs, index, .. } = self.stores;
        // A pack that cannot be edited keeps no other copy from being erased.
        let mut edited = Ok(());
        if let Some(created_at) = created_at {
            let hour = Hour::of(created_at);
            let packs = self.listings[&hour].get_or_init(|| blobs.packs(hour)).await.as_ref().map_err(Clone::clone)?;
            for &pack in packs.iter().filter(|pack| pack.covers(created_at)) {
                let edit = self.edits.lock().entry(pack).or_default().clone();
                match edit.get_or_init(|| self.edit(pack)).await.clone() {
                    outage @ Err(StoreError::Unavailable { .. }) => return outage,
                    outcome => edited = edited.and(outcome),
                }
            }
        }
        edited.and(blobs.clear(Object::Single(key)).await)?;
        Failpoint::EraseObject.reach();
        if is_first_revision { index.erase_first_revision(key) } else { index.erase(key) }.await?;
        Failpoint::EraseRow.reach();
        Ok(())
    }

    async fn edit(&self, pack: PackName) -> StoreResult<()> {
        let blobs = &*self.stores.blobs;
        let start = start_of(blobs, pack).await?;
        let entries = if start.is_empty() { Vec::new() } else { Toc::decode_sound(pack, &start)?.entries };
        match entries.iter().filter(|it| self.keys.contains(&it.key)).count() {
            0 if !start.is_empty() => return Ok(()),
            // Files are too large to read only to drop them, and their manifest's entry stays to say that they are gone.
            gone @ 1.. if gone == entries.len() && pack.kind() == PackKind::Files => {
                blobs.clear(Object::Pack(pack)).await?
            }
            _ => blobs.erase(pack, &self.keys).await?,
        }
        Failpoint::ErasePack.reach();
        Ok(())
    }
}

//! Storing pastes' bodies and files in packs, so that a late write undoes no erasure.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use bytes::Bytes;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use jiff::Timestamp;

use crate::files::{File, Manifest};
use crate::pack::{self, Hour, MAX_BODY_BYTES, MAX_ENTRIES, PackKind, PackName, Place, Toc};
use crate::paste::{Paste, PasteKey};
use crate::runtime::failpoint::Failpoint;
use crate::stores::index::{Index, PasteRow, PasteState};
use crate::{StoreError, StoreResult, Stores};

/// How often a pack is begun before its writer gives up. Each sweep can cancel one try.
const ATTEMPTS: usize = 5;

/// A paste whose row is in the index, and whose body is to be stored.
pub struct Unstored {
    pub row: PasteRow,
    pub body: Bytes,
}

/// Shares pastes out among as few packs as can hold them.
///
/// Pastes that expire or burn are kept apart, so that erasing them rewrites no other paste. In a pack the pastes that
/// will go first come last, so that erasing them shortens it. The rest go by age, whichever partition was read first.
pub fn into_packs(pastes: Vec<Unstored>) -> Vec<Vec<Unstored>> {
    let (mut packs, mut open) = (Vec::new(), BTreeMap::<_, (Vec<Unstored>, usize)>::new());
    for unstored in pastes {
        let paste = &unstored.row.paste;
        let second_of_edit = paste.revision_of.map(|_| paste.created_at.as_second());
        let group = (Hour::of(paste.created_at), second_of_edit, paste.burn || paste.expires_at.is_some());
        let (pack, bytes) = open.entry(group).or_default();
        if pack.len() == MAX_ENTRIES || (*bytes > 0 && *bytes + unstored.body.len() > MAX_BODY_BYTES) {
            packs.push(std::mem::take(pack));
            *bytes = 0;
        }
        *bytes += unstored.body.len();
        pack.push(unstored);
    }
    packs.extend(open.into_values().map(|(pack, _)| pack));
    for pack in &mut packs {
        pack.sort_by_key(|Unstored { row: PasteRow { paste, .. }, .. }| {
            (paste.burn, Reverse(paste.expires_at.unwrap_or(Timestamp::MAX)), paste.created_at)
        });
    }
    packs
}

/// Stores one pack from [`into_packs`], and then its bodies' places. A paste that is removed gets an entry and no body,
/// by which an index that is restored from before the removal still knows that it is gone.
pub async fn store_pack(stores: &Stores, pastes: &[Unstored], lookups_at_once: usize) -> StoreResult<()> {
    let (Stores { blobs, index, .. }, times) = (stores, pastes.iter().map(|it| it.row.paste.created_at));
    let Some((first, last)) = times.clone().min().zip(times.max()) else { return Ok(()) };
    for _ in 0..ATTEMPTS {
        let pack = PackName::random(kind_for(&pastes[0].row.paste), first, last);
        blobs.begin(pack).await?;
        Failpoint::PersistBegun.reach();
        let lookups: Vec<_> = pastes.iter().map(|it| is_removed(&**index, it.row.paste.key)).collect();
        let removed: Vec<bool> = stream::iter(lookups).buffered(lookups_at_once).try_collect().await?;
        Failpoint::PersistChecked.reach();

        let bodies =
            pastes.iter().zip(removed).map(|(it, is_removed)| (it.row.paste.key, (!is_removed).then_some(&*it.body)));
        let contents = pack::encode(&bodies.collect::<Vec<_>>());
        let toc = Toc::decode_sound(pack, &contents)?;
        if blobs.complete(pack, contents).await? {
            Failpoint::PersistStored.reach();
            let stored = pastes.iter().zip(toc.entries).filter(|(_, entry)| !entry.is_erased);
            let placed = stored.map(|(it, entry)| PasteRow {
                place: Some(Place { pack, offset: entry.range.start }),
                ..it.row.clone()
            });
            index.record_places(&placed.collect::<Vec<_>>()).await?;
            Failpoint::PersistPlaced.reach();
            return Ok(());
        }
    }
    Err(cancelled_too_often())
}

/// Stores the files of a paste, which may have no row yet. Returns their manifest, or `None` if the paste is gone.
pub async fn store_files(
    Stores { blobs, index, .. }: &Stores,
    key: PasteKey,
    created_at: Timestamp,
    files: &[File],
) -> StoreResult<Option<Bytes>> {
    let contents = pack::encode(&files.iter().map(|file| (key, Some(&*file.bytes))).collect::<Vec<_>>());
    for _ in 0..ATTEMPTS {
        let pack = PackName::random(PackKind::Files, created_at, created_at);
        blobs.begin(pack).await?;
        if is_gone(&index.find(key).await?) {
            return Ok(None);
        }
        if blobs.complete(pack, contents.clone()).await? {
            return Ok(Some(Manifest::encode_packed(files, pack, &Toc::decode_sound(pack, &contents)?)));
        }
    }
    Err(cancelled_too_often())
}

fn kind_for(paste: &Paste) -> PackKind {
    if paste.revision_of.is_some() { PackKind::Edits } else { PackKind::Uploads }
}

fn cancelled_too_often() -> StoreError {
    StoreError::unavailable("the blobs", "erasures keep cancelling a pack")
}

/// A lookup that fails is tried once more, or an index that fails now and then would let no large pack pass.
async fn is_removed(index: &dyn Index, key: PasteKey) -> StoreResult<bool> {
    match index.find(key).or_else(|_| index.find(key)).await? {
        PasteState::Unknown => Err(StoreError::unavailable("the index", "it has just lost a paste's row")),
        state => Ok(is_gone(&state)),
    }
}

fn is_gone(state: &PasteState) -> bool {
    match state {
        PasteState::Stored(row) => !row.has_body(),
        PasteState::Removed => true,
        PasteState::Unknown => false,
    }
}

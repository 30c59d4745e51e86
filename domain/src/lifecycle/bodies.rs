//! Finds a paste's body in the blobs: at the place that its row names, or by a search of the packs.

use std::ops::Range;

use bytes::Bytes;
use jiff::Timestamp;

use crate::StoreResult;
use crate::pack::{Hour, MAX_BODY_BYTES, MAX_TOC_BYTES, PackName, Place, Toc};
use crate::paste::{Paste, PasteKey};
use crate::stores::blobs::{Blobs, Object};
use crate::stores::index::PasteRow;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Body {
    /// It matches the paste's checksum.
    Sound(Bytes),
    Damaged,
    Erased,
    Missing,
}

/// One of the places where a paste's body is, or was.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BodyCopy {
    pub object: Object,
    pub range: Range<u32>,
    pub is_erased: bool,
}

/// Makes one read, where the row says that the body is. Only [`search`] can tell why a body is not there.
pub async fn read(blobs: &dyn Blobs, row: &PasteRow) -> StoreResult<Body> {
    match row.place {
        Some(place) => read_at(blobs, &row.paste, Object::Pack(place.pack), place.range(row.paste.size)).await,
        None => read_at(blobs, &row.paste, Object::Single(row.paste.key), whole_single()).await,
    }
}

/// Tries every copy of the body.
pub async fn search(blobs: &dyn Blobs, paste: &Paste) -> StoreResult<Body> {
    let mut outcome = Body::Missing;
    for BodyCopy { object, range, is_erased } in copies(blobs, paste.key, paste.created_at).await? {
        match if is_erased { Body::Erased } else { read_at(blobs, paste, object, range).await? } {
            sound @ Body::Sound(_) => return Ok(sound),
            fault if outcome != Body::Erased => outcome = fault,
            _ => {}
        }
    }
    Ok(outcome)
}

/// A place in a pack at which the body is sound.
pub async fn find_place(blobs: &dyn Blobs, paste: &Paste) -> StoreResult<Option<Place>> {
    for BodyCopy { object, range, .. } in copies(blobs, paste.key, paste.created_at).await? {
        if let (Object::Pack(pack), offset) = (object, range.start)
            && let Body::Sound(_) = read_at(blobs, paste, object, range).await?
        {
            return Ok(Some(Place { pack, offset }));
        }
    }
    Ok(None)
}

/// Every copy that the blobs have, or had. A pack whose table of contents is damaged is passed over.
pub async fn copies(blobs: &dyn Blobs, key: PasteKey, created_at: Timestamp) -> StoreResult<Vec<BodyCopy>> {
    let single = blobs.read(Object::Single(key), 0..1).await?;
    let single = single.map(|start| BodyCopy {
        object: Object::Single(key),
        range: whole_single(),
        is_erased: start.is_empty(),
    });
    let mut copies = Vec::from_iter(single);
    for pack in blobs.packs(Hour::of(created_at)).await?.into_iter().filter(|pack| pack.covers(created_at)) {
        let toc = Toc::decode(pack, &start_of(blobs, pack).await?)?;
        let entries = toc.into_iter().flat_map(|toc| toc.entries).filter(|entry| entry.key == key);
        copies.extend(entries.map(|it| BodyCopy {
            object: Object::Pack(pack),
            range: it.range,
            is_erased: it.is_erased,
        }));
    }
    Ok(copies)
}

/// Enough of a pack to hold its table of contents. It is empty for a draft.
pub async fn start_of(blobs: &dyn Blobs, pack: PackName) -> StoreResult<Bytes> {
    Ok(blobs.read(Object::Pack(pack), 0..MAX_TOC_BYTES).await?.unwrap_or_default())
}

fn whole_single() -> Range<u32> {
    0..MAX_BODY_BYTES as u32
}

async fn read_at(blobs: &dyn Blobs, paste: &Paste, object: Object, range: Range<u32>) -> StoreResult<Body> {
    Ok(match blobs.read(object, range).await? {
        Some(body) if paste.matches(&body) => Body::Sound(body),
        // Erasing leaves zeros, or nothing.
        Some(body) if body.iter().any(|&byte| byte != 0) => Body::Damaged,
        _ => Body::Missing,
    })
}

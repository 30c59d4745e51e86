//! Finds a paste's body or a file in the blobs: at the place that the row or the manifest names, or by a search.

use std::ops::Range;

use bytes::Bytes;
use jiff::Timestamp;

use crate::StoreResult;
use crate::files::{FileEntry, Manifest};
use crate::pack::{Hour, MAX_BODY_BYTES, MAX_TOC_BYTES, PackKind, PackName, Place, Toc};
use crate::paste::{Paste, PasteKey};
use crate::stores::blobs::{Blobs, Object};
use crate::stores::index::PasteRow;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Body {
    /// It matches its checksum.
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

impl BodyCopy {
    fn is_file(&self) -> bool {
        matches!(self.object, Object::Pack(pack) if pack.kind() == PackKind::Files)
    }
}

/// Makes one read, where the row says that the body is. Only [`search`] can tell why a body is not there.
pub async fn read(blobs: &dyn Blobs, row: &PasteRow) -> StoreResult<Body> {
    let (object, range) = match row.place {
        Some(place) => (Object::Pack(place.pack), place.range(row.paste.size)),
        None => (Object::Single(row.paste.key), whole_single()),
    };
    read_at(blobs, object, range, |body| row.paste.matches(body)).await
}

/// Tries every copy of the body.
pub async fn search(blobs: &dyn Blobs, paste: &Paste) -> StoreResult<Body> {
    let copies = copies(blobs, paste.key, paste.created_at).await?.into_iter().filter(|copy| !copy.is_file());
    try_each(blobs, copies.collect(), |body| paste.matches(body)).await
}

/// Reads a file where its manifest says that it is. Failing that, a repair may have moved it.
pub async fn read_file(blobs: &dyn Blobs, paste: &Paste, manifest: &Manifest, file: &FileEntry) -> StoreResult<Body> {
    let Some(pack) = manifest.pack else { return Ok(manifest.inline(file).map_or(Body::Missing, Body::Sound)) };
    if file.size == 0 {
        return Ok(Body::Sound(Bytes::new()));
    }
    let at_place = read_at(blobs, Object::Pack(pack), file.range(), |bytes| file.matches(bytes)).await?;
    if let Body::Sound(_) = at_place {
        return Ok(at_place);
    }
    let mut copies = copies(blobs, paste.key, paste.created_at).await?;
    copies.retain(|copy| copy.is_erased || copy.is_file() && copy.range.len() == file.range().len());
    Ok(match try_each(blobs, copies, |bytes| file.matches(bytes)).await? {
        Body::Missing => at_place,
        found => found,
    })
}

/// The first file that is not sound, with its number. A paste that has no files has none.
pub async fn faulty_file(blobs: &dyn Blobs, paste: &Paste, body: &Bytes) -> StoreResult<Option<(usize, Body)>> {
    let Some(manifest) = Manifest::decode(paste, body)? else { return Ok(None) };
    for (number, file) in (1..).zip(&manifest.files) {
        match read_file(blobs, paste, &manifest, file).await? {
            Body::Sound(_) => {}
            fault => return Ok(Some((number, fault))),
        }
    }
    Ok(None)
}

/// A place in a pack at which the body is sound.
pub async fn find_place(blobs: &dyn Blobs, paste: &Paste) -> StoreResult<Option<Place>> {
    for copy in copies(blobs, paste.key, paste.created_at).await?.into_iter().filter(|copy| !copy.is_file()) {
        if let (Object::Pack(pack), offset) = (copy.object, copy.range.start)
            && let Body::Sound(_) = read_at(blobs, copy.object, copy.range, |body| paste.matches(body)).await?
        {
            return Ok(Some(Place { pack, offset }));
        }
    }
    Ok(None)
}

/// Every copy that the blobs have, or had, of the body and the files. A pack whose table of contents is damaged is passed over.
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

async fn try_each(blobs: &dyn Blobs, copies: Vec<BodyCopy>, matches: impl Fn(&[u8]) -> bool) -> StoreResult<Body> {
    let mut outcome = Body::Missing;
    for BodyCopy { object, range, is_erased } in copies {
        match if is_erased { Body::Erased } else { read_at(blobs, object, range, &matches).await? } {
            sound @ Body::Sound(_) => return Ok(sound),
            fault if outcome != Body::Erased => outcome = fault,
            _ => {}
        }
    }
    Ok(outcome)
}

async fn read_at(
    blobs: &dyn Blobs,
    object: Object,
    range: Range<u32>,
    matches: impl Fn(&[u8]) -> bool,
) -> StoreResult<Body> {
    Ok(match blobs.read(object, range).await? {
        Some(body) if matches(&body) => Body::Sound(body),
        // Erasing leaves zeros, or nothing.
        Some(body) if body.iter().any(|&byte| byte != 0) => Body::Damaged,
        _ => Body::Missing,
    })
}

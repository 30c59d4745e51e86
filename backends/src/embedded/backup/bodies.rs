//! Copies the bodies of the pastes that a copied index knows. Nothing would ever erase any other body in the copy.

use std::collections::HashSet;
use std::{fs, io};

use spillway_domain::StoreResult;
use spillway_domain::pack::{MAX_TOC_BYTES, PackName, Toc};
use spillway_domain::stores::blobs::Object;

use super::mirror;
use crate::embedded::blobs::{BlobPaths, pack_file};
use crate::embedded::files::{read_range, unavailable};
use crate::embedded::index::{EVERY_KEY, IS_STORED};
use crate::embedded::sqlite::DatabaseCopy;

pub fn copy(from: &BlobPaths, to: &BlobPaths, index: &DatabaseCopy) -> StoreResult<()> {
    let failed = |error| unavailable(&to.0, error);
    for hour in from.hours().map_err(failed)? {
        for pack in from.packs(hour).map_err(failed)? {
            copy_object(from, to, Object::Pack(pack)).map_err(failed)?;
            erase_unknown(to, pack, index)?;
        }
    }
    index.for_each(EVERY_KEY, |key| {
        let key = key.parse().map_err(|error| unavailable(&from.0, error))?;
        copy_object(from, to, Object::Single(key)).map_err(failed)
    })
}

fn copy_object(from: &BlobPaths, to: &BlobPaths, object: Object) -> io::Result<()> {
    let (original, copy) = (from.object(object), to.object(object));
    if original.try_exists()? {
        pack_file::create_parent(&copy)?;
        mirror::file(&original, &copy)?;
    }
    Ok(())
}

/// A damaged pack stays as it is, for the check that follows a backup to report.
fn erase_unknown(copy: &BlobPaths, pack: PackName, index: &DatabaseCopy) -> StoreResult<()> {
    let file = copy.object(Object::Pack(pack));
    let failed = |error| unavailable(&file, error);
    let start = read_range(&file, &(0..MAX_TOC_BYTES)).map_err(failed)?.unwrap_or_default();
    let Some(toc) = Toc::decode(pack, &start)? else { return Ok(()) };
    let mut unknown = HashSet::new();
    for key in toc.entries.iter().map(|entry| entry.key) {
        unknown.extend((!index.exists(IS_STORED, key.as_str())?).then_some(key));
    }
    if unknown.is_empty() {
        return Ok(());
    }
    let edit = toc.erase(&fs::read(&file).map_err(failed)?, |key| unknown.contains(&key));
    pack_file::edit(&file, &edit).map_err(failed)
}

//! A pack as a file, which starts as a draft and is erased in place. These calls block.
//!
//! Completing renames the draft and cancelling removes it, so of the two only one succeeds, and neither holds a lock.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::Duration;

use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;
use spillway_domain::pack::Edit;

use crate::embedded::files::{create_private_folder, sync_parent, unless_missing};

/// A draft this old is a dead writer's. If its writer is only stalled, it starts again.
const ABANDONED_AFTER: Duration = Duration::from_mins(10);

pub fn begin(draft: &Path) -> io::Result<()> {
    create_parent(draft)?;
    File::create_new(draft).map(drop)
}

pub fn complete(draft: &Path, file: &Path, contents: &[u8]) -> io::Result<bool> {
    let Some(mut opened) = unless_missing(File::options().write(true).open(draft))? else { return Ok(false) };
    if let Err(error) = opened.write_all(contents).and_then(|()| opened.sync_all()) {
        // The disk may be full, and each retry would leave another part of a pack.
        return cancel(draft).and(Err(error));
    }
    create_parent(file)?;
    unless_missing(fs::rename(draft, file))?.map_or(Ok(false), |()| sync_parent(file).map(|()| true))
}

pub fn cancel(draft: &Path) -> io::Result<()> {
    unless_missing(fs::remove_file(draft))?.map_or(Ok(()), |()| sync_parent(draft))
}

pub fn cancel_abandoned(drafts: &Path) -> io::Result<()> {
    for entry in unless_missing(fs::read_dir(drafts))?.into_iter().flatten() {
        let draft = entry?.path();
        let written = unless_missing(fs::metadata(&draft).and_then(|found| found.modified()))?;
        if written.is_some_and(|time| time.elapsed().is_ok_and(|age| age > ABANDONED_AFTER)) {
            cancel(&draft)?;
        }
    }
    Ok(())
}

/// It changes when the file is edited or replaced, and not when it gains a hard link.
pub fn tag(file: &Path) -> io::Result<String> {
    let found = fs::metadata(file)?;
    Ok(format!("{} {}.{} {}", found.ino(), found.mtime(), found.mtime_nsec(), found.len()))
}

pub fn edit(file: &Path, edit: &Edit) -> io::Result<()> {
    let opened = File::options().write(true).open(file)?;
    edit.marks.iter().try_for_each(|&at| opened.write_all_at(&[Edit::MARK], at.into()))?;
    edit.zeros.iter().try_for_each(|run| punch_hole(&opened, run))?;
    if opened.metadata()?.len() > edit.len.into() {
        opened.set_len(edit.len.into())?;
    }
    opened.sync_all()
}

/// Makes a range zeros, and frees its whole blocks if the file system can.
fn punch_hole(file: &File, range: &Range<u32>) -> io::Result<()> {
    match fallocate(
        file,
        FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE,
        range.start.into(),
        range.len() as u64,
    ) {
        Err(Errno::OPNOTSUPP) => file.write_all_at(&vec![0; range.len()], range.start.into()),
        outcome => Ok(outcome?),
    }
}

/// Makes the missing folders above a file, durably.
pub fn create_parent(file: &Path) -> io::Result<()> {
    match file.parent().filter(|folder| !folder.exists()) {
        Some(folder) => create_parent(folder).and_then(|()| create_private_folder(folder)),
        None => Ok(()),
    }
}

//! The folders that a backup's pass keeps inside the backup, and the step by which a finished one takes its place.
//! These calls block.

use std::path::Path;
use std::{fs, io};

use spillway_domain::install::Stamp;
use spillway_domain::runtime::failpoint::Failpoint;

use super::files::{sync_parent, unless_missing};
use super::log::topic_file;

/// While it is being made a copy of the earlier backup.
pub const SEEDING: &str = "starting-backup";
/// While it is being filled. In release `ac89db0`, this is a file in a backup that was killed.
pub const UNFINISHED: &str = "unfinished-backup";
/// While its parts are being moved up.
pub const FINISHED: &str = "finished-backup";

/// Moves a finished pass's parts up, if there is one. Safe to repeat after a crash.
pub fn take_place(folder: &Path) -> io::Result<()> {
    let finished = folder.join(FINISHED);
    let Some(lock) = unless_missing(fs::File::open(&finished))? else { return Ok(()) };
    lock.lock()?;
    let mut names = names_in(&finished)?;
    // Without its stamp, a first backup is no data folder.
    names.sort_by_key(|name| name == Stamp::FILE);
    for name in names {
        let (new, old) = (finished.join(&name), folder.join(&name));
        // A topic that the pass extended is in the old log alone.
        if name == "log" && old.try_exists()? {
            for name in names_in(&new)?.into_iter().filter(|name| name.ends_with(".db")) {
                topic_file::remove(&old.join(&name))?;
                fs::rename(new.join(&name), old.join(&name))?;
                sync_parent(&old.join(&name))?;
            }
            continue;
        }
        if old.is_dir() {
            fs::remove_dir_all(&old)?;
        }
        Failpoint::BackupReplacing.reach();
        fs::rename(new, old)?;
    }
    sync_parent(&finished)?;
    unless_missing(fs::remove_dir_all(&finished)).map(drop)
}

/// A backup that is put into use gets no further pass, so nothing else would erase what a killed one has copied.
pub fn discard_unfinished(folder: &Path) -> io::Result<()> {
    [SEEDING, UNFINISHED].iter().try_for_each(|name| unless_missing(fs::remove_dir_all(folder.join(name))).map(drop))
}

fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    let entries = unless_missing(fs::read_dir(folder))?.into_iter().flatten();
    entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

//! Starts a pass's data folder as a copy of the earlier backup, which takes no room but for the index. These calls block.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, io};

use rusqlite::Connection;
use spillway_domain::Cause;
use spillway_domain::install::Stamp;

use crate::embedded::data_folder::{BLOBS, INDEX, LAKE, LOG};
use crate::embedded::files::{create_private_folder, sync_parent, unless_missing};
use crate::embedded::index;
use crate::embedded::passes::{SEEDING, UNFINISHED};

pub fn prepare(folder: &Path, files: &[&str]) -> Result<(), Cause> {
    let (seeding, next) = (folder.join(SEEDING), folder.join(UNFINISHED));
    if next.try_exists()? || !folder.join(Stamp::FILE).try_exists()? {
        create_private_folder(&next.join(LOG))?;
        return Ok(remove_parts_of_uploads(&next.join(LAKE))?);
    }
    unless_missing(fs::remove_dir_all(&seeding))?;
    for part in [INDEX, LOG] {
        create_private_folder(&seeding.join(part))?;
    }
    for part in [BLOBS, LAKE] {
        link_tree(&folder.join(part), &seeding.join(part))?;
    }
    for file in files {
        unless_missing(fs::copy(folder.join(file), seeding.join(file)))?;
    }
    let [index, copy] = [folder, &seeding].map(|folder| folder.join(INDEX).join(index::FILE));
    Connection::open(index)?.execute("VACUUM INTO CAST(? AS TEXT)", [copy.as_os_str().as_bytes()])?;
    Connection::open(copy)?.execute_batch("PRAGMA journal_mode = WAL")?;
    rustix::fs::syncfs(fs::File::open(&seeding)?)?;
    fs::rename(&seeding, &next)?;
    Ok(sync_parent(&next)?)
}

/// A pass replaces a file and never changes one, so the two folders can share them.
fn link_tree(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    fs::set_permissions(to, fs::metadata(from)?.permissions())?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (file, link) = (entry.path(), to.join(entry.file_name()));
        if entry.file_type()?.is_dir() {
            link_tree(&file, &link)?;
        } else {
            // Not every file system has hard links.
            fs::hard_link(&file, &link).or_else(|_| fs::copy(&file, &link).map(drop))?;
        }
    }
    Ok(())
}

/// A large file is written as `NAME#1`, which no listing of the lake shows. A killed pass may have left some.
fn remove_parts_of_uploads(folder: &Path) -> io::Result<()> {
    for entry in unless_missing(fs::read_dir(folder))?.into_iter().flatten() {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_parts_of_uploads(&entry.path())?;
        } else if entry.file_name().to_string_lossy().contains(".parquet#") {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

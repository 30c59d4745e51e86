//! Copies a data folder that is in use, so that the copy is as a crash at one moment would have left it.
//!
//! Data moves from the log to the lake and the blobs, and then leaves the log. With trims and erasures held off:
//! 1. the lake goes first, so that none of its offsets lies past the end of the copied log;
//! 2. the `pastes` topic and the index are read as of one moment, since each names what is in the other;
//! 3. the bodies of that index's pastes go last, so that each is in the copied log or stored by then.
//!
//! The log's serial mark is not copied, so each restore of the copy makes a random jump of its own.

mod bodies;
mod mirror;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use spillway_domain::install::Stamp;
use spillway_domain::stores::log::Topic;
use spillway_domain::{Cause, StoreError, StoreResult};

use super::backup_lock::BackupLock;
use super::blobs::BlobPaths;
use super::data_folder::{self, BLOBS, INDEX, LAKE, LOG, STAMPED, UNFINISHED_BACKUP};
use super::files::{create_private_folder, run_blocking, sync_parent, unavailable, unless_missing};
use super::index;
use super::log::topic_file;
use super::sqlite::{DatabaseCopy, with_write_lock};

/// Rollups record how far they have read `events`, and a flow's rejects are committed before its rows. So each of
/// these tables must be at least as new as the tables copied before it.
const LAST_TABLES: [&str; 2] = ["events", "rejected"];

/// Makes `target`, which is absent or empty, a data folder with all that `source` had acknowledged before the call.
pub async fn backup(source: &Path, target: &Path) -> StoreResult<()> {
    // Refuses a newer format, and a folder that holds no install.
    drop(data_folder::open(source).await?);
    let source = source.canonicalize().map_err(|error| unavailable(source, error))?;
    let refused =
        |cause| StoreError::refused(Cause::within(format!("cannot back up into {}", target.display()), cause));
    let target = create_target(&source, target).map_err(refused)?;
    let _lock = BackupLock::open(&source).await?.acquire().await?;
    run_blocking(&target, begin).await?;
    let outcome = run_blocking(&target, move |target| io::Result::Ok(copy_stores(&source, target))).await.flatten();
    if outcome.is_err()
        && let Err(error) = run_blocking(&target, clear).await
    {
        tracing::warn!("cannot clear away the unfinished backup: {error}");
    }
    outcome
}

/// Returns the new folder's absolute path.
fn create_target(source: &Path, target: &Path) -> Result<PathBuf, Cause> {
    if unless_missing(fs::read_dir(target))?.is_some_and(|mut entries| entries.next().is_some()) {
        return Err("it is not empty".into());
    }
    let target = std::path::absolute(target)?;
    if target.ancestors().find_map(|folder| folder.canonicalize().ok()).is_some_and(|it| it.starts_with(source)) {
        return Err("it is inside the data folder".into());
    }
    create_private_folder(&target)?;
    Ok(target)
}

fn copy_stores(source: &Path, target: &Path) -> StoreResult<()> {
    let failed = |error| unavailable(target, error);
    for name in [LOG, INDEX, BLOBS] {
        create_private_folder(&target.join(name)).map_err(failed)?;
    }
    for stamp in STAMPED.map(|part| Path::new(part).join(Stamp::FILE)) {
        mirror::file(&source.join(&stamp), &target.join(&stamp)).map_err(failed)?;
    }
    copy_lake(&source.join(LAKE), &target.join(LAKE)).map_err(failed)?;

    let prepare = |file: &Path, config| DatabaseCopy::prepare(&source.join(file), &target.join(file), config);
    let file_of = |topic| topic_file::file_in(Path::new(LOG), topic);
    for topic in [Topic::Events, Topic::Logs] {
        let copy = prepare(&file_of(topic), topic_file::config(topic))?;
        copy.begin_snapshot().and_then(|()| copy.finish(None))?;
    }
    let pastes = prepare(&file_of(Topic::Pastes), topic_file::config(Topic::Pastes))?;
    let index = prepare(&Path::new(INDEX).join(index::FILE), index::CONFIG)?;
    let snapshot_both = || pastes.begin_snapshot().and_then(|()| index.begin_snapshot());
    with_write_lock(&source.join(file_of(Topic::Pastes)), topic_file::config(Topic::Pastes), snapshot_both)?;
    pastes.finish(None)?;
    index.finish(Some(index::SALTS))?;

    bodies::copy(&BlobPaths(source.join(BLOBS)), &BlobPaths(target.join(BLOBS)), &index)?;
    finish(target).map_err(failed)
}

fn copy_lake(from: &Path, to: &Path) -> io::Result<()> {
    if !from.try_exists()? {
        return Ok(());
    }
    create_private_folder(to)?;
    let mut names = fs::read_dir(from)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| !LAST_TABLES.iter().any(|last| name == last));
    // The lake's record of its rewrites starts with `_`, and must be no newer than the tables.
    names.sort();
    names.extend(LAST_TABLES.map(Into::into));
    names.iter().try_for_each(|name| mirror::tree(from, to, Path::new(name)))
}

fn begin(target: &Path) -> io::Result<()> {
    File::create_new(target.join(UNFINISHED_BACKUP))?;
    sync_parent(&target.join(UNFINISHED_BACKUP))
}

fn finish(target: &Path) -> io::Result<()> {
    sync_tree(target)?;
    fs::remove_file(target.join(UNFINISHED_BACKUP))?;
    sync_parent(&target.join(UNFINISHED_BACKUP))
}

fn sync_tree(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| sync_tree(&entry?.path()))?;
    }
    File::open(path)?.sync_all()
}

/// The folder itself stays, since it may be a mount point. The file that marks it as unfinished goes last.
fn clear(target: &Path) -> io::Result<()> {
    for entry in fs::read_dir(target)? {
        match entry?.path() {
            path if path.is_dir() => fs::remove_dir_all(path)?,
            path if path.ends_with(UNFINISHED_BACKUP) => {}
            path => fs::remove_file(path)?,
        }
    }
    fs::remove_file(target.join(UNFINISHED_BACKUP))
}

//! The folder of a backup. A pass fills a data folder inside it, which starts as hard links to the earlier backup, and
//! takes that one's place only when it is whole. So a pass that is killed leaves the earlier backup as it was.
//!
//! The files of `events` and `logs` are too large to copy, and are appended to where they are. A log that is newer
//! than its lake harms nothing.

mod seed;
mod topic_copy;

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use spillway_domain::install::{Install, Stamp};
use spillway_domain::stores::log::Topic;
use spillway_domain::{Cause, StoreError, StoreResult, Stores};

use super::data_folder::{self, LOG};
use super::files::{create_private_folder, run_blocking, sync_parent, unless_missing};
use super::log::topic_file::{self, file_in};
use super::passes::{FINISHED, UNFINISHED, take_place};
use crate::setup::Setup;

/// What a file system keeps at the top of an empty volume.
const IGNORED: &str = "lost+found";

pub struct BackupFolder {
    path: PathBuf,
    _lock: File,
}

impl BackupFolder {
    /// For a backup. `source` is the data folder that is being backed up, if there is one.
    pub async fn create(path: &Path, source: Option<&Path>) -> StoreResult<Self> {
        let refused =
            |cause| StoreError::refused(Cause::within(format!("cannot back up into {}", path.display()), cause));
        Self::lock(create_folder(path, source).map_err(refused)?).await
    }

    /// Keeps every other backup and restore out of the folder.
    pub async fn lock(path: PathBuf) -> StoreResult<Self> {
        let lock = run_blocking(&path, |folder| File::open(folder)).await?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                Err(StoreError::refused(format!("another backup or restore is using {}", path.display())))
            }
            outcome => run_blocking(&path, |_| outcome).await.map(|()| Self { path, _lock: lock }),
        }
    }

    /// The backup that the folder holds.
    pub async fn open(&self) -> StoreResult<Option<Stores>> {
        if !self.path.join(Stamp::FILE).exists() && !self.path.join(FINISHED).exists() {
            return Ok(None);
        }
        data_folder::open(&self.path).await.map(Some)
    }

    /// The data folder that a pass fills.
    pub fn next(&self) -> PathBuf {
        self.path.join(UNFINISHED)
    }

    /// Opens the data folder that a pass fills, as a killed pass left it, or else as a copy of the earlier backup.
    /// `files` are further files at its top that go from each backup to the next.
    pub async fn open_next(&self, install: &Install, files: &'static [&str]) -> StoreResult<Stores> {
        run_blocking(&self.path, |folder| seed::prepare(folder, files)).await?;
        data_folder::open_parts(&self.next(), Setup::Standby(install), |topic| self.folder_of(topic)).await
    }

    /// Gives the next backup an empty topic. Its stores must be closed.
    pub async fn renew(&self, topic: Topic) -> StoreResult<()> {
        let renew = move |log: &Path| {
            topic_file::remove(&file_in(log, topic))?;
            File::create(file_in(log, topic)).map(drop)
        };
        run_blocking(&self.next().join(LOG), renew).await
    }

    /// Appends what a data folder's topic has gained, under the same offsets and the same incarnation, and
    /// says how many records that was.
    pub async fn extend_topic(&self, source: &Path, topic: Topic) -> StoreResult<usize> {
        let source = file_in(&source.join(LOG), topic);
        let extend = move |target: &Path| topic_copy::extend(&source, target, topic);
        run_blocking(&file_in(&self.folder_of(topic), topic), extend).await
    }

    /// Puts the next backup in place of the earlier one. Its stores must be closed.
    pub async fn finish(&self) -> StoreResult<()> {
        let finish = |folder: &Path| {
            let log = folder.join(UNFINISHED).join(LOG);
            if Topic::OWN.iter().any(|&topic| file_in(&log, topic).with_extension("db-wal").exists()) {
                return Err(io::Error::other("another process has the unfinished backup open"));
            }
            fs::rename(folder.join(UNFINISHED), folder.join(FINISHED))?;
            sync_parent(&folder.join(FINISHED))?;
            take_place(folder)
        };
        run_blocking(&self.path, finish).await
    }

    fn folder_of(&self, topic: Topic) -> PathBuf {
        let (earlier, next) = (self.path.join(LOG), self.next().join(LOG));
        // The earlier index does not know which of the newer pastes have been deleted.
        let is_extended = topic != Topic::Pastes && file_in(&earlier, topic).exists();
        if is_extended && !file_in(&next, topic).exists() { earlier } else { next }
    }
}

/// Returns the folder's absolute path.
fn create_folder(path: &Path, source: Option<&Path>) -> Result<PathBuf, Cause> {
    let path = std::path::absolute(path)?;
    let nearest = path.ancestors().find_map(|folder| folder.canonicalize().ok());
    if nearest.zip(source.map(Path::canonicalize).transpose()?).is_some_and(|(it, source)| it.starts_with(source)) {
        return Err("it is inside the data folder".into());
    }
    let entries = unless_missing(fs::read_dir(&path))?.into_iter().flatten();
    let names = entries.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    let is_backup = names.iter().any(|name| name == Stamp::FILE || name == FINISHED);
    if !is_backup && names.iter().any(|name| name != UNFINISHED && name != IGNORED) {
        return Err("it is not empty, and holds no backup".into());
    }
    create_private_folder(&path)?;
    Ok(path)
}

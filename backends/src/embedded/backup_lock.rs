//! The file lock that keeps every process from trimming and erasing while a backup runs.
//!
//! Checking the lock just before such a step is enough. If no backup holds it, the step was decided on facts, such as a
//! removal or a lake commit, that any backup which starts later will copy.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use spillway_domain::runtime::backoff::Backoff;
use spillway_domain::{StoreError, StoreResult};

use super::files::{run_blocking, unavailable};

/// These attempts span a few seconds with their waits: enough to take the lock between other processes' checks.
const LOCK_ATTEMPTS: usize = 14;

#[derive(Clone)]
pub struct BackupLock(PathBuf);

impl BackupLock {
    /// Makes the file at once: by the time of an erasure, the disk may be full.
    pub async fn open(data_folder: &Path) -> StoreResult<Self> {
        let path = data_folder.join("backup.lock");
        run_blocking(&path, open_file).await?;
        Ok(Self(path))
    }

    /// The lock lasts until the file is closed, or its process dies.
    pub async fn acquire(&self) -> StoreResult<File> {
        let (file, mut backoff) = (run_blocking(&self.0, open_file).await?, Backoff::for_races());
        for _ in 0..LOCK_ATTEMPTS {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => backoff.wait().await,
                Err(TryLockError::Error(error)) => return Err(unavailable(&self.0, error)),
            }
        }
        Err(StoreError::refused("another backup of this data folder is running"))
    }

    pub async fn check_unlocked(&self) -> StoreResult<()> {
        let check = |path: &Path| match open_file(path)?.try_lock_shared() {
            Ok(()) => Ok(()),
            Err(TryLockError::WouldBlock) => Err(io::Error::other("trims and erasures wait while a backup runs")),
            Err(TryLockError::Error(error)) => Err(error),
        };
        run_blocking(&self.0, check).await
    }
}

fn open_file(path: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).open(path)
}

//! Keeps every process from trimming and erasing while a backup runs.
//!
//! A look just before such a step is enough. If it finds no backup, the step was decided on facts, such as a removal or
//! a lake commit, that any backup which starts later will copy.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use spillway_domain::runtime::backoff::Backoff;
use spillway_domain::{StoreError, StoreResult};

use crate::embedded::files::{in_folder, unavailable};

/// With the waits between them, a few seconds: ample to get in between looks.
const TAKE_ATTEMPTS: usize = 14;

#[derive(Clone)]
pub struct Hold(PathBuf);

impl Hold {
    /// Makes the file at once: by the time of an erasure, the disk may be full.
    pub async fn of(data_folder: &Path) -> StoreResult<Self> {
        let path = data_folder.join("backup.lock");
        in_folder(&path, open).await?;
        Ok(Self(path))
    }

    /// Lasts until the file is closed, or its process dies.
    pub async fn take(&self) -> StoreResult<File> {
        let (file, mut backoff) = (in_folder(&self.0, open).await?, Backoff::for_races());
        for _ in 0..TAKE_ATTEMPTS {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => backoff.wait().await,
                Err(TryLockError::Error(error)) => return Err(unavailable(&self.0, error)),
            }
        }
        Err(StoreError::refused("another backup of this data folder is running"))
    }

    pub async fn check_free(&self) -> StoreResult<()> {
        let look = |path: &Path| match open(path)?.try_lock_shared() {
            Ok(()) => Ok(()),
            Err(TryLockError::WouldBlock) => Err(io::Error::other("trims and erasures wait while a backup runs")),
            Err(TryLockError::Error(error)) => Err(error),
        };
        in_folder(&self.0, look).await
    }
}

fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).open(path)
}

//! The log's serial mark. It names the inode of the database beside it, so it is invalid in a copy of the folder.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spillway_domain::paste::PasteId;
use spillway_domain::stores::log::SerialMark;
use spillway_domain::{StoreResult, time};

use crate::embedded::files::{read_if_present, run_blocking};
use crate::embedded::staging::Staging;
use crate::serial_mark;

pub struct SerialMarkFile {
    path: PathBuf,
    staging: Staging,
    origin: FileIdentity,
}

#[derive(Serialize, Deserialize)]
struct Details {
    at: Timestamp,
    origin: FileIdentity,
}

/// Identifies a file across renames and reboots, but not copies. An inode's number alone may be reused.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct FileIdentity {
    inode: u64,
    born: Option<SystemTime>,
}

impl SerialMarkFile {
    pub async fn beside(database: &Path, staging: Staging) -> StoreResult<Self> {
        let identify = |path: &Path| -> io::Result<_> {
            let file = path.metadata()?;
            Ok(FileIdentity { inode: file.ino(), born: file.created().ok() })
        };
        let origin = run_blocking(database, identify).await?;
        Ok(Self { path: database.with_file_name(serial_mark::FILE), staging, origin })
    }

    pub async fn read(&self) -> StoreResult<Option<SerialMark>> {
        let Some(text) = run_blocking(&self.path, read_if_present).await? else { return Ok(None) };
        let (serial, Details { at, origin }) = serial_mark::decode(self.path.display(), &text)?;
        Ok((origin == self.origin).then_some(SerialMark { serial, at }))
    }

    pub async fn write(&self, serial: PasteId) -> StoreResult<()> {
        let (staging, details) = (self.staging.clone(), Details { at: time::now(), origin: self.origin });
        let text = serial_mark::encode(serial, details);
        run_blocking(&self.path, move |file| staging.replace(file, text.as_bytes())).await
    }
}

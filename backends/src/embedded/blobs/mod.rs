//! Pastes' bodies as files in a folder.

mod batch_writer;

use std::path::{Path, PathBuf};
use std::{fs, io};

use async_trait::async_trait;
use bytes::Bytes;
use spillway_domain::StoreResult;
use spillway_domain::paste::{PasteId, PasteKey};
use spillway_domain::stores::blobs::{Blobs, Put};

use self::batch_writer::BatchWriter;
use super::backup_lock::BackupLock;
use super::files::{create_private_folder, read_if_cached, read_if_present, run_blocking, sync_parent};
use super::staging::Staging;
use crate::serial_mark;
use crate::shard::shard_of;

const SUBFOLDERS: u16 = 64;

pub struct FolderBlobs {
    folder: PathBuf,
    staging: Staging,
    writer: BatchWriter,
    backup_lock: BackupLock,
}

impl FolderBlobs {
    pub async fn open(folder: &Path, staging: Staging, backup_lock: BackupLock) -> StoreResult<Self> {
        run_blocking(folder, create_folders).await?;
        Ok(Self { folder: folder.to_owned(), writer: BatchWriter::start(staging.clone()), staging, backup_lock })
    }

    async fn read(&self, key: PasteKey) -> StoreResult<Option<Vec<u8>>> {
        let file = file_in(&self.folder, key);
        // Reading from the page cache takes less time than handing the read to another thread.
        match read_if_cached(&file) {
            Some(body) => Ok(Some(body)),
            None => run_blocking(&file, read_if_present).await,
        }
    }
}

pub fn create_folders(folder: &Path) -> io::Result<()> {
    create_private_folder(folder)?;
    (0..SUBFOLDERS).try_for_each(|shard| fs::create_dir_all(subfolder(folder, shard)))?;
    sync_parent(&subfolder(folder, 0))
}

/// The name is the key in hexadecimal, since keys may differ by case alone and some file systems ignore case.
pub fn file_in(folder: &Path, key: PasteKey) -> PathBuf {
    let name = key.as_str().bytes().fold(0, |name, byte| name << 8 | u64::from(byte));
    subfolder(folder, shard_of(key.as_str(), SUBFOLDERS)).join(format!("{name:014x}"))
}

fn subfolder(folder: &Path, shard: u16) -> PathBuf {
    folder.join(format!("{shard:02x}"))
}

#[async_trait]
impl Blobs for FolderBlobs {
    async fn put_if_absent(&self, key: PasteKey, body: Bytes) -> StoreResult<Put> {
        self.writer.put_if_absent(file_in(&self.folder, key), body).await
    }

    async fn replace(&self, key: PasteKey, body: Bytes) -> StoreResult<()> {
        let staging = self.staging.clone();
        run_blocking(&file_in(&self.folder, key), move |file| staging.replace(file, &body)).await
    }

    async fn get(&self, key: PasteKey) -> StoreResult<Option<Bytes>> {
        Ok(self.read(key).await?.filter(|body| !body.is_empty()).map(Bytes::from))
    }

    fn location(&self, key: PasteKey) -> String {
        file_in(&self.folder, key).display().to_string()
    }

    async fn is_erased(&self, key: PasteKey) -> StoreResult<bool> {
        Ok(self.read(key).await?.is_some_and(|body| body.is_empty()))
    }

    async fn erase(&self, key: PasteKey) -> StoreResult<()> {
        self.backup_lock.check_unlocked().await?;
        self.replace(key, Bytes::new()).await
    }

    async fn serial_mark(&self) -> StoreResult<PasteId> {
        let file = self.folder.join(serial_mark::FILE);
        let Some(text) = run_blocking(&file, read_if_present).await? else { return Ok(0) };
        serial_mark::decode(self.folder.display(), &text).map(|(serial, ())| serial)
    }

    async fn set_serial_mark(&self, serial: PasteId) -> StoreResult<()> {
        let (staging, text) = (self.staging.clone(), serial_mark::encode(serial, ()));
        run_blocking(&self.folder.join(serial_mark::FILE), move |file| staging.replace(file, text.as_bytes())).await
    }

    async fn reclaim(&self) -> StoreResult<()> {
        let staging = self.staging.clone();
        run_blocking(&self.folder, move |_| staging.clear()).await
    }
}

//! Bodies as files in a folder.

use std::fs;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use bytes::Bytes;
use spillway_domain::StoreResult;
use spillway_domain::blobs::Blobs;
use spillway_domain::key::PasteKey;

use super::files::{Staging, create_private_folder, in_folder, read_if_present, sync_parent};
use crate::shard::shard_of;

const FAN_OUT: u16 = 64;

pub struct FolderBlobs {
    folder: PathBuf,
    staging: Staging,
}

impl FolderBlobs {
    pub async fn open(folder: &Path, staging: Staging) -> StoreResult<Self> {
        in_folder(folder, |folder| {
            create_private_folder(folder)?;
            (0..FAN_OUT).try_for_each(|shard| fs::create_dir_all(subfolder(folder, shard)))?;
            sync_parent(&subfolder(folder, 0))
        })
        .await?;
        Ok(Self { folder: folder.to_owned(), staging })
    }

    /// The name is the key in hexadecimal, since keys may differ by case alone and some file systems ignore case.
    fn file(&self, key: PasteKey) -> PathBuf {
        let name: String = key.as_str().bytes().map(|byte| format!("{byte:02x}")).collect();
        subfolder(&self.folder, shard_of(key.as_str(), FAN_OUT)).join(name)
    }
}

fn subfolder(folder: &Path, shard: u16) -> PathBuf {
    folder.join(format!("{shard:02x}"))
}

#[async_trait]
impl Blobs for FolderBlobs {
    async fn put_if_absent(&self, key: PasteKey, body: Bytes) -> StoreResult<()> {
        let staging = self.staging.clone();
        in_folder(&self.file(key), move |file| staging.put_if_absent(file, &body)).await
    }

    async fn get(&self, key: PasteKey) -> StoreResult<Option<Bytes>> {
        let body = in_folder(&self.file(key), read_if_present).await?;
        Ok(body.filter(|body| !body.is_empty()).map(Bytes::from))
    }

    async fn erase(&self, key: PasteKey) -> StoreResult<()> {
        let staging = self.staging.clone();
        in_folder(&self.file(key), move |file| staging.replace(file, &[])).await
    }

    async fn reclaim(&self) -> StoreResult<()> {
        let staging = self.staging.clone();
        in_folder(&self.folder, move |_| staging.clear()).await
    }
}

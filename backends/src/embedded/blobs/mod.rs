//! Pastes' bodies as files in a folder.

mod cached_reads;
mod pack_file;
mod paths;

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;

use async_trait::async_trait;
use bytes::Bytes;
use spillway_domain::StoreResult;
use spillway_domain::pack::{Hour, PackName, Toc};
use spillway_domain::paste::{PasteId, PasteKey};
use spillway_domain::stores::blobs::{Blobs, Object};

use self::cached_reads::OpenPacks;
use self::paths::BlobPaths;
use super::files::{create_private_folder, read_if_present, read_range, run_blocking};
use super::staging::Staging;
use crate::serial_mark;

pub struct FolderBlobs {
    paths: BlobPaths,
    open_packs: OpenPacks,
    staging: Staging,
}

impl FolderBlobs {
    pub async fn open(folder: &Path, staging: Staging) -> StoreResult<Self> {
        run_blocking(folder, create_private_folder).await?;
        Ok(Self { paths: BlobPaths(folder.to_owned()), open_packs: OpenPacks::new(), staging })
    }
}

#[async_trait]
impl Blobs for FolderBlobs {
    async fn begin(&self, pack: PackName) -> StoreResult<()> {
        run_blocking(&self.paths.draft(pack), pack_file::begin).await
    }

    async fn complete(&self, pack: PackName, contents: Bytes) -> StoreResult<bool> {
        let draft = self.paths.draft(pack);
        run_blocking(&self.paths.object(Object::Pack(pack)), move |file| pack_file::complete(&draft, file, &contents))
            .await
    }

    async fn read(&self, object: Object, range: Range<u32>) -> StoreResult<Option<Bytes>> {
        let file = || self.paths.object(object);
        let cached = match object {
            // A table of contents decides what is erased, so it is never read from a file that may have been replaced.
            Object::Pack(_) if range.start == 0 => None,
            Object::Pack(pack) => self.open_packs.read(pack, file, &range),
            Object::Single(_) => {
                cached_reads::read_file(file()).filter(|it| range.start == 0 && it.len() <= range.len())
            }
        };
        match cached {
            Some(bytes) => Ok(Some(bytes.into())),
            None => Ok(run_blocking(&file(), move |file| read_range(file, &range)).await?.map(Bytes::from)),
        }
    }

    async fn hours(&self) -> StoreResult<Vec<Hour>> {
        let paths = self.paths.clone();
        run_blocking(&self.paths.0, move |_| paths.hours()).await
    }

    async fn packs(&self, hour: Hour) -> StoreResult<Vec<PackName>> {
        let paths = self.paths.clone();
        run_blocking(&self.paths.0, move |_| paths.packs_and_drafts(hour)).await
    }

    async fn tags(&self, hour: Hour) -> StoreResult<Vec<(PackName, String)>> {
        let paths = self.paths.clone();
        let list = move |_: &Path| {
            let tagged = |pack| Ok((pack, pack_file::tag(&paths.object(Object::Pack(pack)))?));
            paths.packs(hour)?.into_iter().map(tagged).collect::<std::io::Result<_>>()
        };
        run_blocking(&self.paths.0, list).await
    }

    async fn import(&self, object: Object, contents: Bytes) -> StoreResult<()> {
        let staging = self.staging.clone();
        let import = move |file: &Path| pack_file::create_parent(file).and_then(|()| staging.replace(file, &contents));
        run_blocking(&self.paths.object(object), import).await?;
        self.open_packs.close_all();
        Ok(())
    }

    async fn erase(&self, pack: PackName, keys: &HashSet<PasteKey>) -> StoreResult<()> {
        run_blocking(&self.paths.draft(pack), pack_file::cancel).await?;
        let Some(bytes) = self.read(Object::Pack(pack), 0..u32::MAX).await?.filter(|it| !it.is_empty()) else {
            return Ok(());
        };
        let edit = Toc::decode_sound(pack, &bytes)?.erase(&bytes, |key| keys.contains(&key));
        run_blocking(&self.paths.object(Object::Pack(pack)), move |file| pack_file::edit(file, &edit)).await
    }

    async fn clear(&self, object: Object) -> StoreResult<()> {
        let staging = self.staging.clone();
        let clear =
            move |file: &Path| if file.try_exists()? { staging.replace(file, &object.cleared()) } else { Ok(()) };
        run_blocking(&self.paths.object(object), clear).await
    }

    fn location(&self, object: Object) -> String {
        self.paths.object(object).display().to_string()
    }

    async fn serial_mark(&self) -> StoreResult<PasteId> {
        let file = self.paths.0.join(serial_mark::FILE);
        let Some(text) = run_blocking(&file, read_if_present).await? else { return Ok(0) };
        serial_mark::decode(self.paths.0.display(), &text).map(|(serial, ())| serial)
    }

    async fn set_serial_mark(&self, serial: PasteId) -> StoreResult<()> {
        let (staging, text) = (self.staging.clone(), serial_mark::encode(serial, ()));
        run_blocking(&self.paths.0.join(serial_mark::FILE), move |file| staging.replace(file, text.as_bytes())).await
    }

    async fn reclaim(&self) -> StoreResult<()> {
        self.open_packs.close_all();
        let staging = self.staging.clone();
        let reclaim = move |drafts: &Path| staging.clear().and_then(|()| pack_file::cancel_abandoned(drafts));
        run_blocking(&self.paths.drafts(), reclaim).await
    }
}

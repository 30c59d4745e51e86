//! Snapshots: folders of plain Hive-partitioned Parquet that change only to forget a user. A snapshot exists once it
//! has its manifest.
//!
//! Whoever writes or removes a snapshot must be the only process at work on that name.

mod inventory;
mod manifest;
mod mask;
mod name;
mod verify;
mod write;

use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};

pub use self::inventory::{Inventory, TableSummary};
pub use self::manifest::{Manifest, SnapshotFile, SnapshotTable};
pub use self::mask::mask_snapshot;
pub use self::name::SnapshotName;
pub use self::verify::verify_snapshot;
pub use self::write::write_snapshot;
use crate::lake::SNAPSHOTS_FOLDER;
use crate::{Lake, LakeError, LakeResult, storage};

const MANIFEST: &str = "manifest.json";
const FILES_AT_ONCE: usize = 8;

#[derive(Clone, Copy)]
pub struct Snapshots<'a>(pub &'a Lake);

impl Snapshots<'_> {
    /// The finished snapshots, oldest first.
    pub async fn list(self) -> LakeResult<Vec<Manifest>> {
        let mut manifests = Vec::new();
        for name in self.folders().await? {
            manifests.extend(self.manifest(&name).await?);
        }
        manifests.sort_by_key(|manifest| manifest.created_at);
        Ok(manifests)
    }

    /// The names that have a folder, finished or not.
    pub async fn folders(self) -> LakeResult<Vec<SnapshotName>> {
        let folders =
            self.0.storage().await?.files().list_with_delimiter(Some(&SNAPSHOTS_FOLDER.into())).await?.common_prefixes;
        Ok(folders.iter().filter_map(|folder| folder.filename()?.parse().ok()).collect())
    }

    pub async fn exists(self, name: &SnapshotName) -> LakeResult<bool> {
        match self.0.storage().await?.files().head(&folder(name).join(MANIFEST)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            found => Ok(found.map(|_| true)?),
        }
    }

    pub async fn location(self, name: &SnapshotName) -> LakeResult<String> {
        Ok(self.0.storage().await?.location(&folder(name)))
    }

    /// Also removes what a crash left unfinished. Says whether there was anything.
    pub async fn remove(self, name: &SnapshotName) -> LakeResult<bool> {
        let (store, files) = (self.0.storage().await?.files(), self.contents(name).await?);
        let has_any = !files.is_empty();
        // The manifest first, so that half a snapshot is never listed.
        storage::delete(&store, vec![folder(name).join(MANIFEST)]).await?;
        storage::delete(&store, files).await?;
        Ok(has_any)
    }

    pub async fn manifest(self, name: &SnapshotName) -> LakeResult<Option<Manifest>> {
        let text = storage::read(&self.0.storage().await?.files(), &folder(name).join(MANIFEST)).await?;
        text.map(|text| Manifest::parse(name, &text)).transpose()
    }

    async fn contents(self, name: &SnapshotName) -> LakeResult<Vec<Path>> {
        let files = self.0.storage().await?.files().list(Some(&folder(name)));
        Ok(files.map_ok(|file| file.location).try_collect().await?)
    }
}

pub fn no_such_snapshot(name: &SnapshotName) -> LakeError {
    LakeError::invalid(format!("there is no snapshot `{name}`: `spillway snapshot list` shows them"))
}

fn folder(name: &SnapshotName) -> Path {
    Path::from_iter([SNAPSHOTS_FOLDER, name.as_str()])
}

/// Resolves a path from the manifest within the snapshot's folder.
fn within(name: &SnapshotName, path: &str) -> LakeResult<Path> {
    Path::parse(format!("{}/{path}", folder(name))).map_err(LakeError::invalid)
}

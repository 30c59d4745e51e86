//! Rewrites a snapshot's files that name a forgotten user. Each keeps its path, so a reader never sees a row twice.

use std::sync::Arc;

use futures::future::BoxFuture;
use object_store::{ObjectStore, ObjectStoreExt};
use spillway_domain::runtime::failpoint::Failpoint;
use spillway_domain::time;

use super::manifest::{checksum, checksum_of};
use super::{MANIFEST, Manifest, SnapshotFile, SnapshotName, SnapshotTable, Snapshots, folder, within};
use crate::delta::encode_file;
use crate::forget::{Mask, ParquetFile, TableKind};
use crate::{Lake, LakeResult, TableName};

/// Removes a snapshot that was never finished. The snapshot verifies at every step, if it did before.
pub fn mask_snapshot<'a>(lake: &'a Lake, name: &'a SnapshotName, mask: &'a Mask) -> BoxFuture<'a, LakeResult<()>> {
    Box::pin(async move {
        let Some(manifest) = Snapshots(lake).manifest(name).await? else {
            return Snapshots(lake).remove(name).await.map(drop);
        };
        let store = Arc::new(lake.storage_to_write().await?.files());
        let mut rewrite = Rewrite { store, manifest: manifest.clone(), mask };
        for (table, entry) in &manifest.tables {
            let kind = kind_in_snapshot(lake, table, entry).await?;
            for place in 0..entry.files.len() {
                rewrite.mask_file(table, place, &kind).await?;
            }
        }
        if rewrite.manifest == manifest { Ok(()) } else { rewrite.save().await }
    })
}

/// The table may have been dropped since, and its name given to another.
async fn kind_in_snapshot(lake: &Lake, name: &TableName, entry: &SnapshotTable) -> LakeResult<TableKind> {
    let has_offsets = entry.columns.iter().any(|column| column == "log_offset");
    if entry.imported.unwrap_or(!name.is_built_in() && !has_offsets) {
        return Ok(TableKind::Lookup);
    }
    Ok(match lake.load(name).await?.map(|table| TableKind::of_table(name, &table)).transpose()? {
        Some(TableKind::Records(recorded)) => TableKind::Records(recorded.and(&entry.copies)),
        Some(TableKind::Lookup) | None => TableKind::Records(entry.copies.clone()),
        Some(built_in) => built_in,
    })
}

struct Rewrite<'a> {
    store: Arc<dyn ObjectStore>,
    manifest: Manifest,
    mask: &'a Mask,
}

impl Rewrite<'_> {
    async fn mask_file(&mut self, table: &TableName, place: usize, kind: &TableKind) -> LakeResult<()> {
        let mut entry = self.manifest.tables[table].files[place].clone();
        let (store, path) = (self.store.clone(), within(&self.manifest.name, &entry.path)?);
        let open = || ParquetFile::open(store.clone(), path.clone());
        let Some(file) = open().await? else { return Ok(()) };
        // An earlier rewrite stopped here, before or after it replaced the file.
        if let Some(new) = entry.replacement.take() {
            entry = if checksum(&store, &path).await? == new.sha256 { *new } else { entry };
        }
        if file.names_anyone(self.mask, kind).await?
            && let Some(file) = open().await?
        {
            let (contents, rows) = encode_file(file.schema(), file.masked(self.mask, kind)?).await?;
            // A file that someone had changed must go on failing its check.
            let was_intact = checksum(&store, &path).await? == entry.sha256;
            let sha256 = if was_intact { checksum_of(&contents) } else { entry.sha256.clone() };
            let new = SnapshotFile { rows, bytes: contents.len() as u64, sha256, ..entry.clone() };
            self.set(table, place, SnapshotFile { replacement: Some(new.clone().into()), ..entry });
            self.manifest.rewritten_at = Some(time::now());
            self.save().await?;
            store.put(&path, contents.into()).await?;
            Failpoint::ForgetSnapshotFile.reach();
            entry = new;
        }
        self.set(table, place, entry);
        Ok(())
    }

    fn set(&mut self, table: &TableName, place: usize, file: SnapshotFile) {
        let table = self.manifest.tables.get_mut(table).expect("the table is the manifest's own");
        table.rows = (table.rows + file.rows).saturating_sub(table.files[place].rows);
        table.files[place] = file;
    }

    async fn save(&self) -> LakeResult<()> {
        let path = folder(&self.manifest.name).join(MANIFEST);
        Ok(self.store.put(&path, self.manifest.to_json().into()).await.map(drop)?)
    }
}

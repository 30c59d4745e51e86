//! Rewrites the files of a snapshot that name a forgotten user. Each keeps its path, so a reader never sees a row twice.

use std::sync::Arc;

use datafusion::error::DataFusionError;
use futures::TryStreamExt;
use object_store::{ObjectStore, ObjectStoreExt};
use parquet::arrow::ArrowWriter;
use spillway_domain::runtime::failpoint::Failpoint;
use spillway_domain::time;

use super::manifest::{checksum, checksum_of};
use super::{MANIFEST, Manifest, SnapshotFile, SnapshotName, SnapshotTable, folder, within};
use crate::columns::fit;
use crate::forget::{Mask, ParquetFile, Subject};
use crate::table::parquet_properties;
use crate::{Lake, LakeResult, TableName};

impl Lake {
    /// Removes a snapshot that was never finished. The snapshot verifies at every step, if it did before.
    pub async fn mask_snapshot(&self, name: &SnapshotName, mask: &Mask) -> LakeResult<()> {
        let Some(manifest) = self.manifest(name).await? else { return self.remove_snapshot(name).await.map(drop) };
        let store = Arc::new(self.storage_to_write().await?.files());
        let mut rewrite = Rewrite { store, manifest: manifest.clone(), mask };
        for (table, entry) in &manifest.tables {
            let subject = self.subject_in_snapshot(table, entry).await?;
            for place in 0..entry.files.len() {
                rewrite.mask_file(table, place, &subject).await?;
            }
        }
        if rewrite.manifest == manifest { Ok(()) } else { rewrite.save().await }
    }

    /// The table may have been dropped since, and its name given to another.
    async fn subject_in_snapshot(&self, name: &TableName, entry: &SnapshotTable) -> LakeResult<Subject> {
        let has_offsets = entry.columns.iter().any(|column| column == "log_offset");
        if entry.imported.unwrap_or(!name.is_built_in() && !has_offsets) {
            return Ok(Subject::Lookup);
        }
        Ok(match self.load(name).await?.map(|table| Subject::of_table(name, &table)).transpose()? {
            Some(Subject::Records(recorded)) => Subject::Records(recorded.and(&entry.copies)),
            Some(Subject::Lookup) | None => Subject::Records(entry.copies.clone()),
            Some(built_in) => built_in,
        })
    }
}

struct Rewrite<'a> {
    store: Arc<dyn ObjectStore>,
    manifest: Manifest,
    mask: &'a Mask,
}

impl Rewrite<'_> {
    async fn mask_file(&mut self, table: &TableName, place: usize, subject: &Subject) -> LakeResult<()> {
        let mut entry = self.manifest.tables[table].files[place].clone();
        let (store, path) = (self.store.clone(), within(&self.manifest.name, &entry.path)?);
        let open = || ParquetFile::open(store.clone(), path.clone());
        let Some(file) = open().await? else { return Ok(()) };
        // An earlier rewrite stopped here, before or after it replaced the file.
        if let Some(new) = entry.replacement.take() {
            entry = if checksum(&store, &path).await? == new.sha256 { *new } else { entry };
        }
        if file.names_anyone(self.mask, subject).await?
            && let Some(file) = open().await?
        {
            let (contents, rows) = masked_contents(file, self.mask, subject).await?;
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

/// A file with the same columns, and how many rows it has.
async fn masked_contents(file: ParquetFile, mask: &Mask, subject: &Subject) -> LakeResult<(Vec<u8>, u64)> {
    let (schema, mut count) = (file.schema(), 0);
    let mut batches = file.masked(mask, subject)?;
    let mut writer =
        ArrowWriter::try_new(Vec::new(), schema.clone(), Some(parquet_properties())).map_err(DataFusionError::from)?;
    while let Some(rows) = batches.try_next().await? {
        count += rows.num_rows() as u64;
        writer.write(&fit(&rows, &schema)?).map_err(DataFusionError::from)?;
    }
    Ok((writer.into_inner().map_err(DataFusionError::from)?, count))
}

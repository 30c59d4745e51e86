//! Makes a snapshot: links, copies or rewrites the tables' files inside the store, then writes the manifest.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use deltalake::DeltaTable;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use parquet::arrow::ParquetRecordBatchStreamBuilder;
use spillway_domain::runtime::failpoint::Failpoint;
use spillway_domain::time;
use tokio::sync::Mutex;
use uuid::Uuid;

use super::inventory::{Inventory, InventoryEntry};
use super::manifest::{FORMAT, checksum};
use super::verify::misplaced_files;
use super::{FILES_AT_ONCE, MANIFEST, Manifest, SnapshotFile, SnapshotName, SnapshotTable, Snapshots, folder, within};
use crate::delta::{DataFile, encode_file, has_days, of_table};
use crate::forget::{Aliases, TableKind};
use crate::storage::{self, StoredFile};
use crate::{Lake, LakeError, LakeResult, TableName};

/// Takes all of every table; or, if the name is a daily one, that day of each table that has days.
pub fn write_snapshot<'a>(
    lake: &'a Lake,
    name: &'a SnapshotName,
    inventory: &'a Inventory,
) -> BoxFuture<'a, LakeResult<()>> {
    Box::pin(async move {
        inventory.check_complete()?;
        let store = lake.storage_to_write().await?.files();
        let taken = || LakeError::invalid(format!("the snapshot `{name}` exists, and never changes: use a new name"));
        let leftovers = Snapshots(lake).contents(name).await?;
        if Snapshots(lake).exists(name).await? {
            return Err(taken());
        }
        storage::delete(&store, leftovers).await?;

        let mut manifest = Manifest {
            format: FORMAT,
            name: name.clone(),
            created_at: time::now(),
            rewritten_at: None,
            tables: BTreeMap::new(),
        };
        for (table, source) in &inventory.tables {
            if name.day().is_none() || has_days(&source.table)? {
                manifest.tables.insert(table.clone(), copy_table(&store, name, table, source).await?);
            }
        }
        Failpoint::SnapshotCopied.reach();
        // If this process stalled, another may have started the same name afresh.
        if !misplaced_files(lake, &manifest).await?.is_empty() {
            let ours = manifest.files().map(|file| within(name, &file.path)).collect::<LakeResult<_>>()?;
            storage::delete(&store, ours).await?;
            return Err(LakeError::invalid(format!("another process changed the snapshot `{name}` while it was made")));
        }
        match store.put_opts(&folder(name).join(MANIFEST), manifest.to_json().into(), PutMode::Create.into()).await {
            // A retry of our own request finds the manifest there too.
            Err(object_store::Error::AlreadyExists { .. }) => {
                (Snapshots(lake).manifest(name).await? == Some(manifest)).then_some(()).ok_or_else(taken)
            }
            outcome => Ok(outcome.map(drop)?),
        }
    })
}

async fn copy_table(
    store: &dyn ObjectStore,
    name: &SnapshotName,
    table: &TableName,
    source: &InventoryEntry,
) -> LakeResult<SnapshotTable> {
    let files = match name.day() {
        Some(day) => DataFile::of_day(&source.table, day)?,
        None => DataFile::all(&source.table)?,
    };
    // A file is rewritten in memory, so one at a time.
    let (schema, rewriting) = (&schema_of_files(&source.table)?, &Mutex::new(()));
    // File names are unique to this attempt, so another attempt's cleanup cannot delete ours.
    let attempt = Uuid::new_v4().as_fields().0;
    let mut copies = Vec::new();
    for (number, file) in files.iter().enumerate() {
        let partition = &file.path[..file.path.rfind('/').map_or(0, |slash| slash + 1)];
        let path = format!("{table}/{partition}part-{number:05}-{attempt:08x}.parquet");
        let from = Path::from_iter(Path::from(table.as_str()).parts().chain(file.view.object_store_path().parts()));
        let (to, rows, mut bytes) = (within(name, &path)?, file.rows(), file.bytes());
        let (in_table, own_path) = (source.table.object_store(), file.view.object_store_path());
        copies.push(async move {
            let reader = ParquetRecordBatchStreamBuilder::new(StoredFile::open(in_table, own_path).await?).await?;
            if reader.schema().fields() == schema.fields() {
                store.copy(&from, &to).await?;
            } else {
                // The file is older than one of the table's columns, and most readers take their columns from one file.
                let _turn = rewriting.lock().await;
                let (contents, _) = encode_file(schema.clone(), reader.build()?.err_into().boxed()).await?;
                bytes = contents.len() as u64;
                store.put(&to, contents.into()).await?;
            }
            LakeResult::Ok(SnapshotFile { path, rows, bytes, sha256: checksum(store, &to).await?, replacement: None })
        });
    }
    let files: Vec<SnapshotFile> = stream::iter(copies).buffered(FILES_AT_ONCE).try_collect().await?;
    Ok(SnapshotTable {
        version: source.table.snapshot()?.version(),
        rows: files.iter().map(|file| file.rows).sum(),
        last_closed_day: source.last_closed_day()?,
        columns: of_table(&source.table)?.fields().iter().map(|field| field.name().clone()).collect(),
        imported: Some(matches!(TableKind::of_table(table, &source.table)?, TableKind::Lookup)),
        copies: Aliases::of_table(&source.table)?,
        files,
    })
}

/// The table's columns, except the partition columns, which the folders' names hold.
fn schema_of_files(table: &DeltaTable) -> LakeResult<SchemaRef> {
    let (all, partitions) = (of_table(table)?, table.snapshot()?.metadata().partition_columns());
    let stored = all.fields().iter().filter(|field| !partitions.contains(field.name())).cloned();
    Ok(Arc::new(Schema::new(stored.collect::<Vec<_>>())))
}

//! Finds the Parquet files that are not what their table says.

use std::cmp::Reverse;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use deltalake::DeltaTable;
use futures::{FutureExt, StreamExt, TryStreamExt, future, stream};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use parquet::arrow::ParquetRecordBatchStreamBuilder;
use parquet::errors::ParquetError;
use tokio::time::Instant;

use super::{BrokenFile, CheckDepth, FILES_AT_ONCE, Fault, FileKind};
use crate::delta::DataFile;
use crate::storage::StoredFile;
use crate::{LakeError, LakeResult};

/// Each read holds a row group in memory.
const FILES_READ_AT_ONCE: usize = 2;

pub(crate) async fn broken_files(
    mut table: DeltaTable,
    depth: CheckDepth,
    deadline: Option<Instant>,
) -> LakeResult<Vec<BrokenFile>> {
    let (store, mut files) = (table.object_store(), DataFile::all(&table)?);
    files.sort_by_key(|file| Reverse(file.view.modification_time()));
    let mut broken: Vec<BrokenFile> = stream::iter(files)
        .take_while(|_| future::ready(deadline.is_none_or(|deadline| Instant::now() < deadline)))
        .map(|file| check_file(store.clone(), file, depth))
        .buffered(if depth == CheckDepth::Sizes { FILES_AT_ONCE } else { FILES_READ_AT_ONCE })
        .try_filter_map(future::ok)
        .try_collect()
        .await?;
    if !broken.is_empty() {
        // A rewrite deletes the files that it has replaced.
        table.update_state().await?;
        let current = DataFile::paths(&table)?;
        broken.retain(|file| current.contains(&file.path));
    }
    Ok(broken)
}

async fn check_file(store: Arc<dyn ObjectStore>, file: DataFile, depth: CheckDepth) -> LakeResult<Option<BrokenFile>> {
    let path = Path::from(file.path.as_str());
    let fault = match store.head(&path).await {
        Err(object_store::Error::NotFound { .. }) => Some(Fault::Missing),
        Err(error) => return Err(error.into()),
        Ok(found) if found.size != file.bytes() => Some(Fault::WrongSize { found: found.size, expected: file.bytes() }),
        Ok(_) if depth == CheckDepth::Sizes => None,
        Ok(_) => fault_in_parquet(store, path).await?,
    };
    Ok(fault.map(|fault| BrokenFile { path: file.path.clone(), fault, kind: FileKind::Data(Box::new(file)) }))
}

/// Decodes the whole file.
pub(crate) async fn fault_in_parquet(store: Arc<dyn ObjectStore>, path: Path) -> LakeResult<Option<Fault>> {
    let reading = async {
        let file = StoredFile::open(store, path).await.map_err(|error| ParquetError::External(error.into()))?;
        ParquetRecordBatchStreamBuilder::new(file).await?.build()?.try_for_each(|_| future::ok(())).await
    };
    // The decoder trusts some of the lengths that it reads, so a damaged file can make it panic.
    match AssertUnwindSafe(reading).catch_unwind().await {
        Ok(Ok(())) => Ok(None),
        Ok(Err(ParquetError::External(cause))) => match cause.downcast_ref() {
            Some(object_store::Error::NotFound { .. }) => Ok(Some(Fault::Missing)),
            Some(_) => Err(LakeError::of_store(cause)),
            None => Ok(Some(Fault::Unreadable)),
        },
        _ => Ok(Some(Fault::Unreadable)),
    }
}

//! Removes a table with its history.

use std::cmp::Reverse;

use futures::TryStreamExt;
use object_store::ObjectStore;
use object_store::path::Path;

use crate::storage::{self, LAST_CHECKPOINT, LOG_FOLDER};
use crate::{Lake, LakeError, LakeResult, TableName};

/// Also removes what an earlier try left. Nothing may be writing to the table.
pub async fn drop_table(lake: &Lake, name: &TableName) -> LakeResult<()> {
    if name.is_built_in() {
        return Err(LakeError::invalid(format!("`{name}` is one of Spillway's own tables, and cannot be dropped")));
    }
    let store = lake.storage_to_write().await?.files();
    let files: Vec<Path> = store.list(Some(&name.as_str().into())).map_ok(|it| it.location).try_collect().await?;
    if files.is_empty() {
        return Err(LakeError::invalid(format!("there is no table `{name}`: `spillway tables` shows them")));
    }
    let (mut log, data): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|path| path.parts().any(|folder| folder.as_ref() == LOG_FOLDER));
    // Deletes the newest first, so that a crash usually leaves an earlier version that still loads.
    log.sort_by_key(|path| Reverse((path.filename() == Some(LAST_CHECKPOINT), path.clone())));
    for file in log {
        storage::delete(&store, vec![file]).await?;
    }
    storage::delete(&store, data).await
}

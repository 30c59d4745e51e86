//! Finds the commits and checkpoints that are missing from a table's Delta log, or cannot be read.

use std::sync::Arc;

use deltalake::DeltaTable;
use deltalake::kernel::Version;
use deltalake::logstore::get_actions;
use futures::{StreamExt, TryStreamExt, future, stream};
use object_store::ObjectStore;

use super::parquet_files::fault_in_parquet;
use super::{BrokenFile, CheckDepth, FILES_AT_ONCE, Fault, FileKind};
use crate::LakeResult;
use crate::delta::{LogFiles, last_checkpoint};
use crate::storage::{self, LOG_FOLDER, checkpoint_name, commit_name};

/// Reads the log's files directly, so `table` need not load.
pub(crate) async fn broken_log_files(table: &DeltaTable, depth: CheckDepth) -> LakeResult<Vec<BrokenFile>> {
    let (store, LogFiles { commits, checkpoints, .. }) = (table.object_store(), list_log(table).await?);
    let (mut broken, mut newest_sound) = (Vec::new(), None);
    for &version in checkpoints.iter().rev() {
        let path = format!("{LOG_FOLDER}/{}", checkpoint_name(version));
        let Some(fault) = fault_in_parquet(store.clone(), path.as_str().into()).await? else {
            newest_sound = Some(version);
            break;
        };
        broken.push(BrokenFile { path, fault, kind: FileKind::Checkpoint { is_needed: false } });
    }
    let (Some(&oldest), Some(&newest)) = (commits.keys().next(), commits.keys().next_back()) else { return Ok(broken) };
    let first_needed = newest_sound.map_or(0, |version| version + 1);
    if oldest > first_needed
        && let Some(checkpoint) = broken.last_mut()
    {
        checkpoint.kind = FileKind::Checkpoint { is_needed: true };
        return Ok(broken);
    }
    let first = if depth == CheckDepth::Contents { oldest.min(first_needed) } else { first_needed };
    let size = |version| commits.get(&version).map(|file| file.size);
    let faults = stream::iter(first..=newest).map(|it| check_commit(store.clone(), it, size(it), it >= first_needed));
    broken.extend(faults.buffered(FILES_AT_ONCE).try_filter_map(future::ok).try_collect::<Vec<_>>().await?);
    Ok(broken)
}

/// `size` comes from the folder's listing.
async fn check_commit(
    store: Arc<dyn ObjectStore>,
    version: Version,
    size: Option<u64>,
    is_needed: bool,
) -> LakeResult<Option<BrokenFile>> {
    let path = format!("{LOG_FOLDER}/{}", commit_name(version));
    let fault = match size {
        Some(0) => Some(Fault::Unreadable),
        // Reads the commit even if it was not listed: a folder's listing can miss a file that is being added.
        _ => match storage::read(store.as_ref(), &path.as_str().into()).await? {
            Some(text) => get_actions(version, &text).is_err().then_some(Fault::Unreadable),
            // A missing commit that is not needed was deleted by vacuum.
            None => is_needed.then_some(Fault::Missing),
        },
    };
    Ok(fault.map(|fault| BrokenFile { path, fault, kind: FileKind::Commit { version, is_needed } }))
}

/// Lists the Delta log, including the checkpoint that `_last_checkpoint` names even if that file is missing.
pub(crate) async fn list_log(table: &DeltaTable) -> LakeResult<LogFiles> {
    let (named, mut log) = (last_checkpoint(table).await?, LogFiles::list(table).await?);
    log.checkpoints.extend(named);
    Ok(log)
}

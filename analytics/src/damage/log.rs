//! Finds the commits and checkpoints that are missing from a table's Delta log, or cannot be read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use deltalake::DeltaTable;
use deltalake::kernel::Version;
use deltalake::logstore::{extract_version_from_filename, get_actions};
use futures::{StreamExt, TryStreamExt, future, stream};
use object_store::ObjectStore;

use super::data::fault_in_parquet;
use super::{BrokenFile, Depth, FILES_AT_ONCE, Fault, Kind};
use crate::LakeResult;
use crate::journal::last_checkpoint;
use crate::storage::{self, LOG_FOLDER, checkpoint_name, commit_name};

/// The table need not be loaded.
pub(crate) async fn broken_log_files(table: &DeltaTable, depth: Depth) -> LakeResult<Vec<BrokenFile>> {
    let (store, Listing { commits, checkpoints }) = (table.object_store(), Listing::of(table).await?);
    let (mut broken, mut newest_sound) = (Vec::new(), None);
    for &version in checkpoints.iter().rev() {
        let path = format!("{LOG_FOLDER}/{}", checkpoint_name(version));
        let Some(fault) = fault_in_parquet(store.clone(), path.as_str().into()).await? else {
            newest_sound = Some(version);
            break;
        };
        broken.push(BrokenFile { path, fault, kind: Kind::Checkpoint { is_needed: false } });
    }
    let (Some(&oldest), Some(&newest)) = (commits.keys().next(), commits.keys().next_back()) else { return Ok(broken) };
    let first_needed = newest_sound.map_or(0, |version| version + 1);
    if oldest > first_needed
        && let Some(checkpoint) = broken.last_mut()
    {
        checkpoint.kind = Kind::Checkpoint { is_needed: true };
        return Ok(broken);
    }
    let first = if depth == Depth::Contents { oldest.min(first_needed) } else { first_needed };
    let faults = stream::iter(first..=newest)
        .map(|version| examine_commit(store.clone(), version, commits.get(&version).copied(), version >= first_needed));
    broken.extend(faults.buffered(FILES_AT_ONCE).try_filter_map(future::ok).try_collect::<Vec<_>>().await?);
    Ok(broken)
}

/// `size` is the listing's.
async fn examine_commit(
    store: Arc<dyn ObjectStore>,
    version: Version,
    size: Option<u64>,
    is_needed: bool,
) -> LakeResult<Option<BrokenFile>> {
    let path = format!("{LOG_FOLDER}/{}", commit_name(version));
    let fault = match size {
        Some(0) => Some(Fault::Unreadable),
        // Even if it was not listed: a folder's listing can miss a file that is being added.
        _ => match storage::read(store.as_ref(), &path.as_str().into()).await? {
            Some(text) => get_actions(version, &text).is_err().then_some(Fault::Unreadable),
            // Vacuum takes those that are not needed.
            None => is_needed.then_some(Fault::Missing),
        },
    };
    Ok(fault.map(|fault| BrokenFile { path, fault, kind: Kind::Commit { version, is_needed } }))
}

pub(super) struct Listing {
    /// With their sizes.
    pub commits: BTreeMap<Version, u64>,
    /// With the one that `_last_checkpoint` names, whether or not it is there.
    pub checkpoints: BTreeSet<Version>,
}

impl Listing {
    pub async fn of(table: &DeltaTable) -> LakeResult<Self> {
        let mut listing =
            Self { commits: BTreeMap::new(), checkpoints: last_checkpoint(table).await?.into_iter().collect() };
        let mut files = table.object_store().list(Some(&LOG_FOLDER.into()));
        while let Some(file) = files.try_next().await? {
            let Some(version) = extract_version_from_filename(file.location.as_ref()) else { continue };
            if file.location.filename() == Some(&commit_name(version)) {
                listing.commits.insert(version, file.size);
            } else if file.location.filename() == Some(&checkpoint_name(version)) {
                listing.checkpoints.insert(version);
            }
        }
        Ok(listing)
    }
}

//! What a table keeps of its earlier versions: their files, and the least and greatest values of each in the log.
//!
//! `names_anyone` and `cut` expect the table at a version that holds no forgotten user's name.

use std::collections::HashSet;

use deltalake::DeltaTable;
use deltalake::checkpoints::create_checkpoint;
use deltalake::kernel::{Action, Version};
use deltalake::logstore::commit_uri_from_version;
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use serde_json::{Value, json};
use spillway_domain::runtime::failpoint::Failpoint;
use spillway_domain::time::{self, Period};

use super::{Mask, ParquetFile, TableKind};
use crate::delta::{
    DataFile, LogFiles, commits, history_start, is_draft, last_checkpoint, move_fence, stored_files, written_at,
};
use crate::lake::damage::fault_in_parquet;
use crate::{LakeError, LakeResult, storage};

/// A draft file is written in one go, so an older one was left by a crash.
const DRAFT_ABANDONED_AFTER: Period = Period::seconds(60);

pub(super) async fn names_anyone(table: &DeltaTable, mask: &Mask, kind: &TableKind) -> LakeResult<bool> {
    let current = DataFile::paths(table)?;
    for file in stored_files(table).await? {
        if !current.contains(file.location.as_ref()) && is_named(table, &file, mask, kind).await? {
            return Ok(true);
        }
    }
    // Statistics can outlive their file.
    let has_name = |stats: Value| {
        let extremes = ["minValues", "maxValues"].into_iter().filter_map(|it| stats[it].as_object()).flatten();
        extremes.filter_map(|(column, value)| Some((kind.content_of(column)?, value))).any(|(content, value)| {
            let name = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            mask.pseudonym(&name, content, || i64::MIN).is_some()
        })
    };
    let log = LogFiles::list(table).await?;
    if let Some(&first) = log.checkpoints.first() {
        let mut oldest = DeltaTable::new(table.log_store());
        oldest.load_version(first).await?;
        if DataFile::all(&oldest)?.iter().any(|file| !current.contains(&file.path) && has_name(file.stats())) {
            return Ok(true);
        }
    }
    let mut logged = commits(table, log.commits.into_keys().collect());
    while let Some(actions) = logged.try_next().await? {
        for action in actions.into_iter().flatten() {
            if let Action::Add(file) = action
                && !current.contains(&file.path)
                && file.stats.and_then(|text| serde_json::from_str(&text).ok()).is_some_and(has_name)
            {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Deletes the history before the loaded version. Data files go last, so that after a crash they show work is left.
pub(super) async fn cut(first: &DeltaTable) -> LakeResult<()> {
    let (start, store) = (first.snapshot()?.version(), first.object_store());
    // Listed before the fence moves, so that none of these can be committed later.
    let stored = stored_files(first).await?;
    let mut newest = first.clone();
    move_fence(&mut newest, Some(start.max(history_start(first)?)), Vec::new(), Vec::new()).await?;
    let needed = needed_since(first, newest.snapshot()?.version()).await?;

    create_checkpoint(first, None).await?;
    if last_checkpoint(first).await? < Some(start) {
        return Err(LakeError::unavailable("another writer put back an older checkpoint"));
    }
    let log = LogFiles::list(first).await?;
    let (mut old, last_deletable) = (Vec::new(), log.last_deletable());
    for (version, path) in log.all.into_iter().filter(|(version, _)| *version < start) {
        if Some(version) > last_deletable && path == commit_uri_from_version(Some(version)) {
            strip_statistics(store.as_ref(), &path, &needed).await?;
        } else {
            old.push(path);
        }
    }
    storage::delete(store.as_ref(), old).await?;
    Failpoint::ForgetLogCut.reach();
    let unneeded = stored.into_iter().map(|file| file.location).filter(|path| !needed.contains(path.as_ref()));
    storage::delete(store.as_ref(), unneeded.collect()).await
}

/// Whether a file outside the current version holds a forgotten name. Deletes abandoned drafts, which may not parse.
pub(super) async fn is_named(table: &DeltaTable, file: &ObjectMeta, mask: &Mask, kind: &TableKind) -> LakeResult<bool> {
    let (store, path) = (table.object_store(), file.location.clone());
    if is_draft(&path) {
        let is_abandoned = written_at(file) < DRAFT_ABANDONED_AFTER.before(time::now());
        return storage::delete(store.as_ref(), is_abandoned.then_some(path).into_iter().collect())
            .await
            .map(|()| false);
    }
    let search = async {
        match ParquetFile::open(store.clone(), path.clone()).await? {
            Some(file) => file.names_anyone(mask, kind).await,
            None => Ok(false),
        }
    };
    match search.await {
        // A damaged file may hold anyone's name.
        Err(_) if fault_in_parquet(store, path).await?.is_some() => Ok(true),
        outcome => outcome,
    }
}

async fn needed_since(first: &DeltaTable, last: Version) -> LakeResult<HashSet<String>> {
    let (mut needed, mut later) =
        (DataFile::paths(first)?, commits(first, (first.snapshot()?.version() + 1..=last).collect()));
    while let Some(actions) = later.try_next().await? {
        for action in actions.ok_or_else(|| LakeError::unavailable("a commit left the log while it was read"))? {
            if let Action::Add(file) = action {
                needed.insert(file.path);
            }
        }
    }
    Ok(needed)
}

/// Removes column statistics, which may hold names, from a commit that is too recent to delete.
async fn strip_statistics(store: &dyn ObjectStore, commit: &Path, needed: &HashSet<String>) -> LakeResult<()> {
    let Some(text) = storage::read(store, commit).await? else { return Ok(()) };
    let (mut lines, mut is_changed) = (Vec::new(), false);
    for action in serde_json::Deserializer::from_slice(&text).into_iter::<Value>() {
        let mut action = action.map_err(LakeError::unavailable)?;
        let is_gone = action["add"]["path"].as_str().is_some_and(|path| !needed.contains(path));
        let stats = action["add"]["stats"].as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
        if let Some(stats) = stats.filter(|stats| is_gone && stats.get("minValues").is_some()) {
            action["add"]["stats"] = json!({ "numRecords": stats["numRecords"] }).to_string().into();
            is_changed = true;
        }
        lines.push(action.to_string());
    }
    if is_changed {
        store.put(commit, lines.join("\n").into()).await?;
    }
    Ok(())
}

//! Deletes the files that only expired versions need, and those that were never committed.
//!
//! It goes by the commits, not by the tombstones that Delta's own vacuum uses, which a table keeps only for the history
//! that it declared at the time. Copying the lake changes file times, so those may only delay a deletion.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use deltalake::DeltaTable;
use deltalake::kernel::{Action, Version};
use futures::TryStreamExt;
use futures::future::BoxFuture;
use jiff::Timestamp;
use object_store::path::Path;
use spillway_domain::time::{self, Period};

use crate::delta::{DataFile, LogFiles, commits, history_start, is_draft, last_checkpoint, time_of, written_at};
use crate::{Lake, LakeResult, storage};

/// How long a file may wait for its commit. Writers give up after an hour; the rest is for clocks that disagree.
const UNCOMMITTED_GRACE: Period = Period::seconds(24 * 60 * 60);

/// Deletes the files and commits that no version within `history` needs. It writes no commit.
pub fn vacuum(lake: &Lake, history: Period) -> BoxFuture<'_, LakeResult<()>> {
    Box::pin(async move {
        let mut outcome = Ok(());
        for name in lake.table_names().await? {
            let vacuumed = async {
                let Some(table) = lake.load(&name).await? else { return Ok(()) };
                vacuum_table(&table, history).await
            };
            outcome = outcome.and(vacuumed.await.map_err(|error| error.in_upkeep_of(&name)));
        }
        outcome
    })
}

async fn vacuum_table(table: &DeltaTable, history: Period) -> LakeResult<()> {
    let horizon = history.before(time::now());
    let log = LogFiles::list(table).await?;
    let Some(oldest_needed) = last_made_by(table, &log, horizon).await? else { return Ok(()) };
    let oldest_needed = oldest_needed.max(history_start(table)?);
    let store = table.object_store();
    // Data files first: only the commits record which files to delete.
    storage::delete(store.as_ref(), unneeded_files(table, &log, oldest_needed, horizon).await?).await?;

    let forgotten = log.last_deletable().min(Some(oldest_needed));
    let forgotten = forgotten.min(last_checkpoint(table).await?);
    if let Some(&base) = forgotten.and_then(|version| log.checkpoints.range(..=version).next_back()) {
        let before_base = log.all.into_iter().filter(|(version, _)| *version < base);
        storage::delete(store.as_ref(), before_base.map(|(_, path)| path).collect()).await?;
    }
    Ok(())
}

/// The last version up to which every commit is dated `time` or earlier. Commits dated in the future are ignored.
async fn last_made_by(table: &DeltaTable, log: &LogFiles, time: Timestamp) -> LakeResult<Option<Version>> {
    let (mut dated, mut last) = (commits(table, log.commits.keys().copied().collect()), None);
    for &version in log.commits.keys() {
        match dated.try_next().await?.flatten().and_then(|actions| time_of(&actions)) {
            Some(at) if at <= time => last = Some(version),
            Some(at) if at <= time::now() => break,
            _ => {}
        }
    }
    Ok(last)
}

async fn removed_by(
    table: &DeltaTable,
    log: &LogFiles,
    versions: RangeInclusive<Version>,
) -> LakeResult<HashSet<String>> {
    let mut paths = HashSet::new();
    let mut commits = commits(table, log.commits.range(versions).map(|(&version, _)| version).collect());
    while let Some(actions) = commits.try_next().await? {
        for action in actions.into_iter().flatten() {
            if let Action::Remove(file) = action {
                paths.insert(file.path);
            }
        }
    }
    Ok(paths)
}

async fn unneeded_files(
    table: &DeltaTable,
    log: &LogFiles,
    oldest_needed: Version,
    horizon: Timestamp,
) -> LakeResult<Vec<Path>> {
    let (current, removed) = (DataFile::paths(table)?, removed_by(table, log, 0..=oldest_needed).await?);
    let settled = UNCOMMITTED_GRACE.before(horizon);
    let (mut unneeded, mut doubtful) = (Vec::new(), Vec::new());
    let mut files = table.object_store().list(None);
    while let Some(file) = files.try_next().await? {
        let path = file.location.as_ref();
        if current.contains(path) {
            continue;
        }
        let is_data = path.ends_with(".parquet") && !path.starts_with('_');
        if removed.contains(path) {
            unneeded.push(file.location);
        } else if (is_data || is_draft(&file.location)) && written_at(&file) < settled {
            doubtful.push(file.location);
        }
    }
    if !doubtful.is_empty() {
        let mut oldest = DeltaTable::new(table.log_store());
        oldest.load_version(oldest_needed).await?;
        let needed = DataFile::paths(&oldest)?;
        doubtful.retain(|path| !needed.contains(path.as_ref()));
    }
    if !doubtful.is_empty() {
        // A file of a later version looks this old if a restore has dated it back.
        let needed = removed_by(table, log, oldest_needed + 1..=Version::MAX).await?;
        unneeded.extend(doubtful.into_iter().filter(|path| !needed.contains(path.as_ref())));
    }
    Ok(unneeded)
}

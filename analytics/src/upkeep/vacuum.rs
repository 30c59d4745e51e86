//! Deletes what only forgotten versions need, and what no commit ever named.
//!
//! It goes by the commits, not by the tombstones that Delta's own vacuum uses, which a table keeps only for the history
//! that it declared at the time. A copy of the lake changes its files' times, so those can only put a deletion off.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::RangeBounds;

use deltalake::DeltaTable;
use deltalake::kernel::{Action, Version};
use deltalake::logstore::extract_version_from_filename;
use futures::TryStreamExt;
use jiff::Timestamp;
use object_store::ObjectMeta;
use object_store::path::Path;
use spillway_domain::time::{self, Period};

use crate::LakeResult;
use crate::commit_times::time_of;
use crate::files::DataFile;
use crate::journal::{commits, last_checkpoint};
use crate::storage::{self, DRAFT_PREFIX, LOG_FOLDER, checkpoint_name, commit_name};

/// How long a file may wait for its commit. Writers give up after an hour; the rest is for clocks that disagree.
const UNCOMMITTED_GRACE: Period = Period::seconds(24 * 60 * 60);
/// Commits stay this long however short the history, so that a slow writer finds its version taken, not free again.
const MIN_LOG_AGE: Period = Period::seconds(60 * 60);

pub(super) async fn run(table: &DeltaTable, history: Period) -> LakeResult<()> {
    let now = time::now();
    let horizon = history.before(now);
    let log = Log::list(table).await?;
    let Some(oldest_needed) = log.last_made_by(table, horizon).await? else { return Ok(()) };
    let store = table.object_store();
    // Files first: the commits are the only record of which they are.
    storage::delete(store.as_ref(), unneeded_files(table, &log, oldest_needed, horizon).await?).await?;

    let forgotten = log.last_stored_by(MIN_LOG_AGE.before(now)).min(Some(oldest_needed));
    let forgotten = forgotten.min(last_checkpoint(table).await?);
    if let Some(&base) = forgotten.and_then(|version| log.checkpoints.range(..=version).next_back()) {
        let before_base = log.files.into_iter().filter(|(version, _)| *version < base);
        storage::delete(store.as_ref(), before_base.map(|(_, path)| path).collect()).await?;
    }
    Ok(())
}

/// A table's log, up to the version in hand.
#[derive(Default)]
struct Log {
    commits: BTreeMap<Version, Timestamp>,
    checkpoints: BTreeSet<Version>,
    files: Vec<(Version, Path)>,
}

impl Log {
    async fn list(table: &DeltaTable) -> LakeResult<Self> {
        let mut log = Self::default();
        let mut files = table.object_store().list(Some(&LOG_FOLDER.into()));
        while let Some(file) = files.try_next().await? {
            let version = extract_version_from_filename(file.location.as_ref());
            let Some(version) = version.filter(|&version| Some(version) <= table.version()) else { continue };
            if file.location.filename() == Some(&commit_name(version)) {
                log.commits.insert(version, written_at(&file));
            } else if file.location.filename() == Some(&checkpoint_name(version)) {
                log.checkpoints.insert(version);
            }
            log.files.push((version, file.location));
        }
        Ok(log)
    }

    /// The end of the commits that are all dated by `time`. One that is dated in the future holds up no other.
    async fn last_made_by(&self, table: &DeltaTable, time: Timestamp) -> LakeResult<Option<Version>> {
        let (mut dated, mut last) = (commits(table, self.commits.keys().copied().collect()), None);
        for &version in self.commits.keys() {
            match dated.try_next().await?.flatten().and_then(|actions| time_of(&actions)) {
                Some(at) if at <= time => last = Some(version),
                Some(at) if at <= time::now() => break,
                _ => {}
            }
        }
        Ok(last)
    }

    /// The same by the store's clock, which a writer with a slow one cannot mislead.
    fn last_stored_by(&self, time: Timestamp) -> Option<Version> {
        self.commits.iter().take_while(|&(_, &at)| at <= time).last().map(|(&version, _)| version)
    }
}

async fn removed_by(table: &DeltaTable, log: &Log, versions: impl RangeBounds<Version>) -> LakeResult<HashSet<String>> {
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
    log: &Log,
    oldest_needed: Version,
    horizon: Timestamp,
) -> LakeResult<Vec<Path>> {
    let (current, removed) = (paths_of(table)?, removed_by(table, log, ..=oldest_needed).await?);
    let settled = UNCOMMITTED_GRACE.before(horizon);
    let (mut unneeded, mut doubtful) = (Vec::new(), Vec::new());
    let mut files = table.object_store().list(None);
    while let Some(file) = files.try_next().await? {
        let path = file.location.as_ref();
        if current.contains(path) {
            continue;
        }
        let is_data = path.ends_with(".parquet") && !path.starts_with('_');
        let is_draft = file.location.filename().is_some_and(|name| name.starts_with(DRAFT_PREFIX));
        if removed.contains(path) {
            unneeded.push(file.location);
        } else if (is_data || is_draft) && written_at(&file) < settled {
            doubtful.push(file.location);
        }
    }
    if !doubtful.is_empty() {
        let mut oldest = DeltaTable::new(table.log_store());
        oldest.load_version(oldest_needed).await?;
        let needed = paths_of(&oldest)?;
        doubtful.retain(|path| !needed.contains(path.as_ref()));
    }
    if !doubtful.is_empty() {
        // A file of a later version looks this old if a restore has dated it back.
        let needed = removed_by(table, log, oldest_needed + 1..).await?;
        unneeded.extend(doubtful.into_iter().filter(|path| !needed.contains(path.as_ref())));
    }
    Ok(unneeded)
}

fn paths_of(table: &DeltaTable) -> LakeResult<HashSet<String>> {
    Ok(DataFile::all(table)?.into_iter().map(|file| file.path).collect())
}

fn written_at(file: &ObjectMeta) -> Timestamp {
    Timestamp::from_millisecond(file.last_modified.timestamp_millis()).unwrap_or(Timestamp::MAX)
}

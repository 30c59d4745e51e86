//! Reads a table's `_delta_log`: its files, and each commit's actions.

use std::collections::{BTreeMap, BTreeSet};

use deltalake::DeltaTable;
use deltalake::kernel::{Action, Version};
use deltalake::logstore::{extract_version_from_filename, get_actions, read_commit_entry};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use object_store::ObjectMeta;
use object_store::path::Path;
use spillway_domain::time::{self, Period};

use crate::LakeResult;
use crate::storage::{self, LAST_CHECKPOINT, LOG_FOLDER, checkpoint_name, commit_name, parse_last_checkpoint};

const COMMITS_AT_ONCE: usize = 8;
/// Commits stay this long however short the history, so that a slow writer finds its version taken, not free again.
const MIN_LOG_AGE: Period = Period::seconds(60 * 60);

#[derive(Default)]
pub(crate) struct LogFiles {
    pub commits: BTreeMap<Version, ObjectMeta>,
    pub checkpoints: BTreeSet<Version>,
    pub all: Vec<(Version, Path)>,
}

impl LogFiles {
    /// Lists the log up to the table's loaded version, or all of it if the table is not loaded.
    pub async fn list(table: &DeltaTable) -> LakeResult<Self> {
        let mut log = Self::default();
        let mut files = table.object_store().list(Some(&LOG_FOLDER.into()));
        while let Some(file) = files.try_next().await? {
            let version = extract_version_from_filename(file.location.as_ref());
            let Some(version) = version.filter(|&it| it <= table.version().unwrap_or(Version::MAX)) else { continue };
            if file.location.filename() == Some(&commit_name(version)) {
                log.commits.insert(version, file.clone());
            } else if file.location.filename() == Some(&checkpoint_name(version)) {
                log.checkpoints.insert(version);
            }
            log.all.push((version, file.location));
        }
        Ok(log)
    }

    /// The last commit that is old enough to delete. Ages come from the store's clock, since a writer's may be wrong.
    pub fn last_deletable(&self) -> Option<Version> {
        let settled = MIN_LOG_AGE.before(time::now());
        self.commits.iter().take_while(|(_, file)| written_at(file) <= settled).last().map(|(&version, _)| version)
    }
}

pub(crate) fn written_at(file: &ObjectMeta) -> Timestamp {
    Timestamp::from_millisecond(file.last_modified.timestamp_millis()).unwrap_or(Timestamp::MAX)
}

/// The actions of each of these commits, in order; `None` for one that has left the log.
pub(crate) fn commits(
    table: &DeltaTable,
    versions: Vec<Version>,
) -> BoxStream<'static, LakeResult<Option<Vec<Action>>>> {
    let store = table.object_store();
    let read = move |version| {
        let store = store.clone();
        async move {
            let text = read_commit_entry(store.as_ref(), version).await?;
            Ok(text.map(|text| get_actions(version, &text)).transpose()?)
        }
    };
    stream::iter(versions).map(read).buffered(COMMITS_AT_ONCE).boxed()
}

pub(crate) async fn last_checkpoint(table: &DeltaTable) -> LakeResult<Option<Version>> {
    let path = format!("{LOG_FOLDER}/{LAST_CHECKPOINT}").into();
    Ok(storage::read(table.object_store().as_ref(), &path).await?.and_then(|text| parse_last_checkpoint(&text)))
}

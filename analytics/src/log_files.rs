//! The files of a table's Delta log, up to the version in hand.

use std::collections::{BTreeMap, BTreeSet};

use deltalake::DeltaTable;
use deltalake::kernel::Version;
use deltalake::logstore::extract_version_from_filename;
use futures::TryStreamExt;
use jiff::Timestamp;
use object_store::ObjectMeta;
use object_store::path::Path;
use spillway_domain::time::{self, Period};

use crate::LakeResult;
use crate::storage::{LOG_FOLDER, checkpoint_name, commit_name};

/// Commits stay this long however short the history, so that a slow writer finds its version taken, not free again.
const MIN_LOG_AGE: Period = Period::seconds(60 * 60);

#[derive(Default)]
pub(crate) struct LogFiles {
    /// Each with when it was stored.
    pub commits: BTreeMap<Version, Timestamp>,
    pub checkpoints: BTreeSet<Version>,
    pub all: Vec<(Version, Path)>,
}

impl LogFiles {
    pub async fn list(table: &DeltaTable) -> LakeResult<Self> {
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
            log.all.push((version, file.location));
        }
        Ok(log)
    }

    /// The end of the commits that are old enough to delete, by the store's clock, which no writer's can mislead.
    pub fn last_deletable(&self) -> Option<Version> {
        let settled = MIN_LOG_AGE.before(time::now());
        self.commits.iter().take_while(|&(_, &at)| at <= settled).last().map(|(&version, _)| version)
    }
}

pub(crate) fn written_at(file: &ObjectMeta) -> Timestamp {
    Timestamp::from_millisecond(file.last_modified.timestamp_millis()).unwrap_or(Timestamp::MAX)
}

//! Which version a table was at, at a time. It goes by the time in each commit, since a copy changes those of the files.
//!
//! Each writer dates its commits by its own clock, so the times need not rise with the versions.

use std::ops::Range;

use deltalake::DeltaTable;
use deltalake::kernel::{Action, Version};
use deltalake::logstore::extract_version_from_filename;
use futures::TryStreamExt;
use jiff::Timestamp;
use spillway_domain::time;

use crate::LakeResult;
use crate::journal::commits;
use crate::storage::{LOG_FOLDER, commit_name};

/// A week's log has 60,000 commits, so a search reads this many, evenly spaced, and then looks closer.
const COMMITS_SAMPLED: u64 = 256;
/// The closer look covers this many of those spaces on each side, in case the nearest were dated wrongly.
const MARGIN: u64 = 4;

/// `None` if the log does not reach back so far.
pub(crate) async fn version_at(table: &DeltaTable, time: Timestamp) -> LakeResult<Option<Version>> {
    let all = logged_versions(table).await?;
    let mut range = all.clone();
    loop {
        let step = (range.end - range.start).div_ceil(COMMITS_SAMPLED).max(1);
        let sample = commits(table, range.clone().step_by(step as usize).collect());
        let times: Vec<_> = sample.map_ok(|actions| time_of(&actions?)).try_collect().await?;
        let first_after = range.start + step * made_by(&times, time, time::now()) as u64;
        if step == 1 {
            return Ok((first_after > all.start).then(|| first_after - 1));
        }
        range = first_after.saturating_sub(MARGIN * step).max(all.start)..(first_after + MARGIN * step).min(all.end);
    }
}

/// When its writer says that a commit was made.
pub(crate) fn time_of(commit: &[Action]) -> Option<Timestamp> {
    commit.iter().find_map(|action| match action {
        Action::CommitInfo(info) => Timestamp::from_millisecond(info.timestamp?).ok(),
        _ => None,
    })
}

/// How many of these commits were made by `time`: the count that the fewest of their times contradict, and the least such.
/// A time that has yet to come says nothing.
fn made_by(times: &[Option<Timestamp>], time: Timestamp, now: Timestamp) -> usize {
    let (mut count, mut lead) = (0, 0);
    for (index, &at) in times.iter().enumerate() {
        match at {
            Some(at) if at <= time => lead += 1,
            Some(at) if at <= now => lead -= 1,
            _ => {}
        }
        if lead > 0 {
            (count, lead) = (index + 1, 0);
        }
    }
    count
}

/// From the oldest commit that vacuum has left to the one in hand.
async fn logged_versions(table: &DeltaTable) -> LakeResult<Range<Version>> {
    let newest = table.snapshot()?.version();
    let (mut files, mut oldest) = (table.object_store().list(Some(&LOG_FOLDER.into())), newest);
    while let Some(file) = files.try_next().await? {
        let version = extract_version_from_filename(file.location.as_ref());
        let commit = version.filter(|&version| file.location.filename() == Some(&commit_name(version)));
        oldest = oldest.min(commit.unwrap_or(newest));
    }
    Ok(oldest..newest + 1)
}

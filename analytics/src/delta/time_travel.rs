//! Time travel: a table's version at a time. Uses the timestamp inside each commit, since copying changes file times.
//!
//! Each writer dates its commits by its own clock, so the times need not rise with the versions.

use deltalake::DeltaTable;
use deltalake::kernel::{Action, Version};
use futures::TryStreamExt;
use jiff::Timestamp;
use spillway_domain::time;

use super::log::{LogFiles, commits};
use crate::LakeResult;

/// A week's log has 60,000 commits, so a search reads this many, evenly spaced, and then looks closer.
const COMMITS_SAMPLED: u64 = 256;
/// The next, finer search covers this many sample intervals on each side, in case the nearest samples are misdated.
const MARGIN: u64 = 4;

/// `None` if the log does not reach back so far.
pub(crate) async fn version_at(table: &DeltaTable, time: Timestamp) -> LakeResult<Option<Version>> {
    let newest = table.snapshot()?.version();
    // From the oldest commit that vacuum has left.
    let all = LogFiles::list(table).await?.commits.into_keys().next().unwrap_or(newest)..newest + 1;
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

/// The commit's timestamp, by its writer's clock.
pub(crate) fn time_of(commit: &[Action]) -> Option<Timestamp> {
    commit.iter().find_map(|action| match action {
        Action::CommitInfo(info) => Timestamp::from_millisecond(info.timestamp?).ok(),
        _ => None,
    })
}

/// How many of these commits were made by `time`. Timestamps may be out of order, so this picks the earliest cut that
/// leaves the fewest of them on the wrong side. Timestamps in the future are ignored.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_with_a_wrong_clock_is_outvoted_and_one_dated_in_the_future_is_ignored() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let count = |seconds: &[i64]| made_by(&Vec::from_iter(seconds.iter().map(|&it| Some(at(it)))), at(50), at(100));
        assert_eq!(count(&[10, 50, 60]), 2);
        assert_eq!(count(&[10, 90, 20, 30, 60]), 4);
        assert_eq!(count(&[10, 60, 70, 5]), 1);
        assert_eq!(count(&[10, 999, 20]), 3);
    }
}

//! The table properties that name a table's topic, and that tell other tools' `VACUUM` how much history to keep.

use std::collections::HashMap;

use deltalake::DeltaTable;
use spillway_domain::time::Period;

use super::commit_retry::{CommitRetry, single_attempt};
use crate::LakeResult;

/// Marks a table as a flow's, and names the topic that its offsets belong to.
pub(crate) const TOPIC_PROPERTY: &str = "spillway.topic";
const DAY_SECONDS: u64 = 24 * 60 * 60;
/// Delta's own default for how long commits stay.
const USUAL_LOG_AGE: Period = Period::seconds(30 * DAY_SECONDS);

pub(crate) fn property<'a>(table: &'a DeltaTable, name: &str) -> LakeResult<Option<&'a String>> {
    Ok(table.snapshot()?.metadata().configuration().get(name))
}

/// The name of the topic that feeds a table, if it is a flow's.
pub(crate) fn topic_of(table: &DeltaTable) -> LakeResult<Option<&str>> {
    Ok(property(table, TOPIC_PROPERTY)?.map(String::as_str))
}

pub(crate) fn history_properties(history: Period) -> HashMap<String, String> {
    HashMap::from([
        ("delta.deletedFileRetentionDuration".into(), interval(history)),
        ("delta.logRetentionDuration".into(), interval(history.max(USUAL_LOG_AGE))),
    ])
}

/// Sets the table's retention properties from `history`. Commits only if they differ.
pub(crate) async fn declare_history(table: &mut DeltaTable, history: Period) -> LakeResult<()> {
    let (wanted, mut retry) = (history_properties(history), CommitRetry::new());
    loop {
        let declared = table.snapshot()?.metadata().configuration();
        if wanted.iter().all(|(name, value)| declared.get(name) == Some(value)) {
            return Ok(());
        }
        let change = table.clone().set_tbl_properties().with_properties(wanted.clone()).with_raise_if_not_exists(false);
        retry.settle(change.with_commit_properties(single_attempt()).await).await?;
        table.update_state().await?;
    }
}

fn interval(period: Period) -> String {
    match period.0.as_secs_f64().ceil() as u64 {
        seconds if seconds % DAY_SECONDS == 0 => format!("interval {} days", seconds / DAY_SECONDS),
        seconds => format!("interval {seconds} seconds"),
    }
}

//! Applies `lake.retention`: drops the days that a table has kept for long enough.

use deltalake::DeltaTable;
use deltalake::protocol::DeltaOperation;
use jiff::Timestamp;
use jiff::civil::Date;
use spillway_domain::settings;
use spillway_domain::time::{self, Period};

use crate::delta::{CommitRetry, DATE, DataFile, LoadedTable, commit, day_of, has_days};
use crate::rollup::{EVENTS, PASTE_STATS, days_to_recount};
use crate::{Lake, LakeResult, TableName};

/// Drops each day that ended more than `period` ago. Its files stay until vacuum takes them.
pub(super) async fn expire(lake: &Lake, name: &TableName, table: &mut DeltaTable, period: Period) -> LakeResult<()> {
    let first_kept = first_day_kept(period, time::now());
    let mut retry = CommitRetry::new();
    loop {
        let mut files = DataFile::all(table)?;
        files.retain(|file| file.day().is_some_and(|day| day < first_kept));
        if name.as_str() == EVENTS && !files.is_empty() {
            // No event expires before the rollups have counted it.
            let uncounted = days_to_recount(table, &LoadedTable::read(lake.load_built_in(PASTE_STATS).await?).await?)?;
            files.retain(|file| file.day().is_some_and(|day| !uncounted.contains_key(&day)));
        }
        if files.is_empty() {
            return Ok(());
        }
        let operation = DeltaOperation::Delete { predicate: Some(format!("{DATE} < '{first_kept}'")) };
        let actions = files.iter().map(|file| file.removal(true)).collect();
        if retry.settle(commit(table, operation, actions, &[]).await).await?.is_some() {
            return Ok(());
        }
        table.update_state().await?;
    }
}

/// A line for each entry of `lake.retention` that can have no effect.
pub async fn ineffective_retentions(lake: &Lake, settings: &settings::Lake) -> LakeResult<Vec<String>> {
    let mut lines = Vec::new();
    for name in settings.retention.keys() {
        let table = match name.parse() {
            Ok(name) => lake.load(&name).await?,
            Err(_) => None,
        };
        let cause = match table {
            None => "there is no such table",
            Some(table) if !has_days(&table)? => "the table is not partitioned by `date`",
            Some(_) => continue,
        };
        lines.push(format!("`lake.retention.{name}` drops nothing, since {cause}"));
    }
    Ok(lines)
}

fn first_day_kept(period: Period, now: Timestamp) -> Date {
    day_of(period.before(now))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_is_kept_until_the_period_has_passed_since_its_end() {
        let first = |now: &str| first_day_kept(Period::seconds(2 * 24 * 60 * 60), now.parse().unwrap()).to_string();
        assert_eq!(first("2031-05-19T23:59:59Z"), "2031-05-17");
        assert_eq!(first("2031-05-20T00:00:00Z"), "2031-05-18");
    }
}

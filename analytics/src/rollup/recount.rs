//! Works a day out afresh from its events, and corrects `paste_stats` by the difference.

use std::collections::BTreeMap;

use deltalake::DeltaTable;
use deltalake::kernel::Transaction;
use futures::TryStreamExt;
use jiff::civil::Date;

use super::changes::Spool;
use super::{Rollup, with_producer};
use crate::files::{DataFile, rows_by_day};
use crate::journal::Marked;
use crate::{LakeError, LakeResult};

/// Each time that another worker's recount lands first, the day is nearer to right.
const RECOUNT_ATTEMPTS: usize = 5;

/// `arrival = 1` is the rule of the view `unique_events`.
const CORRECTIONS: &str = "
    WITH arrivals AS (
        SELECT paste_id, visitor, received_at, kind = 'read' AS is_read, kind = 'impression' AS is_impression,
               kind = 'like' AS is_like, kind = 'share' AS is_share,
               row_number() OVER (PARTITION BY event_id, producer ORDER BY received_at, log_partition, log_offset)
                   AS arrival
        FROM events
    ), visits AS (
        SELECT *, row_number() OVER (PARTITION BY paste_id, visitor, is_read ORDER BY received_at) AS visit
        FROM arrivals WHERE arrival = 1 AND paste_id IS NOT NULL
    ), terms AS (
        SELECT paste_id, date_trunc('hour', received_at) AS hour, CAST(is_read AS BIGINT) AS reads,
               CAST(is_impression AS BIGINT) AS impressions,
               CAST(is_read AND visit = 1 AND visitor IS NOT NULL AS BIGINT) AS visitors,
               CAST(is_like AS BIGINT) AS likes, CAST(is_share AS BIGINT) AS shares
        FROM visits
        UNION ALL
        SELECT paste_id, hour, -reads AS reads, -impressions AS impressions, -visitors AS visitors, -likes AS likes,
               -shares AS shares
        FROM stored
    )
    SELECT * FROM (
        SELECT paste_id, hour, sum(reads) AS reads, sum(impressions) AS impressions, sum(visitors) AS visitors,
               sum(likes) AS likes, sum(shares) AS shares
        FROM terms GROUP BY paste_id, hour
    )
    WHERE reads <> 0 OR impressions <> 0 OR visitors <> 0 OR likes <> 0 OR shares <> 0";

impl Rollup {
    /// Catches up, then recounts each day that has gained events since its last recount.
    pub async fn recount(&self) -> LakeResult<()> {
        let Some((events, stats)) = self.level_tables().await? else { return Ok(()) };
        for (day, rows) in days_to_recount(&events, &stats)? {
            self.recount_day(day, rows).await?;
        }
        Ok(())
    }

    /// Returns once a recount of at least this many of the day's rows has landed, unless `events` is behind.
    async fn recount_day(&self, day: Date, rows: u64) -> LakeResult<()> {
        for _ in 0..RECOUNT_ATTEMPTS {
            let Some((events, stats)) = self.level_tables().await? else { return Ok(()) };
            let before = rows_recounted(&stats, day);
            let files = DataFile::of_day(&events, day)?;
            let rows_now: u64 = files.iter().map(DataFile::rows).sum();
            if before >= rows.min(rows_now) {
                return Ok(());
            }
            let bench = self.lake.workbench(self.memory).await?;
            let stored = bench.read(&stats.table, &DataFile::of_day(&stats.table, day)?).await?;
            let inputs = vec![("events", with_producer(bench.read(&events, &files).await?)?), ("stored", stored)];
            let mut corrections = bench.sql(CORRECTIONS, inputs).await?.execute_stream().await?;
            let mut spool = Spool::new()?;
            while let Some(rows) = corrections.try_next().await? {
                spool.push(&rows)?;
            }

            // Passes may have landed meanwhile: they only add. Another recount would have made the same corrections.
            let mut slot = self.state.lock().await;
            let mut state = self.resume(slot.take()).await?;
            let marks = [Transaction::new(day_mark(day), rows_now.cast_signed())];
            let is_due = |stats: &Marked| rows_recounted(stats, day) == before;
            let has_landed = spool.finish()?.apply(&bench, &mut state.stats, &marks, is_due).await?;
            *slot = Some(state);
            if has_landed {
                return Ok(());
            }
        }
        Err(LakeError::unavailable(format!("other workers won {RECOUNT_ATTEMPTS} recounts of {day} in a row")))
    }

    /// A version of `events`, and one of `paste_stats` that has counted just those rows. None while `events` is behind.
    async fn level_tables(&self) -> LakeResult<Option<(DeltaTable, Marked)>> {
        let mut slot = self.state.lock().await;
        let mut state = self.resume(slot.take()).await?;
        let tables = self.pass(&mut state).await?.then(|| (state.events.table.clone(), state.stats.clone()));
        *slot = Some(state);
        Ok(tables)
    }
}

/// The days that have more events than at their last recount, and how many they have. A day that has fewer lost them
/// to retention, and keeps its counts.
pub(crate) fn days_to_recount(events: &DeltaTable, stats: &Marked) -> LakeResult<BTreeMap<Date, u64>> {
    Ok(rows_by_day(events)?.into_iter().filter(|&(day, rows)| rows > rows_recounted(stats, day)).collect())
}

/// Has the next recount work this day out again.
pub(crate) fn mark_for_recount(day: Date) -> Transaction {
    Transaction::new(day_mark(day), 0)
}

fn rows_recounted(stats: &Marked, day: Date) -> u64 {
    stats.mark(&day_mark(day)).unwrap_or(0).cast_unsigned()
}

fn day_mark(day: Date) -> String {
    format!("rollup/recounted/{day}")
}

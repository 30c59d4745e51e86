//! Works a day out afresh from its events, and corrects `paste_stats` by the difference.

use std::collections::BTreeMap;

use deltalake::DeltaTable;
use deltalake::kernel::Transaction;
use futures::TryStreamExt;
use jiff::civil::Date;

use super::changes::Spool;
use super::paste_stats::with_producer;
use crate::LakeResult;
use crate::delta::{DataFile, LoadedTable, rows_by_day};
use crate::sql::UpkeepSession;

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

/// What must be added to `stats` for it to agree with the `events` of `day`.
pub(super) async fn corrections(
    session: &UpkeepSession,
    events: &DeltaTable,
    stats: &DeltaTable,
    day: Date,
) -> LakeResult<Spool> {
    let stored = session.read(stats, &DataFile::of_day(stats, day)?).await?;
    let events = with_producer(session.read(events, &DataFile::of_day(events, day)?).await?)?;
    let inputs = vec![("events", events), ("stored", stored)];
    let mut corrections = session.sql(CORRECTIONS, inputs).await?.execute_stream().await?;
    let mut spool = Spool::new()?;
    while let Some(rows) = corrections.try_next().await? {
        spool.push(&rows)?;
    }
    Ok(spool)
}

/// The days that have more events than at their last recount, and how many they have. A day that has fewer lost them
/// to retention, and keeps its counts.
pub(crate) fn days_to_recount(events: &DeltaTable, stats: &LoadedTable) -> LakeResult<BTreeMap<Date, u64>> {
    Ok(rows_by_day(events)?.into_iter().filter(|&(day, rows)| rows > rows_recounted(stats, day)).collect())
}

/// Records how many of a day's events were recounted. With 0, the next recount works the day out again.
pub(crate) fn recounted(day: Date, rows: u64) -> Transaction {
    Transaction::new(recount_app_id(day), rows.cast_signed())
}

pub(super) fn rows_recounted(stats: &LoadedTable, day: Date) -> u64 {
    stats.txn_version(&recount_app_id(day)).unwrap_or(0).cast_unsigned()
}

fn recount_app_id(day: Date) -> String {
    format!("rollup/recounted/{day}")
}

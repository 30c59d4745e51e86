//! Answers questions about pastes from `paste_stats` alone.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Int64Type, TimestampMicrosecondType};
use bytesize::ByteSize;
use datafusion::functions_aggregate::expr_fn::sum;
use datafusion::logical_expr::{cast, when};
use datafusion::prelude::{DataFrame, col, lit};
use datafusion::scalar::ScalarValue;
use deltalake::DeltaTable;
use futures::TryStreamExt;
use jiff::Timestamp;
use spillway_domain::paste::PasteId;
use spillway_domain::services::statistics::{Counts, HourStats, MAX_HOURS, PasteStats, Trend};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::PASTE_STATS;
use super::paste_stats::{COUNTS, HOUR, HOUR_MICROS, PASTE_ID, counts_schema};
use crate::delta::{fit, update_table};
use crate::lake::{Damage, MissingRecords};
use crate::sql::UpkeepSession;
use crate::{Lake, LakeError, LakeResult, TableName};

/// How long a loaded version of the table is used before it is refreshed.
const REFRESH_EVERY: Duration = Duration::from_secs(1);
/// The memory limit of all queries together.
const MEMORY: ByteSize = ByteSize::mib(64);

pub struct StatsReader {
    lake: Lake,
    last: Mutex<Option<(StatsView, Instant)>>,
}

/// One version of `paste_stats`.
#[derive(Clone)]
pub struct StatsView {
    table: DeltaTable,
    session: Arc<UpkeepSession>,
}

impl StatsReader {
    pub fn new(lake: Lake) -> Self {
        Self { lake, last: Mutex::default() }
    }

    pub async fn view(&self) -> LakeResult<StatsView> {
        let mut last = self.last.lock().await;
        let (view, looked_at) = match last.take() {
            Some((view, looked_at)) if looked_at.elapsed() < REFRESH_EVERY => (view, looked_at),
            Some((mut view, _)) => {
                update_table(&mut view.table).await?;
                (view, Instant::now())
            }
            None => {
                let table = self.lake.load_built_in(PASTE_STATS).await?;
                (StatsView { table, session: Arc::new(UpkeepSession::new(&self.lake, MEMORY).await?) }, Instant::now())
            }
        };
        *last = Some((view.clone(), looked_at));
        let missing = MissingRecords::of_table(&view.table)?;
        Damage { missing, ..Damage::of(&TableName::built_in(PASTE_STATS), Vec::new()) }.into_result()?;
        Ok(view)
    }
}

impl StatsView {
    pub fn version(&self) -> u64 {
        self.table.version().expect("a view's table is loaded")
    }

    /// A paste's statistics, except its last access, which the index keeps.
    pub async fn paste(&self, id: PasteId) -> LakeResult<PasteStats> {
        let its_rows = self.rows().await?.filter(col(PASTE_ID).eq(lit(id)))?.sort_by(vec![col(HOUR)])?;
        let mut batches = its_rows.execute_stream().await?;
        let (mut total, mut hours) = (Counts::default(), VecDeque::new());
        while let Some(rows) = batches.try_next().await? {
            for hour in hours_in(&fit(&rows, &counts_schema())?)? {
                total += hour.counts;
                if hours.len() == MAX_HOURS {
                    hours.pop_front();
                }
                hours.push_back(hour);
            }
        }
        Ok(PasteStats { total, last_accessed: None, hours: hours.into() })
    }

    /// The pastes that were read most in the hour up to `now`, public or not. Rows are whole hours, so the one before
    /// the current one counts by the share of it that is in range.
    pub async fn most_read(&self, now: Timestamp, limit: usize) -> LakeResult<Vec<Trend>> {
        let elapsed = now.as_microsecond().rem_euclid(HOUR_MICROS);
        let hour = |ago: i64| {
            let start = now.as_microsecond() - elapsed - ago * HOUR_MICROS;
            lit(ScalarValue::TimestampMicrosecond(Some(start), Some("UTC".into())))
        };
        let share = when(col(HOUR).lt(hour(0)), lit(1.0 - elapsed as f64 / HOUR_MICROS as f64)).otherwise(lit(1.0))?;
        let rounded = cast(col("weight") + lit(0.5), DataType::Int64);
        let ranking = (self.rows().await?.filter(col(HOUR).between(hour(1), hour(0)))?)
            .aggregate(vec![col(PASTE_ID)], vec![sum(col("reads") * share).alias("weight")])?
            .select([col(PASTE_ID), rounded.alias("reads")])?
            .filter(col("reads").gt(lit(0)))?
            .sort(vec![col("reads").sort(false, false), col(PASTE_ID).sort(false, false)])?
            .limit(0, Some(limit))?;
        let mut trends = Vec::new();
        for rows in ranking.collect().await? {
            let [ids, reads] = [PASTE_ID, "reads"].map(|name| rows[name].as_primitive::<Int64Type>().values());
            trends.extend(ids.iter().zip(reads).map(|(&paste_id, &reads)| Trend { paste_id, reads }));
        }
        Ok(trends)
    }

    async fn rows(&self) -> LakeResult<DataFrame> {
        Ok(self.session.0.read_table(self.table.table_provider().await?)?)
    }
}

fn hours_in(rows: &RecordBatch) -> LakeResult<Vec<HourStats>> {
    let columns = COUNTS.map(|name| rows[name].as_primitive::<Int64Type>());
    let hour_at = |(row, &hour): (usize, &i64)| {
        let [reads, impressions, visitors, likes, shares] = columns.map(|column| column.value(row));
        let hour = Timestamp::from_microsecond(hour).map_err(LakeError::unavailable)?;
        Ok(HourStats { hour, counts: Counts { reads, impressions, visitors, likes, shares } })
    };
    rows[HOUR].as_primitive::<TimestampMicrosecondType>().values().iter().enumerate().map(hour_at).collect()
}

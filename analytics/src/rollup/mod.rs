//! The table `paste_stats`: what `events` adds up to, for each paste and hour.
//!
//! A frequent [`incremental`] pass adds the events that came since the last one. A slower [`recount`] works a day out
//! afresh, which finds its visitors and whatever duplicates the passes let through. Both yield [`changes`] to be added
//! to the table, so neither waits for the other; each commits them with a Delta transaction that fences other workers.

mod backlog;
mod changes;
mod counted_ids;
mod incremental;
mod paste_stats;
mod reader;
mod recount;

use bytesize::ByteSize;
use deltalake::DeltaTable;
use futures::future::BoxFuture;
use jiff::civil::Date;
use spillway_domain::Stores;
use spillway_domain::paste::Permutation;
use tokio::sync::Mutex;

use self::incremental::{IncrementalPass, RollupState};
pub(crate) use self::paste_stats::{EVENTS, PASTE_STATS, create_paste_stats};
pub use self::reader::{StatsReader, StatsView};
use self::recount::{corrections, rows_recounted};
pub(crate) use self::recount::{days_to_recount, recounted};
use crate::delta::{DataFile, LoadedTable};
use crate::sql::UpkeepSession;
use crate::{Lake, LakeError, LakeResult};

/// Each attempt lost to another worker's recount leaves less to correct.
const RECOUNT_ATTEMPTS: usize = 5;

pub struct Rollup {
    pass: IncrementalPass,
    /// Held for a pass, and for the start and the end of a recount. Empty after a failure.
    state: Mutex<Option<RollupState>>,
}

impl Rollup {
    pub fn new(lake: &Lake, stores: &Stores, memory: ByteSize) -> Self {
        let (lake, index, keys) = (lake.clone(), stores.index.clone(), Permutation::new(&stores.install));
        Self { pass: IncrementalPass { lake, index, keys, memory }, state: Mutex::default() }
    }

    /// Counts all that `events` holds, except for visitors. With nothing new it writes nothing.
    pub async fn catch_up(&self) -> LakeResult<()> {
        self.caught_up_tables().await.map(drop)
    }

    /// Catches up, then recounts each day that has gained events since its last recount.
    pub fn recount(&self) -> BoxFuture<'_, LakeResult<()>> {
        Box::pin(async move {
            let Some((events, stats)) = self.caught_up_tables().await? else { return Ok(()) };
            for (day, rows) in days_to_recount(&events, &stats)? {
                self.recount_day(day, rows).await?;
            }
            Ok(())
        })
    }

    /// Returns once a recount of at least this many of the day's rows has landed, unless `events` is behind.
    async fn recount_day(&self, day: Date, rows: u64) -> LakeResult<()> {
        for _ in 0..RECOUNT_ATTEMPTS {
            let Some((events, stats)) = self.caught_up_tables().await? else { return Ok(()) };
            let before = rows_recounted(&stats, day);
            let rows_now: u64 = DataFile::of_day(&events, day)?.iter().map(DataFile::rows).sum();
            if before >= rows.min(rows_now) {
                return Ok(());
            }
            let session = UpkeepSession::new(&self.pass.lake, self.pass.memory).await?;
            let spool = corrections(&session, &events, &stats.table, day).await?;

            // Passes may have landed meanwhile: they only add. Another recount would have made the same corrections.
            let mut slot = self.state.lock().await;
            let mut state = self.resume(slot.take()).await?;
            let txns = [recounted(day, rows_now)];
            let is_due = |stats: &LoadedTable| rows_recounted(stats, day) == before;
            let has_landed = spool.finish()?.apply(&session, &mut state.stats, &txns, is_due).await?;
            *slot = Some(state);
            if has_landed {
                return Ok(());
            }
        }
        Err(LakeError::unavailable(format!("other workers won {RECOUNT_ATTEMPTS} recounts of {day} in a row")))
    }

    /// A version of `events`, and one of `paste_stats` that has counted just those rows. None while `events` is behind.
    fn caught_up_tables(&self) -> BoxFuture<'_, LakeResult<Option<(DeltaTable, LoadedTable)>>> {
        Box::pin(async move {
            let mut slot = self.state.lock().await;
            let mut state = self.resume(slot.take()).await?;
            let tables = self.pass.run(&mut state).await?.then(|| (state.events.table.clone(), state.stats.clone()));
            *slot = Some(state);
            Ok(tables)
        })
    }

    /// Refreshes the tables kept from the last run, or loads them.
    async fn resume(&self, left: Option<RollupState>) -> LakeResult<RollupState> {
        // In this order, `events` is never behind what `paste_stats` has read of it, unless it was restored.
        if let Some(mut state) = left {
            state.stats.refresh().await?;
            state.events.refresh().await?;
            return Ok(state);
        }
        self.pass.lake.storage_to_write().await?;
        let stats = LoadedTable::read(self.pass.lake.load_built_in(PASTE_STATS).await?).await?;
        let events = LoadedTable::read(self.pass.lake.load_built_in(EVENTS).await?).await?;
        Ok(RollupState { events, stats, counted: Default::default() })
    }
}

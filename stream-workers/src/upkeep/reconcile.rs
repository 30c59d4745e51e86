//! Finds, by the lake's account, the gone pastes that the queue of erasures misses: an index that was put back has
//! forgotten its newest entries, and a clock that was ahead has dated some in the future.

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Int64Type, TimestampMicrosecondType};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use spillway_analytics::{LakeError, LakeResult};
use spillway_domain::index::{Erasure, Shelf, Standing};
use spillway_domain::key::{KEY_SPACE, PasteKey, Permutation};
use spillway_domain::log::{Position, Topic};
use spillway_domain::stores::check_format;
use spillway_domain::{StoreResult, time};

use crate::Pipeline;
use crate::progress::stored_until;
use crate::sweeper::{erase, is_in_log};

const DOCUMENT: &str = "reconciled";
const FORMAT: u32 = 1;
/// The index that was put back may be the wrong copy. The operator has this long to put back a newer one.
const ORPHANS_STAY: SignedDuration = SignedDuration::from_hours(7 * 24);
/// A pass starts this far before the last one ended, since nodes' clocks date the rows and the log's dates the end.
const OVERLAP: SignedDuration = SignedDuration::from_mins(5);
const LOOKUPS_AT_ONCE: usize = 16;
/// A paste that has an object holds up no trim, so its place in the log is of no account.
const NOT_IN_LOG: Position = Position { partition: 0, offset: -1 };

/// It is kept in the index, so it goes back in time with it.
#[derive(Default, Serialize, Deserialize)]
struct Watermark {
    format: u32,
    until: Timestamp,
}

/// A paste that the lake names, and a time that goes with it.
type Candidate = (PasteKey, Option<Timestamp>);

impl Pipeline {
    pub(super) async fn reconcile(&self) -> LakeResult<()> {
        let (index, now) = (&self.stores.index, time::now());
        let last: Option<Watermark> = index.read(Shelf::System, DOCUMENT).await?;
        last.iter().try_for_each(|last| check_format("the watermark of reconciling", last.format, FORMAT))?;
        let since = last.map(|last| last.until).filter(|&until| until <= now).unwrap_or(now - ORPHANS_STAY) - OVERLAP;
        let until = stored_until(self, Topic::Pastes).await?.min(stored_until(self, Topic::Events).await?);

        let orphans = self.queue_orphans(since).await?;
        if orphans > 0 {
            tracing::warn!(
                "the index does not know {orphans} stored pastes: unless a newer one is put back, their text is \
                 erased as they expire, or at {:.0}",
                now + ORPHANS_STAY
            );
        }
        // A burn shows only as a read, and there are too many of those to go through without a cause.
        let with_burns = orphans > 0 || self.has_reads_after(now + OVERLAP).await?;
        self.finish_removals(since, with_burns).await?;

        let advance = |watermark: &mut Watermark| {
            *watermark = Watermark { format: FORMAT, until };
            LakeResult::Ok(())
        };
        index.update(Shelf::System, DOCUMENT, advance).await
    }

    /// An orphan has an object and no row, so nobody can read or delete it. Returns how many there are.
    async fn queue_orphans(&self, since: Timestamp) -> LakeResult<usize> {
        let sql = format!("SELECT paste_id, expires_at FROM pastes WHERE created_at > '{since}'");
        let queued = self.candidates(&sql).await?.map_ok(async |(key, expires_at): Candidate| {
            let (stores, now) = (&self.stores, time::now());
            if stores.index.find(key).await? != Standing::Unknown || stores.blobs.get(key).await?.is_none() {
                return Ok(0);
            }
            match expires_at.unwrap_or(Timestamp::MAX).min(now + ORPHANS_STAY) {
                due if due <= now => erase(stores, key).await?,
                due => stores.index.queue_erasure(Erasure { due, key, position: NOT_IN_LOG }).await?,
            }
            Ok(1)
        });
        queued.try_buffer_unordered(LOOKUPS_AT_ONCE).try_fold(0, async |sum, queued| Ok(sum + queued)).await
    }

    async fn has_reads_after(&self, time: Timestamp) -> LakeResult<bool> {
        let sql = format!("SELECT 1 FROM events WHERE kind = 'read' AND occurred_at > '{time}' LIMIT 1");
        let found: Vec<_> = self.lake.query(&sql).await?.try_collect().await?;
        Ok(found.iter().any(|rows| rows.num_rows() > 0))
    }

    async fn finish_removals(&self, since: Timestamp, with_burns: bool) -> LakeResult<()> {
        let of_kind = |kind| {
            format!("SELECT paste_id, occurred_at FROM events WHERE kind = '{kind}' AND occurred_at > '{since}'")
        };
        let mut sql = of_kind("delete");
        if with_burns {
            sql += &format!(" UNION ALL {} AND paste_id IN (SELECT paste_id FROM pastes WHERE burn)", of_kind("read"));
        }
        let finish = async |removed| Ok(self.finish_removal(removed).await?);
        self.candidates(&sql).await?.try_for_each_concurrent(LOOKUPS_AT_ONCE, finish).await
    }

    async fn finish_removal(&self, (key, removed_at): Candidate) -> StoreResult<()> {
        let stores = &self.stores;
        match stores.index.find(key).await? {
            Standing::Removed if removed_at > Some(time::now()) => erase(stores, key).await,
            // Whoever writes straight to the topic can forge an event, so one alone takes no text away. The log is
            // asked first, since a body moves from there to the blobs.
            Standing::Stored(row)
                if !is_in_log(&*stores.log, key, row.position).await? && stores.blobs.get(key).await?.is_none() =>
            {
                stores.remove(&row).await?;
                erase(stores, key).await
            }
            _ => Ok(()),
        }
    }

    async fn candidates(&self, sql: &str) -> LakeResult<impl Stream<Item = LakeResult<Candidate>>> {
        let keys = Permutation::new(&self.stores.install);
        let batches = self.lake.query(sql).await?.err_into::<LakeError>();
        Ok(batches.map_ok(move |rows| stream::iter(candidates_in(&rows, &keys)).map(Ok)).try_flatten())
    }
}

fn candidates_in(rows: &RecordBatch, keys: &Permutation) -> Vec<Candidate> {
    let ids = rows.column(0).as_primitive::<Int64Type>();
    let times = rows.column(1).as_primitive::<TimestampMicrosecondType>();
    let candidate = |(id, at): (Option<i64>, Option<i64>)| {
        let key = keys.key(id.filter(|id| (0..KEY_SPACE).contains(id))?);
        Some((key, at.and_then(|micros| Timestamp::from_microsecond(micros).ok())))
    };
    ids.iter().zip(times).filter_map(candidate).collect()
}

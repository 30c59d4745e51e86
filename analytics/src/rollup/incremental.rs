//! One pass: counts the events that came since the last one, and records each paste's last access.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef, TimestampMicrosecondType};
use bytesize::ByteSize;
use datafusion::prelude::{DataFrame, col};
use futures::TryStreamExt;
use jiff::Timestamp;
use spillway_domain::paste::{KEY_SPACE, PasteId, Permutation};
use spillway_domain::services::statistics::Counts;
use spillway_domain::stores::index::Index;

use super::backlog::{Backlog, UncountedRows, backlog};
use super::changes::Spool;
use super::counted_ids::CountedIds;
use super::paste_stats::{HOUR_MICROS, PASTE_ID, PRODUCER, counts_schema, with_producer};
use crate::delta::{DataFile, LoadedTable, day_of, fit, utc_timestamp};
use crate::sink::StoredOffsets;
use crate::sql::UpkeepSession;
use crate::{Lake, LakeError, LakeResult};

const KIND: &str = "kind";
const EVENT_ID: &str = "event_id";
const RECEIVED_AT: &str = "received_at";

/// The counted kinds that a producer may post, and so may post twice. A read is the server's own.
const POSTED: [&str; 3] = ["impression", "like", "share"];
/// How many pastes' hours are added up in memory before they go to the spool.
const MAX_ROWS_IN_MEMORY: usize = 100_000;
/// Each attempt lost to another worker's pass leaves less to do.
const PASS_ATTEMPTS: usize = 10;

pub(super) struct IncrementalPass {
    pub lake: Lake,
    pub index: Arc<dyn Index>,
    pub keys: Permutation,
    pub memory: ByteSize,
}

/// What one pass leaves for the next.
pub(super) struct RollupState {
    pub events: LoadedTable,
    pub stats: LoadedTable,
    pub counted: CountedIds,
}

impl IncrementalPass {
    /// Says whether the two tables in `state` then stand at the same offsets.
    pub async fn run(&self, state: &mut RollupState) -> LakeResult<bool> {
        for _ in 0..PASS_ATTEMPTS {
            let new = match backlog(&state.events, &state.stats).await? {
                Backlog::Nothing => return Ok(true),
                Backlog::EventsBehind => return Ok(false),
                Backlog::Rows(new) => new,
            };
            let session = UpkeepSession::new(&self.lake, self.memory).await?;
            let start = StoredOffsets(&state.stats.txns).all();
            if state.counted.as_of != start {
                state.counted = CountedIds::default();
            }
            load_ids(&session, state, &new).await?;
            let changes = self.count(&session, state, &new).await?.finish()?;
            let is_due = |stats: &LoadedTable| StoredOffsets(&stats.txns).all() == start;
            if changes.apply(&session, &mut state.stats, &new.txns, is_due).await? {
                state.counted.as_of = StoredOffsets(&state.stats.txns).all();
                return Ok(true);
            }
            state.counted = CountedIds::default();
            state.events.refresh().await?;
        }
        Err(LakeError::unavailable(format!("other workers won {PASS_ATTEMPTS} rollups in a row")))
    }

    async fn count(&self, session: &UpkeepSession, state: &mut RollupState, new: &UncountedRows) -> LakeResult<Spool> {
        let is_counted = |file: &&DataFile| is_posted(file) || file.partition_value(KIND) == Some("read");
        let files: Vec<DataFile> = new.files.iter().filter(is_counted).cloned().collect();
        let rows = session.read(&state.events.table, &files).await?.filter(new.filter.clone())?;
        let mut batches = event_columns(rows)?.sort_by(vec![col(RECEIVED_AT)])?.execute_stream().await?;
        let (mut hourly, mut spool) = (HourlyCounts::default(), Spool::new()?);
        while let Some(rows) = batches.try_next().await? {
            for event in events_in(&fit(&rows, &event_schema())?) {
                if event.kind == "read" || state.counted.is_first(day_of(event.received_at), event.producer, event.id) {
                    hourly.add(&event);
                }
            }
            if hourly.counts.len() >= MAX_ROWS_IN_MEMORY {
                self.spill(std::mem::take(&mut hourly), &mut spool).await?;
            }
        }
        self.spill(hourly, &mut spool).await?;
        Ok(spool)
    }

    /// Last accesses are recorded before the commit, so a crash repeats them, which is harmless, and loses none.
    async fn spill(&self, hourly: HourlyCounts, spool: &mut Spool) -> LakeResult<()> {
        spool.push(&hourly.rows()?)?;
        let accesses: Vec<_> = hourly.last_reads.into_iter().map(|(id, at)| (self.keys.key(id), at)).collect();
        Ok(self.index.record_accesses(&accesses).await?)
    }
}

/// Reads the ids that are counted already, once for each day in which something was posted.
async fn load_ids(session: &UpkeepSession, state: &mut RollupState, new: &UncountedRows) -> LakeResult<()> {
    let days: BTreeSet<_> = new.files.iter().filter(|file| is_posted(file)).filter_map(DataFile::day).collect();
    for day in days {
        if !state.counted.days.insert(day) || StoredOffsets(&state.stats.txns).all().is_empty() {
            continue;
        }
        let files: Vec<DataFile> = DataFile::of_day(&state.events.table, day)?.into_iter().filter(is_posted).collect();
        let earlier = session.read(&state.events.table, &files).await?.filter(!new.filter.clone())?;
        let mut batches = event_columns(earlier)?.execute_stream().await?;
        while let Some(rows) = batches.try_next().await? {
            for event in events_in(&fit(&rows, &event_schema())?) {
                state.counted.is_first(day, event.producer, event.id);
            }
        }
    }
    Ok(())
}

fn is_posted(file: &DataFile) -> bool {
    file.partition_value(KIND).is_some_and(|kind| POSTED.contains(&kind))
}

struct Event<'a> {
    producer: Option<&'a str>,
    id: &'a str,
    kind: &'a str,
    paste_id: Option<PasteId>,
    received_at: Timestamp,
}

fn event_columns(events: DataFrame) -> LakeResult<DataFrame> {
    Ok(with_producer(events)?.select_columns(&[PRODUCER, EVENT_ID, KIND, PASTE_ID, RECEIVED_AT])?)
}

fn event_schema() -> SchemaRef {
    Arc::new(Schema::new(vec![
        Field::new(PRODUCER, DataType::Utf8, true),
        Field::new(EVENT_ID, DataType::Utf8, true),
        Field::new(KIND, DataType::Utf8, true),
        Field::new(PASTE_ID, DataType::Int64, true),
        Field::new(RECEIVED_AT, utc_timestamp(), true),
    ]))
}

fn events_in(rows: &RecordBatch) -> impl Iterator<Item = Event<'_>> {
    let (ids, kinds) = (rows[EVENT_ID].as_string::<i32>(), rows[KIND].as_string::<i32>());
    let producers = rows[PRODUCER].as_string::<i32>();
    let arrivals = rows[RECEIVED_AT].as_primitive::<TimestampMicrosecondType>();
    rows[PASTE_ID].as_primitive::<Int64Type>().iter().enumerate().filter_map(move |(row, paste_id)| {
        let received_at = Timestamp::from_microsecond(arrivals.value(row)).ok()?;
        let producer = producers.is_valid(row).then(|| producers.value(row));
        Some(Event { producer, id: ids.value(row), kind: kinds.value(row), paste_id, received_at })
    })
}

#[derive(Default)]
struct HourlyCounts {
    /// By paste, and by hour in microseconds.
    counts: HashMap<(PasteId, i64), Counts>,
    last_reads: HashMap<PasteId, Timestamp>,
}

impl HourlyCounts {
    /// Events come in the order of their arrival.
    fn add(&mut self, event: &Event) {
        let Some(paste_id) = event.paste_id else { return };
        let hour = event.received_at.as_microsecond().div_euclid(HOUR_MICROS) * HOUR_MICROS;
        let counts = self.counts.entry((paste_id, hour)).or_default();
        match event.kind {
            "impression" => counts.impressions += 1,
            "like" => counts.likes += 1,
            "share" => counts.shares += 1,
            _ => {
                counts.reads += 1;
                // A client that writes straight to the topic can send any number, which must not pass for a paste id.
                if (0..KEY_SPACE).contains(&paste_id) {
                    self.last_reads.insert(paste_id, event.received_at);
                }
            }
        }
    }

    fn rows(&self) -> LakeResult<RecordBatch> {
        let column = |count: fn(&Counts) -> i64| -> ArrayRef {
            Arc::new(Int64Array::from_iter_values(self.counts.values().map(count)))
        };
        let hours = TimestampMicrosecondArray::from_iter_values(self.counts.keys().map(|&(_, hour)| hour));
        let columns = vec![
            Arc::new(Int64Array::from_iter_values(self.counts.keys().map(|&(id, _)| id))) as ArrayRef,
            Arc::new(hours.with_timezone("UTC")),
            column(|counts| counts.reads),
            column(|counts| counts.impressions),
            column(|counts| counts.visitors),
            column(|counts| counts.likes),
            column(|counts| counts.shares),
        ];
        Ok(RecordBatch::try_new(counts_schema(), columns)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(kind: &'static str, paste_id: PasteId, second: i64) -> Event<'static> {
        let received_at = Timestamp::from_second(second).unwrap();
        Event { producer: None, id: "", kind, paste_id: Some(paste_id), received_at }
    }

    #[test]
    fn events_are_counted_by_kind_in_the_hour_of_their_arrival() {
        let mut hourly = HourlyCounts::default();
        for (kind, second) in [("read", 0), ("like", 1), ("impression", 2), ("read", 3599), ("share", 3600)] {
            hourly.add(&event(kind, 7, second));
        }
        hourly.add(&Event { paste_id: None, ..event("read", 7, 3601) });
        let first = Counts { reads: 2, likes: 1, impressions: 1, ..Counts::default() };
        let second = Counts { shares: 1, ..Counts::default() };
        assert_eq!(hourly.counts, HashMap::from([((7, 0), first), ((7, HOUR_MICROS), second)]));
        assert_eq!(hourly.last_reads, HashMap::from([(7, Timestamp::from_second(3599).unwrap())]));
    }

    #[test]
    fn a_read_of_an_id_that_no_paste_can_have_is_no_access() {
        let mut hourly = HourlyCounts::default();
        [-1, KEY_SPACE].into_iter().for_each(|id| hourly.add(&event("read", id, 0)));
        assert!(hourly.last_reads.is_empty());
    }
}

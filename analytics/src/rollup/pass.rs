//! One pass: counts the events that came since the last one, and records each paste's last access.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef, TimestampMicrosecondType};
use datafusion::prelude::{DataFrame, col};
use futures::TryStreamExt;
use jiff::Timestamp;
use spillway_domain::paste::{KEY_SPACE, PasteId};
use spillway_domain::services::statistics::Counts;

use super::changes::Spool;
use super::fresh::{Backlog, Fresh, backlog};
use super::seen::Seen;
use super::{HOUR_MICROS, PASTE_ID, PRODUCER, Rollup, State, counts_schema, with_producer};
use crate::columns::{fit, utc_timestamp};
use crate::files::{DataFile, day_of};
use crate::workbench::Workbench;
use crate::{LakeError, LakeResult};

const KIND: &str = "kind";
const EVENT_ID: &str = "event_id";
const RECEIVED_AT: &str = "received_at";

/// The counted kinds that a producer may post, and so may post twice. A read is the server's own.
const POSTED: [&str; 3] = ["impression", "like", "share"];
/// How many pastes' hours are added up in memory before they go to the spool.
const MAX_TALLY_ROWS: usize = 100_000;
/// Each time that another worker's pass lands first, there is less left to do.
const PASS_ATTEMPTS: usize = 10;

impl Rollup {
    /// Counts all that `events` holds, except for visitors. With nothing new it writes nothing.
    pub async fn catch_up(&self) -> LakeResult<()> {
        let mut slot = self.state.lock().await;
        let mut state = self.resume(slot.take()).await?;
        self.pass(&mut state).await?;
        *slot = Some(state);
        Ok(())
    }

    /// Says whether the two tables in `state` then stand at the same offsets.
    pub(super) async fn pass(&self, state: &mut State) -> LakeResult<bool> {
        for _ in 0..PASS_ATTEMPTS {
            let fresh = match backlog(&state.events, &state.stats).await? {
                Backlog::Nothing => return Ok(true),
                Backlog::EventsBehind => return Ok(false),
                Backlog::Rows(fresh) => fresh,
            };
            let bench = self.lake.workbench(self.memory).await?;
            let start = state.stats.progress();
            if state.seen.as_of != start {
                state.seen = Seen::default();
            }
            recall_ids(&bench, state, &fresh).await?;
            let changes = self.count(&bench, state, &fresh).await?.finish()?;
            if changes.apply(&bench, &mut state.stats, &fresh.marks, |stats| stats.progress() == start).await? {
                state.seen.as_of = state.stats.progress();
                return Ok(true);
            }
            state.seen = Seen::default();
            state.events.refresh().await?;
        }
        Err(LakeError::unavailable(format!("other workers won {PASS_ATTEMPTS} rollups in a row")))
    }

    async fn count(&self, bench: &Workbench, state: &mut State, fresh: &Fresh) -> LakeResult<Spool> {
        let is_counted = |file: &&DataFile| is_posted(file) || file.partition_value(KIND) == Some("read");
        let files: Vec<DataFile> = fresh.files.iter().filter(is_counted).cloned().collect();
        let rows = event_columns(bench.read(&state.events.table, &files).await?.filter(fresh.filter.clone())?)?;
        let mut batches = rows.sort_by(vec![col(RECEIVED_AT)])?.execute_stream().await?;
        let (mut tally, mut spool) = (Tally::default(), Spool::new()?);
        while let Some(rows) = batches.try_next().await? {
            for event in events_in(&fit(&rows, &event_schema())?) {
                if event.kind == "read" || state.seen.is_first(day_of(event.received_at), event.producer, event.id) {
                    tally.add(&event);
                }
            }
            if tally.counts.len() >= MAX_TALLY_ROWS {
                self.set_aside(std::mem::take(&mut tally), &mut spool).await?;
            }
        }
        self.set_aside(tally, &mut spool).await?;
        Ok(spool)
    }

    /// Accesses go before the commit: after a crash they are recorded twice, which is harmless, rather than never.
    async fn set_aside(&self, tally: Tally, spool: &mut Spool) -> LakeResult<()> {
        spool.push(&tally.rows()?)?;
        let accesses: Vec<_> = tally.last_reads.into_iter().map(|(id, at)| (self.keys.key(id), at)).collect();
        Ok(self.index.record_accesses(&accesses).await?)
    }
}

/// Reads the ids that are counted already, once for each day in which something was posted.
async fn recall_ids(bench: &Workbench, state: &mut State, fresh: &Fresh) -> LakeResult<()> {
    let days: BTreeSet<_> = fresh.files.iter().filter(|file| is_posted(file)).filter_map(DataFile::day).collect();
    for day in days {
        if !state.seen.days.insert(day) || state.stats.progress().is_empty() {
            continue;
        }
        let files: Vec<DataFile> = DataFile::of_day(&state.events.table, day)?.into_iter().filter(is_posted).collect();
        let earlier = bench.read(&state.events.table, &files).await?.filter(!fresh.filter.clone())?;
        let mut batches = event_columns(earlier)?.execute_stream().await?;
        while let Some(rows) = batches.try_next().await? {
            for event in events_in(&fit(&rows, &event_schema())?) {
                state.seen.is_first(day, event.producer, event.id);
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
struct Tally {
    /// By paste, and by hour in microseconds.
    counts: HashMap<(PasteId, i64), Counts>,
    last_reads: HashMap<PasteId, Timestamp>,
}

impl Tally {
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
                // Whoever writes straight to the topic can name any number, and it must not pass for a paste's.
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

//! The table `paste_stats`: what `events` adds up to, for each paste and hour.
//!
//! A frequent [`pass`] adds the events that came since the last one. A slower [`recount`] works a day out afresh, which
//! finds its visitors and whatever duplicates the passes let through. Both yield [`changes`] to be added to the table,
//! so neither waits for the other; and each commits them with a mark that fences any rival.

mod changes;
mod fresh;
mod pass;
mod reader;
mod recount;
mod seen;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use bytesize::ByteSize;
use datafusion::prelude::{DataFrame, lit};
use datafusion::scalar::ScalarValue;
use spillway_domain::Stores;
use spillway_domain::paste::Permutation;
use spillway_domain::stores::index::Index;
use tokio::sync::Mutex;

pub use self::reader::{StatsReader, StatsView};
pub(crate) use self::recount::{days_to_recount, mark_for_recount};
use self::seen::Seen;
use crate::columns::utc_timestamp;
use crate::files::DATE;
use crate::journal::Marked;
use crate::lake::NewTable;
use crate::{Lake, LakeResult, TableName};

pub(crate) const EVENTS: &str = "events";
pub(crate) const PASTE_STATS: &str = "paste_stats";

const PASTE_ID: &str = "paste_id";
const PRODUCER: &str = "producer";
const HOUR: &str = "hour";
const COUNTS: [&str; 5] = ["reads", "impressions", "visitors", "likes", "shares"];
const HOUR_MICROS: i64 = 60 * 60 * 1_000_000;

pub struct Rollup {
    lake: Lake,
    index: Arc<dyn Index>,
    keys: Permutation,
    memory: ByteSize,
    /// Held for a pass, and for the start and the end of a recount. Empty after a failure.
    state: Mutex<Option<State>>,
}

struct State {
    events: Marked,
    stats: Marked,
    seen: Seen,
}

impl Lake {
    pub fn rollup(&self, stores: &Stores, memory: ByteSize) -> Rollup {
        let keys = Permutation::new(&stores.install);
        Rollup { lake: self.clone(), index: stores.index.clone(), keys, memory, state: Mutex::default() }
    }

    pub(crate) async fn create_paste_stats(&self) -> LakeResult<()> {
        let mut fields = vec![Field::new(DATE, DataType::Date32, true)];
        fields.extend(counts_schema().fields().iter().map(|field| field.as_ref().clone()));
        let schema = Schema::new(fields);
        let new = NewTable { schema: &schema, partition_by: &[DATE], properties: Vec::new(), marks: Vec::new() };
        self.load_or_create(&TableName::built_in(PASTE_STATS), new).await.map(drop)
    }
}

impl Rollup {
    /// Brings the tables that the last turn left up to date, or loads them.
    async fn resume(&self, left: Option<State>) -> LakeResult<State> {
        // In this order, `events` is never behind what `paste_stats` has read of it, unless it was restored.
        if let Some(mut state) = left {
            state.stats.refresh().await?;
            state.events.refresh().await?;
            return Ok(state);
        }
        self.lake.storage_to_write().await?;
        let stats = Marked::read(self.lake.load_built_in(PASTE_STATS).await?).await?;
        let events = Marked::read(self.lake.load_built_in(EVENTS).await?).await?;
        Ok(State { events, stats, seen: Seen::default() })
    }
}

/// The columns of `paste_stats` but `date`.
fn counts_schema() -> SchemaRef {
    let mut fields = vec![Field::new(PASTE_ID, DataType::Int64, true), Field::new(HOUR, utc_timestamp(), true)];
    fields.extend(COUNTS.map(|name| Field::new(name, DataType::Int64, true)));
    Arc::new(Schema::new(fields))
}

/// `events` has no such column until `init` or its flow has run after an upgrade.
fn with_producer(events: DataFrame) -> LakeResult<DataFrame> {
    if events.schema().has_column_with_unqualified_name(PRODUCER) {
        return Ok(events);
    }
    Ok(events.with_column(PRODUCER, lit(ScalarValue::Utf8(None)))?)
}

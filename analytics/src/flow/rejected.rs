//! The table `rejected`: each record that a flow could not use, and each range that it never saw, once.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, BinaryArray, Date32Array, Int32Array, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{Int32Type, Int64Type};
use bytes::Bytes;
use datafusion::prelude::{Expr, col, lit};
use deltalake::DeltaTable;
use deltalake::writer::DeltaWriter;
use futures::TryStreamExt;
use jiff::Timestamp;
use spillway_domain::log::{Offset, Partition, Position, Record, Topic};
use spillway_domain::time;

use super::input::day_of;
use super::{DATE, INCARNATION, OFFSET, PARTITION};
use crate::columns::{fit, of_table, storable_schema};
use crate::lake::NewTable;
use crate::table::{Race, append, file_writer};
use crate::{Lake, LakeResult, TableName};

const MAX_CAUSE_CHARS: usize = 1000;
const RECORDS: &str = "records";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reject {
    pub position: Position,
    /// How many offsets it stands for; `None` if nobody can know.
    records: Option<i64>,
    at: Timestamp,
    pub cause: String,
    payload: Option<Bytes>,
}

impl Reject {
    pub(super) fn record(topic: Topic, record: &Record, cause: String) -> Self {
        let (cause, payload) = match topic {
            // Even a decoder's message might quote a paste.
            Topic::Pastes => ("not a valid record of a paste".to_owned(), None),
            // Copied, since a payload may be a slice that keeps its whole batch in memory.
            _ => (cause.chars().take(MAX_CAUSE_CHARS).collect(), Some(Bytes::copy_from_slice(&record.payload))),
        };
        Self { position: record.position, records: Some(1), at: record.appended_at, cause, payload }
    }

    /// A note of offsets that left the log unread.
    pub fn lost_range(partition: Partition, offsets: Range<Offset>) -> Self {
        let (first, last) = (offsets.start, offsets.end - 1);
        Self {
            position: Position { partition, offset: first },
            records: Some(offsets.end - offsets.start),
            at: time::now(),
            cause: format!(
                "lost: offsets {first} to {last} passed the log's retention, or were deleted, before the flow read them"
            ),
            payload: None,
        }
    }

    /// A note that the topic was deleted and made again. It has no place in the log, so that is given as -1.
    pub fn lost_topic() -> Self {
        Self {
            position: Position { partition: -1, offset: -1 },
            records: None,
            at: time::now(),
            cause: "lost: the topic was deleted and made again, with whatever the flow had not yet stored".into(),
            payload: None,
        }
    }

    /// A note that a partition lost its records from an offset on. Those that the table has read stay in it.
    pub fn lost_tail(partition: Partition, from: Offset) -> Self {
        let cause = format!("lost: the log went back to offset {from}, with whatever the flow had not yet stored");
        Self { position: Position { partition, offset: -1 }, cause, ..Self::lost_topic() }
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.cause.len() + self.payload.as_ref().map_or(0, Bytes::len)
    }
}

impl Lake {
    /// Lands the rejects that are not in the table yet. They go before their batch, which a crash may then repeat.
    pub async fn commit_rejects(&self, flow: &TableName, incarnation: &str, rejects: &[Reject]) -> LakeResult<()> {
        let mut table = self.rejected_table().await?;
        let mut race = Race::new();
        loop {
            let landed = self.landed_rejects(&table, flow, incarnation, rejects).await?;
            let new: Vec<&Reject> =
                rejects.iter().filter(|new| !landed.contains(&(new.position, new.records))).collect();
            if new.is_empty() {
                return Ok(());
            }
            let mut writer = file_writer(&table)?;
            writer.write(fit(&to_rows(flow.as_str(), incarnation, &new)?, &of_table(&table)?)?).await?;
            let files = writer.flush().await?;
            if race.settle(append(&mut table, &files, &[]).await).await?.is_some() {
                return Ok(());
            }
            table.update_state().await?;
        }
    }

    /// How many rows each flow has in `rejected`.
    pub async fn count_rejects(&self) -> LakeResult<HashMap<String, i64>> {
        let sql = "SELECT arrow_cast(flow, 'Utf8') AS flow, count(*) AS rejects FROM rejected GROUP BY 1";
        let mut counts = HashMap::new();
        let mut results = self.query(sql).await?;
        while let Some(rows) = results.try_next().await? {
            let flows = rows["flow"].as_string::<i32>().iter().map(|flow| flow.unwrap_or_default().to_owned());
            counts.extend(flows.zip(rows["rejects"].as_primitive::<Int64Type>().values().iter().copied()));
        }
        Ok(counts)
    }

    pub(crate) async fn rejected_table(&self) -> LakeResult<DeltaTable> {
        let schema = storable_schema(&to_rows("", "", &[])?.schema())?;
        let new = NewTable { schema: &schema, partition_by: &[DATE], properties: Vec::new(), marks: Vec::new() };
        self.load_or_create(&TableName::built_in("rejected"), new).await
    }

    async fn landed_rejects(
        &self,
        table: &DeltaTable,
        flow: &TableName,
        incarnation: &str,
        rejects: &[Reject],
    ) -> LakeResult<HashSet<(Position, Option<i64>)>> {
        let ours = col("flow").eq(lit(flow.as_str())).and(col(INCARNATION).eq(lit(incarnation)));
        let found = self.scan(table).await?.filter(ours.and(spanned_by(rejects)))?;
        let mut landed = HashSet::new();
        for rows in found.select_columns(&[PARTITION, OFFSET, RECORDS])?.collect().await? {
            let partitions = rows[PARTITION].as_primitive::<Int32Type>().values();
            let offsets = rows[OFFSET].as_primitive::<Int64Type>().values();
            let positions = partitions.iter().zip(offsets).map(|(&partition, &offset)| Position { partition, offset });
            landed.extend(positions.zip(rows[RECORDS].as_primitive::<Int64Type>()));
        }
        Ok(landed)
    }
}

/// From the first reject of each partition to its last: a filter whose size does not grow with their number.
fn spanned_by(rejects: &[Reject]) -> Expr {
    let mut spans = BTreeMap::new();
    for Position { partition, offset } in rejects.iter().map(|reject| reject.position) {
        let (first, last) = spans.entry(partition).or_insert((offset, offset));
        (*first, *last) = (offset.min(*first), offset.max(*last));
    }
    let within =
        |(partition, (first, last))| col(PARTITION).eq(lit(partition)).and(col(OFFSET).between(lit(first), lit(last)));
    spans.into_iter().map(within).reduce(Expr::or).unwrap_or(lit(false))
}

fn to_rows(flow: &str, incarnation: &str, rejects: &[&Reject]) -> LakeResult<RecordBatch> {
    let each = || rejects.iter();
    Ok(RecordBatch::try_from_iter([
        (DATE, Arc::new(Date32Array::from_iter_values(each().map(|reject| day_of(reject.at)))) as _),
        ("flow", Arc::new(StringArray::new_repeated(flow, rejects.len())) as _),
        ("cause", Arc::new(StringArray::from_iter_values(each().map(|reject| &reject.cause))) as _),
        ("payload", Arc::new(BinaryArray::from_iter(each().map(|reject| reject.payload.as_ref()))) as _),
        (RECORDS, Arc::new(Int64Array::from_iter(each().map(|reject| reject.records))) as _),
        (INCARNATION, Arc::new(StringArray::new_repeated(incarnation, rejects.len())) as _),
        (PARTITION, Arc::new(Int32Array::from_iter_values(each().map(|reject| reject.position.partition))) as _),
        (OFFSET, Arc::new(Int64Array::from_iter_values(each().map(|reject| reject.position.offset))) as _),
    ])?)
}

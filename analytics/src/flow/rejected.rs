//! The table `rejected`: each item that a node or a flow could not use, and each range that a flow never saw, once.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, Date32Array, Int32Array, Int64Array, RecordBatch, StringArray};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Int32Type, Int64Type};
use bytesize::ByteSize;
use datafusion::prelude::{Expr, col, lit};
use deltalake::DeltaTable;
use deltalake::writer::DeltaWriter;
use futures::TryStreamExt;
use spillway_domain::Stores;
use spillway_domain::privacy::redaction::Redactor;
use spillway_domain::stores::log::Position;

use super::input::day_of;
use super::swap::{Replaced, swap};
use super::{DATE, INCARNATION, OFFSET, PARTITION, Reject, Rows, Span};
use crate::columns::{fit, of_table, storable_schema};
use crate::fence::discard;
use crate::forget::{Mask, Subject};
use crate::journal::Marked;
use crate::lake::NewTable;
use crate::table::{Race, append, file_writer};
use crate::{Lake, LakeError, LakeResult, TableName};

pub(super) const FLOW: &str = "flow";
const RECORDS: &str = "records";
pub(super) const PAYLOAD: &str = "payload";

/// What a replay has rejected so far. Once its rows are swapped in, these replace the flow's earlier rejects.
pub struct RejectedRows {
    table: Marked,
    flow: TableName,
    lineage: String,
    rows: Rows,
}

impl RejectedRows {
    /// They also land at once, so that a replay which stops after its swap has dropped nothing in silence.
    pub async fn add(&mut self, lake: &Lake, stores: &Stores, rejects: Vec<Reject>) -> LakeResult<()> {
        let (rejects, rows) = redacted_rows(stores, &self.flow, &self.lineage, rejects).await?;
        lake.append_rejects(stores, &self.flow, &self.lineage, &rejects, &rows).await?;
        self.rows.write(&masked(stores, &rows).await?).await?;
        self.rows.flush().await
    }

    pub async fn swap(mut self, lake: &Lake, span: &Span, memory: ByteSize) -> LakeResult<()> {
        let replaced = Replaced { span, among: col(FLOW).eq(lit(self.flow.as_str())) };
        swap(lake, &mut self.table, replaced, self.rows, memory).await
    }
}

impl Lake {
    /// Lands the rejects that are not in the table yet. They go before their batch, which a crash may then repeat.
    pub async fn commit_rejects(
        &self,
        stores: &Stores,
        flow: &TableName,
        lineage: &str,
        rejects: Vec<Reject>,
    ) -> LakeResult<()> {
        let (rejects, rows) = redacted_rows(stores, flow, lineage, rejects).await?;
        self.append_rejects(stores, flow, lineage, &rejects, &rows).await
    }

    pub async fn rejected_rows(&self, stores: &Stores, flow: &TableName, lineage: &str) -> LakeResult<RejectedRows> {
        let table = Marked::read(self.rejected_table(stores).await?).await?;
        Ok(RejectedRows { rows: Rows::new(&table.table)?, table, flow: flow.clone(), lineage: lineage.to_owned() })
    }

    /// `rows` has one for each of `rejects`.
    async fn append_rejects(
        &self,
        stores: &Stores,
        flow: &TableName,
        lineage: &str,
        rejects: &[Reject],
        rows: &RecordBatch,
    ) -> LakeResult<()> {
        let mut table = self.rejected_table(stores).await?;
        let mut race = Race::new();
        loop {
            let landed = self.landed_rejects(&table, flow, lineage, rejects).await?;
            let is_new: BooleanArray =
                rejects.iter().map(|new| Some(!landed.contains(&(new.position, new.records)))).collect();
            if is_new.true_count() == 0 {
                return Ok(());
            }
            let mut writer = file_writer(&table)?;
            // After the version in hand was read: a rewrite that this list misses comes after this commit.
            let new = masked(stores, &filter_record_batch(rows, &is_new)?).await?;
            writer.write(fit(&new, &of_table(&table)?)?).await?;
            let files = writer.flush().await?;
            if race.settle(append(&mut table, &files, &[]).await).await?.is_some() {
                return Ok(());
            }
            discard(&table, &files).await?;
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

    pub(crate) async fn rejected_table(&self, stores: &Stores) -> LakeResult<DeltaTable> {
        let schema = storable_schema(&to_rows("", "", &[])?.schema())?;
        let new = NewTable { schema: &schema, partition_by: &[DATE], properties: Vec::new(), marks: Vec::new() };
        let table = self.load_or_create(&TableName::built_in("rejected"), new).await?;
        self.upgrade_rejected(stores, table, &schema).await
    }

    async fn landed_rejects(
        &self,
        table: &DeltaTable,
        flow: &TableName,
        incarnation: &str,
        rejects: &[Reject],
    ) -> LakeResult<HashSet<(Position, Option<i64>)>> {
        let ours = col(FLOW).eq(lit(flow.as_str())).and(col(INCARNATION).eq(lit(incarnation)));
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

/// The only way into the table, so nothing gets there unredacted.
async fn redacted_rows(
    stores: &Stores,
    flow: &TableName,
    lineage: &str,
    rejects: Vec<Reject>,
) -> LakeResult<(Vec<Reject>, RecordBatch)> {
    let redactor = Redactor::load(stores).await?;
    let redact = move || rejects.into_iter().map(|reject| reject.redacted(&redactor)).collect::<Vec<_>>();
    let rejects = tokio::task::spawn_blocking(redact).await.map_err(LakeError::unavailable)?;
    let rows = to_rows(flow.as_str(), lineage, &rejects)?;
    Ok((rejects, rows))
}

async fn masked(stores: &Stores, rows: &RecordBatch) -> LakeResult<RecordBatch> {
    Ok(Mask::load(stores).await?.apply(rows, &Subject::Rejected)?.unwrap_or_else(|| rows.clone()))
}

fn to_rows(flow: &str, incarnation: &str, rejects: &[Reject]) -> LakeResult<RecordBatch> {
    let each = || rejects.iter();
    Ok(RecordBatch::try_from_iter([
        (DATE, Arc::new(Date32Array::from_iter_values(each().map(|reject| day_of(reject.at)))) as _),
        (FLOW, Arc::new(StringArray::new_repeated(flow, rejects.len())) as _),
        ("cause", Arc::new(StringArray::from_iter_values(each().map(|reject| &reject.cause))) as _),
        (PAYLOAD, Arc::new(StringArray::from_iter(each().map(|reject| reject.payload.as_ref()))) as _),
        ("size", Arc::new(Int64Array::from_iter(each().map(|reject| reject.size))) as _),
        ("producer", Arc::new(StringArray::from_iter(each().map(|reject| reject.producer.as_ref()))) as _),
        (RECORDS, Arc::new(Int64Array::from_iter(each().map(|reject| reject.records))) as _),
        (INCARNATION, Arc::new(StringArray::new_repeated(incarnation, rejects.len())) as _),
        (PARTITION, Arc::new(Int32Array::from_iter_values(each().map(|reject| reject.position.partition))) as _),
        (OFFSET, Arc::new(Int64Array::from_iter_values(each().map(|reject| reject.position.offset))) as _),
    ])?)
}

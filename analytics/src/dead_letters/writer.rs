//! Writes dead letters to the table `rejected`, each exactly once.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, Date32Array, Int32Array, Int64Array, RecordBatch, StringArray};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Int32Type, Int64Type};
use bytesize::ByteSize;
use datafusion::prelude::{Expr, col, lit, starts_with};
use deltalake::DeltaTable;
use deltalake::writer::DeltaWriter;
use futures::future::BoxFuture;
use spillway_domain::Stores;
use spillway_domain::privacy::redaction::Redactor;
use spillway_domain::stores::log::Position;
use spillway_schemas::Origin;

use super::upgrade::upgrade_rejected;
use super::{FLOW, PAYLOAD};
use crate::delta::{
    CommitRetry, DATE, Fence, LoadedTable, append, discard, file_writer, fit, of_table, storable_schema,
};
use crate::forget::{Mask, TableKind};
use crate::lake::NewTable;
use crate::sink::{OffsetRanges, ReplayedRecords, StagedRows, swap};
use crate::sql::session;
use crate::transform::{INCARNATION, OFFSET, PARTITION, Reject, epoch_day};
use crate::{Lake, LakeError, LakeResult, TableName};

const RECORDS: &str = "records";

/// Writes the rejects of one flow in one lineage.
pub struct DeadLetterWriter {
    lake: Lake,
    stores: Stores,
    flow: TableName,
    lineage: String,
}

/// What a replay has rejected so far. Once its rows are swapped in, these replace the flow's earlier rejects.
pub struct ReplayRejects {
    writer: DeadLetterWriter,
    table: LoadedTable,
    rows: StagedRows,
}

impl DeadLetterWriter {
    pub fn new(lake: &Lake, stores: &Stores, flow: &TableName, lineage: &str) -> Self {
        Self { lake: lake.clone(), stores: stores.clone(), flow: flow.clone(), lineage: lineage.to_owned() }
    }

    /// Idempotent: writes only the rejects not yet in the table. They commit before their batch, which may be retried.
    pub async fn commit(&self, rejects: Vec<Reject>) -> LakeResult<()> {
        self.append(rejects).await.map(drop)
    }

    /// The only way into the table, so nothing gets there unredacted. Returns a row for each reject of this
    /// lineage, new or not.
    fn append(&self, rejects: Vec<Reject>) -> BoxFuture<'_, LakeResult<RecordBatch>> {
        Box::pin(async move {
            let redactor = Redactor::load(&self.stores).await?;
            let redact = move || rejects.into_iter().map(|reject| reject.redacted(&redactor)).collect::<Vec<_>>();
            let rejects = tokio::task::spawn_blocking(redact).await.map_err(LakeError::unavailable)?;
            let mut table = open_table(&self.lake, &self.stores).await?;
            let rejects = self.unless_landed_in_other_logs(&table, rejects).await?;
            let rows = to_rows(self.flow.as_str(), &self.lineage, &rejects)?;
            let mut retry = CommitRetry::new();
            loop {
                let ours = col(INCARNATION).eq(lit(&self.lineage));
                let landed = self.landed(&table, ours, rejects.iter().map(|it| it.position).collect()).await?;
                let is_new: BooleanArray =
                    rejects.iter().map(|new| Some(!landed.contains(&(new.position, new.records)))).collect();
                if is_new.true_count() == 0 {
                    return Ok(rows);
                }
                let mut writer = file_writer(&table)?;
                // Masks after loading the table, so a forget request that the mask misses is applied after this commit.
                let new = self.masked(filter_record_batch(&rows, &is_new)?).await?;
                writer.write(fit(&new, &of_table(&table)?)?).await?;
                let files = writer.flush().await?;
                if retry.settle(append(&mut table, &files, &[]).await).await?.is_some() {
                    return Ok(rows);
                }
                discard(&table, &files).await?;
                table.update_state().await?;
            }
        })
    }

    /// A backup may fall between a record's reject and its batch, and the flow then reads it again in the next log.
    async fn unless_landed_in_other_logs(
        &self,
        table: &DeltaTable,
        mut rejects: Vec<Reject>,
    ) -> LakeResult<Vec<Reject>> {
        let mut logs: BTreeMap<String, Vec<Position>> = BTreeMap::new();
        for origin in rejects.iter().flat_map(|reject| reject.origins.iter()) {
            logs.entry(origin.incarnation.into()).or_default().push(origin.into());
        }
        for (log, positions) in logs {
            let landed = self.landed(table, starts_with(col(INCARNATION), lit(&log)), positions).await?;
            let has_landed = |origin: Origin| origin.incarnation == log && landed.contains(&(origin.into(), Some(1)));
            rejects.retain(|reject| !reject.origins.iter().any(has_landed));
        }
        Ok(rejects)
    }

    /// This flow's rejects in some lineages, near these positions, each with its number of records.
    async fn landed(
        &self,
        table: &DeltaTable,
        lineages: Expr,
        near: Vec<Position>,
    ) -> LakeResult<HashSet<(Position, Option<i64>)>> {
        let ours = col(FLOW).eq(lit(self.flow.as_str())).and(lineages);
        let found = session::scan(&self.lake, table).await?.filter(ours.and(spanned_by(near)))?;
        let mut landed = HashSet::new();
        for rows in found.select_columns(&[PARTITION, OFFSET, RECORDS])?.collect().await? {
            let partitions = rows[PARTITION].as_primitive::<Int32Type>().values();
            let offsets = rows[OFFSET].as_primitive::<Int64Type>().values();
            let positions = partitions.iter().zip(offsets).map(|(&partition, &offset)| Position { partition, offset });
            landed.extend(positions.zip(rows[RECORDS].as_primitive::<Int64Type>()));
        }
        Ok(landed)
    }

    async fn masked(&self, rows: RecordBatch) -> LakeResult<RecordBatch> {
        Ok(Mask::load(&self.stores).await?.apply(&rows, &TableKind::Rejected)?.unwrap_or(rows))
    }
}

impl ReplayRejects {
    pub async fn new(writer: DeadLetterWriter) -> LakeResult<Self> {
        let table = LoadedTable::read(open_table(&writer.lake, &writer.stores).await?).await?;
        Ok(Self { writer, rows: StagedRows::new(&table.table, Fence::of(&table.table)?)?, table })
    }

    /// The rejects are also committed at once, so that none goes unrecorded if the replay stops after its swap.
    pub async fn add(&mut self, rejects: Vec<Reject>) -> LakeResult<()> {
        let rows = self.writer.append(rejects).await?;
        self.rows.write(&self.writer.masked(rows).await?).await?;
        self.rows.flush().await
    }

    pub async fn swap(mut self, span: &OffsetRanges, read: &ReplayedRecords, memory: ByteSize) -> LakeResult<()> {
        let of_this_flow = col(FLOW).eq(lit(self.writer.flow.as_str()));
        swap(&self.writer.lake, &mut self.table, span, of_this_flow.and(read.filter()), self.rows, memory).await
    }
}

/// Creates or upgrades `rejected` first, if it needs that.
pub(crate) async fn open_table(lake: &Lake, stores: &Stores) -> LakeResult<DeltaTable> {
    let schema = storable_schema(&to_rows("", "", &[])?.schema())?;
    let new = NewTable { schema: &schema, partition_by: &[DATE], properties: Vec::new(), txns: Vec::new() };
    let table = lake.load_or_create(&TableName::built_in("rejected"), new).await?;
    upgrade_rejected(lake, stores, table, &schema).await
}

/// A filter from each partition's first reject to its last. Its size does not grow with the number of rejects.
fn spanned_by(positions: Vec<Position>) -> Expr {
    let mut spans = BTreeMap::new();
    for Position { partition, offset } in positions {
        let (first, last) = spans.entry(partition).or_insert((offset, offset));
        (*first, *last) = (offset.min(*first), offset.max(*last));
    }
    let within =
        |(partition, (first, last))| col(PARTITION).eq(lit(partition)).and(col(OFFSET).between(lit(first), lit(last)));
    spans.into_iter().map(within).reduce(Expr::or).unwrap_or(lit(false))
}

fn to_rows(flow: &str, incarnation: &str, rejects: &[Reject]) -> LakeResult<RecordBatch> {
    let each = || rejects.iter();
    Ok(RecordBatch::try_from_iter([
        (DATE, Arc::new(Date32Array::from_iter_values(each().map(|reject| epoch_day(reject.at)))) as _),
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

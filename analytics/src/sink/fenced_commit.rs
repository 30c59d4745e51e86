//! The exactly-once commit of a batch. A flow's table holds the flow's offsets beside its rows: both change in one
//! commit, or neither does, and a writer whose offsets are stale is fenced.

use arrow::datatypes::SchemaRef;
use bytesize::ByteSize;
use deltalake::DeltaTable;
use deltalake::kernel::{Add, Transaction};
use futures::future::BoxFuture;
use spillway_domain::StoreResult;
use spillway_domain::runtime::failpoint::{self, Failpoint};
use spillway_domain::stores::log::{Checkpoints, Log, Offsets, Partition, Topic, TopicState, offsets_of};

use super::ReplayedRecords;
use super::offset_key::LineageId;
use super::offsets::{OffsetRanges, StoredOffsets, advancing};
use super::replay_commit::swap;
use super::schema_evolution::{check_topic, widen};
use super::staged_rows::StagedRows;
use crate::delta::{CommitRetry, DATE, Fence, LoadedTable, TOPIC_PROPERTY, append, of_table, topic_of};
use crate::lake::NewTable;
use crate::transform::{FlowQuery, TopicInput};
use crate::{Lake, LakeError, LakeResult, TableName};

pub struct FlowTable {
    pub(crate) loaded: LoadedTable,
    /// The fencing token as it was before the flow read the list of forgotten users.
    fence: Fence,
}

/// What one commit does to a flow's offsets. `from` and `to` name the same partitions.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OffsetAdvance {
    pub lineage: LineageId,
    pub from: Offsets,
    pub to: Checkpoints,
}

impl FlowTable {
    /// Opens the table of a flow. If there is none it is made, to start reading at `start` (by default, from 0).
    pub async fn open_or_create(
        lake: &Lake,
        name: &TableName,
        query: &FlowQuery,
        start: Option<(&str, &Checkpoints)>,
    ) -> LakeResult<Self> {
        let topic = query.topic().to_string();
        let new = NewTable {
            schema: query.schema(),
            partition_by: if name.as_str() == "events" { &[DATE, "kind"] } else { query.partition_by() },
            properties: vec![(TOPIC_PROPERTY, &topic)],
            txns: start.map_or(Vec::new(), |(incarnation, at)| advancing(&LineageId::nth(incarnation, 0), at)),
        };
        let table = lake.load_or_create(name, new).await?;
        check_topic(&table, name, query.topic())?;
        Self::read(table).await
    }

    /// The table of a flow, if it has been made.
    pub async fn open(lake: &Lake, name: &TableName) -> LakeResult<Option<Self>> {
        let Some(table) = lake.load(name).await? else { return Ok(None) };
        Ok(Some(Self::read(table).await?))
    }

    pub(crate) async fn read(table: DeltaTable) -> LakeResult<Self> {
        let loaded = LoadedTable::read(table).await?;
        Ok(Self { fence: Fence::of(&loaded.table)?, loaded })
    }

    pub fn is_made_from(&self, topic: Topic) -> bool {
        topic_of(&self.loaded.table).is_ok_and(|found| found.is_some_and(|it| it == topic.to_string()))
    }

    pub fn schema(&self) -> LakeResult<SchemaRef> {
        of_table(&self.loaded.table)
    }

    /// By the statistics in the table's log.
    pub fn row_count(&self) -> LakeResult<i64> {
        Ok(self.loaded.table.snapshot()?.log_data().iter().filter_map(|file| file.num_records()).sum::<usize>() as i64)
    }

    pub fn has_all_columns_of(&self, topic: Topic) -> LakeResult<bool> {
        let stored = self.schema()?;
        Ok(TopicInput::new(topic)?.schema.fields().iter().all(|field| stored.column_with_name(field.name()).is_some()))
    }

    /// Adds the columns of `query` that the table lacks (null in older rows), and records which ones copy a name.
    pub async fn widen(&mut self, query: &FlowQuery) -> LakeResult<()> {
        widen(&mut self.loaded, query).await
    }

    pub fn offsets(&self) -> StoredOffsets<'_> {
        StoredOffsets(&self.loaded.txns)
    }

    /// The first record of each partition that the table has not read, even if the log has since lost its tail.
    pub async fn stored(&self, log: &(dyn Log + 'static), topic: Topic, state: &TopicState) -> StoreResult<Offsets> {
        let lineage = self.offsets().lineage(&state.incarnation);
        let checkpoints = self.offsets().checkpoints(&lineage, state.held.keys().copied());
        let truncations = log.truncations(topic, &state.incarnation, &checkpoints).await?;
        Ok(offsets_of(&checkpoints).into_iter().chain(truncations).collect())
    }

    pub fn new_rows(&self) -> LakeResult<StagedRows> {
        StagedRows::new(&self.loaded.table, self.fence.clone())
    }

    /// Commits `rows` if the table's offsets are still where this batch started.
    ///
    /// An error other than [`LakeError::Fenced`] does not mean that nothing landed: only the table's offsets can tell.
    pub fn commit(&mut self, mut rows: StagedRows, advance: OffsetAdvance) -> BoxFuture<'_, LakeResult<()>> {
        Box::pin(async move {
            rows.flush().await?;
            Failpoint::CommitFilesWritten.reach();
            let txns = advancing(&advance.lineage, &advance.to);
            let mut retry = CommitRetry::new();
            loop {
                // The commit below can only be the next version after the one that is checked here.
                rows.fence.check(&self.loaded.table, &rows.written).await?;
                if !self.stands_before(&advance) && !failpoint::is_unfenced() {
                    return Err(LakeError::Fenced);
                }
                let files = rows.files_unless_stale()?;
                Failpoint::CommitFenceChecked.reach();
                if self.try_append(&mut retry, files, &txns).await? {
                    Failpoint::CommitLanded.reach();
                    return Ok(());
                }
            }
        })
    }

    /// `span` lies behind the table's offsets, which stay as they are: the flow goes on landing rows meanwhile.
    pub async fn swap(
        &mut self,
        lake: &Lake,
        span: &OffsetRanges,
        read: &ReplayedRecords,
        rows: StagedRows,
        memory: ByteSize,
    ) -> LakeResult<()> {
        swap(lake, &mut self.loaded, span, read.filter(), rows, memory).await
    }

    /// Starts a new lineage, in which the partitions of `rewind` go back, and the rest of `partitions` go on. No row
    /// changes, and whoever writes in the old lineage is fenced.
    pub async fn fork(&mut self, incarnation: &str, partitions: &[Partition], rewind: OffsetAdvance) -> LakeResult<()> {
        let mut retry = CommitRetry::new();
        while self.stands_before(&rewind) {
            let mut checkpoints = self.offsets().checkpoints(&rewind.lineage, partitions.iter().copied());
            checkpoints.extend(&rewind.to);
            if self.try_append(&mut retry, &[], &self.offsets().forking(incarnation, &checkpoints)).await? {
                return Ok(());
            }
        }
        Err(LakeError::Fenced)
    }

    fn stands_before(&self, OffsetAdvance { lineage, from, .. }: &OffsetAdvance) -> bool {
        !self.offsets().has_ended(lineage)
            && offsets_of(&self.offsets().checkpoints(lineage, from.keys().copied())) == *from
    }

    /// Returns whether the commit succeeded. Either way, the table is then at a newer version.
    async fn try_append(&mut self, retry: &mut CommitRetry, files: &[Add], txns: &[Transaction]) -> LakeResult<bool> {
        let mut table = self.loaded.table.clone();
        let has_landed = retry.settle(append(&mut table, files, txns).await).await?.is_some();
        if has_landed {
            self.loaded.advance(table, txns);
        } else {
            self.loaded.refresh().await?;
        }
        Ok(has_landed)
    }
}

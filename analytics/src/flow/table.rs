//! A flow's table, which holds the flow's offsets beside its rows: both change in one commit, or neither does.

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use deltalake::DeltaTable;
use deltalake::kernel::{Add, Transaction};
use deltalake::writer::{DeltaWriter, RecordBatchWriter};
use jiff::Timestamp;
use spillway_domain::StoreResult;
use spillway_domain::runtime::failpoint::{self, Failpoint};
use spillway_domain::stores::log::{Checkpoints, Log, Offsets, Partition, Topic, TopicState, offsets_of};
use spillway_domain::time::{self, Period};

use super::input::Input;
use super::{DATE, EarlierReads, FlowQuery, Span, marks};
use crate::columns::{fit, of_table, to_delta};
use crate::fence::Fence;
use crate::journal::Marked;
use crate::lake::NewTable;
use crate::table::{Race, append, file_writer, single_attempt};
use crate::{Lake, LakeError, LakeResult, TableName};

/// Marks a table as a flow's, and names the topic that its offsets belong to.
const TOPIC_PROPERTY: &str = "spillway.topic";
/// Vacuum takes uncommitted files after a day. Rows older than this are made again rather than committed.
pub const MAX_ROWS_AGE: Period = Period::seconds(60 * 60);

pub struct FlowTable {
    pub(crate) marked: Marked,
    /// As it was before the flow read the list of forgotten users.
    fence: Fence,
}

/// What one commit does to a flow's offsets. `from` and `to` name the same partitions.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Advance {
    pub lineage: String,
    pub from: Offsets,
    pub to: Checkpoints,
}

/// Rows on their way into Parquet files, which no reader sees before their commit.
pub struct Rows {
    files: RecordBatchWriter,
    written: Vec<Add>,
    schema: SchemaRef,
    /// By the wall clock, which also runs while a machine is suspended.
    begun: Timestamp,
    pub(super) fence: Fence,
}

impl Lake {
    /// Opens the table of a flow. If there is none it is made, to start reading at `start` (by default, from 0).
    pub async fn flow_table(
        &self,
        name: &TableName,
        query: &FlowQuery,
        start: Option<(&str, &Checkpoints)>,
    ) -> LakeResult<FlowTable> {
        let new = NewTable {
            schema: query.schema(),
            partition_by: if name.as_str() == "events" { &[DATE, "kind"] } else { query.partition_by() },
            properties: vec![(TOPIC_PROPERTY, query.topic().name())],
            marks: start
                .map(|(incarnation, checkpoints)| marks::advancing(incarnation, checkpoints))
                .unwrap_or_default(),
        };
        let table = self.load_or_create(name, new).await?;
        check_topic(&table, name, query.topic())?;
        FlowTable::read(table).await
    }

    /// The table of a flow, if it has been made.
    pub async fn existing_flow_table(&self, name: &TableName) -> LakeResult<Option<FlowTable>> {
        let Some(table) = self.load(name).await? else { return Ok(None) };
        Ok(Some(FlowTable::read(table).await?))
    }

    /// Refuses a query that does anything to its table's shape but add columns.
    pub async fn check_shape(&self, name: &TableName, query: &FlowQuery) -> LakeResult<()> {
        let Some(table) = self.load(name).await? else { return Ok(()) };
        check_topic(&table, name, query.topic())?;
        let stored = of_table(&table)?;
        let refuse = |change: String| {
            Err(LakeError::Invalid(format!("{change}; a changed query may only add columns, so use a new flow's name")))
        };
        for old in stored.fields() {
            match query.schema().field_with_name(old.name()) {
                Err(_) => return refuse(format!("its table has the column `{}`, which the query drops", old.name())),
                Ok(new) if new.data_type() != old.data_type() => {
                    let (column, from, to) = (old.name(), old.data_type(), new.data_type());
                    return refuse(format!("the column `{column}` would change from {from} to {to}"));
                }
                Ok(_) => {}
            }
        }
        if stored.column_with_name(DATE).is_none() && !query.partition_by().is_empty() {
            return refuse(format!("adding `{DATE}` would partition a table that is not partitioned"));
        }
        Ok(())
    }
}

impl FlowTable {
    pub(crate) async fn read(table: DeltaTable) -> LakeResult<Self> {
        Self::of(Marked::read(table).await?)
    }

    pub(crate) fn of(marked: Marked) -> LakeResult<Self> {
        Ok(Self { fence: Fence::of(&marked.table)?, marked })
    }

    pub fn has_all_columns_of(&self, topic: Topic) -> LakeResult<bool> {
        let stored = of_table(&self.marked.table)?;
        Ok(Input::new(topic)?.schema.fields().iter().all(|field| stored.column_with_name(field.name()).is_some()))
    }

    /// Adds the columns of `query` that the table lacks, in which older rows are null, and notes those that copy a name.
    pub async fn widen(&mut self, query: &FlowQuery) -> LakeResult<()> {
        self.add_columns(query).await?;
        let mut race = Race::new();
        while let Some(properties) = query.aliases.missing_from(&self.marked.table)? {
            let change = self.marked.table.clone().set_tbl_properties().with_properties(properties);
            race.settle(change.with_raise_if_not_exists(false).with_commit_properties(single_attempt()).await).await?;
            self.marked.refresh().await?;
        }
        Ok(())
    }

    async fn add_columns(&mut self, query: &FlowQuery) -> LakeResult<()> {
        let mut race = Race::new();
        loop {
            let stored = of_table(&self.marked.table)?;
            let is_new = |name: &str| stored.column_with_name(name).is_none();
            let added: Vec<_> = query.schema().fields().iter().filter(|field| is_new(field.name())).cloned().collect();
            if added.is_empty() {
                return Ok(());
            }
            let widening = self.marked.table.clone().add_columns().with_fields(to_delta(&Schema::new(added))?);
            race.settle(widening.with_commit_properties(single_attempt()).await).await?;
            self.marked.refresh().await?;
        }
    }

    /// What new rows have as `log_incarnation`. It is the topic's, unless the log has been truncated under this table.
    pub fn lineage(&self, incarnation: &str) -> String {
        marks::lineages(&self.marked, incarnation).pop().expect("there is always the first")
    }

    /// Where to resume each partition, as of the version in hand.
    pub fn checkpoints(&self, lineage: &str, partitions: impl IntoIterator<Item = Partition>) -> Checkpoints {
        partitions
            .into_iter()
            .map(|partition| (partition, marks::checkpoint(&self.marked, lineage, partition)))
            .collect()
    }

    /// The first record of each partition that the table has not read, even if the log has been truncated under it.
    pub async fn stored(&self, log: &(dyn Log + 'static), topic: Topic, state: &TopicState) -> StoreResult<Offsets> {
        let checkpoints = self.checkpoints(&self.lineage(&state.incarnation), state.held.keys().copied());
        let truncations = log.truncations(topic, &state.incarnation, &checkpoints).await?;
        Ok(offsets_of(&checkpoints).into_iter().chain(truncations).collect())
    }

    /// Which lineage has the rows for each of the log's records below `ends`, oldest first.
    pub fn spans(&self, incarnation: &str, ends: &Offsets) -> Vec<Span> {
        marks::spans(&self.marked, incarnation, ends)
    }

    pub fn earlier_reads(&self, topic: &TopicState, lineage: &str) -> EarlierReads {
        marks::earlier_reads(&self.marked, &topic.incarnation, lineage, &topic.held.keys().copied().collect::<Vec<_>>())
    }

    /// Whether the last commit came from another incarnation of the topic.
    pub fn last_read_another(&self, lineage: &str) -> bool {
        marks::last_read_another(&self.marked, lineage)
    }

    pub fn new_rows(&self) -> LakeResult<Rows> {
        Ok(Rows { fence: self.fence.clone(), ..Rows::new(&self.marked.table)? })
    }

    /// Lands `rows` if the table's offsets are still those that they started from.
    ///
    /// An error other than [`LakeError::Fenced`] does not mean that nothing landed: only the table's offsets can tell.
    pub async fn commit(&mut self, mut rows: Rows, advance: Advance) -> LakeResult<()> {
        rows.flush().await?;
        Failpoint::CommitFilesWritten.reach();
        let marks = marks::advancing(&advance.lineage, &advance.to);
        let mut race = Race::new();
        loop {
            // The commit below can only be the next version after the one that is checked here.
            rows.fence.check(&self.marked.table, &rows.written).await?;
            if !self.stands_before(&advance) && !failpoint::is_unfenced() {
                return Err(LakeError::Fenced);
            }
            let files = rows.files_unless_stale()?;
            Failpoint::CommitFenceChecked.reach();
            if self.try_append(&mut race, files, &marks).await? {
                Failpoint::CommitLanded.reach();
                return Ok(());
            }
        }
    }

    /// Starts a new lineage, in which the partitions of `rewind` go back, and the rest of `partitions` go on. No row
    /// changes, and whoever writes in the old lineage is fenced.
    pub async fn fork(&mut self, incarnation: &str, partitions: &[Partition], rewind: Advance) -> LakeResult<()> {
        let mut race = Race::new();
        while self.stands_before(&rewind) {
            let mut checkpoints = self.checkpoints(&rewind.lineage, partitions.iter().copied());
            checkpoints.extend(&rewind.to);
            if self.try_append(&mut race, &[], &marks::forking(&self.marked, incarnation, &checkpoints)).await? {
                return Ok(());
            }
        }
        Err(LakeError::Fenced)
    }

    fn stands_before(&self, Advance { lineage, from, .. }: &Advance) -> bool {
        !marks::has_ended(&self.marked, lineage)
            && offsets_of(&self.checkpoints(lineage, from.keys().copied())) == *from
    }

    /// Says whether it landed. Either way, the version in hand is then a newer one.
    async fn try_append(&mut self, race: &mut Race, files: &[Add], marks: &[Transaction]) -> LakeResult<bool> {
        let mut table = self.marked.table.clone();
        let has_landed = race.settle(append(&mut table, files, marks).await).await?.is_some();
        if has_landed {
            self.marked.advance(table, marks);
        } else {
            self.marked.refresh().await?;
        }
        Ok(has_landed)
    }
}

impl Rows {
    pub(super) fn new(table: &DeltaTable) -> LakeResult<Self> {
        let (files, schema, fence) = (file_writer(table)?, of_table(table)?, Fence::of(table)?);
        Ok(Self { files, written: Vec::new(), schema, begun: time::now(), fence })
    }

    pub async fn write(&mut self, rows: &RecordBatch) -> LakeResult<()> {
        if rows.num_rows() > 0 {
            self.files.write(fit(rows, &self.schema)?).await?;
        }
        Ok(())
    }

    /// About how much Parquet is in memory.
    pub fn bytes(&self) -> usize {
        self.files.buffer_len()
    }

    /// Moves what is in memory to the store.
    pub async fn flush(&mut self) -> LakeResult<()> {
        self.written.extend(self.files.flush().await?);
        Ok(())
    }

    pub fn flushed_bytes(&self) -> u64 {
        self.written.iter().map(|file| file.size.unsigned_abs()).sum()
    }

    pub(super) fn files_unless_stale(&self) -> LakeResult<&[Add]> {
        if self.begun < MAX_ROWS_AGE.before(time::now()) { Err(LakeError::Fenced) } else { Ok(&self.written) }
    }
}

/// The name of the topic that feeds a table, if it is a flow's.
pub(crate) fn topic_of(table: &DeltaTable) -> LakeResult<Option<&str>> {
    Ok(table.snapshot()?.metadata().configuration().get(TOPIC_PROPERTY).map(String::as_str))
}

fn check_topic(table: &DeltaTable, name: &TableName, topic: Topic) -> LakeResult<()> {
    match topic_of(table)? {
        Some(stored) if stored == topic.name() => Ok(()),
        Some(stored) => Err(LakeError::Invalid(format!("the table `{name}` is fed by `{stored}`, not by `{topic}`"))),
        None => Err(LakeError::Invalid(format!("`{name}` is an imported table: give the flow another name"))),
    }
}

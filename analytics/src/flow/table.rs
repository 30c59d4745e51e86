//! A flow's table, which holds the flow's offsets beside its rows: both change in one commit, or neither does.

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::prelude::{Expr, col, lit};
use deltalake::DeltaTable;
use deltalake::kernel::{Transaction, Version};
use deltalake::writer::{DeltaWriter, RecordBatchWriter};
use jiff::Timestamp;
use spillway_domain::failpoint::{self, Failpoint};
use spillway_domain::log::{Offsets, Partition, Topic};
use spillway_domain::time::{self, Period};

use super::{DATE, FlowQuery, INCARNATION, OFFSET, PARTITION};
use crate::columns::{fit, of_table, to_delta};
use crate::lake::NewTable;
use crate::table::{Race, append, file_writer, parquet_properties, single_attempt};
use crate::{Lake, LakeError, LakeResult, TableName};

/// Marks a table as a flow's, and names the topic that its offsets belong to.
const TOPIC_PROPERTY: &str = "spillway.topic";
/// A hash of the incarnation that the last commit read, by which a flow notices that its topic was made again.
const INCARNATION_MARK: &str = "spillway/incarnation";

/// Vacuum takes uncommitted files after a day. Rows older than this are made again rather than committed.
pub const MAX_ROWS_AGE: Period = Period::seconds(60 * 60);

pub struct FlowTable {
    table: DeltaTable,
    /// This writer's last commit. While the table is still at that version, its offsets need no reading.
    last_commit: Option<(Version, Advance)>,
}

/// What one commit does to a flow's offsets. `from` and `to` name the same partitions.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Advance {
    pub incarnation: String,
    pub from: Offsets,
    pub to: Offsets,
}

/// Rows on their way into Parquet files, which no reader sees before their commit.
pub struct Rows {
    files: RecordBatchWriter,
    schema: SchemaRef,
    /// By the wall clock, which also runs while a machine is suspended.
    begun: Timestamp,
}

impl Lake {
    /// Opens the table of a flow. If there is none it is made, to start reading at `start` (by default, from 0).
    pub async fn flow_table(
        &self,
        name: &TableName,
        query: &FlowQuery,
        start: Option<(&str, &Offsets)>,
    ) -> LakeResult<FlowTable> {
        let new = NewTable {
            schema: query.schema(),
            partition_by: if name.as_str() == "events" { &[DATE, "kind"] } else { query.partition_by() },
            properties: vec![(TOPIC_PROPERTY, query.topic().name())],
            marks: start.map(|(incarnation, offsets)| marks(incarnation, offsets)).unwrap_or_default(),
        };
        let table = self.load_or_create(name, new).await?;
        check_topic(&table, name, query.topic())?;
        Ok(FlowTable { table, last_commit: None })
    }

    /// The table of a flow, if it has been made.
    pub async fn existing_flow_table(&self, name: &TableName) -> LakeResult<Option<FlowTable>> {
        Ok(self.load(name).await?.map(|table| FlowTable { table, last_commit: None }))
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
    /// Adds the columns of `query` that the table lacks. Older rows are null in them.
    pub async fn widen(&mut self, query: &FlowQuery) -> LakeResult<()> {
        let mut race = Race::new();
        loop {
            let stored = of_table(&self.table)?;
            let is_new = |name: &str| stored.column_with_name(name).is_none();
            let added: Vec<_> = query.schema().fields().iter().filter(|field| is_new(field.name())).cloned().collect();
            if added.is_empty() {
                return Ok(());
            }
            let widening = self.table.clone().add_columns().with_fields(to_delta(&Schema::new(added))?);
            race.settle(widening.with_commit_properties(single_attempt()).await).await?;
            self.table.update_state().await?;
        }
    }

    /// Where to resume each partition, as of the version in hand.
    pub async fn offsets(&self, incarnation: &str, partitions: &[Partition]) -> LakeResult<Offsets> {
        let known = self
            .last_commit
            .as_ref()
            .filter(|(version, advance)| Some(*version) == self.table.version() && advance.incarnation == incarnation);
        let mut offsets = Offsets::new();
        for &partition in partitions {
            let offset = match known.and_then(|(_, advance)| advance.to.get(&partition)) {
                Some(&offset) => offset,
                None => self.mark(&offset_mark(incarnation, partition)).await?.unwrap_or(0),
            };
            offsets.insert(partition, offset);
        }
        Ok(offsets)
    }

    /// Whether the last commit came from another incarnation of the topic.
    pub async fn last_read_another(&self, incarnation: &str) -> LakeResult<bool> {
        Ok(self.mark(INCARNATION_MARK).await?.is_some_and(|hash| hash != hash_of(incarnation)))
    }

    pub fn new_rows(&self) -> LakeResult<Rows> {
        Ok(Rows { files: file_writer(&self.table)?, schema: of_table(&self.table)?, begun: time::now() })
    }

    /// Lands `rows` if the table's offsets are still those that they started from.
    ///
    /// An error other than [`LakeError::Fenced`] does not mean that nothing landed: only the table's offsets can tell.
    /// So the files are never deleted here.
    pub async fn commit(&mut self, mut rows: Rows, advance: Advance) -> LakeResult<()> {
        let files = rows.files.flush().await?;
        Failpoint::CommitFilesWritten.reach();
        let partitions: Vec<Partition> = advance.from.keys().copied().collect();
        let marks = marks(&advance.incarnation, &advance.to);
        let mut race = Race::new();
        loop {
            // The fence. The commit below can only be the next version after the one that is checked here.
            if self.offsets(&advance.incarnation, &partitions).await? != advance.from && !failpoint::is_unfenced() {
                return Err(LakeError::Fenced);
            }
            if rows.begun < MAX_ROWS_AGE.before(time::now()) {
                return Err(LakeError::Fenced);
            }
            Failpoint::CommitFenceChecked.reach();
            if race.settle(append(&mut self.table, &files, &marks).await).await?.is_some() {
                break;
            }
            self.table.update_state().await?;
        }
        Failpoint::CommitLanded.reach();
        self.last_commit = self.table.version().map(|version| (version, advance));
        Ok(())
    }

    /// Deletes the rows from these offsets on and moves the flow back to them, in one commit.
    pub async fn rewind(&mut self, incarnation: &str, starts: &Offsets) -> LakeResult<()> {
        let partitions: Vec<Partition> = starts.keys().copied().collect();
        let mut race = Race::new();
        loop {
            // Never forwards: a flow that is behind the log's start has yet to note what it lost.
            let mut targets = self.offsets(incarnation, &partitions).await?;
            targets.iter_mut().for_each(|(partition, offset)| *offset = starts[partition].min(*offset));
            let marks = marks(incarnation, &targets);
            let deletion = (self.table.clone().delete())
                .with_predicate(rows_from(incarnation, &targets))
                .with_writer_properties(parquet_properties())
                .with_commit_properties(single_attempt().with_application_transactions(marks.clone()));
            let attempt = match deletion.await {
                // With no row to delete, deltalake commits nothing.
                Ok((table, _)) if table.version() == self.table.version() => append(&mut self.table, &[], &marks).await,
                other => other.map(drop),
            };
            let landed = race.settle(attempt).await?.is_some();
            self.table.update_state().await?;
            if landed {
                return Ok(());
            }
        }
    }

    async fn mark(&self, name: &str) -> LakeResult<Option<i64>> {
        Ok(self.table.snapshot()?.transaction_version(self.table.log_store().as_ref(), name).await?)
    }
}

impl Rows {
    pub async fn write(&mut self, rows: &RecordBatch) -> LakeResult<()> {
        if rows.num_rows() > 0 {
            self.files.write(fit(rows, &self.schema)?).await?;
        }
        Ok(())
    }

    /// About how large the files will be.
    pub fn bytes(&self) -> usize {
        self.files.buffer_len()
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

/// Offsets as Delta's application transactions: one for each incarnation and partition, so that a topic that is made
/// again inherits none.
fn marks(incarnation: &str, offsets: &Offsets) -> Vec<Transaction> {
    let each =
        offsets.iter().map(|(&partition, &offset)| Transaction::new(offset_mark(incarnation, partition), offset));
    each.chain([Transaction::new(INCARNATION_MARK, hash_of(incarnation))]).collect()
}

fn offset_mark(incarnation: &str, partition: Partition) -> String {
    format!("spillway/{incarnation}/{partition}")
}

fn hash_of(incarnation: &str) -> i64 {
    let hash = blake3::hash(incarnation.as_bytes());
    i64::from_le_bytes(*hash.as_bytes().first_chunk().expect("a hash has 32 bytes")) & i64::MAX
}

fn rows_from(incarnation: &str, offsets: &Offsets) -> Expr {
    let in_partition = |(&partition, &offset)| col(PARTITION).eq(lit(partition)).and(col(OFFSET).gt_eq(lit(offset)));
    col(INCARNATION).eq(lit(incarnation)).and(offsets.iter().map(in_partition).reduce(Expr::or).unwrap_or(lit(false)))
}

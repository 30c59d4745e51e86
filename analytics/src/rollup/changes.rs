//! Amounts to add to rows of `paste_stats`, and adding them. They wait in a temporary file, however many they are.

use std::collections::BTreeSet;
use std::fs::File;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::partition;
use arrow::datatypes::{SchemaRef, TimestampMicrosecondType};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use deltalake::DeltaTable;
use deltalake::kernel::{Action, Add, Transaction};
use deltalake::protocol::DeltaOperation;
use deltalake::writer::DeltaWriter;
use futures::{TryStreamExt, stream};
use jiff::Timestamp;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use spillway_domain::runtime::failpoint::Failpoint;

use super::paste_stats::{HOUR, counts_schema};
use crate::delta::{
    CommitRetry, DataFile, LoadedTable, are_stale, commit, day_of, file_writer, fit, of_table, parquet_properties,
};
use crate::sql::UpkeepSession;
use crate::{LakeError, LakeResult};

const SUM: &str = "
    SELECT CAST(hour AS DATE) AS date, * FROM (
        SELECT paste_id, hour, sum(reads) AS reads, sum(impressions) AS impressions, sum(visitors) AS visitors,
               sum(likes) AS likes, sum(shares) AS shares
        FROM (SELECT paste_id, hour, reads, impressions, visitors, likes, shares FROM stored
              UNION ALL SELECT * FROM changes)
        GROUP BY paste_id, hour
    )
    WHERE reads + impressions + likes + shares <> 0
    ORDER BY hour, paste_id";

pub(super) struct Spool {
    file: ArrowWriter<File>,
    hours: BTreeSet<Timestamp>,
}

#[derive(Debug)]
pub(super) struct Changes {
    file: File,
    schema: SchemaRef,
    hours: BTreeSet<Timestamp>,
}

impl Spool {
    pub fn new() -> Result<Self, DataFusionError> {
        let file = ArrowWriter::try_new(tempfile::tempfile()?, counts_schema(), Some(parquet_properties()))?;
        Ok(Self { file, hours: BTreeSet::new() })
    }

    /// Several rows may be for one paste and hour.
    pub fn push(&mut self, rows: &RecordBatch) -> Result<(), DataFusionError> {
        let rows = fit(rows, &counts_schema())?;
        let hours = rows[HOUR].as_primitive::<TimestampMicrosecondType>().iter().flatten();
        self.hours.extend(hours.filter_map(|hour| Timestamp::from_microsecond(hour).ok()));
        Ok(self.file.write(&rows)?)
    }

    pub fn finish(self) -> Result<Arc<Changes>, DataFusionError> {
        Ok(Arc::new(Changes { file: self.file.into_inner()?, schema: counts_schema(), hours: self.hours }))
    }
}

impl Changes {
    /// Commits these changes and `transactions` together, unless `is_due` turns false. Returns whether it committed.
    pub async fn apply(
        self: Arc<Self>,
        session: &UpkeepSession,
        stats: &mut LoadedTable,
        txns: &[Transaction],
        is_due: impl Fn(&LoadedTable) -> bool,
    ) -> LakeResult<bool> {
        let mut retry = CommitRetry::new();
        while is_due(stats) {
            let mut table = stats.table.clone();
            let old: Vec<DataFile> = DataFile::all(&table)?.into_iter().filter(|file| self.may_change(file)).collect();
            let new =
                if self.hours.is_empty() { Vec::new() } else { self.clone().add_to(session, &table, &old).await? };
            Failpoint::RollupFilesWritten.reach();
            if are_stale(&new) {
                return Err(LakeError::Fenced);
            }
            let actions = old.iter().map(|file| file.removal(true)).chain(new.into_iter().map(Action::Add)).collect();
            let attempt = commit(&mut table, DeltaOperation::Update { predicate: None }, actions, txns).await;
            if retry.settle(attempt).await?.is_some() {
                stats.advance(table, txns);
                return Ok(true);
            }
            stats.refresh().await?;
        }
        Ok(false)
    }

    /// Whether a file may hold one of the hours that change.
    fn may_change(&self, file: &DataFile) -> bool {
        let day = file.day();
        let hours = || -> Option<(Timestamp, Timestamp)> {
            let stats = file.stats();
            let bound = |name: &str| stats[name][HOUR].as_str()?.parse().ok();
            bound("minValues").zip(bound("maxValues"))
        };
        self.hours.iter().any(|&hour| Some(day_of(hour)) == day)
            && hours().is_none_or(|(first, last)| self.hours.range(first..).next().is_some_and(|&hour| hour <= last))
    }

    /// Writes a file for each hour, so that the next pass has only the current one to write again.
    async fn add_to(
        self: Arc<Self>,
        session: &UpkeepSession,
        table: &DeltaTable,
        old: &[DataFile],
    ) -> LakeResult<Vec<Add>> {
        let changes = session.0.read_table(Arc::new(StreamingTable::try_new(counts_schema(), vec![self])?))?;
        let inputs = vec![("stored", session.read(table, old).await?), ("changes", changes)];
        let mut sums = session.sql(SUM, inputs).await?.execute_stream().await?;
        let (schema, mut writer) = (of_table(table)?, file_writer(table)?);
        let (mut files, mut open_hour) = (Vec::new(), None);
        while let Some(rows) = sums.try_next().await? {
            let rows = fit(&rows, &schema)?;
            for run in partition(&[rows[HOUR].clone()])?.ranges() {
                let hour = rows[HOUR].as_primitive::<TimestampMicrosecondType>().value(run.start);
                if open_hour.replace(hour) != Some(hour) {
                    files.extend(writer.flush().await?);
                }
                writer.write(rows.slice(run.start, run.len())).await?;
            }
        }
        files.extend(writer.flush().await?);
        Ok(files)
    }
}

impl PartitionStream for Changes {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let open = || -> Result<_, DataFusionError> {
            let reader = ParquetRecordBatchReaderBuilder::try_new(self.file.try_clone()?)?.build()?;
            Ok(stream::iter(reader).map_err(DataFusionError::from))
        };
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), stream::iter([open()]).try_flatten()))
    }
}

//! Rows on their way into Parquet files, which no reader sees before their commit.

use std::collections::BTreeSet;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Date32Type, SchemaRef};
use deltalake::DeltaTable;
use deltalake::kernel::Add;
use deltalake::writer::{DeltaWriter, RecordBatchWriter};
use jiff::Timestamp;
use spillway_domain::time;

use crate::delta::{DATE, Fence, MAX_ROWS_AGE, file_writer, fit, of_table};
use crate::{LakeError, LakeResult};

/// Each day has a file of its own, of some megabytes while it is open, and a foreign topic may have any dates.
const MAX_OPEN_DAYS: usize = 32;

pub struct StagedRows {
    files: RecordBatchWriter,
    open_days: BTreeSet<i32>,
    pub(super) written: Vec<Add>,
    schema: SchemaRef,
    /// Wall-clock time, since that keeps running while a machine is suspended.
    begun: Timestamp,
    pub(super) fence: Fence,
}

impl StagedRows {
    pub(crate) fn new(table: &DeltaTable, fence: Fence) -> LakeResult<Self> {
        let (files, schema) = (file_writer(table)?, of_table(table)?);
        Ok(Self { files, open_days: BTreeSet::new(), written: Vec::new(), schema, begun: time::now(), fence })
    }

    pub async fn write(&mut self, rows: &RecordBatch) -> LakeResult<()> {
        if rows.num_rows() == 0 {
            return Ok(());
        }
        let rows = fit(rows, &self.schema)?;
        let dates = rows.column_by_name(DATE).and_then(|dates| dates.as_primitive_opt::<Date32Type>());
        let dates = dates.map(|dates| dates.values().clone()).unwrap_or_default();
        let days = Vec::from_iter(BTreeSet::from_iter(dates.chunk_by(i32::eq).map(|run| run[0])));
        if days.len() <= MAX_OPEN_DAYS {
            return self.write_days(rows, &days).await;
        }
        for days in days.chunks(MAX_OPEN_DAYS) {
            let is_among = BooleanArray::from_iter(dates.iter().map(|day| Some(days.contains(day))));
            self.write_days(filter_record_batch(&rows, &is_among)?, days).await?;
        }
        Ok(())
    }

    async fn write_days(&mut self, rows: RecordBatch, days: &[i32]) -> LakeResult<()> {
        if self.open_days.len() + days.iter().filter(|day| !self.open_days.contains(day)).count() > MAX_OPEN_DAYS {
            self.flush().await?;
        }
        self.open_days.extend(days);
        Ok(self.files.write(rows).await?)
    }

    /// About how much Parquet is in memory.
    pub fn bytes(&self) -> usize {
        self.files.buffer_len()
    }

    /// Moves what is in memory to the store.
    pub async fn flush(&mut self) -> LakeResult<()> {
        self.written.extend(self.files.flush().await?);
        self.open_days.clear();
        Ok(())
    }

    pub fn flushed_bytes(&self) -> u64 {
        self.written.iter().map(|file| file.size.unsigned_abs()).sum()
    }

    pub(super) fn files_unless_stale(&self) -> LakeResult<&[Add]> {
        if self.begun < MAX_ROWS_AGE.before(time::now()) { Err(LakeError::Fenced) } else { Ok(&self.written) }
    }
}

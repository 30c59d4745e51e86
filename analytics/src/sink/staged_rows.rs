//! Rows on their way into Parquet files, which no reader sees before their commit.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use deltalake::DeltaTable;
use deltalake::kernel::Add;
use deltalake::writer::{DeltaWriter, RecordBatchWriter};
use jiff::Timestamp;
use spillway_domain::time;

use crate::delta::{Fence, MAX_ROWS_AGE, file_writer, fit, of_table};
use crate::{LakeError, LakeResult};

pub struct StagedRows {
    files: RecordBatchWriter,
    pub(super) written: Vec<Add>,
    schema: SchemaRef,
    /// Wall-clock time, since that keeps running while a machine is suspended.
    begun: Timestamp,
    pub(super) fence: Fence,
}

impl StagedRows {
    pub(crate) fn new(table: &DeltaTable, fence: Fence) -> LakeResult<Self> {
        let (files, schema) = (file_writer(table)?, of_table(table)?);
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

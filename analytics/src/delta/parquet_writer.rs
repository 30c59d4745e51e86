//! How rows are written as Parquet, in tables, snapshots and query results alike.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use deltalake::DeltaTable;
use deltalake::writer::{DeltaWriter, RecordBatchWriter};
use futures::TryStreamExt;
use futures::stream::BoxStream;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::WriterProperties;

use super::columns::{fit, of_table};
use crate::LakeResult;

pub(crate) type Batches<'a> = BoxStream<'a, LakeResult<RecordBatch>>;

/// A writer holds one open row group for each partition.
const ROW_GROUP_ROWS: usize = 128 * 1024;
/// A dictionary of one of these columns would cost time and save no space.
const SELDOM_REPEATED: [&str; 3] = ["event_id", "occurred_at", "log_offset"];

/// Level 1 packs events as tightly as level 3, and is 40% faster.
pub(crate) fn parquet_properties() -> WriterProperties {
    let common = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(1).expect("a valid level")))
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS));
    SELDOM_REPEATED.into_iter().fold(common, |all, name| all.set_column_dictionary_enabled(name.into(), false)).build()
}

pub(crate) fn file_writer(table: &DeltaTable) -> LakeResult<RecordBatchWriter> {
    Ok(RecordBatchWriter::for_table(table)?.with_writer_properties(parquet_properties()))
}

/// A writer that holds `batches`, fitted to the table's columns, and how many rows they had. Nothing is flushed yet.
pub(crate) async fn buffer_rows(table: &DeltaTable, mut batches: Batches<'_>) -> LakeResult<(RecordBatchWriter, u64)> {
    let (schema, mut writer, mut count) = (of_table(table)?, file_writer(table)?, 0);
    while let Some(rows) = batches.try_next().await? {
        if rows.num_rows() > 0 {
            count += rows.num_rows() as u64;
            writer.write(fit(&rows, &schema)?).await?;
        }
    }
    Ok((writer, count))
}

/// One Parquet file in memory, and its row count. The rows keep their order, and a column that they lack is null.
pub(crate) async fn encode_file(schema: SchemaRef, mut batches: Batches<'_>) -> LakeResult<(Vec<u8>, u64)> {
    let (mut writer, mut count) = (ArrowWriter::try_new(Vec::new(), schema.clone(), Some(parquet_properties()))?, 0);
    while let Some(rows) = batches.try_next().await? {
        count += rows.num_rows() as u64;
        writer.write(&fit(&rows, &schema)?)?;
    }
    Ok((writer.into_inner()?, count))
}

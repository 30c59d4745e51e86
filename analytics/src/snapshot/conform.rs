//! Gives a file that was written before its table gained a column the table's schema. Most readers take their columns
//! from one file of a folder.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::error::Result;
use deltalake::DeltaTable;
use futures::TryStreamExt;
use parquet::arrow::{ArrowWriter, ParquetRecordBatchStreamBuilder};

use crate::LakeResult;
use crate::columns::{fit, of_table};
use crate::storage::StoredFile;
use crate::table::parquet_properties;

/// The table's columns but those that its folders' names hold.
pub(super) fn schema_of_files(table: &DeltaTable) -> LakeResult<SchemaRef> {
    let (all, partitions) = (of_table(table)?, table.snapshot()?.metadata().partition_columns());
    let stored = all.fields().iter().filter(|field| !partitions.contains(field.name())).cloned();
    Ok(Arc::new(Schema::new(stored.collect::<Vec<_>>())))
}

/// Reads only its footer.
pub(super) async fn has_schema(file: StoredFile, schema: &Schema) -> Result<bool> {
    Ok(ParquetRecordBatchStreamBuilder::new(file).await?.schema().fields() == schema.fields())
}

/// The same rows in the same order, null in the columns that they lack.
pub(super) async fn rewrite(file: StoredFile, schema: &SchemaRef) -> Result<Vec<u8>> {
    let mut batches = ParquetRecordBatchStreamBuilder::new(file).await?.build()?;
    let mut writer = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(parquet_properties()))?;
    while let Some(rows) = batches.try_next().await? {
        writer.write(&fit(&rows, schema)?)?;
    }
    Ok(writer.into_inner()?)
}

//! Rewrites a table `rejected` whose `payload` is bytes, as release `ac89db0` made it. Delta cannot change a column's type.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, SchemaRef};
use arrow::util::display::array_value_to_string;
use bytesize::ByteSize;
use delta_kernel::table_properties::DataSkippingNumIndexedCols;
use deltalake::DeltaTable;
use deltalake::datafile::writer::{DeltaWriter, WriterConfig};
use deltalake::kernel::{Action, Add, MetadataExt, StructType};
use deltalake::protocol::{DeltaOperation, SaveMode};
use futures::TryStreamExt;

use super::DATE;
use super::rejected::PAYLOAD;
use crate::columns::{fit, of_table, to_delta};
use crate::files::DataFile;
use crate::table::{Race, commit, parquet_properties};
use crate::{Lake, LakeError, LakeResult};

/// Rows only pass through.
const MEMORY: ByteSize = ByteSize::mib(64);

impl Lake {
    /// One commit gives the table the columns of `schema`, and each old payload as its hexadecimal digits.
    pub(super) async fn upgrade_rejected(&self, mut table: DeltaTable, schema: &SchemaRef) -> LakeResult<DeltaTable> {
        let mut race = Race::new();
        while of_table(&table)?.field_with_name(PAYLOAD)?.data_type() == &DataType::Binary {
            let columns = StructType::try_new(to_delta(schema)?).map_err(LakeError::unavailable)?;
            let metadata =
                table.snapshot()?.metadata().clone().with_schema(&columns).map_err(LakeError::unavailable)?;
            let mut actions = vec![Action::Metadata(metadata)];
            for file in DataFile::all(&table)? {
                actions.extend(self.rewrite(&table, &file, schema).await?.into_iter().map(Action::Add));
                actions.push(file.removal(true));
            }
            let operation = DeltaOperation::Write { mode: SaveMode::Overwrite, partition_by: None, predicate: None };
            race.settle(commit(&mut table, operation, actions, &[]).await).await?;
            table.update_state().await?;
        }
        Ok(table)
    }

    async fn rewrite(&self, table: &DeltaTable, file: &DataFile, schema: &SchemaRef) -> LakeResult<Vec<Add>> {
        let (properties, statistics) = (Some(parquet_properties()), DataSkippingNumIndexedCols::AllColumns);
        let config = WriterConfig::new(schema.clone(), vec![DATE.into()], properties, None, None, statistics, None);
        let mut writer = DeltaWriter::new(table.object_store(), config);
        let old = self.workbench(MEMORY).await?.read(table, std::slice::from_ref(file)).await?;
        let mut batches = old.execute_stream().await?;
        while let Some(rows) = batches.try_next().await? {
            writer.write(&fit(&with_hex_payloads(&rows)?, schema)?).await?;
        }
        Ok(writer.close().await?)
    }
}

fn with_hex_payloads(rows: &RecordBatch) -> LakeResult<RecordBatch> {
    let bytes = cast(&rows[PAYLOAD], &DataType::Binary)?;
    let hex = |(row, payload): (usize, Option<&[u8]>)| payload.map(|_| array_value_to_string(&bytes, row)).transpose();
    let payloads: StringArray = bytes.as_binary::<i32>().iter().enumerate().map(hex).collect::<Result<_, _>>()?;
    let schema = rows.schema();
    let names = schema.fields().iter().map(|field| field.name().as_str());
    let others = names.zip(rows.columns().iter().cloned()).filter(|(name, _)| *name != PAYLOAD);
    Ok(RecordBatch::try_from_iter(others.chain([(PAYLOAD, Arc::new(payloads) as _)]))?)
}

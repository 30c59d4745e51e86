//! The imported tables that a flow joins, held in memory within a budget.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use bytesize::ByteSize;
use datafusion::datasource::MemTable;
use datafusion::prelude::SessionContext;
use deltalake::DeltaTable;
use futures::TryStreamExt;

use super::table::topic_of;
use crate::columns::{fit, of_table};
use crate::{Lake, LakeError, LakeResult, TableName};

/// The versions that a flow has in memory.
#[derive(Default)]
pub(super) struct Lookups {
    tables: Vec<DeltaTable>,
    /// The most bytes of text that a join can add to a row.
    pub widest_row: usize,
}

impl Lookups {
    /// Reads each table and registers it in `context`.
    pub async fn load(
        lake: &Lake,
        names: &[TableName],
        budget: ByteSize,
        context: &SessionContext,
    ) -> LakeResult<Self> {
        let mut tables = Vec::new();
        let (mut bytes_held, mut widest_row) = (0, 0);
        for name in names {
            let table = open(lake, name).await?;
            let schema = of_table(&table)?;
            let mut stream = lake.scan(&table).await?.execute_stream().await?;
            let mut batches = Vec::new();
            while let Some(batch) = stream.try_next().await? {
                let batch = fit(&batch, &schema)?;
                bytes_held += batch.get_array_memory_size() as u64;
                if bytes_held > budget.as_u64() {
                    return Err(LakeError::Invalid(format!(
                        "the lookup `{name}` does not fit in the {budget} that `flows.lookup_bytes` allows a flow"
                    )));
                }
                batches.push(batch);
            }
            widest_row += batches.iter().map(widest_texts).max().unwrap_or(0);
            context.register_table(name.as_str(), Arc::new(MemTable::try_new(schema, vec![batches])?))?;
            tables.push(table);
        }
        Ok(Self { tables, widest_row })
    }

    pub async fn are_current(&self) -> LakeResult<bool> {
        for table in &self.tables {
            if Some(table.get_latest_version().await?) != table.version() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn widest_texts(rows: &RecordBatch) -> usize {
    let texts = rows.columns().iter().filter_map(|column| column.as_string_opt::<i32>());
    texts.filter_map(|texts| texts.offsets().lengths().max()).sum()
}

async fn open(lake: &Lake, name: &TableName) -> LakeResult<DeltaTable> {
    match lake.load(name).await? {
        Some(table) if !name.is_built_in() && topic_of(&table)?.is_none() => Ok(table),
        None if !name.is_built_in() => Err(LakeError::Invalid(format!(
            "there is no table `{name}`: make a lookup with `spillway import FILE --table {name}`"
        ))),
        _ => Err(LakeError::Invalid(format!(
            "`{name}` is not an imported table, and flows do not feed each other: chain steps with WITH"
        ))),
    }
}

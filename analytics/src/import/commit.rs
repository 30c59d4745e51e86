//! The table that a file goes into. No reader sees the Parquet files before the one commit that names them all.

use std::num::NonZeroU64;
use std::ops::RangeInclusive;

use arrow::array::RecordBatch;
use arrow::compute::cast;
use arrow::datatypes::SchemaRef;
use delta_kernel::table_properties::DataSkippingNumIndexedCols;
use deltalake::datafile::writer::{DeltaWriter, WriterConfig};
use deltalake::kernel::transaction::CommitBuilder;
use deltalake::kernel::{Action, Add, MetadataExt, StructType, Version};
use deltalake::logstore::LogStoreRef;
use deltalake::operations::create::CreateBuilder;
use deltalake::protocol::{DeltaOperation, SaveMode};
use deltalake::{DeltaResult, DeltaTable};
use futures::TryStreamExt;

use super::batches::Batches;
use super::{Mode, refuse, unreadable};
use crate::columns::{fit, of_table, to_delta};
use crate::flow::topic_of;
use crate::journal::commits;
use crate::table::{Race, append, parquet_properties, single_attempt};
use crate::{Lake, LakeResult, TableName};

const FILE_BYTES: Option<NonZeroU64> = NonZeroU64::new(64 * 1024 * 1024);
/// Delta's own default.
const COLUMNS_WITH_STATISTICS: DataSkippingNumIndexedCols = DataSkippingNumIndexedCols::NumColumns(32);

pub(super) struct Target {
    name: TableName,
    log: LogStoreRef,
    existing: Option<DeltaTable>,
    properties: Vec<(String, Option<String>)>,
    mode: Mode,
}

impl Lake {
    pub(super) async fn import_target(&self, name: &TableName, mode: Mode) -> LakeResult<Target> {
        if name.is_built_in() {
            return refuse(format!("`{name}` is one of Spillway's own tables: choose another name"));
        }
        let log = self.storage_to_write().await?.delta_log(name.as_str());
        match self.load(name).await? {
            Some(table) if topic_of(&table)?.is_some() => {
                refuse(format!("`{name}` is a flow's table: choose another name"))
            }
            Some(_) if mode == Mode::Create => refuse(format!("`{name}` exists: give `--replace` or `--append`")),
            existing => {
                Ok(Target { name: name.clone(), log, existing, properties: self.table_properties(Vec::new()), mode })
            }
        }
    }
}

impl Target {
    pub fn columns_to_keep(&self) -> LakeResult<Option<SchemaRef>> {
        self.existing.as_ref().filter(|_| self.mode == Mode::Append).map(of_table).transpose()
    }

    /// Returns how many rows there were.
    pub async fn land(mut self, in_file: &SchemaRef, batches: Batches<'_>) -> LakeResult<u64> {
        let schema = self.columns_to_keep()?.unwrap_or_else(|| in_file.clone());
        if let Some(extra) = in_file.fields().iter().find(|field| schema.column_with_name(field.name()).is_none()) {
            return refuse(format!(
                "the table `{}` has no column `{}`: rename it with `--columns`, or give `--replace`",
                self.name,
                extra.name()
            ));
        }
        let (files, rows) = self.write(&schema, batches).await?;
        match self.existing.take() {
            Some(table) => self.change(table, &schema, &files).await?,
            None => self.create(&schema, files).await?,
        }
        Ok(rows)
    }

    async fn write(&self, schema: &SchemaRef, batches: Batches<'_>) -> LakeResult<(Vec<Add>, u64)> {
        let (properties, statistics) = (Some(parquet_properties()), COLUMNS_WITH_STATISTICS);
        let config = WriterConfig::new(schema.clone(), Vec::new(), properties, FILE_BYTES, None, statistics, None);
        let mut writer = DeltaWriter::new(self.log.object_store(None), config);
        let mut rows = 0;
        for batch in batches {
            match batch.and_then(|batch| fit_exactly(&batch, schema)) {
                Ok(batch) => {
                    writer.write(&batch).await?;
                    rows += batch.num_rows() as u64;
                }
                Err(refusal) => {
                    writer.abort().await?;
                    return Err(refusal);
                }
            }
        }
        Ok((writer.close().await?, rows))
    }

    async fn create(&self, schema: &SchemaRef, files: Vec<Add>) -> LakeResult<()> {
        let created = CreateBuilder::new()
            .with_log_store(self.log.clone())
            .with_table_name(self.name.as_str())
            .with_columns(to_delta(schema)?)
            .with_configuration(self.properties.clone())
            .with_actions(files.iter().cloned().map(Action::Add))
            .with_commit_properties(single_attempt())
            .await;
        match created {
            Err(_) if has_landed(&DeltaTable::new(self.log.clone()), 0..=0, &files).await? => Ok(()),
            outcome => Ok(outcome.map(drop)?),
        }
    }

    async fn change(&self, mut table: DeltaTable, schema: &SchemaRef, files: &[Add]) -> LakeResult<()> {
        let columns = StructType::try_new(to_delta(schema)?).map_err(unreadable)?;
        let mut race = Race::new();
        loop {
            let attempt = match self.mode {
                Mode::Append if of_table(&table)? != *schema => {
                    return refuse(format!("`{}` was replaced meanwhile: import the file again", self.name));
                }
                Mode::Append => append(&mut table, files, &[]).await,
                _ => replace(&table, &columns, files).await,
            };
            let (next, outcome) = (table.snapshot()?.version() + 1, race.settle(attempt).await);
            if matches!(outcome, Ok(Some(()))) {
                return Ok(());
            }
            table.update_state().await?;
            if has_landed(&table, next..=table.snapshot()?.version(), files).await? {
                return Ok(());
            }
            outcome?;
        }
    }
}

/// A commit that seems to have lost its version may have lost it to its own first try, whose reply went astray. Made again,
/// it would remove its own files or repeat their rows.
async fn has_landed(table: &DeltaTable, versions: RangeInclusive<Version>, files: &[Add]) -> LakeResult<bool> {
    let is_ours =
        |action: &Action| matches!(action, Action::Add(added) if files.iter().any(|it| it.path == added.path));
    let mut commits = commits(table, versions.collect());
    while let Some(actions) = commits.try_next().await? {
        if actions.iter().flatten().any(is_ours) {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn replace(table: &DeltaTable, columns: &StructType, files: &[Add]) -> DeltaResult<()> {
    let old = table.snapshot()?;
    let mut actions = vec![Action::Metadata(old.metadata().clone().with_schema(columns)?)];
    actions.extend(old.log_data().iter().map(|file| Action::Remove(file.remove_action(true))));
    actions.extend(files.iter().cloned().map(Action::Add));
    let operation = DeltaOperation::Write { mode: SaveMode::Overwrite, partition_by: None, predicate: None };
    CommitBuilder::from(single_attempt()).with_actions(actions).build(Some(old), table.log_store(), operation).await?;
    Ok(())
}

/// A cast may round a number or drop a leading zero, so each must give the same values when it is undone.
fn fit_exactly(rows: &RecordBatch, schema: &SchemaRef) -> LakeResult<RecordBatch> {
    let fitted = fit(rows, schema)?;
    for (field, given) in rows.schema().fields().iter().zip(rows.columns()) {
        let stored = &fitted[field.name()];
        if stored.data_type() != given.data_type() && *cast(stored, given.data_type())? != **given {
            let (name, data_type) = (field.name(), crate::sql::sql_type(stored.data_type()));
            return refuse(format!("`{name}` is {data_type} in the table, which would change some of its values"));
        }
    }
    Ok(fitted)
}

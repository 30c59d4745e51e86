//! The table that a file goes into. No reader sees the Parquet files before the one commit that names them all.

use std::num::NonZeroU64;

use arrow::datatypes::SchemaRef;
use delta_kernel::table_properties::DataSkippingNumIndexedCols;
use deltalake::DeltaTable;
use deltalake::datafile::writer::{DeltaWriter, WriterConfig};
use deltalake::kernel::{Action, Add, MetadataExt, StructType, Version};
use deltalake::operations::create::CreateBuilder;
use deltalake::protocol::{DeltaOperation, SaveMode};
use futures::TryStreamExt;
use object_store::ObjectStoreExt;

use super::batches::Batches;
use super::{Mode, refuse, unreadable};
use crate::delta::{
    CommitRetry, Fence, check_years, commit, commits, fit, of_table, parquet_properties, single_attempt, to_delta,
    topic_of,
};
use crate::{Lake, LakeError, LakeResult, TableName};

const FILE_BYTES: Option<NonZeroU64> = NonZeroU64::new(64 * 1024 * 1024);
/// Delta's own default.
const COLUMNS_WITH_STATISTICS: DataSkippingNumIndexedCols = DataSkippingNumIndexedCols::NumColumns(32);
const REWRITTEN: &str = "the lake was rewritten meanwhile, to forget a user: import the file again";

impl Lake {
    /// The table, if it exists.
    pub(super) async fn import_target(&self, name: &TableName, mode: Mode) -> LakeResult<Option<DeltaTable>> {
        match self.load(name).await? {
            _ if name.is_built_in() => refuse(format!("`{name}` is one of Spillway's own tables: choose another name")),
            Some(it) if topic_of(&it)?.is_some() => refuse(format!("`{name}` is a flow's table: choose another name")),
            Some(_) if mode == Mode::Create => refuse(format!("`{name}` exists: give `--replace` or `--append`")),
            existing => Ok(existing),
        }
    }

    /// Returns the files, and how many rows they hold.
    pub(super) async fn write_import(
        &self,
        name: &TableName,
        schema: &SchemaRef,
        batches: Batches<'_>,
    ) -> LakeResult<(Vec<Add>, u64)> {
        let (properties, statistics) = (Some(parquet_properties()), COLUMNS_WITH_STATISTICS);
        let config = WriterConfig::new(schema.clone(), Vec::new(), properties, FILE_BYTES, None, statistics, None);
        let store = self.storage_to_write().await?.delta_log(name.as_str()).object_store(None);
        let (mut writer, mut rows) = (DeltaWriter::new(store, config), 0);
        for batch in batches {
            let hint = |fault| unreadable(format!("{fault}: keep it as text with `--type`"));
            match batch.and_then(|it| Ok(fit(&it, schema)?)).and_then(|it| check_years(&it).map_err(hint).map(|()| it))
            {
                Ok(batch) => rows += writer.write(&batch).await.map(|_| batch.num_rows() as u64)?,
                Err(refusal) => return writer.abort().await.map_err(Into::into).and(Err(refusal)),
            }
        }
        Ok((writer.close().await?, rows))
    }

    pub(super) async fn create_imported(&self, name: &TableName, schema: &SchemaRef, files: &[Add]) -> LakeResult<()> {
        let log = self.storage().await?.delta_log(name.as_str());
        for file in files {
            if let Err(object_store::Error::NotFound { .. }) =
                log.object_store(None).head(&file.path.as_str().into()).await
            {
                return refuse(REWRITTEN.into());
            }
        }
        let created = CreateBuilder::new()
            .with_log_store(log.clone())
            .with_table_name(name.as_str())
            .with_columns(to_delta(schema)?)
            .with_configuration(self.table_properties(Vec::new()))
            .with_actions(files.iter().cloned().map(Action::Add))
            .with_commit_properties(single_attempt());
        match created.await {
            Err(_) if has_landed(&DeltaTable::new(log), vec![0], files).await? => Ok(()),
            outcome => Ok(outcome.map(drop)?),
        }
    }
}

pub(super) async fn change(mut table: DeltaTable, mode: SaveMode, schema: &SchemaRef, files: &[Add]) -> LakeResult<()> {
    let (columns, mut race) = (StructType::try_new(to_delta(schema)?).map_err(unreadable)?, CommitRetry::new());
    let fence = Fence::of(&table)?;
    loop {
        let (old, mut actions) = (table.snapshot()?, Vec::from_iter(files.iter().cloned().map(Action::Add)));
        if mode == SaveMode::Overwrite {
            actions.push(Action::Metadata(old.metadata().clone().with_schema(&columns).map_err(unreadable)?));
            actions.extend(old.log_data().iter().map(|file| Action::Remove(file.remove_action(true))));
        } else if of_table(&table)? != *schema {
            return refuse("the table was replaced meanwhile: import the file again".into());
        }
        let (next, operation) =
            (old.version() + 1, DeltaOperation::Write { mode, partition_by: None, predicate: None });
        let outcome = race.settle(commit(&mut table, operation, actions, &[]).await).await;
        if matches!(outcome, Ok(Some(()))) {
            return Ok(());
        }
        table.update_state().await?;
        if has_landed(&table, (next..=table.snapshot()?.version()).collect(), files).await? {
            return Ok(());
        }
        outcome?;
        match fence.check(&table, files).await {
            Err(LakeError::Fenced) => {
                return refuse(REWRITTEN.into());
            }
            checked => checked?,
        }
    }
}

/// A commit that seems to have lost its version may have lost it to its own first try, whose reply went astray. Made
/// again, it would remove its own files or repeat their rows.
async fn has_landed(table: &DeltaTable, versions: Vec<Version>, files: &[Add]) -> LakeResult<bool> {
    let is_ours = |it: &Action| matches!(it, Action::Add(added) if files.iter().any(|file| file.path == added.path));
    commits(table, versions).try_any(|actions| std::future::ready(actions.iter().flatten().any(is_ours))).await
}

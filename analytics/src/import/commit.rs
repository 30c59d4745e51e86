//! Commits an import to its table. No reader sees the Parquet files before the one commit that names them all.

use std::num::NonZeroU64;

use arrow::datatypes::SchemaRef;
use delta_kernel::table_properties::DataSkippingNumIndexedCols;
use deltalake::DeltaTable;
use deltalake::datafile::writer::{DeltaWriter, WriterConfig};
use deltalake::kernel::{Action, Add, MetadataExt, StructType, Version};
use deltalake::logstore::LogStoreRef;
use deltalake::operations::create::CreateBuilder;
use deltalake::protocol::{DeltaOperation, SaveMode};
use futures::TryStreamExt;
use object_store::ObjectStoreExt;

use super::batches::Batches;
use super::options::Mode;
use super::refusal::{refuse, unreadable};
use crate::delta::{
    CommitRetry, Fence, check_years, commit, commits, fit, of_table, parquet_properties, single_attempt, to_delta,
    topic_of,
};
use crate::{LakeError, LakeResult, TableName};

const FILE_BYTES: Option<NonZeroU64> = NonZeroU64::new(64 * 1024 * 1024);
/// Delta's own default.
const COLUMNS_WITH_STATISTICS: DataSkippingNumIndexedCols = DataSkippingNumIndexedCols::NumColumns(32);
const REWRITTEN: &str = "the lake was rewritten meanwhile, to forget a user: import the file again";

/// Passes on the existing table, if an import in this mode may write under its name.
pub(super) fn check_target(name: &TableName, table: Option<DeltaTable>, mode: Mode) -> LakeResult<Option<DeltaTable>> {
    match table {
        _ if name.is_built_in() => refuse(format!("`{name}` is one of Spillway's own tables: choose another name")),
        Some(it) if topic_of(&it)?.is_some() => refuse(format!("`{name}` is a flow's table: choose another name")),
        Some(_) if mode == Mode::Create => refuse(format!("`{name}` exists: give `--replace` or `--append`")),
        existing => Ok(existing),
    }
}

/// Returns the Parquet files, and how many rows they hold.
pub(super) async fn write_files(
    log: &LogStoreRef,
    schema: &SchemaRef,
    from: Batches<'_>,
) -> LakeResult<(Vec<Add>, u64)> {
    let (properties, statistics) = (Some(parquet_properties()), COLUMNS_WITH_STATISTICS);
    let config = WriterConfig::new(schema.clone(), Vec::new(), properties, FILE_BYTES, None, statistics, None);
    let (mut writer, mut rows) = (DeltaWriter::new(log.object_store(None), config), 0);
    let hint = |fault| unreadable(format!("{fault}: keep it as text with `--type`"));
    for batch in from {
        match batch.and_then(|it| Ok(fit(&it, schema)?)).and_then(|it| check_years(&it).map_err(hint).map(|()| it)) {
            Ok(batch) => rows += writer.write(&batch).await.map(|_| batch.num_rows() as u64)?,
            Err(refusal) => return writer.abort().await.map_err(Into::into).and(Err(refusal)),
        }
    }
    Ok((writer.close().await?, rows))
}

pub(super) async fn create(
    log: LogStoreRef,
    name: &TableName,
    properties: Vec<(String, Option<String>)>,
    schema: &SchemaRef,
    files: &[Add],
) -> LakeResult<()> {
    let store = log.object_store(None);
    for file in files {
        if let Err(object_store::Error::NotFound { .. }) = store.head(&file.path.as_str().into()).await {
            return refuse(REWRITTEN.into());
        }
    }
    let created = CreateBuilder::new()
        .with_log_store(log.clone())
        .with_table_name(name.as_str())
        .with_columns(to_delta(schema)?)
        .with_configuration(properties)
        .with_actions(files.iter().cloned().map(Action::Add))
        .with_commit_properties(single_attempt());
    match created.await {
        Err(_) if is_committed(&DeltaTable::new(log), vec![0], files).await? => Ok(()),
        outcome => Ok(outcome.map(drop)?),
    }
}

/// Appends to an existing table or overwrites it, and tries again after a conflicting commit.
pub(super) async fn update(mut table: DeltaTable, mode: SaveMode, schema: &SchemaRef, files: &[Add]) -> LakeResult<()> {
    let (columns, mut retry) = (StructType::try_new(to_delta(schema)?).map_err(unreadable)?, CommitRetry::new());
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
        let outcome = retry.settle(commit(&mut table, operation, actions, &[]).await).await;
        if matches!(outcome, Ok(Some(()))) {
            return Ok(());
        }
        table.update_state().await?;
        if is_committed(&table, (next..=table.snapshot()?.version()).collect(), files).await? {
            return Ok(());
        }
        outcome?;
        match fence.check(&table, files).await {
            Err(LakeError::Fenced) => return refuse(REWRITTEN.into()),
            checked => checked?,
        }
    }
}

/// Keeps the commit idempotent: a conflict may be with the commit's own first try, whose reply was lost. Made again,
/// the commit would remove its own files or repeat their rows.
async fn is_committed(table: &DeltaTable, versions: Vec<Version>, files: &[Add]) -> LakeResult<bool> {
    let is_ours = |it: &Action| matches!(it, Action::Add(added) if files.iter().any(|file| file.path == added.path));
    commits(table, versions).try_any(|actions| std::future::ready(actions.iter().flatten().any(is_ours))).await
}

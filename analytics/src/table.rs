//! What every Delta table of the lake shares: its name, how its files are written, and how a commit is tried.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

use deltalake::kernel::transaction::{CommitBuilder, CommitData, CommitProperties, TransactionError};
use deltalake::kernel::{Action, Add, Transaction};
use deltalake::logstore::{commit_uri_from_version, get_actions, read_commit_entry};
use deltalake::protocol::{DeltaOperation, SaveMode};
use deltalake::writer::RecordBatchWriter;
use deltalake::{DeltaResult, DeltaTable, DeltaTableError};
use object_store::{ObjectStore, PutMode};
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::WriterProperties;
use serde::{Deserialize, Serialize};
use spillway_domain::Invalid;
use spillway_domain::runtime::backoff::Backoff;

use crate::{LakeError, LakeResult, snapshot};

const MAX_NAME_CHARS: usize = 63;
/// A writer holds one open row group for each partition.
const ROW_GROUP_ROWS: usize = 128 * 1024;
/// A dictionary of one of these columns would cost time and save no space.
const SELDOM_REPEATED: [&str; 3] = ["event_id", "occurred_at", "log_offset"];
/// How often a commit loses the race for the next version before its caller is told to wait.
const COMMIT_ATTEMPTS: usize = 30;
/// Each step reads another writer's commit or tries ours.
const MAX_COMMIT_STEPS: usize = 500;

/// A name that is safe as a folder, and needs no quotes in SQL.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct TableName(String);

impl TableName {
    /// Tables and views that are Spillway's own.
    const RESERVED: [&str; 6] = ["events", "pastes", "logs", "rejected", "paste_stats", "unique_events"];

    /// One of Spillway's own tables.
    ///
    /// # Panics
    /// If it is not.
    pub fn built_in(name: &'static str) -> Self {
        assert!(Self::RESERVED.contains(&name), "`{name}` is not a built-in table");
        Self(name.to_owned())
    }

    pub fn is_built_in(&self) -> bool {
        Self::RESERVED.contains(&self.as_str())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for TableName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let fits = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        if text.len() > MAX_NAME_CHARS || !text.starts_with(|c: char| c.is_ascii_lowercase()) || !text.chars().all(fits)
        {
            return Err(Invalid(format!(
                "{text:?} cannot name a table: use up to {MAX_NAME_CHARS} lower-case letters, digits and `_`, \
                 starting with a letter"
            )));
        }
        if text == snapshot::FOLDER {
            return Err(Invalid(format!("`{text}` cannot name a table, since that folder holds the lake's snapshots")));
        }
        Ok(Self(text.to_owned()))
    }
}

impl TryFrom<String> for TableName {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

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

/// Commits only as the very next version after the snapshot in hand. deltalake's own retries would move a commit onto
/// a newer snapshot without our checks, and would not pause.
pub(crate) fn single_attempt() -> CommitProperties {
    CommitProperties::default().with_max_retries(0).with_cleanup_expired_logs(Some(false))
}

/// Adds files and marks as the next version of `table`.
pub(crate) async fn append(table: &mut DeltaTable, files: &[Add], marks: &[Transaction]) -> DeltaResult<()> {
    let operation = DeltaOperation::Write { mode: SaveMode::Append, partition_by: None, predicate: None };
    commit(table, operation, files.iter().cloned().map(Action::Add).collect(), marks).await
}

/// Makes these actions and marks the next version of `table`.
pub(crate) async fn commit(
    table: &mut DeltaTable,
    operation: DeltaOperation,
    actions: Vec<Action>,
    marks: &[Transaction],
) -> DeltaResult<()> {
    let commit = CommitBuilder::from(single_attempt().with_application_transactions(marks.to_vec()))
        .with_actions(actions)
        .build(Some(table.snapshot()?), table.log_store(), operation)
        .await?;
    table.state = Some(commit.snapshot());
    Ok(())
}

/// Commits after whatever has landed since the version in hand, unless an action of that `conflicts`. Says whether it did.
///
/// Refreshing the table can take longer than a busy flow takes to commit, and then every race would be lost. So this
/// only reads each commit that got ahead, which is quicker than making one.
pub(crate) async fn commit_past_rivals(
    table: &DeltaTable,
    operation: DeltaOperation,
    actions: Vec<Action>,
    conflicts: impl Fn(&Action) -> bool,
) -> LakeResult<bool> {
    let text = CommitData::new(actions, operation, HashMap::new(), Vec::new()).get_bytes();
    let text = text.map_err(LakeError::unavailable)?;
    let (store, mut version) = (table.object_store(), table.snapshot()?.version() + 1);
    for _ in 0..MAX_COMMIT_STEPS {
        match read_commit_entry(store.as_ref(), version).await? {
            // The reply to our own request was lost, and its retry was refused.
            Some(found) if found == text => return Ok(true),
            Some(rival) if get_actions(version, &rival)?.iter().any(&conflicts) => return Ok(false),
            Some(_) => version += 1,
            None => {
                let path = commit_uri_from_version(Some(version));
                match store.put_opts(&path, text.clone().into(), PutMode::Create.into()).await {
                    Err(object_store::Error::AlreadyExists { .. }) => {}
                    outcome => return Ok(outcome.map(|_| true)?),
                }
            }
        }
    }
    Err(LakeError::unavailable(format!("other writers stayed ahead of a commit for {MAX_COMMIT_STEPS} steps")))
}

/// Counts and spaces the attempts at one commit.
pub(crate) struct Race {
    attempts_left: usize,
    backoff: Backoff,
}

impl Race {
    pub fn new() -> Self {
        Self { attempts_left: COMMIT_ATTEMPTS, backoff: Backoff::for_races() }
    }

    /// What a [`single_attempt`] gave; or `None`, after a pause, if another writer took its version. Then the caller
    /// refreshes its table, checks again whatever its commit depends on, and tries again.
    pub async fn settle<T>(&mut self, attempt: DeltaResult<T>) -> LakeResult<Option<T>> {
        match attempt {
            Ok(value) => Ok(Some(value)),
            Err(DeltaTableError::Transaction { source: TransactionError::MaxCommitAttempts(_) }) => {
                self.attempts_left = self.attempts_left.checked_sub(1).ok_or_else(|| {
                    LakeError::unavailable(format!("other writers won {COMMIT_ATTEMPTS} commits in a row"))
                })?;
                self.backoff.wait().await;
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }
}

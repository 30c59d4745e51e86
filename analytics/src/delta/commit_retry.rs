//! Delta's optimistic concurrency: one attempt at a table's next version, and the retries after another writer took it.

use std::collections::HashMap;

use deltalake::kernel::transaction::{CommitBuilder, CommitData, CommitProperties, TransactionError};
use deltalake::kernel::{Action, Add, Transaction};
use deltalake::logstore::{commit_uri_from_version, get_actions, read_commit_entry};
use deltalake::protocol::{DeltaOperation, SaveMode};
use deltalake::{DeltaResult, DeltaTable, DeltaTableError};
use object_store::{ObjectStore, PutMode};
use spillway_domain::runtime::backoff::Backoff;

use crate::{LakeError, LakeResult};

/// How often a commit loses the race for the next version before its caller is told to wait.
const COMMIT_ATTEMPTS: usize = 30;
/// Each step reads another writer's commit or tries ours.
const MAX_COMMIT_STEPS: usize = 500;

/// Commits only as the very next version after the loaded snapshot. deltalake's own retries would move a commit onto
/// a newer snapshot without our checks, and would not pause.
pub(crate) fn single_attempt() -> CommitProperties {
    CommitProperties::default().with_max_retries(0).with_cleanup_expired_logs(Some(false))
}

/// Adds files and application transactions as the next version of `table`.
pub(crate) async fn append(table: &mut DeltaTable, files: &[Add], txns: &[Transaction]) -> DeltaResult<()> {
    let operation = DeltaOperation::Write { mode: SaveMode::Append, partition_by: None, predicate: None };
    commit(table, operation, files.iter().cloned().map(Action::Add).collect(), txns).await
}

/// Makes these actions and application transactions the next version of `table`.
pub(crate) async fn commit(
    table: &mut DeltaTable,
    operation: DeltaOperation,
    actions: Vec<Action>,
    txns: &[Transaction],
) -> DeltaResult<()> {
    let commit = CommitBuilder::from(single_attempt().with_application_transactions(txns.to_vec()))
        .with_actions(actions)
        .build(Some(table.snapshot()?), table.log_store(), operation)
        .await?;
    table.state = Some(commit.snapshot());
    Ok(())
}

/// Commits after any newer commits, unless one of their actions `conflicts`. Returns whether it committed.
///
/// Refreshing the table can take longer than a busy flow takes to commit, and then every race would be lost. So this
/// only reads each commit that got ahead, which is quicker than making one.
pub(crate) async fn commit_unless_conflict(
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
            Some(other) if get_actions(version, &other)?.iter().any(&conflicts) => return Ok(false),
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
pub(crate) struct CommitRetry {
    attempts_left: usize,
    backoff: Backoff,
}

impl CommitRetry {
    pub fn new() -> Self {
        Self { attempts_left: COMMIT_ATTEMPTS, backoff: Backoff::for_races() }
    }

    /// The result of a [`single_attempt`]; or `None`, after a pause, if another writer took its version. Then the
    /// caller refreshes its table, checks again whatever its commit depends on, and tries again.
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

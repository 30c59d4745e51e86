//! A fencing token: a table property that changes whenever the table is repaired, or rewritten to forget a user. A
//! writer that began earlier may hold that user's name, or a version that no longer exists, so it must start again.

use deltalake::DeltaTable;
use deltalake::kernel::{Action, Add, MetadataExt, Version};
use deltalake::protocol::DeltaOperation;
use uuid::Uuid;

use super::commit_retry::commit_unless_conflict;
use super::data_files::DataFile;
use super::properties::property;
use crate::{LakeError, LakeResult, storage};

const FENCE: &str = "spillway.fence";
/// The table property that holds the oldest version that can be read.
const HISTORY_START: &str = "spillway.history_start";
/// Only a change to the table's columns or properties makes an attempt fail.
const ATTEMPTS: usize = 10;

/// The token as a writer found it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Fence(Option<String>);

impl Fence {
    pub fn of(table: &DeltaTable) -> LakeResult<Self> {
        Ok(Self(property(table, FENCE)?.cloned()))
    }

    /// If the token has changed in the table's loaded version, deletes the writer's files and fails.
    pub async fn check(&self, table: &DeltaTable, files: &[Add]) -> LakeResult<()> {
        if Self::of(table)? == *self {
            return Ok(());
        }
        discard(table, files).await.and(Err(LakeError::Fenced))
    }

    pub fn is_moved_by(&self, action: &Action) -> bool {
        matches!(action, Action::Metadata(metadata) if metadata.configuration().get(FENCE) != self.0.as_ref())
    }
}

/// Changes the token, in one commit with these properties and actions. Leaves `table` at its newest version.
pub(crate) async fn move_fence(
    table: &mut DeltaTable,
    history_start: Option<Version>,
    mut properties: Vec<(String, String)>,
    actions: Vec<Action>,
) -> LakeResult<()> {
    properties.push((FENCE.to_owned(), Uuid::new_v4().to_string()));
    properties.extend(history_start.map(|version| (HISTORY_START.to_owned(), version.to_string())));
    for _ in 0..ATTEMPTS {
        table.update_state().await?;
        let old = table.snapshot()?.metadata().clone();
        let new = properties.iter().cloned().try_fold(old, |it, (name, value)| it.add_config_key(name, value));
        let new = new.map_err(LakeError::unavailable)?;
        let operation = DeltaOperation::SetTableProperties { properties: properties.iter().cloned().collect() };
        let conflicts = |action: &Action| matches!(action, Action::Metadata(_));
        if commit_unless_conflict(table, operation, [vec![Action::Metadata(new)], actions.clone()].concat(), conflicts)
            .await?
        {
            return Ok(table.update_state().await?);
        }
    }
    Err(LakeError::unavailable(format!("other writers changed a table's properties {ATTEMPTS} times in a row")))
}

/// Brings a table to its newest version. If the fence has moved it is read afresh, since a repair changes old commits.
pub(crate) async fn update_table(table: &mut DeltaTable) -> LakeResult<()> {
    let fence = Fence::of(table)?;
    table.update_state().await?;
    if Fence::of(table)? != fence {
        let mut afresh = DeltaTable::new(table.log_store());
        afresh.load().await?;
        *table = afresh;
    }
    Ok(())
}

pub(crate) fn history_start(table: &DeltaTable) -> LakeResult<Version> {
    Ok(property(table, HISTORY_START)?.and_then(|text| text.parse().ok()).unwrap_or(0))
}

/// Deletes the files of a failed commit, so that no user's name stays in them until vacuum. Files that the table lists
/// are kept: the commit may have conflicted with its own first try, which succeeded.
pub(crate) async fn discard(table: &DeltaTable, files: &[Add]) -> LakeResult<()> {
    let mut newest = table.clone();
    newest.update_state().await?;
    let current = DataFile::paths(&newest)?;
    let unused = files.iter().filter(|file| !current.contains(&file.path)).map(|file| file.path.as_str().into());
    storage::delete(table.object_store().as_ref(), unused.collect()).await
}

//! A file in a table's folder that lists the commits which a repair is about to blank. A blanked commit looks sound, so
//! until the table itself records what it lacks, only this shows the hole.

use deltalake::DeltaTable;
use deltalake::kernel::Version;
use object_store::ObjectStoreExt;
use serde::{Deserialize, Serialize};
use spillway_domain::{check_format, to_json};

use super::{BrokenFile, Damage, Fault, FileKind, MissingRecords};
use crate::delta::history_start;
use crate::storage::{self, LOG_FOLDER, commit_name};
use crate::{LakeError, LakeResult, TableName};

const FILE: &str = "_repair.json";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct PendingRepair {
    format: u32,
    commits: Vec<Version>,
}

pub(crate) async fn record(table: &DeltaTable, commits: Vec<Version>) -> LakeResult<()> {
    let text = to_json(&PendingRepair { format: FORMAT, commits });
    Ok(table.object_store().put(&FILE.into(), text.into()).await.map(drop)?)
}

pub(crate) async fn unfinished(table: &DeltaTable) -> LakeResult<Vec<BrokenFile>> {
    let Some(text) = storage::read(&table.object_store(), &FILE.into()).await? else { return Ok(Vec::new()) };
    let unreadable = |_| LakeError::damaged(format!("{}{FILE} cannot be read", table.table_url()));
    let PendingRepair { format, commits } = serde_json::from_slice(&text).map_err(unreadable)?;
    check_format(format_args!("a table's {FILE}"), format, FORMAT)?;
    let broken = |version| BrokenFile {
        path: format!("{LOG_FOLDER}/{}", commit_name(version)),
        fault: Fault::HalfRepaired,
        kind: FileKind::Commit { version, is_needed: true },
    };
    Ok(commits.into_iter().map(broken).collect())
}

pub(crate) async fn clear(table: &DeltaTable) -> LakeResult<()> {
    storage::delete(&table.object_store(), vec![FILE.into()]).await
}

/// What a repair that is under way, or was killed, has yet to do to a table that loads.
pub(crate) async fn left_by_repair(name: &TableName, table: &DeltaTable) -> LakeResult<Damage> {
    let (missing, mut files) = (MissingRecords::of_table(table)?, unfinished(table).await?);
    // The commit that records what the table lacks also starts its history after the blanks.
    let start = history_start(table)?;
    files.retain(|file| missing.is_none() || matches!(file.kind, FileKind::Commit { version, .. } if version > start));
    Ok(Damage { missing, ..Damage::of(name, files) })
}

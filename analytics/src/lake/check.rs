//! Checks one table for files that are missing or damaged.

use futures::future::BoxFuture;
use tokio::time::Instant;

use super::damage::{CheckDepth, Damage, broken_files, broken_log_files, left_by_repair, pending_repair};
use crate::{Lake, LakeError, LakeResult, TableName};

/// Checks the newest data files first, and skips those that remain at `deadline`.
pub fn check_table<'a>(
    lake: &'a Lake,
    name: &'a TableName,
    depth: CheckDepth,
    deadline: Option<Instant>,
) -> BoxFuture<'a, LakeResult<Damage>> {
    Box::pin(async move {
        let folder = lake.unloaded(name).await?;
        let loaded = lake.load(name).await;
        if matches!(loaded, Err(LakeError::Damaged(_)))
            || (depth == CheckDepth::Contents && matches!(loaded, Ok(Some(_))))
        {
            let mut broken = broken_log_files(&folder, depth).await?;
            if !broken.is_empty() {
                let begun = pending_repair::unfinished(&folder).await?;
                broken.retain(|file| begun.iter().all(|other| other.path != file.path));
                broken.extend(begun);
                return Ok(Damage::of(name, broken));
            }
        }
        let Some(table) = loaded? else { return Ok(Damage::of(name, Vec::new())) };
        let mut damage = left_by_repair(name, &table).await?;
        if damage.files.is_empty() {
            damage.files = broken_files(table, depth, deadline).await?;
        }
        Ok(damage)
    })
}

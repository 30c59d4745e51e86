//! The lease that keeps every process from trimming and erasing while a backup runs.
//!
//! Checking it just before such a step is enough. If nobody holds it, the step was decided on facts, such as a removal
//! or a lake commit, that any backup which starts later will copy.

use std::time::Duration;

use spillway_domain::{StoreError, StoreResult, Stores};

use super::lease::Lease;

const TASK: &str = "backup";
const TERM: Duration = Duration::from_secs(10);

pub async fn with_backup_lease<W: Future>(stores: &Stores, work: W) -> StoreResult<W::Output> {
    let taken = || StoreError::refused("another backup or restore of these stores is running");
    Lease::acquire(&stores.index, TASK, TERM).await?.ok_or_else(taken)?.during(work).await
}

pub async fn check_no_backup(stores: &Stores) -> StoreResult<()> {
    if Lease::is_held(&*stores.index, TASK).await? {
        return Err(StoreError::unavailable("erasing", "trims and erasures wait while a backup runs"));
    }
    Ok(())
}

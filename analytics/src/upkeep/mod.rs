//! Retention, compaction and vacuum. Every step is safe beside writers, and beside itself in another process.

mod compaction;
mod retention;
mod vacuum;

use spillway_domain::settings;
use spillway_domain::time::Period;

pub use self::compaction::CompactionMode;
use self::compaction::compact;
use self::retention::expire;
pub use self::retention::ineffective_retentions;
pub use self::vacuum::vacuum;
use crate::delta::declare_history;
use crate::{Lake, LakeResult};

/// Drops each table's expired days and merges its small files. A table that fails stops no other.
pub async fn expire_and_compact(lake: &Lake, settings: &settings::Lake, mode: CompactionMode) -> LakeResult<()> {
    lake.storage_to_write().await?;
    let mut outcome = Ok(());
    for name in lake.table_names().await? {
        let upkeep = async {
            let Some(mut table) = lake.load(&name).await? else { return Ok(()) };
            let declared = match settings.history {
                Period::FOREVER => Ok(()),
                history => declare_history(&mut table, history).await,
            };
            if let Some(period) = settings.retention.get(name.as_str()).and_then(|lifetime| lifetime.0) {
                expire(lake, &name, &mut table, period).await?;
            }
            declared.and(compact(lake, &name, &mut table, settings, mode).await)
        };
        outcome = outcome.and(upkeep.await.map_err(|error| error.in_upkeep_of(&name)));
    }
    outcome
}

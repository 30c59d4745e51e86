//! Makes gone mean gone: trims the log, and erases the object and row of each paste that is removed or expired.
//! Every step is safe to repeat, so any number of workers may sweep at once.

mod erase;
mod relay;
mod trim;

use std::time::Duration;

use spillway_analytics::LakeResult;
use spillway_domain::StoreResult;
use spillway_domain::runtime::failpoint::Failpoint;

pub use self::erase::{Leftovers, Memory, count_overdue, erase};
pub use self::trim::holding_start;
use crate::Pipeline;

pub const NAME: &str = "sweeper";

const LONGEST_REST: Duration = Duration::from_secs(60);

pub async fn run(own: Pipeline) {
    let mut erase_within = own.settings.pastes.erase_within;
    loop {
        let pass = async {
            let pipeline = own.agreeing_with_workers().await?;
            erase_within = pipeline.settings.pastes.erase_within;
            sweep(&pipeline).await
        };
        own.chores.note("the sweeper", pass.await.map(drop));
        // Several passes fit in `erase_within`, so one that fails makes nothing overdue.
        tokio::time::sleep((erase_within.0 / 4).min(LONGEST_REST).mul_f64(rand::random_range(0.5..=1.0))).await;
    }
}

/// One pass. A step that fails keeps no other from its turn.
pub async fn sweep(pipeline: &Pipeline) -> LakeResult<Leftovers> {
    let stores = &pipeline.stores;
    let trimmed = trim::trim_log(pipeline).await;
    Failpoint::EraseTrimmed.reach();
    let mut leftovers = Leftovers::default();
    let erased = erase::erase_due(pipeline, &mut leftovers).await;
    let relayed = relay::relay(pipeline, &leftovers.with_events).await;
    let reclaimed = [stores.log.reclaim().await, stores.index.reclaim().await, stores.blobs.reclaim().await];
    trimmed.and(relayed)?;
    reclaimed.into_iter().collect::<StoreResult<()>>()?;
    Ok(erased.map(|()| leftovers)?)
}

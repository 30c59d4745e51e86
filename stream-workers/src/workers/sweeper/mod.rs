//! The sweeper: trims the log, and erases the body and row of each paste that is removed or expired.
//! Every step is safe to repeat, so any number of workers may sweep at once.

pub mod erase_pastes;
mod relay_outbox;
pub mod trim_log;

use std::sync::Arc;
use std::time::Duration;

use spillway_analytics::{Lake, LakeResult};
use spillway_domain::runtime::failpoint::Failpoint;
use spillway_domain::settings::Settings;
use spillway_domain::{StoreResult, Stores};

use self::erase_pastes::{EraseProgress, Tally, erase_due};
use self::relay_outbox::relay;
use self::trim_log::LogTrimmer;
use crate::coordination::{Policies, TaskFailures, check_no_backup};

pub const NAME: &str = "sweeper";

const LONGEST_REST: Duration = Duration::from_secs(60);

/// Sweeps several times within `pastes.erase_within`.
#[derive(Clone)]
pub struct Sweeper {
    pub(crate) stores: Stores,
    pub(crate) lake: Lake,
    pub(crate) settings: Arc<Settings>,
    pub(crate) erasing: Arc<EraseProgress>,
    pub(crate) failures: Arc<TaskFailures>,
}

impl Sweeper {
    pub(crate) async fn run(self) {
        let mut erase_within = self.settings.pastes.erase_within;
        loop {
            let pass = async {
                let agreed = Policies::load(&self.stores).await?.for_worker(&self.settings);
                erase_within = agreed.pastes.erase_within;
                self.sweep(&agreed).await
            };
            self.failures.note("the sweeper", pass.await.map(drop));
            // Several passes fit in `erase_within`, so one failed pass makes nothing overdue.
            tokio::time::sleep((erase_within.0 / 4).min(LONGEST_REST).mul_f64(rand::random_range(0.5..=1.0))).await;
        }
    }

    /// One pass. A step that fails does not stop the other steps.
    pub(crate) async fn sweep(&self, settings: &Settings) -> LakeResult<Tally> {
        let Self { stores, lake, erasing, .. } = self;
        let trimmed = LogTrimmer { stores, lake, settings }.trim().await;
        Failpoint::EraseTrimmed.reach();
        check_no_backup(stores).await?;
        let mut tally = Tally::default();
        let erased = erase_due(stores, erasing, settings.pastes.erase_within, &mut tally).await;
        let relayed = relay(stores, lake, &tally.with_events).await;
        let reclaimed = [stores.log.reclaim().await, stores.index.reclaim().await, stores.blobs.reclaim().await];
        trimmed.and(relayed)?;
        reclaimed.into_iter().collect::<StoreResult<()>>()?;
        Ok(erased.map(|()| tally)?)
    }
}

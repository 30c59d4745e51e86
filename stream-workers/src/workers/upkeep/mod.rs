//! The worker that looks after the lake: rollups, compaction, retention, vacuum, the daily snapshot, forgetting
//! users, and reconciling the index with the lake.
//!
//! Every step is fenced by its own commit, so any number of processes may run it at once. A lease only keeps a fleet
//! from doing the same work many times.

pub mod forget_users;
mod reconcile;
pub mod snapshots;

use std::sync::Arc;
use std::time::Duration;

use spillway_analytics::lake::{CheckDepth, check_table};
use spillway_analytics::rollup::Rollup;
use spillway_analytics::upkeep::{CompactionMode, expire_and_compact, ineffective_retentions, vacuum};
use spillway_analytics::{Lake, LakeResult};
use spillway_domain::Stores;
use spillway_domain::settings::{self, Settings};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::forget_users::{Urgency, UserForgetter};
use self::reconcile::Reconciler;
use self::snapshots::SnapshotManager;
use crate::coordination::{Lease, Policies, TaskFailures};
use crate::flow_catalog::FlowPlanner;

pub const NAME: &str = "upkeep";

/// With the wait between tries and a rollup's interval, a dead worker holds the statistics up for less than a minute.
const LEASE_TERM: Duration = Duration::from_secs(30);
const TRY_FOR_LEASE_EVERY: Duration = Duration::from_secs(5);

const HOUR: Duration = Duration::from_secs(60 * 60);
/// A recount rests this many times as long as it took: visitor counts are prompt on a small lake, hourly on a big one.
const RECOUNT_REST_FACTOR: u32 = 30;

/// Runs the periodic tasks while it holds the lease.
#[derive(Clone)]
pub struct Upkeep {
    pub(crate) stores: Stores,
    pub(crate) lake: Lake,
    pub(crate) settings: Arc<Settings>,
    pub(crate) planner: FlowPlanner,
    pub(crate) failures: Arc<TaskFailures>,
}

impl Upkeep {
    pub(crate) async fn run(self, stop: CancellationToken) {
        while let Some(lease) = stop.run_until_cancelled(self.await_lease()).await {
            // Upkeep runs as its own task, so that long computing does not hold up the lease's renewal.
            let tasks = AbortOnDropHandle::new(tokio::spawn(self.clone().run_tasks()));
            match lease.during(stop.run_until_cancelled(tasks)).await {
                Ok(None) => {}
                Ok(Some(ended)) => tracing::error!("upkeep will start again: {ended:?}"),
                Err(lapse) => tracing::warn!("upkeep will start again: {lapse}"),
            }
            self.failures.forget(NAME);
        }
    }

    async fn await_lease(&self) -> Lease {
        loop {
            match Lease::take(&self.stores.index, NAME, LEASE_TERM).await {
                Ok(Some(lease)) => return lease,
                Ok(None) => {}
                // The supervisor has already logged that the index is unavailable.
                Err(error) => tracing::debug!("upkeep is waiting for the index: {error}"),
            }
            sleep(TRY_FOR_LEASE_EVERY).await;
        }
    }

    /// Each task has its own schedule, so that a long task delays no other task.
    async fn run_tasks(self) {
        let settings = &self.settings.lake;
        let (rollup, every) = (self.rollup(), settings.upkeep_every.0);
        let recount_rest = |took: Duration| (took * RECOUNT_REST_FACTOR).min(HOUR.saturating_sub(took)).max(every);
        // While there is damage the check runs often, so that `status` soon hears of a repair.
        let check_rest = |took| if self.failures.damage().is_some() { every } else { recount_rest(took) };
        let vacuum_rest = settings.history.0.min(HOUR).max(every);
        let reconcile_rest = (self.settings.pastes.erase_within.0 / 4).min(HOUR).max(every);
        let forgetting_rest = (self.settings.pastes.erase_within.0 / 8).min(every);
        let agreed = || async { LakeResult::Ok(Policies::load(&self.stores).await?.for_worker(&self.settings).lake) };
        let compact = || async { self.compact(&agreed().await?, CompactionMode::Routine).await };
        tokio::join!(
            self.repeat("rollup", settings.rollup_every.0, |_| settings.rollup_every.0, || rollup.catch_up()),
            self.repeat("recount", every, recount_rest, || rollup.recount()),
            self.repeat("compaction", every, |_| every, compact),
            self.repeat("vacuum", every, |_| vacuum_rest, || async { self.vacuum(&agreed().await?).await }),
            self.repeat("forgetting", forgetting_rest, |_| forgetting_rest, || self.forget_users(Urgency::WhenDue)),
            self.repeat("reconcile", every, |_| reconcile_rest, || self.reconcile()),
            self.repeat("check", every, check_rest, || self.look_for_damage()),
            async {
                sleep(every).await;
                self.report("retention", self.warn_of_idle_retentions().await);
            },
        );
    }

    /// `rest` is given how long the task took.
    async fn repeat<Work: Future<Output = LakeResult<()>>>(
        &self,
        name: &'static str,
        mut wait: Duration,
        rest: impl Fn(Duration) -> Duration,
        task: impl Fn() -> Work,
    ) {
        metrics::counter!("spillway_upkeep_failures_total", "chore" => name).increment(0);
        loop {
            sleep(wait).await;
            let began = Instant::now();
            self.report(name, task().await);
            metrics::gauge!("spillway_upkeep_seconds", "chore" => name).set(began.elapsed().as_secs_f64());
            wait = rest(began.elapsed());
        }
    }

    fn report(&self, task: &'static str, outcome: LakeResult<()>) {
        metrics::counter!("spillway_upkeep_failures_total", "chore" => task).increment(outcome.is_err().into());
        self.failures.note(&format!("{NAME}'s {task}"), outcome);
    }

    pub fn rollup(&self) -> Rollup {
        Rollup::new(&self.lake, &self.stores, self.settings.lake.upkeep_memory)
    }

    /// Runs every task now, whoever holds the lease. A task that fails does not stop the other tasks.
    pub async fn run_once(&self) -> LakeResult<()> {
        let counted = self.warn_of_idle_retentions().await.and(self.rollup().recount().await);
        let forgotten = self.forget_users(Urgency::Now).await;
        let compacted = self.compact(&self.settings.lake, CompactionMode::Full).await;
        counted.and(forgotten).and(compacted).and(self.vacuum(&self.settings.lake).await).and(self.reconcile().await)
    }

    /// Compaction comes before the daily snapshot, so that the snapshot is made of a few large files.
    async fn compact(&self, settings: &settings::Lake, effort: CompactionMode) -> LakeResult<()> {
        let snapshots = SnapshotManager { stores: &self.stores, lake: &self.lake };
        let compact =
            || async { expire_and_compact(&self.lake, &snapshots.sparing_days(settings).await?, effort).await };
        let outcome = compact().await.and(snapshots.make_daily(settings).await);
        // The days that retention spared for the daily snapshots would otherwise wait for the next compaction.
        let has_spared = effort == CompactionMode::Full && !settings.retention.is_empty();
        if has_spared { outcome.and(compact().await) } else { outcome }
    }

    /// Checks every file for damage, whereas `status` has time only for the newest files of a large table.
    async fn look_for_damage(&self) -> LakeResult<()> {
        for name in self.lake.table_names().await? {
            check_table(&self.lake, &name, CheckDepth::Sizes, None).await?.into_result()?;
        }
        Ok(())
    }

    async fn vacuum(&self, settings: &settings::Lake) -> LakeResult<()> {
        let vacuumed = vacuum(&self.lake, settings.history).await;
        vacuumed.and(SnapshotManager { stores: &self.stores, lake: &self.lake }.sweep(settings).await)
    }

    async fn forget_users(&self, urgency: Urgency) -> LakeResult<()> {
        let Self { stores, lake, planner, settings, .. } = self.clone();
        UserForgetter { stores, lake, planner, erase_within: settings.pastes.erase_within }.run(urgency).await
    }

    async fn reconcile(&self) -> LakeResult<()> {
        Reconciler { stores: &self.stores, lake: &self.lake, memory: self.settings.lake.upkeep_memory }.run().await
    }

    async fn warn_of_idle_retentions(&self) -> LakeResult<()> {
        for line in ineffective_retentions(&self.lake, &self.settings.lake).await? {
            tracing::warn!("{line}");
        }
        Ok(())
    }
}

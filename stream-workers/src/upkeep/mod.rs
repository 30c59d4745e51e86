//! The worker that looks after the lake: rollups, compaction, retention, vacuum, the daily snapshot, forgetting
//! users, and reconciling the index with the lake.
//!
//! Every step is fenced by its own commit, so any number of processes may take it at once. A lease only keeps a fleet
//! from doing the same work many times.

mod reconcile;
mod snapshots;

use std::time::Duration;

use spillway_analytics::LakeResult;
use spillway_analytics::lake::{CheckDepth, check_table};
use spillway_analytics::rollup::Rollup;
use spillway_analytics::upkeep::{CompactionMode, expire_and_compact, ineffective_retentions, vacuum};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::Pipeline;
use crate::forgetting::Urgency;
use crate::lease::Lease;

pub const NAME: &str = "upkeep";
pub const CHECK: &str = "check";

/// With the wait between tries and a rollup's interval, a dead worker holds the statistics up for less than a minute.
const LEASE_TERM: Duration = Duration::from_secs(30);
const TRY_FOR_LEASE_EVERY: Duration = Duration::from_secs(5);

const HOUR: Duration = Duration::from_secs(60 * 60);
/// A recount rests this many times as long as it took: visitors are prompt on a small lake, and hourly on a large one.
const RECOUNT_REST_FACTOR: u32 = 30;

pub async fn run(pipeline: Pipeline, stop: CancellationToken) {
    while let Some(lease) = stop.run_until_cancelled(await_lease(&pipeline)).await {
        // A task of its own, so that a long stretch of computing does not hold up the lease's renewal.
        let chores = AbortOnDropHandle::new(tokio::spawn(do_chores(pipeline.clone())));
        match lease.during(stop.run_until_cancelled(chores)).await {
            Ok(None) => {}
            Ok(Some(ended)) => tracing::error!("upkeep will start again: {ended:?}"),
            Err(lapse) => tracing::warn!("upkeep will start again: {lapse}"),
        }
        pipeline.chores.forget(NAME);
    }
}

async fn await_lease(pipeline: &Pipeline) -> Lease {
    loop {
        match Lease::take(&pipeline.stores.index, NAME, LEASE_TERM).await {
            Ok(Some(lease)) => return lease,
            Ok(None) => {}
            // The crew has said so already.
            Err(error) => tracing::debug!("upkeep is waiting for the index: {error}"),
        }
        sleep(TRY_FOR_LEASE_EVERY).await;
    }
}

/// Each chore keeps its own time, so that a long one delays no other.
async fn do_chores(pipeline: Pipeline) {
    let settings = &pipeline.settings.lake;
    let (rollup, every) = (pipeline.rollup(), settings.upkeep_every.0);
    let recount_rest = |took: Duration| (took * RECOUNT_REST_FACTOR).min(HOUR.saturating_sub(took)).max(every);
    // So that `status` soon hears of a repair.
    let check_rest = |took| if pipeline.chores.damage().is_some() { every } else { recount_rest(took) };
    let vacuum_rest = settings.history.0.min(HOUR).max(every);
    let reconcile_rest = (pipeline.settings.pastes.erase_within.0 / 4).min(HOUR).max(every);
    let forgetting_rest = (pipeline.settings.pastes.erase_within.0 / 8).min(every);
    tokio::join!(
        repeat(&pipeline, "rollup", settings.rollup_every.0, |_| settings.rollup_every.0, || rollup.catch_up()),
        repeat(&pipeline, "recount", every, recount_rest, || rollup.recount()),
        repeat(
            &pipeline,
            "compaction",
            every,
            |_| every,
            || async { pipeline.agreeing_with_workers().await?.tidy(CompactionMode::Routine).await }
        ),
        repeat(
            &pipeline,
            "vacuum",
            every,
            |_| vacuum_rest,
            || async { pipeline.agreeing_with_workers().await?.vacuum().await }
        ),
        repeat(
            &pipeline,
            "forgetting",
            forgetting_rest,
            |_| forgetting_rest,
            || pipeline.forget_users(Urgency::WhenDue)
        ),
        repeat(&pipeline, "reconcile", every, |_| reconcile_rest, || pipeline.reconcile()),
        repeat(&pipeline, CHECK, every, check_rest, || pipeline.look_for_damage()),
        async {
            sleep(every).await;
            report(&pipeline, "retention", pipeline.warn_of_idle_retentions().await);
        },
    );
}

/// `rest` is given how long the chore took.
async fn repeat<Work: Future<Output = LakeResult<()>>>(
    pipeline: &Pipeline,
    name: &'static str,
    mut wait: Duration,
    rest: impl Fn(Duration) -> Duration,
    chore: impl Fn() -> Work,
) {
    metrics::counter!("spillway_upkeep_failures_total", "chore" => name).increment(0);
    loop {
        sleep(wait).await;
        let began = Instant::now();
        report(pipeline, name, chore().await);
        metrics::gauge!("spillway_upkeep_seconds", "chore" => name).set(began.elapsed().as_secs_f64());
        wait = rest(began.elapsed());
    }
}

fn report(pipeline: &Pipeline, chore: &'static str, outcome: LakeResult<()>) {
    metrics::counter!("spillway_upkeep_failures_total", "chore" => chore).increment(outcome.is_err().into());
    pipeline.chores.note(&title(chore), outcome);
}

pub fn title(chore: &str) -> String {
    format!("{NAME}'s {chore}")
}

impl Pipeline {
    pub fn rollup(&self) -> Rollup {
        Rollup::new(&self.lake, &self.stores, self.settings.lake.upkeep_memory)
    }

    /// Does every chore now, whoever holds the lease. One that fails keeps no other from its turn.
    pub async fn keep_up(&self) -> LakeResult<()> {
        let counted = self.warn_of_idle_retentions().await.and(self.rollup().recount().await);
        let forgotten = self.forget_users(Urgency::Now).await;
        let tidied = self.tidy(CompactionMode::Full).await;
        counted.and(forgotten).and(tidied).and(self.vacuum().await).and(self.reconcile().await)
    }

    /// In this order, a daily snapshot is made of a few large files.
    async fn tidy(&self, effort: CompactionMode) -> LakeResult<()> {
        let tidy =
            || async { expire_and_compact(&self.lake, &self.sparing_days_without_snapshots().await?, effort).await };
        let outcome = tidy().await.and(self.make_daily_snapshots().await);
        // The days that were spared for those snapshots would otherwise wait for the next turn.
        if effort == CompactionMode::Full && !self.settings.lake.retention.is_empty() {
            outcome.and(tidy().await)
        } else {
            outcome
        }
    }

    /// At every file, where `status` has time only for the newest of a large table.
    async fn look_for_damage(&self) -> LakeResult<()> {
        for name in self.lake.table_names().await? {
            check_table(&self.lake, &name, CheckDepth::Sizes, None).await?.into_result()?;
        }
        Ok(())
    }

    async fn vacuum(&self) -> LakeResult<()> {
        let vacuumed = vacuum(&self.lake, self.settings.lake.history).await;
        vacuumed.and(self.sweep_snapshots().await)
    }

    async fn warn_of_idle_retentions(&self) -> LakeResult<()> {
        for line in ineffective_retentions(&self.lake, &self.settings.lake).await? {
            tracing::warn!("{line}");
        }
        Ok(())
    }
}

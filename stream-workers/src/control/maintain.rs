//! `spillway maintain`: drains the log, then does all upkeep now, beside any workers that are running.

use std::time::Duration;

use spillway_analytics::{LakeError, LakeResult};
use spillway_domain::StoreError;
use spillway_domain::lifecycle::outbox::SETTLED_AFTER;
use spillway_domain::runtime::backoff::Backoff;
use spillway_domain::stores::log::{Topic, TopicState};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::coordination::{Members, Notices, request_early_commits};
use crate::flow_catalog::{Catalog, FlowState};
use crate::supervisor::Supervisor;
use crate::workers::flow::FlowRunner;
use crate::workers::lag::{Reader, lag};
use crate::workers::sweeper::erase_pastes::Tally;

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// Longer than a rebalance away from a dead worker takes.
const GIVE_UP_WITHOUT_PROGRESS: Duration = Duration::from_secs(90);
const SWEEP_ATTEMPTS: usize = 6;
/// How long `maintain` goes on draining and sweeping for `delete` events that are in the outbox, and how often.
const RELAY_WITHIN: Duration = SETTLED_AFTER.saturating_mul(2);
const RELAY_EVERY: Duration = Duration::from_secs(2);

/// One run of `maintain`. The supervisor has the settings that the workers agree on.
pub struct Maintenance(pub(crate) Supervisor);

impl Maintenance {
    pub(crate) async fn run(&self) -> LakeResult<Vec<String>> {
        let mut relay_by = None;
        let (left_behind, still_logged) = loop {
            let drained = self.drain().await;
            let Tally { still_logged, with_events, .. } = match self.sweep_with_retries().await {
                // The other tables still get their upkeep.
                Err(damage @ LakeError::Damaged(_)) => return self.0.upkeep.run_once().await.and(Err(damage)),
                swept => swept?,
            };
            let left_behind = drained?;
            if with_events.is_empty() || Instant::now() > *relay_by.get_or_insert(Instant::now() + RELAY_WITHIN) {
                break (left_behind, still_logged);
            }
            sleep(RELAY_EVERY).await;
        };
        self.0.upkeep.run_once().await?;
        // Pastes that were removed after the drain are left to the next sweep, and are not an error.
        if still_logged > 0 && left_behind.iter().any(|reader| reader.topic == Topic::Pastes) {
            let causes = left_behind.iter().map(describe).collect::<Vec<_>>().join(", and ");
            let cause = format!("the log still holds {still_logged} gone pastes, because {causes}");
            return Err(LakeError::invalid(cause));
        }
        Ok(left_behind.iter().map(describe).collect())
    }

    /// Waits until every record now in the log is stored. `maintain` runs its own consumers, which wait for partitions
    /// behind the consumers of any running worker.
    async fn drain(&self) -> LakeResult<Vec<Reader>> {
        let (FlowRunner { stores, lake, .. }, mut goals, mut unreadable) = (&self.0.flows, Vec::new(), Vec::new());
        for mut reader in Reader::all(&Catalog::load(stores).await?) {
            let topic = match stores.log.describe(reader.topic).await {
                // Its owner may have deleted it, which must not hold up erasing or forgetting.
                Err(error) if reader.topic.is_foreign() => {
                    reader.state = FlowState::Failed { cause: error.to_string() };
                    unreadable.push(reader);
                    continue;
                }
                topic => topic?,
            };
            match reader.stored(stores, lake, &topic).await {
                Ok(stored) if lag(&topic, &stored) > 0 => goals.push((reader, topic)),
                // A damaged table is reported by the sweep or the upkeep that follows.
                Ok(_) | Err(LakeError::Damaged(_)) => {}
                Err(error) => return Err(error),
            }
        }
        if goals.is_empty() {
            return Ok(unreadable);
        }
        let names: Vec<String> = goals.iter().map(|(reader, _)| reader.name().to_owned()).collect();
        let stop = CancellationToken::new();
        let watch = async {
            let _stop_workers = stop.drop_guard_ref();
            self.await_goals(goals).await
        };
        request_early_commits(stores.index.as_ref()).await?;
        let (worked, left_behind) = tokio::join!(self.0.work(&names, None, stop.clone()), watch);
        Ok([unreadable, worked.and(left_behind)?].concat())
    }

    async fn await_goals(&self, mut goals: Vec<(Reader, TopicState)>) -> LakeResult<Vec<Reader>> {
        let FlowRunner { stores, lake, .. } = &self.0.flows;
        let (mut left_behind, mut least_lag, mut progressed) = (Vec::new(), i64::MAX, Instant::now());
        while !goals.is_empty() {
            sleep(LOOK_EVERY).await;
            request_early_commits(&*stores.index).await?;
            let readers = Reader::all(&Catalog::load(stores).await?);
            let members = Members::of(&Notices::load(&*stores.index).await?)?;
            let mut total_lag = 0;
            for (goal, topic) in std::mem::take(&mut goals) {
                let Some(mut reader) = readers.iter().find(|now| now.name() == goal.name()).cloned() else { continue };
                reader.state = reader.state_given(&members);
                match lag(&topic, &reader.stored(stores, lake, &topic).await?) {
                    0 => {}
                    _ if reader.state != FlowState::Running => left_behind.push(reader),
                    lag => {
                        total_lag += lag;
                        goals.push((reader, topic));
                    }
                }
            }
            if total_lag < least_lag {
                (least_lag, progressed) = (total_lag, Instant::now());
            } else if progressed.elapsed() > GIVE_UP_WITHOUT_PROGRESS {
                let cause = format!("{total_lag} records are not being stored; `spillway status` may say why");
                return Err(StoreError::unavailable("the pipeline", cause).into());
            }
        }
        Ok(left_behind)
    }

    /// A sweep can fail for a moment, as when a reader keeps SQLite from wiping its journal.
    async fn sweep_with_retries(&self) -> LakeResult<Tally> {
        let (sweeper, mut backoff) = (&self.0.sweeper, Backoff::for_outages());
        for _ in 1..SWEEP_ATTEMPTS {
            match sweeper.sweep(&sweeper.settings).await {
                Err(LakeError::Store(StoreError::Unavailable { .. })) => backoff.wait().await,
                outcome => return outcome,
            }
        }
        sweeper.sweep(&sweeper.settings).await
    }
}

fn describe(reader: &Reader) -> String {
    match &reader.state {
        FlowState::Failed { cause } => format!("`{}` has failed: {cause}", reader.name()),
        state => format!("`{}` is {}", reader.name(), state.name()),
    }
}

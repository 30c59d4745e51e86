//! `spillway maintain`: drains the log, then does all upkeep now, beside any workers that are running.

use std::time::Duration;

use spillway_analytics::{LakeError, LakeResult};
use spillway_domain::StoreError;
use spillway_domain::lifecycle::outbox::SETTLED_AFTER;
use spillway_domain::runtime::backoff::Backoff;
use spillway_domain::stores::log::{Topic, TopicState};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::flows::{Catalog, State};
use crate::progress::{Reader, lag};
use crate::sweeper::{self, Leftovers};
use crate::{Pipeline, notices};

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// Longer than a rebalance away from a dead worker takes.
const GIVE_UP_WITHOUT_PROGRESS: Duration = Duration::from_secs(90);
const SWEEP_ATTEMPTS: usize = 6;
/// How long it goes on draining and sweeping for `delete` events that are in the outbox, and how often.
const RELAY_WITHIN: Duration = SETTLED_AFTER.saturating_mul(2);
const RELAY_EVERY: Duration = Duration::from_secs(2);

impl Pipeline {
    /// Returns a line for each consumer that is paused or failed, and so was left behind.
    pub async fn maintain(&self) -> LakeResult<Vec<String>> {
        self.following_workers_to_delete().await?.maintain_as_set().await
    }

    async fn maintain_as_set(&self) -> LakeResult<Vec<String>> {
        let mut relay_by = None;
        let (left_behind, still_logged) = loop {
            let drained = self.drain().await;
            let Leftovers { still_logged, with_events } = match self.sweep_patiently().await {
                // The other tables still get their upkeep.
                Err(damage @ LakeError::Damaged(_)) => return self.keep_up().await.and(Err(damage)),
                swept => swept?,
            };
            let left_behind = drained?;
            if with_events.is_empty() || Instant::now() > *relay_by.get_or_insert(Instant::now() + RELAY_WITHIN) {
                break (left_behind, still_logged);
            }
            sleep(RELAY_EVERY).await;
        };
        self.keep_up().await?;
        // Pastes that went after the drain are the next sweep's, and no fault.
        if still_logged > 0 && left_behind.iter().any(|reader| reader.topic == Topic::Pastes) {
            return Err(LakeError::invalid(format!(
                "the log still holds {still_logged} gone pastes, because {}",
                left_behind.iter().map(describe).collect::<Vec<_>>().join(", and ")
            )));
        }
        Ok(left_behind.iter().map(describe).collect())
    }

    /// Waits until all that is in the log now is stored. It runs consumers of its own, which wait their turn behind
    /// those of any worker.
    async fn drain(&self) -> LakeResult<Vec<Reader>> {
        let mut goals = Vec::new();
        for reader in Reader::all(&Catalog::load(&self.stores).await?) {
            let topic = self.stores.log.describe(reader.topic).await?;
            match reader.stored(self, &topic).await {
                Ok(stored) if lag(&topic, &stored) > 0 => goals.push((reader, topic)),
                // The sweep or the upkeep that follows fails on it.
                Ok(_) | Err(LakeError::Damaged(_)) => {}
                Err(error) => return Err(error),
            }
        }
        if goals.is_empty() {
            return Ok(Vec::new());
        }
        let names: Vec<String> = goals.iter().map(|(reader, _)| reader.name().to_owned()).collect();
        let stop = CancellationToken::new();
        let watch = async {
            let _stop_workers = stop.drop_guard_ref();
            self.await_goals(goals).await
        };
        notices::ask_to_hurry(self.stores.index.as_ref()).await?;
        let (worked, left_behind) = tokio::join!(self.run_crew(&names, None, stop.clone()), watch);
        worked.and(left_behind)
    }

    async fn await_goals(&self, mut goals: Vec<(Reader, TopicState)>) -> LakeResult<Vec<Reader>> {
        let index = self.stores.index.as_ref();
        let (mut left_behind, mut least_lag, mut progressed) = (Vec::new(), i64::MAX, Instant::now());
        while !goals.is_empty() {
            sleep(LOOK_EVERY).await;
            notices::ask_to_hurry(index).await?;
            let readers = Reader::all(&Catalog::load(&self.stores).await?);
            let reports = notices::Notices::load(index).await?.reports()?;
            let mut total_lag = 0;
            for (goal, topic) in std::mem::take(&mut goals) {
                let Some(mut reader) = readers.iter().find(|now| now.name() == goal.name()).cloned() else { continue };
                reader.state = reader.state_given(&reports);
                match lag(&topic, &reader.stored(self, &topic).await?) {
                    0 => {}
                    _ if reader.state != State::Running => left_behind.push(reader),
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
    async fn sweep_patiently(&self) -> LakeResult<Leftovers> {
        let mut backoff = Backoff::for_outages();
        for _ in 1..SWEEP_ATTEMPTS {
            match sweeper::sweep(self).await {
                Err(LakeError::Store(StoreError::Unavailable { .. })) => backoff.wait().await,
                outcome => return outcome,
            }
        }
        sweeper::sweep(self).await
    }
}

fn describe(reader: &Reader) -> String {
    match &reader.state {
        State::Failed { cause } => format!("`{}` has failed: {cause}", reader.name()),
        state => format!("`{}` is {}", reader.name(), state.name()),
    }
}

//! The loop that every consumer runs: it polls the log without fail, pauses while its handler's queue is full, and
//! starts a new attempt after a rebalance or an error.

use futures::FutureExt;
use std::sync::Arc;
use std::time::Duration;

use spillway_domain::runtime::backoff::Backoff;
use spillway_domain::stores::log::{Consumer, Log, Partition, Polled, Topic};
use spillway_domain::time;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::attempt::Attempt;
use super::handler::{AttemptError, AttemptResult, Handler};
use super::health::Health;

/// The longest that the loop goes without a poll, or without a look at its attempt.
const POLL_WAIT: Duration = Duration::from_millis(200);
/// How often a failed handler is retried, in case an operator has fixed the cause.
const RETRY_FAILURE_EVERY: Duration = Duration::from_secs(15);
/// An attempt that has run this long has recovered from the last error, even if it has had nothing to store.
const HEALTHY_AFTER: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Subscription {
    pub name: String,
    pub group: String,
    pub topic: Topic,
    pub log: Arc<dyn Log>,
    pub health: watch::Sender<Health>,
    pub drain_within: Duration,
}

/// Feeds `handler` until `stop`; then stores what has arrived, within `drain_within`.
pub async fn run_consumer(handler: Arc<impl Handler>, to: Subscription, stop: CancellationToken) {
    let Some(consumer) = stop.run_until_cancelled(to.subscribe()).await else { return };
    let (drain_within, retry_at, backoff) = (to.drain_within, Instant::now(), Backoff::for_outages());
    let mut poll_loop = PollLoop { handler, to, consumer, partitions: Vec::new(), attempt: None, retry_at, backoff };
    let work = async {
        while !stop.is_cancelled() {
            poll_loop.step().await;
        }
        poll_loop.drain(Instant::now() + drain_within / 2).await;
    };
    let out_of_time = stop.cancelled().then(|()| sleep(drain_within));
    tokio::select! {
        () = work => {}
        () = out_of_time => tracing::warn!("out of time to drain: what was not stored stays in the log"),
    }
    poll_loop.end_attempt().await;
    poll_loop.consumer.leave().await;
}

impl Subscription {
    async fn subscribe(&self) -> Box<dyn Consumer> {
        let mut backoff = Backoff::for_outages();
        loop {
            match self.log.subscribe(self.topic, &self.group).await {
                Ok(consumer) => return consumer,
                Err(error) => self.report(&error.into()),
            }
            backoff.wait().await;
        }
    }

    fn report(&self, error: &AttemptError) {
        let (Self { name, health, .. }, cause) = (self, error.to_string());
        if health.borrow().error.as_ref() != Some(&cause) {
            match error {
                AttemptError::Outage(_) => tracing::warn!(consumer = name, "will try again: {cause}"),
                AttemptError::Failure(_) => tracing::error!(consumer = name, "failed: {cause}"),
            }
        }
        health.send_modify(|health| {
            health.has_failed = matches!(error, AttemptError::Failure(_));
            health.error = Some(cause);
            health.error_since.get_or_insert_with(time::now);
        });
    }
}

struct PollLoop<H> {
    handler: Arc<H>,
    to: Subscription,
    consumer: Box<dyn Consumer>,
    partitions: Vec<Partition>,
    attempt: Option<Attempt>,
    retry_at: Instant,
    backoff: Backoff,
}

#[derive(PartialEq, Eq)]
enum Activity {
    /// Records arrived, or are waiting for room in the queue.
    Busy,
    Idle,
}

impl<H: Handler> PollLoop<H> {
    async fn step(&mut self) -> Activity {
        match self.try_step().await {
            Ok(activity) => activity,
            Err(error) => {
                self.end_attempt().await;
                self.to.report(&error);
                let delay = match error {
                    AttemptError::Outage(_) => self.backoff.next_delay(),
                    AttemptError::Failure(_) => RETRY_FAILURE_EVERY,
                };
                self.retry_at = Instant::now() + delay;
                sleep(POLL_WAIT.min(delay)).await;
                Activity::Idle
            }
        }
    }

    async fn try_step(&mut self) -> AttemptResult<Activity> {
        self.tend_attempt().await?;
        let queue = self.attempt.as_ref().and_then(Attempt::queue).cloned();
        let is_full = queue.as_ref().is_some_and(|queue| queue.is_full());
        let is_paused = is_full || queue.is_none();
        self.to.health.send_modify(|health| health.observe(&self.to.name, &self.partitions, queue.as_ref()));
        self.consumer.set_paused(is_paused)?;

        // While an attempt is about to want records, wait on the attempt rather than in the poll.
        let awaited = self.attempt.as_mut().filter(|_| is_paused);
        match self.consumer.poll(if awaited.is_some() { Duration::ZERO } else { POLL_WAIT }).await? {
            Polled::Records(batch) => {
                // With no attempt running, the batch is dropped: the next attempt reads its records again.
                if let Some(attempt) = &mut self.attempt {
                    attempt.push(batch, &self.to.log, self.to.topic).await?;
                    self.to.health.send_modify(|health| _ = health.fetched_at.get_or_insert_with(time::now));
                }
                return Ok(Activity::Busy);
            }
            Polled::Assigned(partitions) => {
                self.end_attempt().await;
                tracing::debug!(consumer = self.to.name, ?partitions, "assigned");
                self.partitions = partitions;
                self.note_progress();
            }
            Polled::OutOfRange if queue.is_some() => {
                return Err(AttemptError::Outage("the next offset is no longer in the log".into()));
            }
            Polled::Nothing | Polled::OutOfRange => {
                if let Some(attempt) = awaited {
                    timeout(POLL_WAIT, attempt.wants_records()).await.ok();
                }
            }
        }
        Ok(if is_full { Activity::Busy } else { Activity::Idle })
    }

    async fn tend_attempt(&mut self) -> AttemptResult {
        let Some(attempt) = &mut self.attempt else {
            if Instant::now() < self.retry_at {
                return Ok(());
            }
            if !self.partitions.is_empty() {
                let topic = self.to.log.describe(self.to.topic).await?;
                self.attempt = Some(Attempt::begin(self.handler.clone(), topic, self.partitions.clone()));
            } else if self.retry_at.elapsed() > HEALTHY_AFTER {
                // A consumer with no partitions has no other way to show that its error is over.
                self.to.health.send_modify(|health| health.recover(&self.to.name));
            }
            return Ok(());
        };
        // Read before the sync, so that offsets which an attempt stored just before it ended are still committed.
        let has_ended = attempt.has_ended();
        let made_progress = attempt.sync(self.consumer.as_mut(), &self.to.log, self.to.topic).await?;
        if has_ended {
            let outcome = attempt.outcome().await;
            self.attempt = None;
            return outcome;
        }
        if made_progress || attempt.begun.elapsed() > HEALTHY_AFTER {
            self.backoff.reset();
            self.to.health.send_modify(|health| health.recover(&self.to.name));
        }
        if made_progress {
            self.note_progress();
        }
        Ok(())
    }

    fn note_progress(&self) {
        self.to.health.send_modify(|health| (health.progressed_at, health.fetched_at) = (Some(time::now()), None));
    }

    /// Reads the records already in the log until `deadline`, then lets the handler store them.
    async fn drain(&mut self, deadline: Instant) {
        while Instant::now() < deadline && self.step().await == Activity::Busy {}
        let Some(attempt) = &mut self.attempt else { return };
        let Some(queue) = attempt.queue() else { return };
        queue.close();
        let stored = attempt.outcome().await;
        let committed = attempt.sync(self.consumer.as_mut(), &self.to.log, self.to.topic).await;
        if let Err(error) = stored.and(committed) {
            self.to.report(&error);
        }
    }

    async fn end_attempt(&mut self) {
        if let Some(attempt) = self.attempt.take() {
            attempt.abort().await;
        }
    }
}

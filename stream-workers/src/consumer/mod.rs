//! The loop that every consumer runs: it polls the log without fail, pauses while its job's queue is full, and starts
//! the job afresh whenever a stint ends.

mod continuity;
mod job;
mod queue;
mod stint;

use std::sync::Arc;
use std::time::Duration;

use spillway_domain::runtime::backoff::Backoff;
use spillway_domain::stores::log::{Consumer, Log, Partition, Polled};
use spillway_domain::time;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

pub use self::job::{Assignment, Feed, Halt, Job};
pub use self::queue::{Queue, Size};
use self::stint::Stint;
use crate::Pipeline;
use crate::notices::Vitals;

/// The longest that the loop goes without a poll, or without a look at its stint.
const TURN: Duration = Duration::from_millis(200);
/// How often a job that needs an operator looks whether one has come.
const RETRY_FAILURE_EVERY: Duration = Duration::from_secs(15);
/// A stint that has run this long is past whatever ended the last one, even if it has had nothing to store.
const HEALTHY_AFTER: Duration = Duration::from_secs(10);

/// Feeds `job` until `stop`; then stores what has arrived, within `drain_within`.
pub async fn run<J: Job>(job: Arc<J>, pipeline: Pipeline, vitals: watch::Sender<Vitals>, stop: CancellationToken) {
    let log = pipeline.stores.log;
    let Some(consumer) = stop.run_until_cancelled(subscribe(&*job, log.as_ref(), &vitals)).await else { return };
    let mut pump = Pump {
        job,
        log,
        consumer,
        partitions: Vec::new(),
        stint: None,
        next_stint: Instant::now(),
        backoff: Backoff::for_outages(),
        vitals,
    };
    let drain_within = pipeline.settings.drain_within.0;
    let work = async {
        while !stop.is_cancelled() {
            pump.turn().await;
        }
        pump.drain(Instant::now() + drain_within / 2).await;
    };
    let out_of_time = async {
        stop.cancelled().await;
        sleep(drain_within).await;
    };
    tokio::select! {
        () = work => {}
        () = out_of_time => tracing::warn!("out of time to drain: what was not stored stays in the log"),
    }
    pump.end_stint().await;
    pump.consumer.leave().await;
}

async fn subscribe(job: &impl Job, log: &dyn Log, vitals: &watch::Sender<Vitals>) -> Box<dyn Consumer> {
    let mut backoff = Backoff::for_outages();
    loop {
        match log.subscribe(job.topic(), &job.group()).await {
            Ok(consumer) => return consumer,
            Err(error) => report(job.name(), vitals, &error.into()),
        }
        backoff.wait().await;
    }
}

struct Pump<J> {
    job: Arc<J>,
    log: Arc<dyn Log>,
    consumer: Box<dyn Consumer>,
    partitions: Vec<Partition>,
    stint: Option<Stint>,
    next_stint: Instant,
    backoff: Backoff,
    vitals: watch::Sender<Vitals>,
}

#[derive(PartialEq, Eq)]
enum Turn {
    /// Records came, or wait for room in the queue.
    Busy,
    Idle,
}

impl<J: Job> Pump<J> {
    async fn turn(&mut self) -> Turn {
        match self.try_turn().await {
            Ok(turn) => turn,
            Err(halt) => {
                self.end_stint().await;
                report(self.job.name(), &self.vitals, &halt);
                let delay = match halt {
                    Halt::Outage(_) => self.backoff.next_delay(),
                    Halt::Failure(_) => RETRY_FAILURE_EVERY,
                };
                self.next_stint = Instant::now() + delay;
                sleep(TURN.min(delay)).await;
                Turn::Idle
            }
        }
    }

    async fn try_turn(&mut self) -> Result<Turn, Halt> {
        self.tend_stint().await?;
        let queue = self.stint.as_ref().and_then(Stint::queue).cloned();
        let is_full = queue.as_ref().is_some_and(|queue| queue.is_full());
        let is_paused = is_full || queue.is_none();
        self.vitals.send_modify(|vitals| vitals.observe(self.job.name(), &self.partitions, queue.as_ref()));
        self.consumer.set_paused(is_paused)?;

        // While a stint is about to want records, wait on the stint rather than in the poll.
        let awaited = self.stint.as_mut().filter(|_| is_paused);
        match self.consumer.poll(if awaited.is_some() { Duration::ZERO } else { TURN }).await? {
            Polled::Records(batch) => {
                // With no stint, the next one will read these again.
                if let Some(stint) = &mut self.stint {
                    stint.push(batch, &*self.log, self.job.topic()).await?;
                }
                return Ok(Turn::Busy);
            }
            Polled::Assigned(partitions) => {
                self.end_stint().await;
                self.partitions = partitions;
                self.note_progress();
            }
            Polled::OutOfRange if queue.is_some() => {
                return Err(Halt::Outage("the next offset is no longer in the log".into()));
            }
            Polled::Nothing | Polled::OutOfRange => {
                if let Some(stint) = awaited {
                    timeout(TURN, stint.wants_records()).await.ok();
                }
            }
        }
        Ok(if is_full { Turn::Busy } else { Turn::Idle })
    }

    async fn tend_stint(&mut self) -> Result<(), Halt> {
        let Some(stint) = &mut self.stint else {
            if Instant::now() < self.next_stint {
                return Ok(());
            }
            if !self.partitions.is_empty() {
                let topic = self.log.describe(self.job.topic()).await?;
                self.stint = Some(Stint::begin(self.job.clone(), topic, self.partitions.clone()));
            } else if self.next_stint.elapsed() > HEALTHY_AFTER {
                // With no partitions, it has no other way to show that its trouble is over.
                self.vitals.send_modify(|vitals| vitals.recover(self.job.name()));
            }
            return Ok(());
        };
        // Looked at first, so that what a stint stored just before it ended is still committed.
        let has_ended = stint.has_ended();
        let made_progress = stint.serve(self.consumer.as_mut(), &*self.log, self.job.topic()).await?;
        if has_ended {
            let outcome = stint.outcome().await;
            self.stint = None;
            return outcome;
        }
        if made_progress || stint.age() > HEALTHY_AFTER {
            self.backoff.reset();
            self.vitals.send_modify(|vitals| vitals.recover(self.job.name()));
        }
        if made_progress {
            self.note_progress();
        }
        Ok(())
    }

    fn note_progress(&self) {
        self.vitals.send_modify(|vitals| vitals.progressed_at = Some(time::now()));
    }

    /// Reads what is already in the log until `deadline`, then lets the job store it.
    async fn drain(&mut self, deadline: Instant) {
        while Instant::now() < deadline && self.turn().await == Turn::Busy {}
        let Some(stint) = &mut self.stint else { return };
        let Some(queue) = stint.queue() else { return };
        queue.close();
        let stored = stint.outcome().await;
        let committed = stint.serve(self.consumer.as_mut(), &*self.log, self.job.topic()).await;
        if let Err(halt) = stored.and(committed) {
            report(self.job.name(), &self.vitals, &halt);
        }
    }

    async fn end_stint(&mut self) {
        if let Some(stint) = self.stint.take() {
            stint.abort().await;
        }
    }
}

fn report(name: &str, vitals: &watch::Sender<Vitals>, halt: &Halt) {
    let cause = halt.to_string();
    if vitals.borrow().trouble.as_ref() != Some(&cause) {
        match halt {
            Halt::Outage(_) => tracing::warn!(consumer = name, "will try again: {cause}"),
            Halt::Failure(_) => tracing::error!(consumer = name, "failed: {cause}"),
        }
    }
    vitals.send_modify(|vitals| {
        vitals.has_failed = matches!(halt, Halt::Failure(_));
        vitals.trouble = Some(cause);
        vitals.trouble_since.get_or_insert_with(time::now);
    });
}

//! The consumer's end of one stint of a job.

use std::sync::Arc;
use std::time::Duration;

use spillway_domain::log::{Consumer, Log, Offsets, Partition, Topic, TopicState};
use spillway_domain::{StoreError, StoreResult};
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::job::{Assignment, Halt, Job, Stored};
use super::queue::Queue;

/// How soon an idle consumer notices that its topic was made again.
const CHECK_TOPIC_EVERY: Duration = Duration::from_secs(5);

pub struct Stint {
    /// A task of its own, so that no amount of work delays a poll. `None` once it has been awaited.
    task: Option<AbortOnDropHandle<Result<(), Halt>>>,
    phase: Phase,
    stored: watch::Receiver<Stored>,
    /// Keeps `stored` open after the task ends, so that its last change is still seen.
    _stored_sender: watch::Sender<Stored>,
    incarnation: String,
    begun: Instant,
    topic_checked: Instant,
}

enum Phase {
    FindingOffsets(oneshot::Receiver<(Offsets, Queue)>),
    Ready(Offsets, Queue),
    Reading(Queue),
    /// The job ended without asking for records.
    Declined,
}

impl Stint {
    pub fn begin(job: Arc<impl Job>, topic: TopicState, partitions: Vec<Partition>) -> Self {
        let (start, started) = oneshot::channel();
        let (stored_sender, stored) = watch::channel(Stored::default());
        let incarnation = topic.incarnation.clone();
        let assignment = Assignment { topic, partitions, start, stored: stored_sender.clone() };
        Self {
            task: Some(AbortOnDropHandle::new(tokio::spawn(async move { job.work(assignment).await }))),
            phase: Phase::FindingOffsets(started),
            stored,
            _stored_sender: stored_sender,
            incarnation,
            begun: Instant::now(),
            topic_checked: Instant::now(),
        }
    }

    pub fn queue(&self) -> Option<&Queue> {
        match &self.phase {
            Phase::Reading(queue) => Some(queue),
            _ => None,
        }
    }

    pub fn age(&self) -> Duration {
        self.begun.elapsed()
    }

    /// Waits until the job has found its offsets, or has room in its queue.
    pub async fn wants_records(&mut self) {
        match &mut self.phase {
            Phase::FindingOffsets(started) => {
                self.phase = started.await.map_or(Phase::Declined, |(offsets, queue)| Phase::Ready(offsets, queue));
            }
            Phase::Reading(queue) => queue.has_room().await,
            Phase::Ready(..) => {}
            Phase::Declined => std::future::pending().await,
        }
    }

    /// Does on the consumer what the job has asked for, and says whether the job has stored anything new.
    pub async fn serve(&mut self, consumer: &mut dyn Consumer, log: &dyn Log, topic: Topic) -> Result<bool, Halt> {
        if let Phase::Ready(offsets, queue) = &self.phase {
            consumer.start(offsets).await?;
            self.phase = Phase::Reading(queue.clone());
        }
        let has_stored = self.stored.has_changed().unwrap_or(false);
        let to_commit = if has_stored { self.stored.borrow_and_update().to_commit.clone() } else { Offsets::new() };
        // Offsets committed to a topic that has been made again would skip its first records.
        if !to_commit.is_empty() || self.topic_checked.elapsed() > CHECK_TOPIC_EVERY {
            check_incarnation(log, topic, &self.incarnation).await?;
            self.topic_checked = Instant::now();
        }
        if !to_commit.is_empty() {
            consumer.commit(&to_commit).await?;
        }
        Ok(has_stored)
    }

    pub fn has_ended(&self) -> bool {
        self.task.as_ref().is_none_or(AbortOnDropHandle::is_finished)
    }

    pub async fn outcome(&mut self) -> Result<(), Halt> {
        let Some(task) = &mut self.task else { return Ok(()) };
        let outcome = task.await;
        self.task = None;
        outcome.unwrap_or_else(|panic| Err(Halt::Failure(panic.to_string())))
    }

    /// Whatever the job was doing may or may not have happened, as after a crash.
    pub async fn abort(self) {
        if let Some(task) = self.task {
            task.abort();
            task.await.ok();
        }
    }
}

pub async fn check_incarnation(log: &dyn Log, topic: Topic, incarnation: &str) -> StoreResult<()> {
    if log.describe(topic).await?.incarnation == incarnation {
        return Ok(());
    }
    Err(StoreError::unavailable("the log", format!("the topic `{topic}` was deleted and made again")))
}

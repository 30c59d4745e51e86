//! One attempt at running a handler, from its assignment until an error or a rebalance.

use std::sync::Arc;
use std::time::Duration;

use spillway_domain::runtime::incidents;
use spillway_domain::stores::log::{
    Batch, Checkpoints, Consumer, Log, Partition, Topic, TopicState, is_in_future, offsets_of,
};
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::backpressure::Queue;
use super::handler::{Assignment, AttemptError, AttemptResult, Handler};
use super::truncation_check::TruncationCheck;

/// How soon an idle consumer notices that its topic was made again.
const CHECK_TOPIC_EVERY: Duration = Duration::from_secs(5);
/// How soon an idle consumer notices a topic that was truncated, and has grown back to just the consumer's offset.
const CHECK_TAIL_EVERY: Duration = Duration::from_secs(30);

pub struct Attempt {
    /// The handler runs as its own task, so that no amount of work delays a poll. `None` once awaited.
    task: Option<AbortOnDropHandle<AttemptResult>>,
    phase: Phase,
    stored: watch::Receiver<Checkpoints>,
    /// Keeps `stored` open after the task ends, so that its last change is still seen.
    _sender: watch::Sender<Checkpoints>,
    incarnation: String,
    pub begun: Instant,
    topic_checked: Instant,
    tail_checked: Instant,
}

enum Phase {
    FindingOffsets(oneshot::Receiver<(Checkpoints, Queue)>),
    Ready(Checkpoints, Queue),
    Reading(Queue, TruncationCheck),
    /// The handler ended without asking for records.
    Declined,
}

impl Attempt {
    pub fn begin(handler: Arc<impl Handler>, topic: TopicState, partitions: Vec<Partition>) -> Self {
        let (start, started) = oneshot::channel();
        let (sender, stored) = watch::channel(Checkpoints::new());
        let incarnation = topic.incarnation.clone();
        let assignment = Assignment { topic, partitions, start, stored: sender.clone() };
        let task = Some(AbortOnDropHandle::new(tokio::spawn(async move { handler.work(assignment).await })));
        let (phase, begun) = (Phase::FindingOffsets(started), Instant::now());
        Self { task, phase, stored, _sender: sender, incarnation, begun, topic_checked: begun, tail_checked: begun }
    }

    pub fn queue(&self) -> Option<&Queue> {
        match &self.phase {
            Phase::Reading(queue, _) => Some(queue),
            _ => None,
        }
    }

    /// Waits until the handler has found its offsets, or has room in its queue.
    pub async fn wants_records(&mut self) {
        match &mut self.phase {
            Phase::FindingOffsets(started) => {
                self.phase = started.await.map_or(Phase::Declined, |(start, queue)| Phase::Ready(start, queue));
            }
            Phase::Reading(queue, _) => queue.has_room().await,
            Phase::Ready(..) => {}
            Phase::Declined => std::future::pending().await,
        }
    }

    /// Hands a batch to the handler, if it is reading.
    pub async fn push(&mut self, batch: Batch, log: &Arc<dyn Log>, topic: Topic) -> AttemptResult {
        if let Phase::Reading(queue, truncation_check) = &mut self.phase {
            // Producers' clocks can put a gap between any two records of a foreign topic.
            let most_checks = if topic.is_foreign() { 1 } else { usize::MAX };
            for suspect in truncation_check.follow(&batch).iter().take(most_checks) {
                check_tail(log, topic, &self.incarnation, suspect).await?;
            }
            if !topic.is_foreign() && batch.records.last().is_some_and(|record| is_in_future(record.appended_at)) {
                incidents::note(format!("the topic `{topic}` has records from the future: some clock is wrong"));
            }
            queue.push(batch);
        }
        Ok(())
    }

    /// Seeks and commits the consumer as the handler has asked, and says whether the handler has stored anything new.
    pub async fn sync(&mut self, consumer: &mut dyn Consumer, log: &Arc<dyn Log>, topic: Topic) -> AttemptResult<bool> {
        if let Phase::Ready(start, queue) = &self.phase {
            // Nodes judge a backlog by the group's offsets, which a restore or Kafka's expiry may have taken.
            consumer.commit(start).await?;
            consumer.start(&offsets_of(start)).await?;
            self.phase = Phase::Reading(queue.clone(), TruncationCheck::from(start.clone()));
        }
        let has_stored = self.stored.has_changed().unwrap_or(false);
        let to_commit = if has_stored { self.stored.borrow_and_update().clone() } else { Checkpoints::new() };
        // Offsets committed to a topic that has been made again would skip its first records.
        if !to_commit.is_empty() || self.topic_checked.elapsed() > CHECK_TOPIC_EVERY {
            log.describe_same(topic, &self.incarnation).await?;
            self.topic_checked = Instant::now();
        }
        if !to_commit.is_empty() {
            consumer.commit(&to_commit).await?;
        }
        if let Phase::Reading(_, truncation_check) = &self.phase
            && self.tail_checked.elapsed() > CHECK_TAIL_EVERY
        {
            check_tail(log, topic, &self.incarnation, &truncation_check.read).await?;
            self.tail_checked = Instant::now();
        }
        Ok(has_stored)
    }

    pub fn has_ended(&self) -> bool {
        self.task.as_ref().is_none_or(AbortOnDropHandle::is_finished)
    }

    pub async fn outcome(&mut self) -> AttemptResult {
        let Some(task) = &mut self.task else { return Ok(()) };
        let outcome = task.await;
        self.task = None;
        outcome.unwrap_or_else(|panic| Err(AttemptError::Failure(panic.into())))
    }

    /// Aborts the handler. Its write in progress may or may not have taken effect, as after a crash.
    pub async fn abort(self) {
        if let Some(task) = self.task {
            task.abort();
            task.await.ok();
        }
    }
}

async fn check_tail(log: &Arc<dyn Log>, topic: Topic, id: &str, read: &Checkpoints) -> AttemptResult {
    if log.truncations(topic, id, read).await?.is_empty() {
        return Ok(());
    }
    Err(AttemptError::Outage(format!("the topic `{topic}` has lost its newest records").into()))
}

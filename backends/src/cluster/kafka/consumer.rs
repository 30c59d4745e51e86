//! The async wrapper of a group's [`GroupMember`], which lives on a thread of its own.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use spillway_domain::StoreResult;
use spillway_domain::stores::log::{Batch, Checkpoints, Consumer, Offsets, Polled, Topic};
use tokio::time::{Instant, timeout, timeout_at};

use super::brokers::Brokers;
use super::client_pool::ClientPool;
use super::group_member::{Assignment, GroupMember, MemberEvent};
use super::stamp::StampedTopics;

/// The longest that a poll holds the member's thread, and so delays a call that follows a cancelled poll.
const POLL_SLICE: Duration = Duration::from_millis(100);
/// Time for the member's thread to reply, so that a poll with no wait still gets the records that are ready.
const REPLY_SLACK: Duration = Duration::from_millis(50);
const LEAVE_TIMEOUT: Duration = Duration::from_secs(3);

pub struct KafkaConsumer {
    /// `None` for a foreign topic.
    stamped: Option<Arc<StampedTopics>>,
    member: ClientPool<GroupMember>,
    /// The last assignment that the caller was given. The caller's offsets apply only to that assignment.
    known: Assignment,
    paused: bool,
    /// A slice that outlasted its poll. Its result is kept for the next poll.
    polling: Option<BoxFuture<'static, StoreResult<MemberEvent>>>,
    /// Records from a slice that began before a pause.
    withheld: Option<Batch>,
}

impl KafkaConsumer {
    pub fn join(
        brokers: &Arc<Brokers>,
        stamped: Option<Arc<StampedTopics>>,
        topic: Topic,
        group: &str,
    ) -> StoreResult<Self> {
        let member = ClientPool::start(brokers, [GroupMember::new(brokers.clone(), topic, group)], |_| ())?;
        Ok(Self { stamped, member, known: Assignment::default(), paused: false, polling: None, withheld: None })
    }

    /// `None` if the member is still busy at the deadline.
    async fn poll_slice(&mut self, deadline: Instant) -> StoreResult<Option<MemberEvent>> {
        let polling = match self.polling.take() {
            Some(polling) => polling,
            None => {
                let (known, paused) = (self.known.number, self.paused);
                let wait = deadline.saturating_duration_since(Instant::now()).min(POLL_SLICE);
                self.member.submit(move |member| member.poll(known, paused, wait))?
            }
        };
        let Ok(event) = timeout_at(deadline + REPLY_SLACK, self.polling.insert(polling)).await else { return Ok(None) };
        self.polling = None;
        event.map(Some)
    }
}

#[async_trait]
impl Consumer for KafkaConsumer {
    async fn poll(&mut self, wait: Duration) -> StoreResult<Polled> {
        // The first poll joins the group, and would take partitions from another install's workers.
        if let Some(topics) = &self.stamped {
            topics.checked().await?;
        }
        if let Some(batch) = self.withheld.take_if(|_| !self.paused) {
            return Ok(Polled::Records(batch));
        }
        let deadline = Instant::now() + wait;
        loop {
            match self.poll_slice(deadline).await? {
                Some(MemberEvent::Assigned(assignment)) => {
                    (self.known, self.withheld) = (assignment, None);
                    return Ok(Polled::Assigned(self.known.partitions.clone()));
                }
                Some(MemberEvent::Records(batch)) if self.paused => self.withheld = Some(batch),
                Some(MemberEvent::Records(batch)) => return Ok(Polled::Records(batch)),
                Some(MemberEvent::OutOfRange) => return Ok(Polled::OutOfRange),
                Some(MemberEvent::Nothing) | None => {}
            }
            if Instant::now() >= deadline {
                return Ok(Polled::Nothing);
            }
        }
    }

    async fn start(&mut self, offsets: &Offsets) -> StoreResult<()> {
        (self.paused, self.polling, self.withheld) = (false, None, None);
        let (known, offsets) = (self.known.number, offsets.clone());
        self.member.call(move |member| member.start(known, &offsets)).await
    }

    fn set_paused(&mut self, paused: bool) -> StoreResult<()> {
        self.paused = paused;
        Ok(())
    }

    async fn commit(&mut self, checkpoints: &Checkpoints) -> StoreResult<()> {
        let (known, checkpoints) = (self.known.clone(), checkpoints.clone());
        self.member.call(move |member| member.commit(&known, &checkpoints)).await
    }

    async fn leave(self: Box<Self>) {
        let leave = |member: &mut GroupMember| {
            member.leave();
            Ok(())
        };
        let left = self.member.submit(leave);
        if !matches!(timeout(LEAVE_TIMEOUT, async { left?.await }).await, Ok(Ok(()))) {
            tracing::warn!("left a Kafka group without its answer: the others take over when the session ends");
        }
    }
}

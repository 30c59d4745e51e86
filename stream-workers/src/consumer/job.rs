//! What a consumer feeds: a job, which works in stints.
//!
//! A stint starts from the offsets that its store holds and ends at any trouble: an outage, a fence, a rebalance.
//! What it had not committed is dropped, and the next stint reads it again. So there is one way to recover, and it is
//! the way that every start takes.

use spillway_analytics::LakeError;
use spillway_domain::StoreError;
use spillway_domain::stores::log::{Checkpoints, Partition, Topic, TopicState};
use tokio::sync::{oneshot, watch};

use super::queue::{Queue, Size};

pub trait Job: Send + Sync + 'static {
    fn name(&self) -> &str;

    fn group(&self) -> String;

    fn topic(&self) -> Topic;

    /// One stint. It returns `Ok` once its queue is closed and stored, or to ask for a new stint at once.
    fn work(&self, assignment: Assignment) -> impl Future<Output = Result<(), Halt>> + Send;
}

/// Why a stint ended early.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Halt {
    /// It will pass by itself.
    #[error("{0}")]
    Outage(String),
    /// It needs an operator.
    #[error("{0}")]
    Failure(String),
}

impl From<StoreError> for Halt {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Unavailable { .. } => Self::Outage(error.to_string()),
            StoreError::Refused(cause) => Self::Failure(cause.to_string()),
        }
    }
}

impl From<LakeError> for Halt {
    fn from(error: LakeError) -> Self {
        match error {
            LakeError::Store(error) => error.into(),
            LakeError::Fenced => Self::Outage(error.to_string()),
            LakeError::Invalid(cause) | LakeError::Damaged(cause) => Self::Failure(cause.to_string()),
        }
    }
}

pub struct Assignment {
    /// As it was before the job read its offsets, so an offset below a partition's start is truly a gap.
    pub topic: TopicState,
    pub partitions: Vec<Partition>,
    pub(super) start: oneshot::Sender<(Checkpoints, Queue)>,
    pub(super) stored: watch::Sender<Stored>,
}

/// What a stint has made durable.
#[derive(Default)]
pub(super) struct Stored {
    /// For the consumer to commit to the log.
    pub to_commit: Checkpoints,
}

pub struct Feed {
    pub queue: Queue,
    stored: watch::Sender<Stored>,
}

impl Assignment {
    /// Has the consumer fill a queue of this size, from these checkpoints on.
    pub fn start(self, checkpoints: Checkpoints, limit: Size) -> Feed {
        let queue = Queue::new(limit);
        if self.start.send((checkpoints, queue.clone())).is_err() {
            queue.close();
        }
        Feed { queue, stored: self.stored }
    }
}

impl Feed {
    /// Has the consumer commit these to the log, soon. It also says that whatever ended the last stint is over.
    pub fn commit_to_log(&self, checkpoints: Checkpoints) {
        self.stored.send_modify(|stored| stored.to_commit.extend(checkpoints));
    }
}

//! What a consumer feeds: a handler, which works in attempts.
//!
//! An attempt starts from the offsets that its store holds and ends at an outage, a fence or a rebalance.
//! Uncommitted work is dropped, and the next attempt reads its records again. So there is one recovery path, and it is
//! the path that every start takes.

use spillway_analytics::LakeError;
use spillway_domain::stores::log::{Checkpoints, Partition, TopicState};
use spillway_domain::{Cause, StoreError};
use tokio::sync::{oneshot, watch};

use super::backpressure::{Queue, Size};

pub trait Handler: Send + Sync + 'static {
    /// Runs one attempt. Returns `Ok` once the queue is closed and stored, or to ask for a new attempt at once.
    fn work(&self, assignment: Assignment) -> impl Future<Output = AttemptResult> + Send;
}

pub type AttemptResult<T = ()> = Result<T, AttemptError>;

/// Why an attempt ended early.
#[derive(Debug, Clone, thiserror::Error)]
pub enum AttemptError {
    /// A temporary fault, which retrying will get past.
    #[error("{0}")]
    Outage(Cause),
    /// A fault that needs an operator.
    #[error("{0}")]
    Failure(Cause),
}

impl From<StoreError> for AttemptError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Unavailable { .. } => Self::Outage(error.into()),
            StoreError::Refused(cause) => Self::Failure(cause),
        }
    }
}

impl From<LakeError> for AttemptError {
    fn from(error: LakeError) -> Self {
        match error {
            LakeError::Store(error) => error.into(),
            LakeError::Fenced | LakeError::NewFields(_) => Self::Outage(error.into()),
            LakeError::Invalid(cause) | LakeError::Damaged(cause) => Self::Failure(cause),
        }
    }
}

pub struct Assignment {
    /// The topic's state from before the handler read its offsets, so an offset below a partition's start is a gap.
    pub topic: TopicState,
    pub partitions: Vec<Partition>,
    pub(crate) start: oneshot::Sender<(Checkpoints, Queue)>,
    pub(crate) stored: watch::Sender<Checkpoints>,
}

pub struct HandlerInput {
    pub queue: Queue,
    stored: watch::Sender<Checkpoints>,
}

impl Assignment {
    /// Has the consumer fill a queue of this size, from these checkpoints on.
    pub fn start(self, checkpoints: Checkpoints, limit: Size) -> HandlerInput {
        let queue = Queue::new(limit);
        if self.start.send((checkpoints, queue.clone())).is_err() {
            queue.close();
        }
        HandlerInput { queue, stored: self.stored }
    }
}

impl HandlerInput {
    /// Has the consumer commit these checkpoints to the log, soon. Also signals that the last attempt's error is over.
    pub fn commit_to_log(&self, checkpoints: Checkpoints) {
        self.stored.send_modify(|stored| stored.extend(checkpoints));
    }
}

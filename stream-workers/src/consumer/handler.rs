//! What a consumer feeds: a handler, which works in attempts.
//!
//! An attempt starts from the offsets that its store holds and ends at an outage, a fence or a rebalance.
//! What it had not committed is dropped, and the next attempt reads it again. So there is one way to recover, and it is
//! the way that every start takes.

use spillway_analytics::LakeError;
use spillway_domain::stores::log::{Checkpoints, Partition, TopicState};
use spillway_domain::{Cause, StoreError};
use tokio::sync::{oneshot, watch};

use super::backpressure::{Queue, Size};

pub trait Handler: Send + Sync + 'static {
    /// One attempt. It returns `Ok` once its queue is closed and stored, or to ask for a new attempt at once.
    fn work(&self, assignment: Assignment) -> impl Future<Output = AttemptResult> + Send;
}

pub type AttemptResult<T = ()> = Result<T, AttemptError>;

/// Why an attempt ended early.
#[derive(Debug, Clone, thiserror::Error)]
pub enum AttemptError {
    /// It will pass by itself.
    #[error("{0}")]
    Outage(Cause),
    /// It needs an operator.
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
            LakeError::Fenced => Self::Outage(error.into()),
            LakeError::Invalid(cause) | LakeError::Damaged(cause) => Self::Failure(cause),
        }
    }
}

pub struct Assignment {
    /// As it was before the handler read its offsets, so an offset below a partition's start is truly a gap.
    pub topic: TopicState,
    pub partitions: Vec<Partition>,
    pub(crate) start: oneshot::Sender<(Checkpoints, Queue)>,
    pub(crate) stored: watch::Sender<Checkpoints>,
}

pub struct Feed {
    pub queue: Queue,
    stored: watch::Sender<Checkpoints>,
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
    /// Has the consumer commit these to the log, soon. It also says that whatever ended the last attempt is over.
    pub fn commit_to_log(&self, checkpoints: Checkpoints) {
        self.stored.send_modify(|stored| stored.extend(checkpoints));
    }
}

//! Threads that own librdkafka clients, whose calls block.
//!
//! They are not tokio's blocking threads, and nobody joins them: closing a client can hang while the broker is down, and
//! that must not keep a process from ending. They stop when their [`Crew`] is dropped.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use spillway_domain::StoreResult;
use tokio::sync::oneshot;

use super::brokers::Brokers;

const MAX_WAITING_CALLS: usize = 1024;
/// For a call and its wait in the queue.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_EVERY: Duration = Duration::from_secs(2);

/// What one thread owns.
pub trait Hand: Send + 'static {
    /// Runs when the thread has had nothing to do for a while.
    fn idle(&mut self) {}
}

type Job<H> = Box<dyn FnOnce(&mut H) + Send>;

pub struct Crew<H> {
    brokers: Arc<Brokers>,
    queue: Arc<Queue<H>>,
}

struct Queue<H> {
    /// `None` once the crew is dropped.
    jobs: Mutex<Option<VecDeque<Job<H>>>>,
    changed: Condvar,
}

impl<H: Hand> Crew<H> {
    pub fn start(brokers: &Arc<Brokers>, hands: impl IntoIterator<Item = H>) -> StoreResult<Self> {
        let queue = Arc::new(Queue { jobs: Mutex::new(Some(VecDeque::new())), changed: Condvar::new() });
        let crew = Self { brokers: brokers.clone(), queue };
        for hand in hands {
            let queue = crew.queue.clone();
            let spawned = thread::Builder::new().name("kafka-client".into()).spawn(move || queue.serve(hand));
            spawned.map_err(|error| brokers.unavailable(error))?;
        }
        Ok(crew)
    }

    pub async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut H) -> StoreResult<T> + Send + 'static,
    ) -> StoreResult<T> {
        match tokio::time::timeout(CALL_TIMEOUT, self.submit(work)?).await {
            Ok(outcome) => outcome.map_err(|_| self.brokers.stopped())?,
            Err(_) => Err(self.brokers.unavailable("it did not answer in time")),
        }
    }

    /// Queues work, which is skipped if the receiver is dropped before its turn.
    pub fn submit<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut H) -> T + Send + 'static,
    ) -> StoreResult<oneshot::Receiver<T>> {
        let (reply, outcome) = oneshot::channel();
        let mut jobs = self.queue.jobs.lock();
        let Some(jobs) = jobs.as_mut().filter(|jobs| jobs.len() < MAX_WAITING_CALLS) else {
            return Err(self.brokers.unavailable("too many calls are waiting"));
        };
        jobs.push_back(Box::new(|hand| {
            if !reply.is_closed() {
                // The caller may have stopped waiting since.
                let _ = reply.send(work(hand));
            }
        }));
        self.queue.changed.notify_one();
        Ok(outcome)
    }
}

impl<H> Drop for Crew<H> {
    fn drop(&mut self) {
        *self.queue.jobs.lock() = None;
        self.queue.changed.notify_all();
    }
}

impl<H: Hand> Queue<H> {
    fn serve(&self, mut hand: H) {
        while let Some(job) = self.next_job() {
            // A panic fails this call alone.
            catch_unwind(AssertUnwindSafe(|| job(&mut hand))).ok();
        }
    }

    fn next_job(&self) -> Option<Job<H>> {
        let mut jobs = self.jobs.lock();
        self.changed.wait_while_for(&mut jobs, |jobs| jobs.as_ref().is_some_and(VecDeque::is_empty), IDLE_EVERY);
        Some(jobs.as_mut()?.pop_front().unwrap_or_else(|| Box::new(H::idle)))
    }
}

//! A pool of threads that own librdkafka clients, whose calls block.
//!
//! The threads are not tokio's blocking threads, and nobody joins them: closing a client can hang while the broker is
//! down, and that must not keep a process from ending. They stop when their [`ClientPool`] is dropped.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::{Condvar, Mutex};
use spillway_domain::StoreResult;
use tokio::sync::oneshot;

use super::brokers::Brokers;

const MAX_WAITING_CALLS: usize = 1024;
/// The timeout for a call, including its wait in the queue.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_EVERY: Duration = Duration::from_secs(2);

type Call<C> = Box<dyn FnOnce(&mut C) + Send>;

pub struct ClientPool<C> {
    brokers: Arc<Brokers>,
    queue: Arc<CallQueue<C>>,
}

struct CallQueue<C> {
    /// `None` once the pool is dropped.
    calls: Mutex<Option<VecDeque<Call<C>>>>,
    changed: Condvar,
    idle: fn(&mut C),
}

impl<C: Send + 'static> ClientPool<C> {
    /// Starts a thread for each client. A thread that has had nothing to do for a while calls `idle`.
    pub fn start(brokers: &Arc<Brokers>, clients: impl IntoIterator<Item = C>, idle: fn(&mut C)) -> StoreResult<Self> {
        let queue = Arc::new(CallQueue { calls: Mutex::new(Some(VecDeque::new())), changed: Condvar::new(), idle });
        let pool = Self { brokers: brokers.clone(), queue };
        for client in clients {
            let queue = pool.queue.clone();
            let spawned = thread::Builder::new().name("kafka-client".into()).spawn(move || queue.serve(client));
            spawned.map_err(|error| brokers.unavailable(error))?;
        }
        Ok(pool)
    }

    pub async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut C) -> StoreResult<T> + Send + 'static,
    ) -> StoreResult<T> {
        let outcome = tokio::time::timeout(CALL_TIMEOUT, self.submit(work)?).await;
        outcome.map_err(|_| self.brokers.unavailable("it did not answer in time"))?
    }

    /// Queues work with no time limit. The work is skipped if the future is dropped before its turn.
    pub fn submit<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut C) -> StoreResult<T> + Send + 'static,
    ) -> StoreResult<BoxFuture<'static, StoreResult<T>>> {
        let ((reply, outcome), brokers) = (oneshot::channel(), self.brokers.clone());
        let mut calls = self.queue.calls.lock();
        let Some(calls) = calls.as_mut().filter(|calls| calls.len() < MAX_WAITING_CALLS) else {
            return Err(self.brokers.unavailable("too many calls are waiting"));
        };
        calls.push_back(Box::new(|client| {
            if !reply.is_closed() {
                // The caller may have stopped waiting since.
                let _ = reply.send(work(client));
            }
        }));
        self.queue.changed.notify_one();
        Ok(Box::pin(async move { outcome.await.map_err(|_| brokers.unavailable("its client's thread has stopped"))? }))
    }
}

impl<C> Drop for ClientPool<C> {
    fn drop(&mut self) {
        *self.queue.calls.lock() = None;
        self.queue.changed.notify_all();
    }
}

impl<C: Send + 'static> CallQueue<C> {
    fn serve(&self, mut client: C) {
        while let Some(call) = self.next_call() {
            // A panic fails this call alone.
            catch_unwind(AssertUnwindSafe(|| call(&mut client))).ok();
        }
    }

    fn next_call(&self) -> Option<Call<C>> {
        let mut calls = self.calls.lock();
        self.changed.wait_while_for(&mut calls, |calls| calls.as_ref().is_some_and(VecDeque::is_empty), IDLE_EVERY);
        Some(calls.as_mut()?.pop_front().unwrap_or_else(|| Box::new(self.idle)))
    }
}

//! Group commit: one thread takes every write that is waiting, and makes them durable with one fsync.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rusqlite::{Connection, TransactionBehavior, ffi};
use spillway_domain::runtime::priority;
use spillway_domain::{StoreError, StoreResult};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::timeout;

use super::connection::{self, Statements};
use crate::embedded::files::unavailable;

const QUEUE_BYTES: usize = 16 << 20;
/// What the smallest write counts as, which bounds the queue's length too.
const MIN_WRITE_BYTES: usize = 4 << 10;
const QUEUE_WAIT: Duration = Duration::from_secs(10);
const COMMIT_WAIT: Duration = Duration::from_secs(30);

#[derive(Debug, Clone)]
pub struct WriteError {
    pub error: StoreError,
    /// Whether the write may have taken effect.
    pub in_doubt: bool,
}

impl From<WriteError> for StoreError {
    fn from(failure: WriteError) -> Self {
        failure.error
    }
}

pub struct Writer {
    path: PathBuf,
    /// Backpressure: limits the channel to [`QUEUE_BYTES`].
    capacity: Arc<Semaphore>,
    queue: mpsc::Sender<WriterMessage>,
    thread: Option<JoinHandle<()>>,
}

enum WriterMessage {
    Write(Box<dyn Statements<()>>, Reply<()>),
    TruncateWal(Reply<bool>),
    Stop,
}

/// Where an outcome goes. Until it is sent, its message still counts against the queue's capacity.
struct Reply<T> {
    caller: oneshot::Sender<Result<T, WriteError>>,
    _capacity: OwnedSemaphorePermit,
}

impl<T> Reply<T> {
    fn send(self, outcome: Result<T, WriteError>) {
        // The caller may have stopped waiting.
        let _ = self.caller.send(outcome);
    }
}

impl Writer {
    pub fn start(db: Connection, path: PathBuf, is_background: bool) -> StoreResult<Self> {
        let (queue, messages) = mpsc::channel();
        let file = path.clone();
        let thread = thread::Builder::new().name("sqlite-writer".into()).spawn(move || {
            if is_background {
                priority::lower_priority();
            }
            serve(db, &file, &messages);
        });
        let thread = Some(thread.map_err(|error| unavailable(&path, error))?);
        Ok(Self { path, capacity: Arc::new(Semaphore::new(QUEUE_BYTES)), queue, thread })
    }

    /// The caller hears of a write only once its whole group has committed or failed.
    pub async fn write<T: Send + 'static>(&self, bytes: usize, work: impl Statements<T>) -> Result<T, WriteError> {
        let (sender, value) = oneshot::channel();
        let write = Box::new(|db: &Connection| work(db).map(|value| drop(sender.send(value))));
        self.submit(bytes, |reply| WriterMessage::Write(write, reply)).await?;
        Ok(value.await.expect("a write that succeeded has run"))
    }

    /// Returns whether the WAL is now empty. A checkpoint needs the write lock, so it runs between two groups.
    pub async fn truncate_wal(&self) -> Result<bool, WriteError> {
        self.submit(0, WriterMessage::TruncateWal).await
    }

    async fn submit<T>(&self, bytes: usize, message: impl FnOnce(Reply<T>) -> WriterMessage) -> Result<T, WriteError> {
        let failure = |cause, in_doubt| WriteError { error: unavailable(&self.path, cause), in_doubt };
        let capacity = self.capacity.clone().acquire_many_owned(bytes.clamp(MIN_WRITE_BYTES, QUEUE_BYTES) as u32);
        let Ok(Ok(capacity)) = timeout(QUEUE_WAIT, capacity).await else {
            return Err(failure("too many writes are waiting", false));
        };
        let (caller, outcome) = oneshot::channel();
        let message = message(Reply { caller, _capacity: capacity });
        self.queue.send(message).map_err(|_| failure("its writer has stopped", false))?;
        match timeout(COMMIT_WAIT, outcome).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(_)) => Err(failure("its writer has stopped", true)),
            Err(_) => Err(failure("a write did not finish in time", true)),
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // The send and the join fail only if the thread has panicked, which has been reported.
        let _ = self.queue.send(WriterMessage::Stop);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn serve(mut db: Connection, path: &Path, messages: &mpsc::Receiver<WriterMessage>) {
    let mut stopping = false;
    while !stopping && let Ok(first) = messages.recv() {
        let (mut group, mut replies, mut truncations) = (Vec::new(), Vec::new(), Vec::new());
        // This loop ends: a write counts against the queue's capacity until its reply is sent.
        for message in [first].into_iter().chain(messages.try_iter()) {
            match message {
                WriterMessage::Write(write, reply) => {
                    group.push(write);
                    replies.push(reply);
                }
                WriterMessage::TruncateWal(reply) => truncations.push(reply),
                WriterMessage::Stop => stopping = true,
            }
        }
        if !group.is_empty() {
            // A panic rolls this group back, and fails no other.
            let outcome = catch_unwind(AssertUnwindSafe(|| commit(&mut db, path, group)));
            let outcome = outcome
                .unwrap_or_else(|_| Err(WriteError { error: unavailable(path, "a write panicked"), in_doubt: true }));
            replies.into_iter().for_each(|reply| reply.send(outcome.clone()));
        }
        for reply in truncations {
            let emptied = connection::truncate_wal(&mut db);
            reply.send(emptied.map_err(|error| WriteError { error: unavailable(path, error), in_doubt: false }));
        }
    }
}

/// All or nothing. A write fails only when the disk or the lock does, which would fail the rest of its group too.
fn commit(db: &mut Connection, path: &Path, group: Vec<Box<dyn Statements<()>>>) -> Result<(), WriteError> {
    let rolled_back = |error| WriteError { error: unavailable(path, error), in_doubt: false };
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate).map_err(rolled_back)?;
    group.into_iter().try_for_each(|write| write(&transaction)).map_err(rolled_back)?;
    transaction.commit().map_err(|error| {
        // A commit whose last frame was not written cannot be recovered later. A commit whose fsync failed can.
        let code = error.sqlite_error().map(|error| error.extended_code.get());
        WriteError { in_doubt: !matches!(code, Some(ffi::SQLITE_FULL | ffi::SQLITE_IOERR_WRITE)), ..rolled_back(error) }
    })
}

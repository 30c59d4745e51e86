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

use super::connection;
use crate::embedded::files::unavailable;

const QUEUE_BYTES: usize = 16 << 20;
/// What the smallest write counts as, which bounds the queue's length too.
const JOB_BYTES: usize = 4 << 10;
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
    /// Holds the channel to [`QUEUE_BYTES`].
    room: Arc<Semaphore>,
    queue: mpsc::Sender<Message>,
    thread: Option<JoinHandle<()>>,
}

enum Message {
    Write(Box<dyn Job>),
    TruncateWal(Reply<bool>),
    Stop,
}

/// Where an outcome goes. Until then it keeps its message's room in the queue.
struct Reply<T> {
    caller: oneshot::Sender<Result<T, WriteError>>,
    _room: OwnedSemaphorePermit,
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
        Ok(Self { path, room: Arc::new(Semaphore::new(QUEUE_BYTES)), queue, thread })
    }

    pub async fn write<T: Send + 'static>(
        &self,
        bytes: usize,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, WriteError> {
        self.submit(bytes, |reply| Message::Write(Box::new(Call { work: Some(work), value: None, reply }))).await
    }

    /// Returns whether the WAL is now empty. It needs the write lock, so it takes its turn between two groups.
    pub async fn truncate_wal(&self) -> Result<bool, WriteError> {
        self.submit(0, Message::TruncateWal).await
    }

    async fn submit<T>(&self, bytes: usize, message: impl FnOnce(Reply<T>) -> Message) -> Result<T, WriteError> {
        let failure = |cause, in_doubt| WriteError { error: unavailable(&self.path, cause), in_doubt };
        let room = self.room.clone().acquire_many_owned(bytes.clamp(JOB_BYTES, QUEUE_BYTES) as u32);
        let Ok(Ok(room)) = timeout(QUEUE_WAIT, room).await else {
            return Err(failure("too many writes are waiting", false));
        };
        let (caller, outcome) = oneshot::channel();
        self.queue
            .send(message(Reply { caller, _room: room }))
            .map_err(|_| failure("its writer has stopped", false))?;
        match timeout(COMMIT_WAIT, outcome).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(_)) => Err(failure("its writer has stopped", true)),
            Err(_) => Err(failure("a write did not finish in time", true)),
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // Either fails only if the thread has panicked, which has been reported.
        let _ = self.queue.send(Message::Stop);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// A write whose caller hears of it only once its whole group has committed or failed.
trait Job: Send {
    fn run(&mut self, db: &Connection) -> rusqlite::Result<()>;
    fn settle(self: Box<Self>, outcome: Result<(), WriteError>);
}

struct Call<W, T> {
    work: Option<W>,
    value: Option<T>,
    reply: Reply<T>,
}

impl<W: FnOnce(&Connection) -> rusqlite::Result<T> + Send, T: Send> Job for Call<W, T> {
    fn run(&mut self, db: &Connection) -> rusqlite::Result<()> {
        self.value = self.work.take().map(|work| work(db)).transpose()?;
        Ok(())
    }

    fn settle(self: Box<Self>, outcome: Result<(), WriteError>) {
        let Self { value, reply, .. } = *self;
        reply.send(outcome.map(|()| value.expect("a job that succeeded has run")));
    }
}

fn serve(mut db: Connection, path: &Path, messages: &mpsc::Receiver<Message>) {
    let mut stopping = false;
    while !stopping && let Ok(first) = messages.recv() {
        let (mut group, mut truncations) = (Vec::new(), Vec::new());
        // This ends: a job keeps its room in the queue until it is settled.
        for message in [first].into_iter().chain(messages.try_iter()) {
            match message {
                Message::Write(job) => group.push(job),
                Message::TruncateWal(reply) => truncations.push(reply),
                Message::Stop => stopping = true,
            }
        }
        if !group.is_empty() {
            // A panic rolls this group back, and fails no other.
            let outcome = catch_unwind(AssertUnwindSafe(|| commit(&mut db, path, &mut group)));
            let outcome = outcome
                .unwrap_or_else(|_| Err(WriteError { error: unavailable(path, "a write panicked"), in_doubt: true }));
            group.into_iter().for_each(|job| job.settle(outcome.clone()));
        }
        for reply in truncations {
            let emptied = connection::truncate_wal(&mut db);
            reply.send(emptied.map_err(|error| WriteError { error: unavailable(path, error), in_doubt: false }));
        }
    }
}

/// All or nothing. Jobs fail only when the disk or the lock does, so one's failure would be its neighbours' too.
fn commit(db: &mut Connection, path: &Path, group: &mut [Box<dyn Job>]) -> Result<(), WriteError> {
    let undone = |error| WriteError { error: unavailable(path, error), in_doubt: false };
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate).map_err(undone)?;
    group.iter_mut().try_for_each(|job| job.run(&transaction)).map_err(undone)?;
    transaction.commit().map_err(|error| {
        // A commit whose last frame was not written cannot be recovered later. One whose fsync failed can.
        let code = error.sqlite_error().map(|error| error.extended_code.get());
        WriteError { in_doubt: !matches!(code, Some(ffi::SQLITE_FULL | ffi::SQLITE_IOERR_WRITE)), ..undone(error) }
    })
}

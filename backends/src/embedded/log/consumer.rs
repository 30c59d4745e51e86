//! A consumer group has one active member: the holder of its lock file, which the system frees when a process dies.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use spillway_domain::StoreResult;
use spillway_domain::stores::log::{Batch, Checkpoints, Consumer, Offset, Offsets, Polled, Topic};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::chunks::{self, PARTITION};
use super::topic_file::TopicFile;
use crate::embedded::files::{run_blocking, unavailable};
use crate::record_limits::BatchBudget;

/// Nothing announces another process's appends, so a consumer checks for them: less often the longer it finds none.
const MIN_CHECK_INTERVAL: Duration = Duration::from_millis(10);
const MAX_CHECK_INTERVAL: Duration = Duration::from_millis(250);
const LOCK_RETRY: Duration = Duration::from_millis(200);

pub struct SqliteConsumer {
    file: Arc<TopicFile>,
    group: String,
    lock: File,
    state: ConsumerState,
    paused: bool,
    appended: watch::Receiver<()>,
    next_check: Instant,
    check_interval: Duration,
}

#[derive(Clone, Copy)]
enum ConsumerState {
    AwaitingLock,
    AwaitingStart,
    Reading { next: Offset },
}

impl SqliteConsumer {
    pub async fn join(file: Arc<TopicFile>, locks: &Path, topic: Topic, group: &str) -> StoreResult<Self> {
        // Hashed, since a group's name may hold anything and a file's may not.
        let name = format!("{topic}-{}", &blake3::hash(group.as_bytes()).to_hex()[..32]);
        let lock = run_blocking(&locks.join(name), |path| File::options().append(true).create(true).open(path)).await?;
        Ok(Self {
            appended: file.appended.subscribe(),
            file,
            group: group.to_owned(),
            lock,
            state: ConsumerState::AwaitingLock,
            paused: false,
            next_check: Instant::now(),
            check_interval: MIN_CHECK_INTERVAL,
        })
    }

    async fn acquire_lock(&mut self, deadline: Instant) -> StoreResult<Polled> {
        loop {
            match self.lock.try_lock() {
                Ok(()) => {
                    self.state = ConsumerState::AwaitingStart;
                    return Ok(Polled::Assigned(vec![PARTITION]));
                }
                Err(TryLockError::Error(error)) => return Err(unavailable(&self.file.db.path, error)),
                Err(TryLockError::WouldBlock) if Instant::now() >= deadline => return Ok(Polled::Nothing),
                Err(TryLockError::WouldBlock) => sleep_until(deadline.min(Instant::now() + LOCK_RETRY)).await,
            }
        }
    }

    async fn read(&mut self, next: Offset, deadline: Instant) -> StoreResult<Polled> {
        while self.wait_for_append(deadline).await {
            self.appended.mark_unchanged();
            let Some(records) = self.file.db.read(move |db| chunks::read(db, next, BatchBudget::POLL)).await? else {
                self.state = ConsumerState::AwaitingStart;
                return Ok(Polled::OutOfRange);
            };
            if let Some(last) = records.last() {
                let next = last.position.offset + 1;
                self.read_from(next);
                return Ok(Polled::Records(Batch { records, reached: [(PARTITION, next)].into() }));
            }
            self.next_check = Instant::now() + self.check_interval;
            self.check_interval = (self.check_interval * 2).min(MAX_CHECK_INTERVAL);
        }
        Ok(Polled::Nothing)
    }

    /// Waits until there may be something to read, and says whether that came before the deadline.
    async fn wait_for_append(&mut self, deadline: Instant) -> bool {
        self.next_check <= Instant::now()
            || timeout_at(self.next_check.min(deadline), self.appended.changed()).await.is_ok()
            || self.next_check <= deadline
    }

    fn read_from(&mut self, next: Offset) {
        self.state = ConsumerState::Reading { next };
        self.next_check = Instant::now();
        self.check_interval = MIN_CHECK_INTERVAL;
    }
}

#[async_trait]
impl Consumer for SqliteConsumer {
    async fn poll(&mut self, wait: Duration) -> StoreResult<Polled> {
        let deadline = Instant::now() + wait;
        match self.state {
            ConsumerState::AwaitingLock => self.acquire_lock(deadline).await,
            ConsumerState::Reading { next } if !self.paused => self.read(next, deadline).await,
            ConsumerState::Reading { .. } | ConsumerState::AwaitingStart => {
                sleep_until(deadline).await;
                Ok(Polled::Nothing)
            }
        }
    }

    async fn start(&mut self, offsets: &Offsets) -> StoreResult<()> {
        self.paused = false;
        if !matches!(self.state, ConsumerState::AwaitingLock) {
            self.read_from(offsets.get(&PARTITION).copied().unwrap_or(0));
        }
        Ok(())
    }

    fn set_paused(&mut self, paused: bool) -> StoreResult<()> {
        self.paused = paused;
        Ok(())
    }

    async fn commit(&mut self, checkpoints: &Checkpoints) -> StoreResult<()> {
        let Some(checkpoint) = checkpoints.get(&PARTITION) else { return Ok(()) };
        let progress = (self.group.clone(), checkpoint.offset);
        let stored = self.file.db.write(0, |db| {
            db.prepare_cached("INSERT OR REPLACE INTO progress VALUES (?, ?)")?.execute(progress).map(drop)
        });
        Ok(stored.await?)
    }

    /// Closing the file frees its lock.
    async fn leave(self: Box<Self>) {}
}

//! A group's one active member: whoever holds its lock file, which the system frees when a process dies.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use spillway_domain::StoreResult;
use spillway_domain::stores::log::{Batch, Checkpoints, Consumer, Offset, Offsets, Polled, Topic};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::{PARTITION, TopicFile, chunks, offset_in};
use crate::embedded::files::{in_folder, unavailable};
use crate::record::Allowance;

/// Nothing announces another process's appends, so a consumer looks for them: less often the longer it finds none.
const SHORTEST_LOOK_GAP: Duration = Duration::from_millis(10);
const LONGEST_LOOK_GAP: Duration = Duration::from_millis(250);
const LOCK_RETRY: Duration = Duration::from_millis(200);

pub struct SqliteConsumer {
    file: Arc<TopicFile>,
    group: String,
    lock: File,
    state: State,
    paused: bool,
    appended: watch::Receiver<()>,
    next_look: Instant,
    look_gap: Duration,
}

#[derive(Clone, Copy)]
enum State {
    WantsLock,
    WantsStart,
    Reads { next: Offset },
}

impl SqliteConsumer {
    pub async fn join(file: Arc<TopicFile>, locks: &Path, topic: Topic, group: &str) -> StoreResult<Self> {
        // Hashed, since a group's name may hold anything and a file's may not.
        let name = format!("{topic}-{}", &blake3::hash(group.as_bytes()).to_hex()[..32]);
        let lock = in_folder(&locks.join(name), |path| File::options().append(true).create(true).open(path)).await?;
        Ok(Self {
            appended: file.appended.subscribe(),
            file,
            group: group.to_owned(),
            lock,
            state: State::WantsLock,
            paused: false,
            next_look: Instant::now(),
            look_gap: SHORTEST_LOOK_GAP,
        })
    }

    async fn win_lock(&mut self, deadline: Instant) -> StoreResult<Polled> {
        loop {
            match self.lock.try_lock() {
                Ok(()) => {
                    self.state = State::WantsStart;
                    return Ok(Polled::Assigned(vec![PARTITION]));
                }
                Err(TryLockError::Error(error)) => return Err(unavailable(self.file.db.path(), error)),
                Err(TryLockError::WouldBlock) if Instant::now() >= deadline => return Ok(Polled::Nothing),
                Err(TryLockError::WouldBlock) => sleep_until(deadline.min(Instant::now() + LOCK_RETRY)).await,
            }
        }
    }

    async fn read(&mut self, next: Offset, deadline: Instant) -> StoreResult<Polled> {
        while self.await_look(deadline).await {
            self.appended.mark_unchanged();
            let Some(records) = self.file.db.read(move |db| chunks::read(db, next, Allowance::POLL)).await? else {
                self.state = State::WantsStart;
                return Ok(Polled::OutOfRange);
            };
            if let Some(last) = records.last() {
                let next = last.position.offset + 1;
                self.read_from(next);
                return Ok(Polled::Records(Batch { records, reached: [(PARTITION, next)].into() }));
            }
            self.next_look = Instant::now() + self.look_gap;
            self.look_gap = (self.look_gap * 2).min(LONGEST_LOOK_GAP);
        }
        Ok(Polled::Nothing)
    }

    /// Waits until there may be something to read, and says whether that came before the deadline.
    async fn await_look(&mut self, deadline: Instant) -> bool {
        self.next_look <= Instant::now()
            || timeout_at(self.next_look.min(deadline), self.appended.changed()).await.is_ok()
            || self.next_look <= deadline
    }

    fn read_from(&mut self, next: Offset) {
        self.state = State::Reads { next };
        self.next_look = Instant::now();
        self.look_gap = SHORTEST_LOOK_GAP;
    }
}

#[async_trait]
impl Consumer for SqliteConsumer {
    async fn poll(&mut self, wait: Duration) -> StoreResult<Polled> {
        let deadline = Instant::now() + wait;
        match self.state {
            State::WantsLock => self.win_lock(deadline).await,
            State::Reads { next } if !self.paused => self.read(next, deadline).await,
            State::Reads { .. } | State::WantsStart => {
                sleep_until(deadline).await;
                Ok(Polled::Nothing)
            }
        }
    }

    async fn start(&mut self, offsets: &Offsets) -> StoreResult<()> {
        self.paused = false;
        if !matches!(self.state, State::WantsLock) {
            self.read_from(offset_in(offsets));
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

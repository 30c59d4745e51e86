//! One topic's SQLite file, and its appends and trims.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use bytes::Bytes;
use parking_lot::Mutex;
use spillway_domain::stores::log::{Offset, Topic};
use spillway_domain::{StoreError, StoreResult};
use tokio::sync::{oneshot, watch};

use super::chunks;
use crate::embedded::files::{unavailable, unless_missing};
use crate::embedded::sqlite::{Database, DatabaseConfig, Group, OpenGroup, PADDING_BYTES, WriteError};
use crate::record_limits::check_size;

/// SQLite searches its free list for each page that a vacuum releases, so a trim vacuums often to keep the list short.
const TRIM_STEPS_PER_VACUUM: u64 = 8;
/// A read of one record reads its whole chunk.
const SHARED_CHUNK_BYTES: usize = 256 << 10;

/// A record, and where its offset goes.
type Waiting = (Bytes, oneshot::Sender<StoreResult<Offset>>);

pub struct TopicFile {
    pub db: Database,
    padding: i64,
    waiting: OpenGroup<Waiting>,
    /// Wakes this process's consumers.
    pub appended: watch::Sender<()>,
}

pub fn file_in(folder: &Path, topic: Topic) -> PathBuf {
    folder.join(format!("{topic}.db"))
}

/// Deletes a topic's file, and before it the journal that would otherwise be applied to its successor.
pub fn remove(file: &Path) -> io::Result<()> {
    let remove = |extension| unless_missing(fs::remove_file(file.with_extension(extension))).map(drop);
    ["db-wal", "db-shm", "db"].into_iter().try_for_each(remove)
}

pub fn config(topic: Topic) -> DatabaseConfig {
    DatabaseConfig {
        schema: include_str!("topic.sql"),
        migrations: &[],
        secure_delete: topic == Topic::Pastes,
        is_background: topic == Topic::Logs,
        cache_mib: 2,
    }
}

impl TopicFile {
    pub async fn open(folder: &Path, topic: Topic) -> StoreResult<Arc<Self>> {
        let db = Database::open(file_in(folder, topic), config(topic)).await?;
        let padding = if config(topic).secure_delete { PADDING_BYTES } else { 0 };
        Ok(Arc::new(Self { db, padding, waiting: OpenGroup::default(), appended: watch::Sender::new(()) }))
    }

    /// Appends all or none, and returns the first record's offset.
    pub async fn append(&self, payloads: Arc<Vec<Bytes>>) -> Result<Offset, WriteError> {
        payloads.iter().try_for_each(check_size).map_err(|error| WriteError { error, in_doubt: false })?;
        let (bytes, padding) = (payloads.iter().map(Bytes::len).sum(), self.padding);
        let first = self.db.write(bytes, move |db| chunks::append(db, &payloads, padding)).await?;
        self.appended.send_replace(());
        Ok(first)
    }

    /// Appends one record. Where a chunk is padded, small records that wait for the same commit share one.
    pub async fn append_one(self: &Arc<Self>, payload: Bytes) -> StoreResult<Offset> {
        if self.padding == 0 || payload.len() > SHARED_CHUNK_BYTES / 4 {
            return Ok(self.append(Arc::new(vec![payload])).await?);
        }
        let ((reply, offset), room) = (oneshot::channel(), SHARED_CHUNK_BYTES - payload.len());
        let has_room = |waiting: &[Waiting]| waiting.iter().map(|(payload, _)| payload.len()).sum::<usize>() <= room;
        if let Some(group) = self.waiting.join((payload, reply), has_room) {
            tokio::spawn(Arc::clone(self).append_group(group));
        }
        offset.await.map_err(|_| unavailable(&self.db.path, "an append failed beside another"))?
    }

    async fn append_group(self: Arc<Self>, group: Arc<Group<Waiting>>) {
        let (replies, padding) = (Arc::new(Mutex::new(Vec::new())), self.padding);
        let (closing, taken) = (group.clone(), replies.clone());
        // The group stays open until the writer's thread comes to it.
        let appended = self.db.write(SHARED_CHUNK_BYTES, move |db| {
            let payloads: Vec<Bytes>;
            (payloads, *taken.lock()) = closing.close().into_iter().unzip();
            chunks::append(db, &payloads, padding)
        });
        let first = appended.await.map_err(StoreError::from);
        let never_tried = group.close().into_iter().map(|(_, reply)| reply);
        for (reply, index) in std::mem::take(&mut *replies.lock()).into_iter().chain(never_tried).zip(0..) {
            // The caller may have stopped waiting.
            _ = reply.send(first.clone().map(|first| first + index));
        }
        self.appended.send_replace(());
    }

    pub async fn trim(&self, below: Offset) -> StoreResult<()> {
        let held = self.db.read(chunks::held).await?;
        let below = below.min(held.end);
        if below > held.start {
            for step in 1_u64.. {
                if self.db.write(0, move |db| chunks::trim_step(db, below)).await? {
                    break;
                }
                if step % TRIM_STEPS_PER_VACUUM == 0 {
                    self.db.vacuum().await?;
                }
            }
        }
        Ok(())
    }
}

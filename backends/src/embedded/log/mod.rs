//! The log as one SQLite file for each topic, with a single partition.

mod chunks;
mod consumer;
mod mark;

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use rusqlite::OptionalExtension;
use rustix::fs::statvfs;
use spillway_domain::StoreResult;
use spillway_domain::paste::PasteId;
use spillway_domain::stores::log::{
    AppendError, Checkpoint, Checkpoints, Consumer, Log, Offset, Offsets, Partition, Position, Record, SerialMark,
    Topic, TopicState,
};
use tokio::sync::watch;

use self::consumer::SqliteConsumer;
use self::mark::MarkFile;
use super::backup::hold::Hold;
use super::files::{Staging, create_private_folder, in_folder};
use super::sqlite::{Database, Layout, PADDING_BYTES, WriteError};
use crate::record::{Allowance, check_size};

const PARTITION: Partition = 0;
/// For each page that it gives back, SQLite searches the list of free ones. So a trim keeps that list short.
const TRIM_STEPS_A_VACUUM: u64 = 8;
/// With less than this free, the disk is as good as full.
const LEAST_FREE_BYTES: u64 = 1 << 20;

pub struct SqliteLog {
    locks: PathBuf,
    mark: MarkFile,
    pastes: Arc<TopicFile>,
    events: Arc<TopicFile>,
    logs: Arc<TopicFile>,
}

struct TopicFile {
    db: Database,
    padding: i64,
    hold: Hold,
    /// Wakes this process's consumers.
    appended: watch::Sender<()>,
}

impl SqliteLog {
    pub async fn open(folder: &Path, staging: Staging, hold: Hold) -> StoreResult<Self> {
        let locks = folder.join("locks");
        in_folder(folder, create_private_folder).await?;
        in_folder(&locks, create_private_folder).await?;
        let open = |topic| TopicFile::open(folder, topic, hold.clone());
        let (pastes, events, logs) = tokio::try_join!(open(Topic::Pastes), open(Topic::Events), open(Topic::Logs))?;
        Ok(Self { locks, mark: MarkFile::beside(pastes.db.path(), staging).await?, pastes, events, logs })
    }

    fn file(&self, topic: Topic) -> &Arc<TopicFile> {
        match topic {
            Topic::Pastes => &self.pastes,
            Topic::Events => &self.events,
            Topic::Logs => &self.logs,
        }
    }
}

pub fn file_in(folder: &Path, topic: Topic) -> PathBuf {
    folder.join(format!("{topic}.db"))
}

pub fn layout(topic: Topic) -> Layout {
    Layout {
        schema: include_str!("topic.sql"),
        migrations: &[],
        wipes: topic == Topic::Pastes,
        is_background: topic == Topic::Logs,
    }
}

impl TopicFile {
    async fn open(folder: &Path, topic: Topic, hold: Hold) -> StoreResult<Arc<Self>> {
        let db = Database::open(file_in(folder, topic), layout(topic)).await?;
        let padding = if layout(topic).wipes { PADDING_BYTES } else { 0 };
        Ok(Arc::new(Self { db, padding, hold, appended: watch::Sender::new(()) }))
    }

    /// Appends all or none, and returns the first one's offset.
    async fn append(&self, payloads: Arc<Vec<Bytes>>) -> Result<Offset, WriteError> {
        payloads.iter().try_for_each(check_size).map_err(|error| WriteError { error, in_doubt: false })?;
        let (bytes, padding) = (payloads.iter().map(Bytes::len).sum(), self.padding);
        let first = self.db.write(bytes, move |db| chunks::append(db, &payloads, padding)).await?;
        self.appended.send_replace(());
        Ok(first)
    }

    async fn trim(&self, below: Offset) -> StoreResult<()> {
        let held = self.db.read(chunks::held).await?;
        let below = below.min(held.end);
        if below > held.start {
            self.hold.check_free().await?;
            for step in 1_u64.. {
                if self.db.write(0, move |db| chunks::trim_step(db, below)).await? {
                    break;
                }
                if step % TRIM_STEPS_A_VACUUM == 0 {
                    self.db.vacuum().await?;
                }
            }
        }
        Ok(())
    }
}

fn offset_in(offsets: &Offsets) -> Offset {
    offsets.get(&PARTITION).copied().unwrap_or(0)
}

#[async_trait]
impl Log for SqliteLog {
    async fn append(&self, topic: Topic, payload: Bytes) -> StoreResult<Position> {
        let offset = self.file(topic).append(Arc::new(vec![payload])).await?;
        Ok(Position { partition: PARTITION, offset })
    }

    async fn append_all(&self, topic: Topic, payloads: Vec<Bytes>) -> Result<(), AppendError> {
        if payloads.is_empty() {
            return Ok(());
        }
        let payloads = Arc::new(payloads);
        let appended = self.file(topic).append(payloads.clone()).await;
        appended.map(drop).map_err(|WriteError { error, in_doubt }| AppendError {
            payloads: Arc::unwrap_or_clone(payloads),
            in_doubt,
            error,
        })
    }

    async fn fetch(&self, topic: Topic, position: Position) -> StoreResult<Option<Record>> {
        let found = self.file(topic).db.read(move |db| chunks::read(db, position.offset, Allowance::ONE_RECORD));
        Ok(found.await?.into_iter().flatten().find(|record| record.position == position))
    }

    async fn read(&self, topic: Topic, partition: Partition, range: Range<Offset>) -> StoreResult<Option<Vec<Record>>> {
        let found = self.file(topic).db.read(move |db| chunks::read(db, range.start, Allowance::of_range(&range)));
        Ok(found.await?.filter(|_| partition == PARTITION))
    }

    async fn describe(&self, topic: Topic) -> StoreResult<TopicState> {
        let state = self.file(topic).db.read(|db| {
            let incarnation = db.prepare_cached("SELECT incarnation FROM head")?.query_row([], |row| row.get(0))?;
            Ok(TopicState { incarnation, held: [(PARTITION, chunks::held(db)?)].into() })
        });
        state.await
    }

    async fn check_appendable(&self, topic: Topic) -> StoreResult<()> {
        let has_room = |file: &Path| match statvfs(file)? {
            disk if disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < LEAST_FREE_BYTES => {
                Err(io::Error::other("its disk is full"))
            }
            _ => Ok(()),
        };
        in_folder(self.file(topic).db.path(), has_room).await?;
        self.describe(topic).await.map(drop)
    }

    async fn subscribe(&self, topic: Topic, group: &str) -> StoreResult<Box<dyn Consumer>> {
        Ok(Box::new(SqliteConsumer::join(self.file(topic).clone(), &self.locks, topic, group).await?))
    }

    /// The offset is in the same file as the records, so the two cannot disagree.
    async fn committed(&self, topic: Topic, group: &str) -> StoreResult<Checkpoints> {
        let group = group.to_owned();
        let checkpoint = self.file(topic).db.read(|db| {
            let mut select = db.prepare_cached("SELECT next_offset FROM progress WHERE consumer_group = ?")?;
            let Some(offset) = select.query_row([group], |row| row.get(0)).optional()? else { return Ok(None) };
            Ok(Some(Checkpoint { offset, last_record_at: chunks::appended_at(db, offset - 1)? }))
        });
        Ok(checkpoint.await?.map(|checkpoint| (PARTITION, checkpoint)).into_iter().collect())
    }

    async fn trim(&self, topic: Topic, below: &Offsets) -> StoreResult<()> {
        self.file(topic).trim(offset_in(below)).await
    }

    async fn own_retention(&self, _: Topic) -> StoreResult<Option<Duration>> {
        Ok(None)
    }

    async fn serial_mark(&self) -> StoreResult<Option<SerialMark>> {
        self.mark.read().await
    }

    async fn set_serial_mark(&self, serial: PasteId) -> StoreResult<()> {
        self.mark.write(serial).await
    }

    async fn reclaim(&self) -> StoreResult<()> {
        // One file's trouble must not leave the others unwiped.
        futures::future::join_all(Topic::ALL.map(|topic| self.file(topic).db.reclaim())).await.into_iter().collect()
    }
}

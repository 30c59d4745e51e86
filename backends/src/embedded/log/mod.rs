//! The log as one SQLite file for each topic, with a single partition.

pub mod chunks;
mod consumer;
mod serial_mark_file;
pub mod topic_file;

use std::collections::HashMap;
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

use self::chunks::PARTITION;
use self::consumer::SqliteConsumer;
use self::serial_mark_file::SerialMarkFile;
use self::topic_file::TopicFile;
use super::files::{create_private_folder, run_blocking};
use super::sqlite::WriteError;
use super::staging::Staging;
use crate::record_limits::BatchBudget;

/// With less than this free, the disk is as good as full.
const MIN_FREE_BYTES: u64 = 1 << 20;

pub struct SqliteLog {
    locks: PathBuf,
    mark: SerialMarkFile,
    files: HashMap<Topic, Arc<TopicFile>>,
}

impl SqliteLog {
    /// `files_in` are the folders of the topics' files, in the order of [`Topic::OWN`].
    pub async fn open(folder: &Path, files_in: [PathBuf; 3], staging: Staging) -> StoreResult<Self> {
        let locks = folder.join("locks");
        run_blocking(folder, create_private_folder).await?;
        run_blocking(&locks, create_private_folder).await?;
        let open = |number: usize| TopicFile::open(&files_in[number], Topic::OWN[number]);
        let (pastes, events, logs) = tokio::try_join!(open(0), open(1), open(2))?;
        let mark = SerialMarkFile::beside(&pastes.db.path, staging).await?;
        Ok(Self { locks, mark, files: [(Topic::Pastes, pastes), (Topic::Events, events), (Topic::Logs, logs)].into() })
    }
}

#[async_trait]
impl Log for SqliteLog {
    async fn append(&self, topic: Topic, payload: Bytes) -> StoreResult<Position> {
        let offset = self.files[&topic].append_one(payload).await?;
        Ok(Position { partition: PARTITION, offset })
    }

    async fn append_all(&self, topic: Topic, payloads: Vec<Bytes>) -> Result<(), AppendError> {
        if payloads.is_empty() {
            return Ok(());
        }
        let payloads = Arc::new(payloads);
        let appended = self.files[&topic].append(payloads.clone()).await;
        appended.map(drop).map_err(|WriteError { error, in_doubt }| AppendError {
            payloads: Arc::unwrap_or_clone(payloads),
            in_doubt,
            error,
        })
    }

    async fn fetch(&self, topic: Topic, position: Position) -> StoreResult<Option<Record>> {
        let found = self.files[&topic].db.read(move |db| chunks::read(db, position.offset, BatchBudget::ONE_RECORD));
        Ok(found.await?.into_iter().flatten().find(|record| record.position == position))
    }

    async fn read(&self, topic: Topic, partition: Partition, range: Range<Offset>) -> StoreResult<Option<Vec<Record>>> {
        let found = self.files[&topic].db.read(move |db| chunks::read(db, range.start, BatchBudget::of_range(&range)));
        Ok(found.await?.filter(|records| partition == PARTITION && !records.is_empty()))
    }

    async fn describe(&self, topic: Topic) -> StoreResult<TopicState> {
        let state = self.files[&topic].db.read(|db| {
            let incarnation = db.prepare_cached("SELECT incarnation FROM head")?.query_row([], |row| row.get(0))?;
            Ok(TopicState { incarnation, held: [(PARTITION, chunks::held(db)?)].into() })
        });
        state.await
    }

    async fn describe_agreed(&self, topic: Topic) -> StoreResult<TopicState> {
        self.describe(topic).await
    }

    async fn check_appendable(&self, topic: Topic) -> StoreResult<()> {
        let has_room = |file: &Path| match statvfs(file)? {
            disk if disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < MIN_FREE_BYTES => {
                Err(io::Error::other("its disk is full"))
            }
            _ => Ok(()),
        };
        run_blocking(&self.files[&topic].db.path, has_room).await?;
        self.describe(topic).await.map(drop)
    }

    async fn subscribe(&self, topic: Topic, group: &str) -> StoreResult<Box<dyn Consumer>> {
        Ok(Box::new(SqliteConsumer::join(self.files[&topic].clone(), &self.locks, topic, group).await?))
    }

    /// The offset is in the same file as the records, so the two cannot disagree.
    async fn committed(&self, topic: Topic, group: &str) -> StoreResult<Checkpoints> {
        let group = group.to_owned();
        let checkpoint = self.files[&topic].db.read(|db| {
            let mut select = db.prepare_cached("SELECT next_offset FROM progress WHERE consumer_group = ?")?;
            let Some(offset) = select.query_row([group], |row| row.get(0)).optional()? else { return Ok(None) };
            let last = chunks::read(db, offset - 1, BatchBudget::ONE_RECORD)?.and_then(|mut records| records.pop());
            Ok(Some(Checkpoint { offset, last_record_at: last.map(|record| record.appended_at) }))
        });
        Ok(checkpoint.await?.map(|checkpoint| (PARTITION, checkpoint)).into_iter().collect())
    }

    async fn trim(&self, topic: Topic, below: &Offsets) -> StoreResult<()> {
        self.files[&topic].trim(below.get(&PARTITION).copied().unwrap_or(0)).await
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
        // One file's failure must not leave the others unwiped.
        futures::future::join_all(Topic::OWN.map(|topic| self.files[&topic].db.reclaim())).await.into_iter().collect()
    }
}

//! One topic's SQLite file, and its appends and trims.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use spillway_domain::StoreResult;
use spillway_domain::stores::log::{Offset, Topic};
use tokio::sync::watch;

use super::chunks;
use crate::embedded::backup_lock::BackupLock;
use crate::embedded::sqlite::{Database, DatabaseConfig, PADDING_BYTES, WriteError};
use crate::record_limits::check_size;

/// SQLite searches its free list for each page that a vacuum releases, so a trim vacuums often to keep the list short.
const TRIM_STEPS_PER_VACUUM: u64 = 8;

pub struct TopicFile {
    pub db: Database,
    padding: i64,
    backup_lock: BackupLock,
    /// Wakes this process's consumers.
    pub appended: watch::Sender<()>,
}

pub fn file_in(folder: &Path, topic: Topic) -> PathBuf {
    folder.join(format!("{topic}.db"))
}

pub fn config(topic: Topic) -> DatabaseConfig {
    DatabaseConfig {
        schema: include_str!("topic.sql"),
        migrations: &[],
        secure_delete: topic == Topic::Pastes,
        is_background: topic == Topic::Logs,
    }
}

impl TopicFile {
    pub async fn open(folder: &Path, topic: Topic, backup_lock: BackupLock) -> StoreResult<Arc<Self>> {
        let db = Database::open(file_in(folder, topic), config(topic)).await?;
        let padding = if config(topic).secure_delete { PADDING_BYTES } else { 0 };
        Ok(Arc::new(Self { db, padding, backup_lock, appended: watch::Sender::new(()) }))
    }

    /// Appends all or none, and returns the first record's offset.
    pub async fn append(&self, payloads: Arc<Vec<Bytes>>) -> Result<Offset, WriteError> {
        payloads.iter().try_for_each(check_size).map_err(|error| WriteError { error, in_doubt: false })?;
        let (bytes, padding) = (payloads.iter().map(Bytes::len).sum(), self.padding);
        let first = self.db.write(bytes, move |db| chunks::append(db, &payloads, padding)).await?;
        self.appended.send_replace(());
        Ok(first)
    }

    pub async fn trim(&self, below: Offset) -> StoreResult<()> {
        let held = self.db.read(chunks::held).await?;
        let below = below.min(held.end);
        if below > held.start {
            self.backup_lock.check_unlocked().await?;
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

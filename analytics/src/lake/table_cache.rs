//! Keeps each table's list of files between loads, since status, trims and upkeep load every table again and again.
//!
//! A kept table is used only while the log's files that it was read from are unchanged. So whatever a load from nothing
//! would notice, such as a restore, a repair, or a table that was dropped and made again, is still noticed.

use std::collections::HashMap;

use deltalake::DeltaTable;
use deltalake::kernel::Version;
use futures::TryStreamExt;
use object_store::ObjectMeta;
use parking_lot::Mutex;

use super::TableName;
use crate::LakeResult;
use crate::delta::{last_checkpoint, update_table};
use crate::storage::{LOG_FOLDER, commit_name};

#[derive(Default)]
pub(super) struct TableCache(Mutex<HashMap<TableName, (LogSegment, DeltaTable)>>);

/// The files of a table's log from its last checkpoint on, in order.
#[derive(Clone)]
pub(super) struct LogSegment {
    files: Vec<ObjectMeta>,
    newest: Version,
}

impl LogSegment {
    /// `None` if there is no commit, or one is missing.
    pub async fn list(table: &DeltaTable) -> LakeResult<Option<Self>> {
        let first = last_checkpoint(table).await?.unwrap_or(0);
        let (folder, start) = (LOG_FOLDER.into(), format!("{LOG_FOLDER}/{first:020}").into());
        let mut files: Vec<_> = table.object_store().list_with_offset(Some(&folder), &start).try_collect().await?;
        files.retain(|file| matches!(file.location.extension(), Some("json" | "parquet")));
        files.sort_by(|one, other| one.location.cmp(&other.location));
        let commits = files.iter().filter_map(|file| file.location.filename()).filter(|name| name.ends_with(".json"));
        let newest = commits.zip(first..).map(|(name, version)| (name == commit_name(version)).then_some(version));
        Ok(newest.reduce(Option::and).flatten().map(|newest| Self { files, newest }))
    }
}

impl TableCache {
    /// The table at its newest version, if it is kept and its log has only grown.
    pub async fn get(&self, name: &TableName, log: &LogSegment) -> Option<DeltaTable> {
        let (read_from, mut table) =
            self.0.lock().get(name).cloned().filter(|(it, _)| log.files.starts_with(&it.files))?;
        if read_from.files != log.files {
            // A load from nothing finds out what is wrong.
            update_table(&mut table).await.ok()?;
            self.keep(name, log.clone(), &table);
        }
        Some(table)
    }

    /// `log` is from before the table was read. A table with a later commit is not kept, since `log` cannot vouch for it.
    pub fn keep(&self, name: &TableName, log: LogSegment, table: &DeltaTable) {
        if table.version() == Some(log.newest) {
            self.0.lock().insert(name.clone(), (log, table.clone()));
        }
    }

    pub fn keep_only(&self, names: &[TableName]) {
        self.0.lock().retain(|name, _| names.contains(name));
    }
}

//! A table's Parquet files, as its log describes them.

use std::collections::{BTreeMap, HashMap, HashSet};

use deltalake::DeltaTable;
use deltalake::kernel::{Action, Add, LogicalFileView};
use futures::TryStreamExt;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use object_store::ObjectMeta;
use object_store::path::Path;
use spillway_domain::time::{self, Period};

use crate::LakeResult;
use crate::storage::{DRAFT_PREFIX, LOG_FOLDER};

/// The column by which tables are partitioned into days.
pub(crate) const DATE: &str = "date";
/// Vacuum takes uncommitted files after a day. Rows older than this are made again rather than committed.
pub const MAX_ROWS_AGE: Period = Period::seconds(60 * 60);

#[derive(Clone)]
pub(crate) struct DataFile {
    /// Relative to the table's folder.
    pub path: String,
    pub partition: BTreeMap<String, Option<String>>,
    pub view: LogicalFileView,
}

impl DataFile {
    /// The files of the table's loaded version.
    pub fn all(table: &DeltaTable) -> LakeResult<Vec<Self>> {
        let describe = |view: LogicalFileView| Self {
            path: view.path().into_owned(),
            partition: view.partition_values_map().into_iter().collect(),
            view,
        };
        Ok(table.snapshot()?.log_data().iter().map(describe).collect())
    }

    pub fn paths(table: &DeltaTable) -> LakeResult<HashSet<String>> {
        Ok(Self::all(table)?.into_iter().map(|file| file.path).collect())
    }

    pub fn of_day(table: &DeltaTable, day: Date) -> LakeResult<Vec<Self>> {
        Ok(Self::all(table)?.into_iter().filter(|file| file.day() == Some(day)).collect())
    }

    pub fn partition_value(&self, column: &str) -> Option<&str> {
        self.partition.get(column)?.as_deref()
    }

    pub fn day(&self) -> Option<Date> {
        self.partition_value(DATE)?.parse().ok()
    }

    pub fn bytes(&self) -> u64 {
        self.view.size().unsigned_abs()
    }

    /// The row count from the Delta log, which has one for every file that we write.
    pub fn rows(&self) -> u64 {
        self.view.num_records().unwrap_or(0) as u64
    }

    /// Delta's statistics of its columns; null where there are none.
    pub fn stats(&self) -> serde_json::Value {
        self.view.stats().and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
    }

    pub fn removal(&self, changes_data: bool) -> Action {
        Action::Remove(self.view.remove_action(changes_data))
    }
}

pub(crate) fn rows_by_day(table: &DeltaTable) -> LakeResult<HashMap<Date, u64>> {
    let mut days = HashMap::new();
    for file in DataFile::all(table)? {
        if let Some(day) = file.day() {
            *days.entry(day).or_default() += file.rows();
        }
    }
    Ok(days)
}

pub(crate) fn has_days(table: &DeltaTable) -> LakeResult<bool> {
    Ok(table.snapshot()?.metadata().partition_columns().iter().any(|column| column == DATE))
}

/// Whether files have waited for their commit so long that they must be written again, since vacuum may take them.
pub(crate) fn are_stale(files: &[Add]) -> bool {
    let oldest_allowed = MAX_ROWS_AGE.before(time::now()).as_millisecond();
    files.iter().any(|file| file.modification_time < oldest_allowed)
}

/// The partition that a time belongs to.
pub fn day_of(time: Timestamp) -> Date {
    TimeZone::UTC.to_datetime(time).date()
}

/// The data files in the table's folder, committed or not.
pub(crate) async fn stored_files(table: &DeltaTable) -> LakeResult<Vec<ObjectMeta>> {
    let mut files: Vec<ObjectMeta> = table.object_store().list(None).try_collect().await?;
    let is_data = |path: &Path| path.extension() == Some("parquet") || is_draft(path);
    files.retain(|file| !file.location.as_ref().starts_with(LOG_FOLDER) && is_data(&file.location));
    Ok(files)
}

/// Whether a local file is still being written, or was left so by a crash.
pub fn is_draft(path: &Path) -> bool {
    path.filename().is_some_and(|name| name.starts_with(DRAFT_PREFIX))
}

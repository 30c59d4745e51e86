//! A table's Parquet files, as its log describes them.

use std::collections::{BTreeMap, HashMap, HashSet};

use deltalake::DeltaTable;
use deltalake::kernel::{Action, Add, LogicalFileView};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use spillway_domain::time;

use crate::LakeResult;
use crate::flow::MAX_ROWS_AGE;

pub(crate) const DATE: &str = "date";

#[derive(Clone)]
pub(crate) struct DataFile {
    /// From the table's folder.
    pub path: String,
    pub partition: BTreeMap<String, Option<String>>,
    pub view: LogicalFileView,
}

impl DataFile {
    /// The files of the version in hand.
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

    /// Every file that we write has its count in the log.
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

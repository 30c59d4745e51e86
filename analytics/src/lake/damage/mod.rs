//! Describes and finds the files of a table that are missing or damaged. The crate's `repair` takes them out.

mod log_files;
mod parquet_files;
pub(crate) mod pending_repair;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use deltalake::DeltaTable;
use deltalake::kernel::Version;
use serde::{Deserialize, Serialize};
use spillway_domain::stores::log::{Offset, Partition};
use spillway_domain::{Cause, StoreError};

pub(crate) use self::log_files::{broken_log_files, list_log};
pub(crate) use self::parquet_files::{broken_files, fault_in_parquet};
pub(crate) use self::pending_repair::left_by_repair;
use crate::delta::{DataFile, property};
use crate::{LakeError, LakeResult, TableName};

const FILES_AT_ONCE: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CheckDepth {
    /// Checks the commits that the newest version needs, and that each data file exists with the right size.
    Sizes,
    /// Every byte of those files, and of the whole log.
    Contents,
}

pub struct Damage {
    pub table: TableName,
    /// If the Delta log is damaged, only its files are listed, since the log says what the data files are.
    pub files: Vec<BrokenFile>,
    /// What an earlier repair took out, and has yet to put back.
    pub missing: Option<MissingRecords>,
}

pub struct BrokenFile {
    /// Relative to the table's folder.
    pub path: String,
    fault: Fault,
    pub(crate) kind: FileKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Fault {
    #[error("is missing")]
    Missing,
    #[error("has {found} bytes, and should have {expected}")]
    WrongSize { found: u64, expected: u64 },
    #[error("cannot be read")]
    Unreadable,
    #[error("is half repaired")]
    HalfRepaired,
}

pub(crate) enum FileKind {
    Data(Box<DataFile>),
    /// A commit is needed unless an intact checkpoint comes after it.
    Commit {
        version: Version,
        is_needed: bool,
    },
    /// A checkpoint is needed once vacuum has deleted the commits that it covers.
    Checkpoint {
        is_needed: bool,
    },
}

impl Damage {
    pub(crate) fn of(table: &TableName, files: Vec<BrokenFile>) -> Self {
        Self { table: table.clone(), files, missing: None }
    }

    /// Whether a repair takes any rows out of the table.
    pub fn holds_rows(&self) -> bool {
        self.data_files().next().is_some() || self.needed_commits().min().is_some()
    }

    pub(crate) fn data_files(&self) -> impl Iterator<Item = &DataFile> {
        self.files.iter().filter_map(|file| if let FileKind::Data(data) = &file.kind { Some(&**data) } else { None })
    }

    pub(crate) fn needed_commits(&self) -> impl Iterator<Item = Version> {
        self.files.iter().filter_map(|file| match file.kind {
            FileKind::Commit { version, is_needed: true } => Some(version),
            _ => None,
        })
    }

    /// A line for each fault. A file is named from the top of the lake.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        let files = self.files.iter().map(|file| format!("{}/{} {}", self.table, file.path, file.fault));
        files.chain(self.missing.iter().map(|_| format!("the repair of `{}` has not finished", self.table)))
    }

    pub fn into_result(self) -> LakeResult<()> {
        let mut lines = self.lines();
        let Some(first) = lines.next() else { return Ok(()) };
        let more = Some(lines.count()).filter(|&more| more > 0).map(|more| format!(", and {more} more"));
        Err(LakeError::damaged(format!(
            "the table `{}` is damaged ({first}{}): run `spillway check --repair`",
            self.table,
            more.unwrap_or_default()
        )))
    }
}

/// A table property: a [`MissingRecords`] in JSON, or else empty.
pub(crate) const MISSING_RECORDS: &str = "spillway.unbuilt";

/// Records of the log whose rows a table may lack.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MissingRecords {
    pub ranges: BTreeMap<Partition, Range<Offset>>,
    /// The lineages in which the table read these records. An empty name means an unknown lineage.
    pub lineages: BTreeSet<String>,
}

impl MissingRecords {
    pub(crate) fn of_table(table: &DeltaTable) -> LakeResult<Option<Self>> {
        let text = property(table, MISSING_RECORDS)?.filter(|text| !text.is_empty());
        let unreadable =
            |error| StoreError::refused(Cause::within(format!("a table's `{MISSING_RECORDS}` is unreadable"), error));
        Ok(text.map(|text| serde_json::from_str(text).map_err(unreadable)).transpose()?)
    }

    pub(crate) fn cover(&mut self, partition: Partition, range: Range<Offset>) {
        let known = self.ranges.entry(partition).or_insert(range.clone());
        *known = known.start.min(range.start)..known.end.max(range.end);
    }
}

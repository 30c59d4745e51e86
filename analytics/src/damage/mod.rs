//! Files of a table that are missing or damaged. `log` and `data` find them; `repair` takes them out of the table, and
//! says which of the log's records must be read again.

mod data;
mod intent;
mod log;
mod repair;

use std::fmt;

use deltalake::DeltaTable;
use deltalake::kernel::Version;
use tokio::time::Instant;

pub(crate) use self::data::fault_in_parquet;
pub(crate) use self::log::broken_log_files;
pub use self::repair::Extent;
use crate::fence::history_start;
use crate::files::DataFile;
use crate::{Lake, LakeError, LakeResult, TableName};

const FILES_AT_ONCE: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// The commits that the newest version needs, and that each of its files is there with its size.
    Sizes,
    /// Every byte of those files, and of the whole log.
    Contents,
}

pub struct Damage {
    pub table: TableName,
    /// Of the log if that is damaged, since it says what the others are.
    pub files: Vec<BrokenFile>,
    /// What an earlier repair took out, and has yet to put back.
    pub unbuilt: Option<Extent>,
}

pub struct BrokenFile {
    /// From the table's folder.
    pub path: String,
    fault: Fault,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    Missing,
    WrongSize { found: u64, expected: u64 },
    Unreadable,
    HalfRepaired,
}

enum Kind {
    Data(Box<DataFile>),
    /// It is needed unless a sound checkpoint comes after it.
    Commit {
        version: Version,
        is_needed: bool,
    },
    /// It is needed once vacuum has taken the commits that it stands for.
    Checkpoint {
        is_needed: bool,
    },
}

impl Lake {
    /// At `deadline` it passes over the data files that it has not come to, which are the oldest.
    pub async fn examine(&self, name: &TableName, depth: Depth, deadline: Option<Instant>) -> LakeResult<Damage> {
        let folder = DeltaTable::new(self.storage().await?.delta_log(name.as_str()));
        let loaded = self.load(name).await;
        if matches!(loaded, Err(LakeError::Damaged(_))) || (depth == Depth::Contents && matches!(loaded, Ok(Some(_)))) {
            let mut broken = broken_log_files(&folder, depth).await?;
            if !broken.is_empty() {
                let begun = intent::unfinished(&folder).await?;
                broken.retain(|file| begun.iter().all(|other| other.path != file.path));
                broken.extend(begun);
                return Ok(Damage::of(name, broken));
            }
        }
        let Some(table) = loaded? else { return Ok(Damage::of(name, Vec::new())) };
        let mut damage = Damage::left_by_repair(name, &table).await?;
        if damage.files.is_empty() {
            damage.files = data::broken_files(table, depth, deadline).await?;
        }
        Ok(damage)
    }
}

impl Damage {
    pub(crate) fn of(table: &TableName, files: Vec<BrokenFile>) -> Self {
        Self { table: table.clone(), files, unbuilt: None }
    }

    /// What a repair that is under way, or was killed, has yet to do to a table that loads.
    pub(crate) async fn left_by_repair(name: &TableName, table: &DeltaTable) -> LakeResult<Self> {
        let (unbuilt, mut files) = (Extent::unbuilt_in(table)?, intent::unfinished(table).await?);
        // The commit that records what the table lacks also starts its history after the blanks.
        let start = history_start(table)?;
        files.retain(|file| unbuilt.is_none() || matches!(file.kind, Kind::Commit { version, .. } if version > start));
        Ok(Self { unbuilt, ..Self::of(name, files) })
    }

    /// One for each fault. A file is named from the top of the lake.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        let files = self.files.iter().map(|file| format!("{}/{} {}", self.table, file.path, file.fault));
        files.chain(self.unbuilt.iter().map(|_| format!("the repair of `{}` has not finished", self.table)))
    }

    pub fn into_result(self) -> LakeResult<()> {
        let mut lines = self.lines();
        let Some(first) = lines.next() else { return Ok(()) };
        let more = Some(lines.count()).filter(|&more| more > 0).map(|more| format!(", and {more} more"));
        Err(LakeError::Damaged(format!(
            "the table `{}` is damaged ({first}{}): run `spillway check --repair`",
            self.table,
            more.unwrap_or_default()
        )))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => f.write_str("is missing"),
            Self::WrongSize { found, expected } => write!(f, "has {found} bytes, and should have {expected}"),
            Self::Unreadable => f.write_str("cannot be read"),
            Self::HalfRepaired => f.write_str("is half repaired"),
        }
    }
}

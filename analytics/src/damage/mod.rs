//! Files of a table that are missing or damaged. `log` and `data` find them; `repair` takes them out of the table, and
//! says which of the log's records must be read again.

mod data;
mod log;
mod repair;

use std::fmt;

use deltalake::DeltaTable;
use deltalake::kernel::Version;
use tokio::time::Instant;

pub(crate) use self::log::broken_log_files;
pub use self::repair::Extent;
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
enum Fault {
    Missing,
    WrongSize { found: u64, expected: u64 },
    Unreadable,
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
            let broken = broken_log_files(&folder, depth).await?;
            if !broken.is_empty() {
                return Ok(Damage::of(name, broken));
            }
        }
        let Some(table) = loaded? else { return Ok(Damage::of(name, Vec::new())) };
        let unbuilt = Extent::unbuilt_in(&table)?;
        Ok(Damage { unbuilt, ..Damage::of(name, data::broken_files(table, depth, deadline).await?) })
    }
}

impl Damage {
    pub(crate) fn of(table: &TableName, files: Vec<BrokenFile>) -> Self {
        Self { table: table.clone(), files, unbuilt: None }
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
        }
    }
}

//! The part of `events` that `paste_stats` has yet to count. Offsets say which rows those are, and the commits since
//! the last pass say which files can hold them.

use std::collections::HashSet;

use datafusion::prelude::{Expr, col, lit};
use deltalake::kernel::{Action, Transaction, Version};
use futures::TryStreamExt;

use crate::LakeResult;
use crate::delta::{DataFile, LoadedTable, commits};
use crate::sink::{Stored, StoredOffsets, transaction};
use crate::transform::{INCARNATION, OFFSET, PARTITION};

/// The version of `events` that the last pass read.
const VERSION_APP_ID: &str = "rollup/events_version";
/// A pass that is more commits behind than this looks at every file instead.
const MAX_COMMITS_READ: Version = 10_000;

pub(super) enum Backlog {
    Nothing,
    /// `events` was restored to an earlier version, and has yet to regain rows that are counted already.
    EventsBehind,
    Rows(Box<UncountedRows>),
}

pub(super) struct UncountedRows {
    pub files: Vec<DataFile>,
    pub filter: Expr,
    /// What `paste_stats` has read once it has counted these rows.
    pub txns: Vec<Transaction>,
}

pub(super) async fn backlog(events: &LoadedTable, stats: &LoadedTable) -> LakeResult<Backlog> {
    let counted = StoredOffsets(&stats.txns).all();
    let (mut ranges, mut txns) = (Vec::new(), Vec::new());
    for (lineage, offsets) in StoredOffsets(&events.txns).all() {
        for (partition, end) in offsets {
            let start = counted.get(&lineage).and_then(|offsets| offsets.get(&partition)).copied().unwrap_or(0);
            if end < start {
                return Ok(Backlog::EventsBehind);
            }
            if end > start {
                let place = col(INCARNATION).eq(lit(&*lineage)).and(col(PARTITION).eq(lit(partition)));
                ranges.push(place.and(col(OFFSET).gt_eq(lit(start))));
                txns.push(transaction(Stored::Offset, &lineage, partition, end));
            }
        }
    }
    let Some(filter) = ranges.into_iter().reduce(Expr::or) else { return Ok(Backlog::Nothing) };
    txns.push(Transaction::new(VERSION_APP_ID, events.version().cast_signed()));

    let mut files = DataFile::all(&events.table)?;
    if let Some(version) = stats.txn_version(VERSION_APP_ID)
        && let Some(paths) = written_since(events, version.cast_unsigned()).await?
    {
        files.retain(|file| paths.contains(&file.path));
    }
    Ok(Backlog::Rows(Box::new(UncountedRows { files, filter, txns })))
}

/// The files that hold rows which came after a version, or `None` if the log cannot tell.
async fn written_since(events: &LoadedTable, version: Version) -> LakeResult<Option<HashSet<String>>> {
    if !(1..=MAX_COMMITS_READ).contains(&events.version().saturating_sub(version)) {
        return Ok(None);
    }
    let mut paths = HashSet::new();
    let mut commits = commits(&events.table, (version + 1..=events.version()).collect());
    while let Some(actions) = commits.try_next().await? {
        let Some(actions) = actions else { return Ok(None) };
        // A compaction's output holds new rows only if its input did.
        let moves_new_rows = actions.iter().any(|it| matches!(it, Action::Remove(old) if paths.contains(&old.path)));
        for action in actions {
            if let Action::Add(new) = action
                && (new.data_change || moves_new_rows)
            {
                paths.insert(new.path);
            }
        }
    }
    Ok(Some(paths))
}

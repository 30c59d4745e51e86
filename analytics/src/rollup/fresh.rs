//! The part of `events` that `paste_stats` has yet to count. Offsets say which rows those are, and the commits since
//! the last pass say which files can hold them.

use std::collections::HashSet;

use datafusion::prelude::{Expr, col, lit};
use deltalake::kernel::{Action, Transaction, Version};
use futures::TryStreamExt;

use crate::LakeResult;
use crate::files::DataFile;
use crate::journal::{Marked, commits};

/// The version of `events` that the last pass read.
const VERSION_MARK: &str = "rollup/events_version";
/// Further behind than this, a pass looks at every file instead.
const MAX_COMMITS_READ: Version = 10_000;

pub(super) enum Backlog {
    Nothing,
    /// `events` was restored to an earlier version, and has yet to regain rows that are counted already.
    EventsBehind,
    Rows(Box<Fresh>),
}

pub(super) struct Fresh {
    pub files: Vec<DataFile>,
    pub filter: Expr,
    /// What `paste_stats` has read once it has counted these rows.
    pub marks: Vec<Transaction>,
}

pub(super) async fn backlog(events: &Marked, stats: &Marked) -> LakeResult<Backlog> {
    let counted = stats.progress();
    let (mut ranges, mut marks) = (Vec::new(), Vec::new());
    for (incarnation, offsets) in events.progress() {
        for (partition, end) in offsets {
            let start = counted.get(&incarnation).and_then(|offsets| offsets.get(&partition)).copied().unwrap_or(0);
            if end < start {
                return Ok(Backlog::EventsBehind);
            }
            if end > start {
                let place = col("log_incarnation").eq(lit(&incarnation)).and(col("log_partition").eq(lit(partition)));
                ranges.push(place.and(col("log_offset").gt_eq(lit(start))));
                marks.push(Transaction::new(format!("spillway/{incarnation}/{partition}"), end));
            }
        }
    }
    let Some(filter) = ranges.into_iter().reduce(Expr::or) else { return Ok(Backlog::Nothing) };
    marks.push(Transaction::new(VERSION_MARK, events.version().cast_signed()));

    let mut files = DataFile::all(&events.table)?;
    if let Some(version) = stats.mark(VERSION_MARK)
        && let Some(paths) = written_since(events, version.cast_unsigned()).await?
    {
        files.retain(|file| paths.contains(&file.path));
    }
    Ok(Backlog::Rows(Box::new(Fresh { files, filter, marks })))
}

/// The files that hold rows which came after a version, or `None` if the log cannot tell.
async fn written_since(events: &Marked, version: Version) -> LakeResult<Option<HashSet<String>>> {
    if !(1..=MAX_COMMITS_READ).contains(&events.version().saturating_sub(version)) {
        return Ok(None);
    }
    let mut paths = HashSet::new();
    let mut commits = commits(&events.table, (version + 1..=events.version()).collect());
    while let Some(actions) = commits.try_next().await? {
        let Some(actions) = actions else { return Ok(None) };
        // What a compaction writes holds new rows only if what it merged did.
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

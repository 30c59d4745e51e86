//! Merges a partition's small files into larger ones, sorted so that one paste's rows lie together.

use std::collections::{BTreeMap, HashSet};

use datafusion::prelude::col;
use deltalake::DeltaTable;
use deltalake::checkpoints::create_checkpoint;
use deltalake::kernel::{Action, Add};
use deltalake::protocol::DeltaOperation;
use deltalake::writer::DeltaWriter;
use futures::TryStreamExt;
use spillway_domain::runtime::failpoint::Failpoint;
use spillway_domain::{settings, time};

use crate::columns::{fit, of_table};
use crate::fence::{Fence, discard};
use crate::files::{DataFile, are_stale, day_of};
use crate::rollup::PASTE_STATS;
use crate::table::{commit_past_rivals, file_writer};
use crate::workbench::Workbench;
use crate::{Lake, LakeResult, TableName};

/// A partition that is still being written waits until it has this many files to merge, or enough to fill one.
const MIN_FILES_WHILE_OPEN: usize = 16;
const MAX_FILES_MERGED: usize = 500;
/// What one round merges, the next may merge again. Beside a writer there is always more, so the rounds are counted.
const MAX_ROUNDS: usize = 3;

/// A merged file is sorted by those of these that its table has. A table without a `paste_id` is not sorted.
const SORT_BY: [&str; 3] = ["paste_id", "hour", "received_at"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// Merge an open partition's files only when it pays, so that a row is written a few times and not hundreds.
    Routine,
    Thorough,
}

impl Lake {
    pub(super) async fn compact(
        &self,
        name: &TableName,
        table: &mut DeltaTable,
        settings: &settings::Lake,
        effort: Effort,
    ) -> LakeResult<()> {
        let target = settings.file_size.as_u64();
        let mut has_merged = false;
        for _ in 0..MAX_ROUNDS {
            let groups = plan(name, table, target, effort)?;
            if groups.is_empty() {
                break;
            }
            let (bench, source) = (self.workbench(settings.upkeep_memory).await?, table.clone());
            for old in &groups {
                let new = merge(&bench, &source, old).await?;
                Failpoint::CompactFilesWritten.reach();
                if !replace(table, &Fence::of(&source)?, old, &new, target).await? {
                    discard(table, &new).await?;
                    // Another process is at work on this table, and the rest of the plan is likely its plan too.
                    break;
                }
                has_merged = true;
            }
        }
        if has_merged {
            // Spares each reader the commits that add and remove all those files.
            create_checkpoint(table, None).await?;
        }
        Ok(())
    }
}

/// Groups of files, each of which is to become one.
fn plan(name: &TableName, table: &DeltaTable, target: u64, effort: Effort) -> LakeResult<Vec<Vec<DataFile>>> {
    let mut partitions: BTreeMap<_, Vec<DataFile>> = BTreeMap::new();
    for file in DataFile::all(table)?.into_iter().filter(|file| file.bytes() < target / 2) {
        partitions.entry(file.partition.clone()).or_default().push(file);
    }
    let today = day_of(time::now());
    let mut groups = Vec::new();
    for mut files in partitions.into_values() {
        let is_open = files[0].day().is_none_or(|day| day >= today);
        // Rollups keep today in a file for each hour.
        if is_open && name.as_str() == PASTE_STATS {
            continue;
        }
        if is_open && effort == Effort::Routine {
            keep_peers(&mut files);
            if files.len() < MIN_FILES_WHILE_OPEN && files.iter().map(DataFile::bytes).sum::<u64>() < target {
                continue;
            }
        }
        files.sort_by_key(|file| file.view.modification_time());
        groups.extend(pack(files, target).into_iter().filter(|group| group.len() > 1));
    }
    Ok(groups)
}

/// Leaves out each file that is larger than all the smaller ones together: merging must at least double a file.
fn keep_peers(files: &mut Vec<DataFile>) {
    files.sort_by_key(DataFile::bytes);
    let mut total: u64 = files.iter().map(DataFile::bytes).sum();
    while let Some(largest) = files.pop_if(|largest| largest.bytes() * 2 > total) {
        total -= largest.bytes();
    }
}

fn pack(files: Vec<DataFile>, target: u64) -> Vec<Vec<DataFile>> {
    let (mut groups, mut bytes): (Vec<Vec<DataFile>>, u64) = (Vec::new(), 0);
    for file in files {
        bytes += file.bytes();
        match groups.last_mut() {
            Some(group) if bytes <= target && group.len() < MAX_FILES_MERGED => group.push(file),
            _ => {
                bytes = file.bytes();
                groups.push(vec![file]);
            }
        }
    }
    groups
}

async fn merge(bench: &Workbench, table: &DeltaTable, files: &[DataFile]) -> LakeResult<Vec<Add>> {
    let schema = of_table(table)?;
    let has = |column: &&str| schema.column_with_name(column).is_some();
    let mut rows = bench.read(table, files).await?;
    if has(&SORT_BY[0]) {
        rows = rows.sort_by(SORT_BY.into_iter().filter(has).map(col).collect())?;
    }
    let (mut batches, mut writer) = (rows.execute_stream().await?, file_writer(table)?);
    while let Some(rows) = batches.try_next().await? {
        writer.write(fit(&rows, &schema)?).await?;
    }
    Ok(writer.flush().await?.into_iter().map(|file| Add { data_change: false, ..file }).collect())
}

/// Commits `new` in place of `old`, unless a replay, a rollup or another compaction has taken one of those, or the
/// fence has moved.
async fn replace(
    table: &mut DeltaTable,
    fence: &Fence,
    old: &[DataFile],
    new: &[Add],
    target: u64,
) -> LakeResult<bool> {
    table.update_state().await?;
    let paths: HashSet<&str> = old.iter().map(|file| file.path.as_str()).collect();
    let present = DataFile::all(table)?.iter().filter(|file| paths.contains(file.path.as_str())).count();
    if present < old.len() || are_stale(new) || Fence::of(table)? != *fence {
        return Ok(false);
    }
    let actions = old.iter().map(|file| file.removal(false)).chain(new.iter().cloned().map(Action::Add)).collect();
    let operation = DeltaOperation::Optimize { predicate: None, target_size: target.cast_signed() };
    let takes_ours = |action: &Action| matches!(action, Action::Remove(file) if paths.contains(file.path.as_str()));
    let has_landed =
        commit_past_rivals(table, operation, actions, |it| takes_ours(it) || fence.is_moved_by(it)).await?;
    table.update_state().await?;
    Ok(has_landed)
}

//! Merges a partition's small files into larger ones, sorted so that one paste's rows lie together.

use std::collections::{BTreeMap, HashSet};

use datafusion::prelude::col;
use deltalake::DeltaTable;
use deltalake::checkpoints::create_checkpoint;
use deltalake::kernel::{Action, Add};
use deltalake::protocol::DeltaOperation;
use deltalake::writer::DeltaWriter;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};
use spillway_domain::runtime::failpoint::Failpoint;
use spillway_domain::{settings, time};

use crate::delta::{DataFile, Fence, are_stale, buffer_rows, commit_unless_conflict, day_of, discard, of_table};
use crate::rollup::PASTE_STATS;
use crate::sql::UpkeepSession;
use crate::{Lake, LakeResult, TableName};

/// A partition that is still being written waits until it has this many files to merge, or enough to fill one.
const MIN_FILES_WHILE_OPEN: usize = 16;
const MAX_FILES_MERGED: usize = 500;
/// A round's output may be merged again by the next. An active writer always adds more, so rounds are limited.
const MAX_ROUNDS: usize = 3;

/// A merged file is sorted by whichever of these columns its table has. A table without `paste_id` is not sorted.
const SORT_BY: [&str; 3] = ["paste_id", "hour", "received_at"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CompactionMode {
    /// Merge an open partition's files only when it pays, so that a row is written a few times and not hundreds.
    Routine,
    /// Merge all small files.
    Full,
}

pub(super) fn compact<'a>(
    lake: &'a Lake,
    name: &'a TableName,
    table: &'a mut DeltaTable,
    settings: &'a settings::Lake,
    mode: CompactionMode,
) -> BoxFuture<'a, LakeResult<()>> {
    Box::pin(async move {
        let target = settings.file_size.as_u64();
        let mut has_merged = false;
        for _ in 0..MAX_ROUNDS {
            let groups = plan(name, table, target, mode)?;
            if groups.is_empty() {
                break;
            }
            let (session, source) = (UpkeepSession::new(lake, settings.upkeep_memory).await?, table.clone());
            for old in &groups {
                let new = merge(&session, &source, old).await?;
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
            // A checkpoint saves readers from replaying the commits that added and removed all those files.
            create_checkpoint(table, None).await?;
        }
        Ok(())
    })
}

/// Groups of files, each of which is to become one.
fn plan(name: &TableName, table: &DeltaTable, target: u64, mode: CompactionMode) -> LakeResult<Vec<Vec<DataFile>>> {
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
        if is_open && mode == CompactionMode::Routine {
            keep_peers(&mut files, DataFile::bytes);
            if files.len() < MIN_FILES_WHILE_OPEN && files.iter().map(DataFile::bytes).sum::<u64>() < target {
                continue;
            }
        }
        files.sort_by_key(|file| file.view.modification_time());
        groups.extend(pack(files, DataFile::bytes, target).into_iter().filter(|group| group.len() > 1));
    }
    Ok(groups)
}

/// Leaves out each file that is larger than all the smaller ones together: merging must at least double a file.
fn keep_peers<File>(files: &mut Vec<File>, size: fn(&File) -> u64) {
    files.sort_by_key(size);
    let mut total: u64 = files.iter().map(size).sum();
    while let Some(largest) = files.pop_if(|largest| size(largest) * 2 > total) {
        total -= size(&largest);
    }
}

fn pack<File>(files: Vec<File>, size: fn(&File) -> u64, target: u64) -> Vec<Vec<File>> {
    let (mut groups, mut bytes): (Vec<Vec<File>>, u64) = (Vec::new(), 0);
    for file in files {
        bytes += size(&file);
        match groups.last_mut() {
            Some(group) if bytes <= target && group.len() < MAX_FILES_MERGED => group.push(file),
            _ => {
                bytes = size(&file);
                groups.push(vec![file]);
            }
        }
    }
    groups
}

async fn merge(session: &UpkeepSession, table: &DeltaTable, files: &[DataFile]) -> LakeResult<Vec<Add>> {
    let schema = of_table(table)?;
    let has = |column: &&str| schema.column_with_name(column).is_some();
    let mut rows = session.read(table, files).await?;
    if has(&SORT_BY[0]) {
        rows = rows.sort_by(SORT_BY.into_iter().filter(has).map(col).collect())?;
    }
    let (mut writer, _) = buffer_rows(table, rows.execute_stream().await?.err_into().boxed()).await?;
    Ok(writer.flush().await?.into_iter().map(|file| Add { data_change: false, ..file }).collect())
}

/// Commits `new` in place of `old`, unless a replay, a rollup or another compaction has taken one of those, or the
/// fence has moved.
async fn replace(table: &mut DeltaTable, fence: &Fence, old: &[DataFile], new: &[Add], size: u64) -> LakeResult<bool> {
    table.update_state().await?;
    let paths: HashSet<&str> = old.iter().map(|file| file.path.as_str()).collect();
    let present = DataFile::all(table)?.iter().filter(|file| paths.contains(file.path.as_str())).count();
    if present < old.len() || are_stale(new) || Fence::of(table)? != *fence {
        return Ok(false);
    }
    let actions = old.iter().map(|file| file.removal(false)).chain(new.iter().cloned().map(Action::Add)).collect();
    let operation = DeltaOperation::Optimize { predicate: None, target_size: size.cast_signed() };
    let takes_ours = |action: &Action| matches!(action, Action::Remove(file) if paths.contains(file.path.as_str()));
    let has_landed =
        commit_unless_conflict(table, operation, actions, |it| takes_ours(it) || fence.is_moved_by(it)).await?;
    table.update_state().await?;
    Ok(has_landed)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_file_is_merged_only_with_enough_others_to_double_it() {
        let peers = |mut sizes: Vec<u64>| {
            keep_peers(&mut sizes, |&size| size);
            sizes
        };
        assert_eq!(peers(vec![100, 2, 30, 1, 3]), [1, 2, 3]);
        assert_eq!(peers(vec![5, 5]), [5, 5]);
        assert_eq!(peers(vec![1, 2, 4]), [0; 0]);
    }

    #[test]
    fn a_group_has_at_most_500_files() {
        assert_eq!(pack(vec![1; 501], |&size| size, 1000).iter().map(Vec::len).collect::<Vec<_>>(), [500, 1]);
    }

    proptest! {
        #![proptest_config(crate::tests::seeded())]

        #[test]
        fn files_are_packed_in_order_into_groups_that_are_as_full_as_fits(sizes in prop::collection::vec(1..50_u64, 0..40)) {
            let groups = pack(sizes.clone(), |&size| size, 100);
            prop_assert_eq!(groups.concat(), sizes);
            prop_assert!(groups.iter().all(|group| group.iter().sum::<u64>() <= 100));
            prop_assert!(groups.windows(2).all(|pair| pair[0].iter().sum::<u64>() + pair[1][0] > 100));
        }
    }
}

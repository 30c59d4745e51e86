//! A replay's commit: new rows take the place of a span's old ones, so a reader sees one set or the other.

use std::collections::HashSet;
use std::collections::hash_map::{Entry, HashMap};

use bytesize::ByteSize;
use datafusion::prelude::{Expr, col, lit};
use deltalake::DeltaTable;
use deltalake::kernel::{Action, Add, Transaction};
use deltalake::protocol::DeltaOperation;
use deltalake::writer::DeltaWriter;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};
use spillway_domain::runtime::failpoint::Failpoint;

use super::{OffsetRanges, StagedRows};
use crate::delta::{DataFile, LoadedTable, buffer_rows, commit_unless_conflict};
use crate::sql::UpkeepSession;
use crate::transform::{INCARNATION, OFFSET, PARTITION};
use crate::{Lake, LakeError, LakeResult};

/// Each swap sets this application transaction, by which a stalled swap knows that another got ahead.
const SWAP_APP_ID: &str = "spillway-replay";
/// An attempt fails when a compaction removes one of its files. The next attempt reads only the compaction's output.
const ATTEMPTS: usize = 20;

/// Commits `rows` in place of the rows of `span` that pass the filter `among`.
pub(crate) fn swap<'a>(
    lake: &'a Lake,
    loaded: &'a mut LoadedTable,
    span: &'a OffsetRanges,
    among: Expr,
    mut rows: StagedRows,
    memory: ByteSize,
) -> BoxFuture<'a, LakeResult<()>> {
    Box::pin(async move {
        let is_old = within(span).and(among);
        rows.flush().await?;
        let session = UpkeepSession::new(lake, memory).await?;
        let mut remainders: HashMap<String, Option<Vec<Add>>> = HashMap::new();
        for _ in 0..ATTEMPTS {
            loaded.refresh().await?;
            let table = &loaded.table;
            let written = remainders.values().flatten().flatten().chain(rows.files_unless_stale()?);
            rows.fence.check(table, &written.cloned().collect::<Vec<_>>()).await?;
            let mut actions = vec![Action::Txn(Transaction::new(SWAP_APP_ID, loaded.version().cast_signed()))];
            let mut replaced = HashSet::new();
            for file in DataFile::all(table)?.into_iter().filter(|file| may_hold(file, span)) {
                let remainder = match remainders.entry(file.path.clone()) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert(write_remainder(&session, table, &file, &is_old).await?),
                };
                if let Some(kept) = remainder {
                    actions.push(file.removal(true));
                    actions.extend(kept.iter().cloned().map(Action::Add));
                    replaced.insert(file.path);
                }
            }
            let new = rows.files_unless_stale()?;
            if replaced.is_empty() && new.is_empty() {
                return Ok(());
            }
            actions.extend(new.iter().cloned().map(Action::Add));
            Failpoint::ReplayFilesWritten.reach();
            let conflicts = |action: &Action| match action {
                Action::Remove(file) => replaced.contains(&file.path),
                Action::Txn(transaction) => transaction.app_id == SWAP_APP_ID,
                other => rows.fence.is_moved_by(other),
            };
            if commit_unless_conflict(table, DeltaOperation::Update { predicate: None }, actions, conflicts).await? {
                return loaded.refresh().await;
            }
        }
        Err(LakeError::unavailable(format!("other writers changed a replay's files {ATTEMPTS} times in a row")))
    })
}

/// Judges by the file's statistics, which a wide table lacks for its last columns.
fn may_hold(file: &DataFile, span: &OffsetRanges) -> bool {
    let stats = file.stats();
    let bounds = |column: &str| {
        let bound = |name: &str, unknown| stats[name][column].as_i64().unwrap_or(unknown);
        bound("minValues", i64::MIN)..=bound("maxValues", i64::MAX)
    };
    let (partitions, offsets) = (bounds(PARTITION), bounds(OFFSET));
    span.ranges.iter().any(|(&partition, range)| {
        partitions.contains(&partition.into()) && range.start <= *offsets.end() && *offsets.start() < range.end
    })
}

/// Writes new files with the rows of `file` that the replay keeps; `None` if it keeps them all.
async fn write_remainder(
    session: &UpkeepSession,
    table: &DeltaTable,
    file: &DataFile,
    is_old: &Expr,
) -> LakeResult<Option<Vec<Add>>> {
    let outside = session.read(table, std::slice::from_ref(file)).await?.filter(!is_old.clone())?;
    let (mut writer, kept) = buffer_rows(table, outside.execute_stream().await?.err_into().boxed()).await?;
    Ok(if kept == file.rows() { None } else { Some(writer.flush().await?) })
}

fn within(span: &OffsetRanges) -> Expr {
    let each = span.ranges.iter().map(|(&partition, range)| {
        col(PARTITION).eq(lit(partition)).and(col(OFFSET).gt_eq(lit(range.start))).and(col(OFFSET).lt(lit(range.end)))
    });
    col(INCARNATION).eq(lit(&*span.lineage)).and(each.reduce(Expr::or).unwrap_or(lit(false)))
}

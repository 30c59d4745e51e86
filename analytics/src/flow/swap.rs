//! A replay's commit: new rows take the place of a span's old ones, so a reader sees one set or the other.

use std::collections::HashSet;
use std::collections::hash_map::{Entry, HashMap};

use bytesize::ByteSize;
use datafusion::prelude::{Expr, col, lit};
use deltalake::DeltaTable;
use deltalake::kernel::{Action, Add, Transaction};
use deltalake::protocol::DeltaOperation;
use deltalake::writer::DeltaWriter;
use futures::TryStreamExt;
use spillway_domain::runtime::failpoint::Failpoint;

use super::{FlowTable, INCARNATION, OFFSET, PARTITION, Rows, Span};
use crate::columns::{fit, of_table};
use crate::files::DataFile;
use crate::journal::Marked;
use crate::table::{commit_past_rivals, file_writer};
use crate::workbench::Workbench;
use crate::{Lake, LakeError, LakeResult};

/// Each swap sets this mark, by which one that stalled knows that another got ahead.
const SWAP_MARK: &str = "spillway-replay";
/// An attempt fails when a compaction takes one of its files, and the next reads only what that wrote.
const ATTEMPTS: usize = 20;

impl FlowTable {
    /// `span` lies behind the table's offsets, which stay as they are: the flow goes on landing rows meanwhile.
    pub async fn swap(&mut self, lake: &Lake, span: &Span, rows: Rows, memory: ByteSize) -> LakeResult<()> {
        swap(lake, &mut self.marked, Replaced { span, among: lit(true) }, rows, memory).await
    }
}

/// The rows of a span that pass a filter.
pub(super) struct Replaced<'a> {
    pub span: &'a Span,
    pub among: Expr,
}

pub(super) async fn swap(
    lake: &Lake,
    marked: &mut Marked,
    old: Replaced<'_>,
    mut rows: Rows,
    memory: ByteSize,
) -> LakeResult<()> {
    let Replaced { span, among } = old;
    let is_old = within(span).and(among);
    rows.flush().await?;
    let bench = lake.workbench(memory).await?;
    let mut remainders: HashMap<String, Option<Vec<Add>>> = HashMap::new();
    for _ in 0..ATTEMPTS {
        marked.refresh().await?;
        let table = &marked.table;
        let written = remainders.values().flatten().flatten().chain(rows.files_unless_stale()?);
        rows.fence.check(table, &written.cloned().collect::<Vec<_>>()).await?;
        let mut actions = vec![Action::Txn(Transaction::new(SWAP_MARK, marked.version().cast_signed()))];
        let mut replaced = HashSet::new();
        for file in DataFile::all(table)?.into_iter().filter(|file| may_hold(file, span)) {
            let remainder = match remainders.entry(file.path.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(write_remainder(&bench, table, &file, &is_old).await?),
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
            Action::Txn(mark) => mark.app_id == SWAP_MARK,
            other => rows.fence.is_moved_by(other),
        };
        if commit_past_rivals(table, DeltaOperation::Update { predicate: None }, actions, conflicts).await? {
            return marked.refresh().await;
        }
    }
    Err(LakeError::unavailable(format!("other writers changed a replay's files {ATTEMPTS} times in a row")))
}

/// By the file's statistics, which a wide table lacks for its last columns.
fn may_hold(file: &DataFile, span: &Span) -> bool {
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

/// New files with the rows of `file` that are not old; `None` if that is all of them.
async fn write_remainder(
    bench: &Workbench,
    table: &DeltaTable,
    file: &DataFile,
    is_old: &Expr,
) -> LakeResult<Option<Vec<Add>>> {
    let outside = bench.read(table, std::slice::from_ref(file)).await?.filter(!is_old.clone())?;
    let (mut batches, schema, mut writer) = (outside.execute_stream().await?, of_table(table)?, file_writer(table)?);
    let mut kept = 0;
    while let Some(rows) = batches.try_next().await? {
        if rows.num_rows() > 0 {
            kept += rows.num_rows() as u64;
            writer.write(fit(&rows, &schema)?).await?;
        }
    }
    Ok(if kept == file.rows() { None } else { Some(writer.flush().await?) })
}

fn within(span: &Span) -> Expr {
    let each = span.ranges.iter().map(|(&partition, range)| {
        col(PARTITION).eq(lit(partition)).and(col(OFFSET).gt_eq(lit(range.start))).and(col(OFFSET).lt(lit(range.end)))
    });
    col(INCARNATION).eq(lit(&span.lineage)).and(each.reduce(Expr::or).unwrap_or(lit(false)))
}

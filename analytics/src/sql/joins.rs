//! Joins by hashing while that fits in memory, since it is several times quicker, and otherwise by sort-merge, which spills.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::SessionConfig;
use futures::{StreamExt, TryStreamExt, stream};

use crate::error::root_of;

/// Merging spilled runs holds a batch of each, so small batches let the sorts finish in little memory.
const POOL_BYTES_A_BATCH_ROW: usize = 256 << 10;
const BATCH_ROWS: (usize, usize) = (128, 8192);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum JoinMethod {
    #[default]
    HashIfItFits,
    SortMerge,
}

impl JoinMethod {
    pub(super) fn configure(self, config: SessionConfig, pool_bytes: usize) -> SessionConfig {
        if self == Self::HashIfItFits {
            return config;
        }
        // DataFusion plans a sort-merge join only for several partitions, and sorts both sides of each.
        let partitions = config.target_partitions().max(2);
        let for_merging = config.options().execution.sort_spill_reservation_bytes.min(pool_bytes / partitions / 16);
        (config.set_bool("datafusion.optimizer.prefer_hash_join", false).with_target_partitions(partitions))
            .with_batch_size((pool_bytes / POOL_BYTES_A_BATCH_ROW).clamp(BATCH_ROWS.0, BATCH_ROWS.1))
            .with_sort_spill_reservation_bytes(for_merging)
    }
}

/// Starts a query. `None` if it has a hash join and runs out of memory before its first row: a hash join takes all
/// its memory before it gives a row.
pub(super) async fn start_if_it_fits(
    state: &SessionState,
    plan: &LogicalPlan,
) -> Result<Option<SendableRecordBatchStream>> {
    let physical = state.create_physical_plan(plan).await?;
    let mut results = execute_stream(Arc::clone(&physical), state.task_ctx())?;
    if !physical.exists(|step| Ok(step.is::<HashJoinExec>()))? {
        return Ok(Some(results));
    }
    let first = match results.by_ref().try_filter(|rows| std::future::ready(rows.num_rows() > 0)).try_next().await {
        Err(error) if matches!(root_of(&error), DataFusionError::ResourcesExhausted(_)) => return Ok(None),
        first => first?,
    };
    let schema = results.schema();
    let rest = first.is_some().then_some(results);
    Ok(Some(Box::pin(RecordBatchStreamAdapter::new(
        schema,
        stream::iter(first.map(Ok)).chain(stream::iter(rest).flatten()),
    ))))
}

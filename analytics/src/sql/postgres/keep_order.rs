//! Keeps sorted rows in their order. DataFusion repartitions them among its threads for any computing that follows the
//! sort, and gathers the batches as they come.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, Partitioning};

#[derive(Debug)]
pub struct KeepOrder;

impl PhysicalOptimizerRule for KeepOrder {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        plan.transform_up(|step| {
            let is_round_robin = |it: &&RepartitionExec| matches!(it.partitioning(), Partitioning::RoundRobinBatch(_));
            Ok(match step.downcast_ref::<RepartitionExec>().filter(is_round_robin).map(RepartitionExec::input) {
                Some(input) if is_one_sorted_stream(input) => Transformed::yes(input.clone()),
                _ => Transformed::no(step),
            })
        })
        .data()
    }

    fn name(&self) -> &str {
        "KeepOrder"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// A step no longer declares an order once the sort's columns are dropped, so its inputs are asked too.
fn is_one_sorted_stream(step: &Arc<dyn ExecutionPlan>) -> bool {
    // A series has its order only here, and not in `output_ordering`.
    let declares_order = step.equivalence_properties().output_ordering().is_some();
    let is_sorted = declares_order || step.is::<SortExec>() || step.is::<SortPreservingMergeExec>();
    let passes_order_on = || matches!(step.children()[..], [input] if is_one_sorted_stream(input));
    step.output_partitioning().partition_count() == 1
        && (is_sorted || (step.maintains_input_order() == [true] && passes_order_on()))
}

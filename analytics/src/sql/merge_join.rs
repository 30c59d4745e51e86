//! Corrects the engine's sort-merge join, which can give wrong rows in two ways and cannot compare some times.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinSide, Result};
use datafusion::config::ConfigOptions;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;
use datafusion::physical_plan::expressions::cast;
use datafusion::physical_plan::joins::SortMergeJoinExec;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr};
use datafusion::prelude::SessionContext;

pub(super) fn with_corrections(context: &SessionContext) -> SessionContext {
    let state = context.state();
    let mut rules = state.physical_optimizers().to_vec();
    // Pushing a projection below the join leaves the join's condition reading the wrong columns.
    rules.retain(|rule| rule.name() != ProjectionPushdown::new().name());
    // First, since a later rule sorts each side by its keys.
    rules.insert(0, Arc::new(CorrectMergeJoins));
    SessionStateBuilder::new_from_existing(state).with_physical_optimizer_rules(rules).build().into()
}

#[derive(Debug)]
struct CorrectMergeJoins;

impl PhysicalOptimizerRule for CorrectMergeJoins {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let step = |step: Arc<dyn ExecutionPlan>| match step.downcast_ref::<SortMergeJoinExec>() {
            Some(join) => Ok(Transformed::yes(Arc::new(corrected(join)?) as _)),
            None => Ok(Transformed::no(step)),
        };
        plan.transform_up(step).data()
    }

    fn name(&self) -> &str {
        "correct_merge_joins"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn corrected(join: &SortMergeJoinExec) -> Result<SortMergeJoinExec> {
    let (left, right) = (join.left().clone(), join.right().clone());
    let keys = join
        .on()
        .iter()
        .map(|(one, other)| Ok((comparable(one, &left.schema())?, comparable(other, &right.schema())?)));
    let keys = keys.collect::<Result<_>>()?;
    let filter = join.filter().as_ref().map(|filter| with_a_column(filter, &left.schema())).transpose()?;
    SortMergeJoinExec::try_new(
        left,
        right,
        keys,
        filter,
        join.join_type(),
        join.sort_options().to_vec(),
        join.null_equality(),
    )
}

/// A semi or anti join cannot compare times that have a zone. Their numbers compare the same.
fn comparable(key: &Arc<dyn PhysicalExpr>, schema: &Schema) -> Result<Arc<dyn PhysicalExpr>> {
    match key.data_type(schema)? {
        DataType::Timestamp(_, Some(_)) => cast(key.clone(), schema, DataType::Int64),
        _ => Ok(key.clone()),
    }
}

/// The join passes over a condition that reads no column, even a false one.
fn with_a_column(filter: &JoinFilter, left: &Schema) -> Result<JoinFilter> {
    if !filter.column_indices().is_empty() {
        return Ok(filter.clone());
    }
    let unused = vec![ColumnIndex { index: 0, side: JoinSide::Left }];
    let field = left.project(&[0])?.field(0).clone().with_nullable(true);
    Ok(JoinFilter::new(filter.expression().clone(), unused, Arc::new(Schema::new(vec![field]))))
}

//! The engine's last step in moving filters down to the scans, which can filter on the wrong column. It finds columns
//! by their bare names, so above a join it takes `x.t` for `y.t`. And in the filter that it makes from several keys of
//! a sort or a join, it renumbers only some columns of a key that is an expression.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::expressions::Column;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::sorts::sort::SortExec;

type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// The same rules, with that step left out of any plan that has such names or keys.
pub(super) fn only_where_safe(rules: &[Rule]) -> Vec<Rule> {
    let limit = |rule: &Rule| match rule.name().starts_with("FilterPushdown") {
        true => Arc::new(WhereSafe(rule.clone())),
        false => rule.clone(),
    };
    rules.iter().map(limit).collect()
}

#[derive(Debug)]
struct WhereSafe(Rule);

impl PhysicalOptimizerRule for WhereSafe {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, config: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        if plan.exists(|step| Ok(repeats_a_name(step) || has_mixed_keys(step)))? {
            Ok(plan)
        } else {
            self.0.optimize(plan, config)
        }
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }
}

fn repeats_a_name(step: &Arc<dyn ExecutionPlan>) -> bool {
    let (schema, mut names) = (step.schema(), HashSet::new());
    !schema.fields().iter().all(|field| names.insert(field.name()))
}

fn has_mixed_keys(step: &Arc<dyn ExecutionPlan>) -> bool {
    let sort = step.downcast_ref::<SortExec>().into_iter().flat_map(|sort| sort.expr().iter().map(|key| &key.expr));
    let join =
        step.downcast_ref::<HashJoinExec>().into_iter().flat_map(|join| join.on().iter().map(|(_, probed)| probed));
    let keys: Vec<_> = sort.chain(join).collect();
    keys.len() > 1 && !keys.iter().all(|key| key.is::<Column>())
}

//! The engine's last step in moving filters down to the scans. It finds columns by their bare names, so above a join
//! it can take `x.t` for `y.t`, and filter the wrong table.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;

type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// The same rules, with that step left out of any plan in which two columns share a name.
pub(super) fn only_by_unique_names(rules: &[Rule]) -> Vec<Rule> {
    let limit = |rule: &Rule| match rule.name().starts_with("FilterPushdown") {
        true => Arc::new(IfNamesAreUnique(rule.clone())),
        false => rule.clone(),
    };
    rules.iter().map(limit).collect()
}

#[derive(Debug)]
struct IfNamesAreUnique(Rule);

impl PhysicalOptimizerRule for IfNamesAreUnique {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, config: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let repeats_a_name = |step: &Arc<dyn ExecutionPlan>| {
            let (schema, mut names) = (step.schema(), HashSet::new());
            Ok(!schema.fields().iter().all(|field| names.insert(field.name())))
        };
        if plan.exists(repeats_a_name)? { Ok(plan) } else { self.0.optimize(plan, config) }
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }
}

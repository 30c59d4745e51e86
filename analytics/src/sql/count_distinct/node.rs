//! The counting step in a logical plan, and its planner.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::{DFSchema, DFSchemaRef, Result};
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};
use deltalake::delta_datafusion::planner::DeltaExtensionPlanner;

use super::exec::{Columns, CountDistinctExec};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct CountDistinct {
    input: LogicalPlan,
    columns: Columns,
    schema: DFSchemaRef,
}

impl CountDistinct {
    pub fn new(input: LogicalPlan, keys: usize, value: usize) -> Result<Self> {
        let columns = Columns { keys, value };
        let schema = DFSchema::try_from(columns.output_schema(input.schema().as_arrow()))?.into();
        Ok(Self { input, columns, schema })
    }
}

impl PartialOrd for CountDistinct {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (&self.input, self.columns).partial_cmp(&(&other.input, other.columns))
    }
}

impl UserDefinedLogicalNodeCore for CountDistinct {
    fn name(&self) -> &str {
        "CountDistinct"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "CountDistinct: {}", self.schema.field(self.columns.value).name())
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Self::new(inputs.remove(0), self.columns.keys, self.columns.value)
    }

    fn necessary_children_exprs(&self, _: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![(0..self.schema.fields().len()).collect()])
    }
}

/// deltalake's planner, which also knows [`CountDistinct`].
#[derive(Debug)]
pub(crate) struct CountDistinctPlanner;

#[async_trait]
impl QueryPlanner for CountDistinctPlanner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(Self), DeltaExtensionPlanner::new()])
            .create_physical_plan(plan, session)
            .await
    }
}

#[async_trait]
impl ExtensionPlanner for CountDistinctPlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let node = node.as_any().downcast_ref::<CountDistinct>();
        Ok(node.map(|node| Arc::new(CountDistinctExec::new(inputs[0].clone(), node.columns)) as _))
    }
}

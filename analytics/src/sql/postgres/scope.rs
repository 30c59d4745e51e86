//! The queries around a subquery.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use datafusion::common::{Column, DFSchema, DFSchemaRef, ExprSchema, Result};
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::correlation;

/// What a step can see beyond its inputs.
#[derive(Clone)]
pub(super) struct Scope {
    /// The columns of the queries around the step, the nearest last.
    outer: Vec<DFSchemaRef>,
    names_made: Rc<Cell<usize>>,
    /// Passed in, since plans hold expressions, which hold the plans of subqueries.
    correct_plan: fn(LogicalPlan, &Self) -> Result<LogicalPlan>,
}

impl Scope {
    pub fn outermost(correct_plan: fn(LogicalPlan, &Self) -> Result<LogicalPlan>) -> Self {
        Self { outer: Vec::new(), names_made: Rc::default(), correct_plan }
    }

    pub fn correct_subquery(&self, plan: LogicalPlan, outer: &DFSchema) -> Result<LogicalPlan> {
        (self.correct_plan)(plan, &self.within(outer))
    }

    pub fn within(&self, outer: &DFSchema) -> Self {
        let mut inner = self.clone();
        inner.outer.push(Arc::new(outer.clone()));
        inner
    }

    pub fn outer_column(&self, column: Column) -> Result<Expr> {
        match self.outer.iter().rev().find_map(|schema| schema.field_from_column(&column).ok()) {
            Some(field) => Ok(Expr::OuterReferenceColumn(field.clone(), column)),
            None => correlation::refuse(),
        }
    }

    pub fn new_name(&self, purpose: &str) -> String {
        format!("__{purpose}_{}", self.names_made.replace(self.names_made.get() + 1))
    }
}

//! Subqueries. DataFusion turns them into joins that know only true and false, and that are right only for some shapes.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue, Spans, internal_err, plan_err};
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::expr::{Exists, SetComparison, SetQuantifier};
use datafusion::logical_expr::{
    Distinct, Expr, FetchType, Filter, Join, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, Projection, Subquery,
    when,
};
use datafusion::optimizer::decorrelate_predicate_subquery::DecorrelatePredicateSubquery;
use datafusion::optimizer::{OptimizerContext, OptimizerRule};
use datafusion::prelude::{ident, lit};

use super::expression::compare;
use super::plan::{self, Scope};
use super::typed::Typed;

pub(super) fn correct(node: Expr, schema: &DFSchema, scope: &Scope) -> Result<Expr> {
    let negate = |expr: Expr, is_negated: bool| if is_negated { !expr } else { expr };
    match node {
        Expr::ScalarSubquery(subquery) => {
            check_shape(&subquery.subquery, true)?;
            Ok(scalar(corrected(subquery, schema, scope)?))
        }
        Expr::Exists(Exists { subquery, negated }) => {
            let rows = without_order(&subquery.subquery)?;
            check_shape(rows, false)?;
            Ok(negate(exists(corrected(of_plan(rows.clone()), schema, scope)?)?, negated))
        }
        Expr::InSubquery(test) => {
            Ok(negate(Candidates::new(*test.expr, test.subquery, schema, scope)?.any(Operator::Eq)?, test.negated))
        }
        Expr::SetComparison(SetComparison { expr, subquery, op, quantifier }) => {
            let candidates = Candidates::new(*expr, subquery, schema, scope)?;
            match (quantifier, op.negate()) {
                (SetQuantifier::Any, _) => candidates.any(op),
                (SetQuantifier::All, Some(opposite)) => Ok(!candidates.any(opposite)?),
                (SetQuantifier::All, None) => plan_err!("{op} ALL is not supported: write NOT EXISTS"),
            }
        }
        other => Ok(other),
    }
}

/// `value IN (subquery)` where null counts as false.
pub(super) fn is_found(value: Expr, subquery: Subquery, schema: &DFSchema, scope: &Scope) -> Result<Expr> {
    Candidates::new(value, subquery, schema, scope)?.has_match(Operator::Eq)
}

/// DataFusion takes `EXISTS` only in `WHERE`. For any other place, this joins its answer to the input as a column.
pub(super) fn join_exists(
    exprs: Vec<Expr>,
    mut input: Arc<LogicalPlan>,
    scope: &Scope,
) -> Result<(Vec<Expr>, Arc<LogicalPlan>)> {
    let mut join = |node: Expr| {
        if !matches!(node, Expr::Exists(_)) {
            return Ok(Transformed::no(node));
        }
        let filter = LogicalPlan::Filter(Filter::try_new(node.is_true(), input.clone())?);
        let joined = DecorrelatePredicateSubquery::new().rewrite(filter, &OptimizerContext::new())?.data;
        let LogicalPlan::Projection(Projection { expr: mut columns, input: marked, .. }) = joined else {
            return refuse();
        };
        let LogicalPlan::Filter(Filter { predicate: mark, input: joined, .. }) = Arc::unwrap_or_clone(marked) else {
            return internal_err!("a mark join has a filter above it");
        };
        let name = scope.new_name("exists");
        columns.push(mark.alias(&name));
        input = LogicalPlan::Projection(Projection::try_new(columns, joined)?).into();
        Ok(Transformed::yes(ident(name)))
    };
    let exprs = exprs.into_iter().map(|expr| Ok(expr.transform_up(&mut join)?.data)).collect::<Result<_>>()?;
    Ok((exprs, input))
}

pub(super) fn of_plan(plan: LogicalPlan) -> Subquery {
    Subquery { outer_ref_columns: plan.all_out_ref_exprs(), subquery: plan.into(), spans: Spans::new() }
}

pub(super) fn of_lateral_join(join: &Join) -> Option<Arc<LogicalPlan>> {
    let right = if let LogicalPlan::SubqueryAlias(named) = &*join.right { &named.input } else { &join.right };
    if let LogicalPlan::Subquery(lateral) = &**right { Some(lateral.subquery.clone()) } else { None }
}

pub(super) fn check_lateral(lateral: Arc<LogicalPlan>) -> Result<()> {
    check_shape(&lateral, true)
}

pub(super) fn refuse<T>() -> Result<T> {
    plan_err!(
        "this correlated subquery is not supported. One may name the query just outside it in WHERE, with no LIMIT, \
         window function or HAVING; one that gives a value must aggregate, and match by `=`. Write a JOIN, a window \
         function or DISTINCT ON instead"
    )
}

/// A value, and the rows of one column to compare it with.
struct Candidates {
    value: Typed,
    /// The same, as the subquery names it.
    outer_value: Typed,
    rows: LogicalPlan,
}

impl Candidates {
    fn new(value: Expr, subquery: Subquery, schema: &DFSchema, scope: &Scope) -> Result<Self> {
        check_shape(&subquery.subquery, false)?;
        let value = Typed::of(value, schema)?;
        let from_outside = value.expr.clone().transform_up(|node| match node {
            Expr::Column(column) => Ok(Transformed::yes(scope.within(schema).outer_column(column)?)),
            other => Ok(Transformed::no(other)),
        });
        let outer_value = Typed { expr: from_outside?.data, ..value.clone() };
        // Under a name of its own, since the outer query may read the same table.
        let rows = corrected(subquery, schema, scope)?;
        let column = Typed::columns(rows.schema()).remove(0).expr.alias(scope.new_name("candidate"));
        let rows = LogicalPlanBuilder::from(rows).project([column])?.alias(scope.new_name("candidates"))?.build()?;
        Ok(Self { value, outer_value, rows })
    }

    fn candidate(&self) -> Typed {
        Typed::columns(self.rows.schema()).remove(0)
    }

    fn has(&self, condition: Expr) -> Result<Expr> {
        exists(LogicalPlan::Filter(Filter::try_new(condition, self.rows.clone().into())?))
    }

    fn has_match(&self, operator: Operator) -> Result<Expr> {
        self.has(compare(self.outer_value.clone(), operator, self.candidate(), self.rows.schema())?)
    }

    /// With no match, it is unknown if either side of any comparison was null.
    fn any(&self, operator: Operator) -> Result<Expr> {
        let value_is_null = self.value.expr.clone().is_null().and(exists(self.rows.clone())?);
        let is_unknown = value_is_null.or(self.has(self.candidate().expr.is_null())?);
        when(self.has_match(operator)?, lit(true))
            .when(is_unknown, lit(ScalarValue::Boolean(None)))
            .otherwise(lit(false))
    }
}

fn corrected(subquery: Subquery, schema: &DFSchema, scope: &Scope) -> Result<LogicalPlan> {
    plan::correct(Arc::unwrap_or_clone(subquery.subquery), &scope.within(schema))
}

fn scalar(rows: LogicalPlan) -> Expr {
    Expr::ScalarSubquery(of_plan(rows))
}

/// One that names no outer column is worked out once. As a join it would pair every row with every other.
fn exists(rows: LogicalPlan) -> Result<Expr> {
    if is_correlated(&rows) {
        return Ok(Expr::Exists(Exists::new(of_plan(rows), false)));
    }
    let first = LogicalPlanBuilder::from(rows).limit(0, Some(1))?.aggregate(Vec::<Expr>::new(), [count(lit(1_i64))])?;
    Ok(scalar(first.build()?).gt(lit(0_i64)))
}

/// The same rows as far as `EXISTS` can tell.
fn without_order(plan: &LogicalPlan) -> Result<&LogicalPlan> {
    match plan {
        LogicalPlan::Limit(limit)
            if limit.skip.is_none() && matches!(limit.get_fetch_type()?, FetchType::Literal(Some(1..))) =>
        {
            without_order(&limit.input)
        }
        LogicalPlan::Sort(sort) => without_order(&sort.input),
        other => Ok(other),
    }
}

fn is_correlated(plan: &LogicalPlan) -> bool {
    !plan.all_out_ref_exprs().is_empty()
}

/// DataFusion lifts the conditions that name the outer query up to a join. That is right only past these steps.
/// It allows for an aggregate of no rows only at the top of a subquery that gives a value.
fn check_shape(step: &LogicalPlan, may_total: bool) -> Result<()> {
    if !is_correlated(step) {
        return Ok(());
    }
    match step {
        LogicalPlan::Filter(filter) => check_shape(&filter.input, false),
        _ if step.contains_outer_reference() => refuse(),
        LogicalPlan::Projection(projection) => check_shape(&projection.input, may_total),
        LogicalPlan::SubqueryAlias(named) => check_shape(&named.input, false),
        LogicalPlan::Distinct(Distinct::All(input)) => check_shape(input, false),
        LogicalPlan::Aggregate(aggregate)
            if aggregate.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_))) =>
        {
            refuse()
        }
        LogicalPlan::Aggregate(aggregate) if may_total || !aggregate.group_expr.is_empty() => {
            check_shape(&aggregate.input, false)
        }
        LogicalPlan::Join(join) if join.join_type == JoinType::Inner => {
            check_shape(&join.left, false).and(check_shape(&join.right, false))
        }
        _ => refuse(),
    }
}

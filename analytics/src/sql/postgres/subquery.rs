//! Subqueries. DataFusion turns them into joins that know only true and false.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue, Spans, exec_err, plan_err};
use datafusion::functions_aggregate::expr_fn::{bool_or, count, first_value};
use datafusion::logical_expr::expr::{Exists, SetComparison, SetQuantifier};
use datafusion::logical_expr::{
    Expr, FetchType, Filter, Limit, LogicalPlan, LogicalPlanBuilder, Operator, Projection, Subquery, case, when,
};
use datafusion::optimizer::decorrelate_predicate_subquery::DecorrelatePredicateSubquery;
use datafusion::optimizer::{OptimizerContext, OptimizerRule};
use datafusion::prelude::{ident, lit};

use super::comparison::compare;
use super::correlation::{check_shape, is_correlated, refuse};
use super::kernel::{opaque, unary};
use super::scope::Scope;
use super::typed::Typed;

pub(super) fn correct(node: Expr, schema: &DFSchema, scope: &Scope) -> Result<Expr> {
    let negate = |expr: Expr, is_negated: bool| if is_negated { !expr } else { expr };
    match node {
        Expr::ScalarSubquery(Subquery { subquery: rows, .. }) if is_correlated(&rows) && !is_total(&rows) => {
            by_aggregate(&rows, schema, scope)
        }
        Expr::ScalarSubquery(subquery) => Ok(value_of(Arc::unwrap_or_clone(subquery.subquery), schema, scope)?.expr),
        Expr::Exists(Exists { subquery, negated }) => {
            let rows = without_order(&subquery.subquery)?;
            check_shape(rows, false)?;
            Ok(negate(exists(scope.correct_subquery(rows.clone(), schema)?)?, negated))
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

/// DataFusion accepts a correlated subquery in few places. Elsewhere, this adds each subquery's result to the input
/// as a column, provided that the input has every column the subquery refers to.
pub(super) fn as_columns(
    exprs: Vec<Expr>,
    mut input: Arc<LogicalPlan>,
    scope: &Scope,
) -> Result<(Vec<Expr>, Arc<LogicalPlan>)> {
    let mut join = |node: Expr| {
        let (Expr::Exists(Exists { subquery, .. }) | Expr::ScalarSubquery(subquery)) = &node else {
            return Ok(Transformed::no(node));
        };
        let is_at_hand =
            |outer: &Expr| matches!(outer, Expr::OuterReferenceColumn(_, column) if input.schema().has_column(column));
        if subquery.outer_ref_columns.is_empty() || !subquery.outer_ref_columns.iter().all(is_at_hand) {
            return Ok(Transformed::no(node));
        }
        let name = scope.new_name("subquery");
        let (joined, answer) =
            if matches!(node, Expr::Exists(_)) { mark_join(node, input.clone())? } else { (input.clone(), node) };
        let columns = input.schema().columns().into_iter().map(Expr::Column).chain([answer.alias(&name)]);
        input = LogicalPlan::Projection(Projection::try_new(columns.collect(), joined)?).into();
        Ok(Transformed::yes(ident(name)))
    };
    let exprs = exprs.into_iter().map(|expr| Ok(expr.transform_up(&mut join)?.data)).collect::<Result<_>>()?;
    Ok((exprs, input))
}

/// The join that DataFusion would make for an `EXISTS` within a `WHERE`, and the answer among its columns.
fn mark_join(exists: Expr, input: Arc<LogicalPlan>) -> Result<(Arc<LogicalPlan>, Expr)> {
    let filter = LogicalPlan::Filter(Filter::try_new(exists.is_true(), input)?);
    let joined = DecorrelatePredicateSubquery::new().rewrite(filter, &OptimizerContext::new())?.data;
    match (&joined, joined.inputs().first()) {
        (LogicalPlan::Projection(_), Some(LogicalPlan::Filter(mark))) => {
            Ok((mark.input.clone(), mark.predicate.clone()))
        }
        _ => refuse(),
    }
}

pub(super) fn of_plan(plan: LogicalPlan) -> Subquery {
    Subquery { outer_ref_columns: plan.all_out_ref_exprs(), subquery: plan.into(), spans: Spans::new() }
}

/// A value, and the rows of one column to compare it with.
struct Candidates {
    value: Typed,
    /// `value`, written as an outer reference for use inside the subquery.
    outer_value: Typed,
    rows: LogicalPlan,
}

impl Candidates {
    fn new(value: Expr, subquery: Subquery, schema: &DFSchema, scope: &Scope) -> Result<Self> {
        check_shape(&subquery.subquery, false)?;
        // Once its conditions are lifted, an outer column would be taken for the subquery's own of that name.
        let is_shadowed = |step: &LogicalPlan| {
            Ok(step.contains_outer_reference()
                && value.column_refs().iter().any(|column| step.schema().has_column(column)))
        };
        if subquery.subquery.exists(is_shadowed)? {
            return plan_err!(
                "a correlated subquery reads a table under the same name as the query around it: give it an alias"
            );
        }
        let value = Typed::of(value, schema)?;
        let from_outside = value.expr.clone().transform_up(|node| match node {
            Expr::Column(column) => Ok(Transformed::yes(scope.within(schema).outer_column(column)?)),
            other => Ok(Transformed::no(other)),
        });
        let outer_value = Typed { expr: from_outside?.data, ..value.clone() };
        // The subquery gets its own alias, since the outer query may read the same table.
        let rows = scope.correct_subquery(Arc::unwrap_or_clone(subquery.subquery), schema)?;
        let Some(column) = rows.schema().columns().pop() else {
            return plan_err!("a subquery to compare with must select a column");
        };
        let column = Expr::Column(column).alias(scope.new_name("candidate"));
        let rows = LogicalPlanBuilder::from(rows).project([column])?.build()?;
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

    /// With no match, the result is unknown if either side of any comparison was null.
    fn any(&self, operator: Operator) -> Result<Expr> {
        if self.rows.exists(|step| Ok(step.expressions().iter().any(Expr::is_volatile)))? {
            return plan_err!("a subquery that draws at random can only be used as WHERE x IN (…): write a LEFT JOIN");
        }
        let (unknown, is_null) = (lit(ScalarValue::Boolean(None)), self.candidate().expr.is_null());
        let unless_null = when(self.value.expr.clone().is_not_null(), lit(false)).end()?;
        let unmatched = if is_correlated(&self.rows) {
            when(self.has(is_null)?, unknown).when(exists(self.rows.clone())?, unless_null).otherwise(lit(false))?
        } else {
            // One scan tells both whether there are rows and whether any is null: `bool_or` of no rows is null.
            let has_null =
                LogicalPlanBuilder::from(self.rows.clone()).aggregate(Vec::<Expr>::new(), [bool_or(is_null)])?;
            case(scalar(has_null.build()?))
                .when(lit(true), unknown)
                .when(lit(false), unless_null)
                .otherwise(lit(false))?
        };
        when(self.has_match(operator)?, lit(true)).otherwise(unmatched)
    }
}

fn scalar(rows: LogicalPlan) -> Expr {
    Expr::ScalarSubquery(of_plan(rows))
}

/// A subquery that names no outer column is worked out once. As a join it would pair every row with every other.
fn exists(rows: LogicalPlan) -> Result<Expr> {
    if is_correlated(&rows) {
        return Ok(Expr::Exists(Exists::new(of_plan(rows), false)));
    }
    let first = LogicalPlanBuilder::from(rows).limit(0, Some(1))?.aggregate(Vec::<Expr>::new(), [count(lit(1_i64))])?;
    Ok(scalar(first.build()?).gt(lit(0_i64)))
}

fn value_of(rows: LogicalPlan, schema: &DFSchema, scope: &Scope) -> Result<Typed> {
    check_shape(&rows, true)?;
    let rows = scope.correct_subquery(rows, schema)?;
    // A scalar subquery with no rows is null, even if its column is not nullable.
    let can_be_null = rows.schema().field(0).is_nullable();
    let value = Typed::of(scalar(rows), schema)?;
    Ok(if can_be_null { value } else { opaque(value) })
}

/// DataFusion decorrelates a scalar subquery only if it aggregates, so this adds an aggregate to one that does not.
fn by_aggregate(plan: &LogicalPlan, schema: &DFSchema, scope: &Scope) -> Result<Expr> {
    let value = Expr::Column(plan.schema().columns().remove(0));
    let (rows, takes_first) = match plan {
        LogicalPlan::Limit(limit) if plain_limit(limit)? == Some(1) => (&*limit.input, true),
        other => (other, false),
    };
    // A key that is not selected is dropped by a projection above the sort.
    let (rows, order) = match (rows, rows.inputs().first()) {
        (LogicalPlan::Sort(sort), _) | (LogicalPlan::Projection(_), Some(LogicalPlan::Sort(sort))) => {
            (&*sort.input, sort.expr.clone())
        }
        _ => (rows, Vec::new()),
    };
    let total = |call: Expr| {
        value_of(LogicalPlanBuilder::from(rows.clone()).aggregate(Vec::<Expr>::new(), [call])?.build()?, schema, scope)
    };
    let first = total(first_value(value, order))?.expr;
    if takes_first {
        return Ok(first);
    }
    let is_one = unary("is_one_row", total(count(lit(1_i64)))?, DataType::Boolean, |&count: &i64| match count {
        0 | 1 => Ok(true),
        _ => exec_err!("a subquery that is to give one value has {count} rows: aggregate them, or add LIMIT 1"),
    });
    when(is_one.expr, first).end()
}

fn is_total(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => is_total(&projection.input),
        other => matches!(other, LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty()),
    }
}

/// The same rows as far as `EXISTS` can tell.
fn without_order(plan: &LogicalPlan) -> Result<&LogicalPlan> {
    match plan {
        LogicalPlan::Limit(limit) if matches!(plain_limit(limit)?, Some(1..)) => without_order(&limit.input),
        LogicalPlan::Sort(sort) => without_order(&sort.input),
        other => Ok(other),
    }
}

/// The count of a constant `LIMIT` that has no `OFFSET`.
fn plain_limit(limit: &Limit) -> Result<Option<usize>> {
    match limit.skip {
        None if let FetchType::Literal(rows) = limit.get_fetch_type()? => Ok(rows),
        _ => Ok(None),
    }
}

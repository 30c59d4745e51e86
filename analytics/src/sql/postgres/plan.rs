//! Corrects a plan from its tables up. Each step keeps its columns' names and order, and may change their types.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::utils::{conjunction, merge_schema, split_conjunction_owned};
use datafusion::logical_expr::{
    Aggregate, Distinct, DistinctOn, Expr, Filter, Join, JoinConstraint, LogicalPlan, LogicalPlanBuilder, Projection,
    RecursiveQuery, Sort, SortExpr, Unnest, Values,
};

use super::cast::Cast;
use super::coercion::unify;
use super::comparison::{comparable, comparable_pair, without_repeats};
use super::projection::{map_columns, named, project};
use super::scope::Scope;
use super::typed::{Kind, Typed, normal_type};
use super::{aggregate, correlation, expression, set_operation, subquery, unique_keys};

pub(super) fn correct(plan: LogicalPlan, scope: &Scope) -> Result<LogicalPlan> {
    let corrected = plan.transform_down_up(
        |step| match step {
            // The right side of a lateral join needs the corrected types of the left.
            LogicalPlan::Join(join) if let Some(lateral) = correlation::of_lateral_join(&join) => {
                correlation::check_lateral(lateral)?;
                let left = correct(Arc::unwrap_or_clone(join.left), scope)?;
                let right = correct(Arc::unwrap_or_clone(join.right), &scope.within(left.schema()))?;
                let join = LogicalPlan::Join(Join { left: left.into(), right: right.into(), ..join });
                Ok(Transformed::new(join, true, TreeNodeRecursion::Jump))
            }
            other => Ok(Transformed::no(other)),
        },
        |step| correct_step(step, scope).map(Transformed::yes),
    );
    Ok(corrected?.data)
}

fn correct_step(step: LogicalPlan, scope: &Scope) -> Result<LogicalPlan> {
    let (schema, input_schema) = (merge_schema(&step.inputs()), step.inputs().first().map(|it| it.schema().clone()));
    let correct = |expr: Expr| expression::correct(expr, &schema, scope);
    let correct_all = |exprs: Vec<Expr>| exprs.into_iter().map(correct).collect::<Result<Vec<_>>>();
    let key = |expr: Expr| {
        let key = comparable(Typed::of(correct(expr)?, &schema)?);
        Ok(input_schema.iter().fold(key, |key, input| unique_keys::protect(key, input)).expr)
    };
    let order = |keys: Vec<SortExpr>| {
        without_repeats(keys).into_iter().map(|it| Ok(it.with_expr(key(it.expr.clone())?))).collect::<Result<_>>()
    };
    match step {
        LogicalPlan::TableScan(_) => map_columns(step, |_, column| column.normalized()),
        LogicalPlan::Unnest(unnest) => correct_unnest(unnest),
        LogicalPlan::Values(values) => correct_values(values, scope),
        LogicalPlan::Projection(Projection { expr, input, schema: declared, .. }) => {
            let (values, input) = subquery::as_columns(correct_all(expr)?, input, scope)?;
            Ok(LogicalPlan::Projection(Projection::try_new(named(values, &declared), input)?))
        }
        LogicalPlan::Filter(Filter { predicate, input, .. }) => {
            correlation::filter(input, correct_condition(predicate, &schema, scope)?, || scope.new_name("key"))
        }
        LogicalPlan::Aggregate(Aggregate { input, group_expr, aggr_expr, schema: declared, .. }) => {
            let key_count = group_expr.len();
            let (mut keys, input) = subquery::as_columns(correct_all([group_expr, aggr_expr].concat())?, input, scope)?;
            let calls = keys.split_off(key_count);
            aggregate::group(input, keys, calls, &declared)
        }
        LogicalPlan::Window(window) => {
            let (calls, input) = subquery::as_columns(correct_all(window.window_expr)?, window.input, scope)?;
            aggregate::window(input, calls, &window.schema)
        }
        LogicalPlan::Sort(Sort { expr, input, fetch }) => {
            Ok(LogicalPlan::Sort(Sort { expr: order(expr)?, input, fetch }))
        }
        LogicalPlan::Distinct(Distinct::All(input)) => distinct(input),
        LogicalPlan::Distinct(Distinct::On(on)) => {
            let keys = on.on_expr.into_iter().map(key).collect::<Result<_>>()?;
            let values = named(correct_all(on.select_expr)?, &on.schema);
            let on = DistinctOn::try_new(keys, values, on.sort_expr.map(order).transpose()?, on.input)?;
            Ok(LogicalPlan::Distinct(Distinct::On(on)))
        }
        LogicalPlan::Union(union) => set_operation::union(union),
        LogicalPlan::Join(join) if set_operation::is_intersect_or_except(&join) => {
            set_operation::intersect_or_except(join, scope)
        }
        LogicalPlan::Join(join) => correct_join(join, &schema, scope),
        LogicalPlan::RecursiveQuery(query) => correct_recursion(query),
        LogicalPlan::Subquery(lateral) => {
            Ok(LogicalPlan::Subquery(subquery::of_plan(Arc::unwrap_or_clone(lateral.subquery))))
        }
        other => other.recompute_schema(),
    }
}

/// The condition of `WHERE`, `HAVING` or `ON`, where null counts as false.
fn correct_condition(condition: Expr, schema: &DFSchema, scope: &Scope) -> Result<Expr> {
    let correct = |expr: Expr| expression::correct(expr, schema, scope);
    let parts = split_conjunction_owned(condition).into_iter().map(|part| match part {
        Expr::InSubquery(test) if !test.negated => {
            subquery::is_found(correct(*test.expr)?, test.subquery, schema, scope)
        }
        other => Ok(Typed::of(correct(other)?, schema)?.cast(&DataType::Boolean)?.expr),
    });
    Ok(conjunction(parts.collect::<Result<Vec<_>>>()?).expect("a condition has a part"))
}

fn correct_join(join: Join, schema: &DFSchema, scope: &Scope) -> Result<LogicalPlan> {
    let on = join.on.into_iter().map(|(left, right)| {
        let [left, right] =
            comparable_pair(Typed::of(left, join.left.schema())?, Typed::of(right, join.right.schema())?)?;
        Ok((left.expr, right.expr))
    });
    let on = on.collect::<Result<_>>()?;
    let filter = join.filter.map(|filter| correct_condition(filter, schema, scope)).transpose()?;
    let (filter, left) = subquery::as_columns(Vec::from_iter(filter), join.left, scope)?;
    let (mut filter, right) = subquery::as_columns(filter, join.right, scope)?;
    let declared = join.schema.clone();
    let joined = Join { left, right, on, filter: filter.pop(), join_constraint: JoinConstraint::On, ..join };
    project(LogicalPlan::Join(joined).recompute_schema()?, declared.columns().into_iter().map(Expr::Column), &declared)
}

fn correct_unnest(unnest: Unnest) -> Result<LogicalPlan> {
    let input = unique_keys::hide(Arc::unwrap_or_clone(unnest.input))?.into();
    let unnested: Vec<String> =
        unnest.list_type_columns.iter().map(|(_, list)| list.output_column.name.clone()).collect();
    let rows = LogicalPlan::Unnest(Unnest { input, ..unnest }).recompute_schema()?;
    if rows.schema().fields().iter().any(|field| unnested.contains(field.name()) && field.data_type().is_list()) {
        return plan_err!("PostgreSQL unnests every level of an array: write unnest(flatten(array))");
    }
    map_columns(rows, |_, column| column.normalized())
}

fn distinct(input: Arc<LogicalPlan>) -> Result<LogicalPlan> {
    let (schema, columns) = (input.schema().clone(), Typed::columns(input.schema()));
    match columns.iter().all(|column| comparable(column.clone()).expr == column.expr) {
        true => Ok(LogicalPlan::Distinct(Distinct::All(input))),
        false => aggregate::group(input, columns.into_iter().map(|column| column.expr).collect(), Vec::new(), &schema),
    }
}

fn correct_values(Values { values: mut rows, schema: declared }: Values, scope: &Scope) -> Result<LogicalPlan> {
    let schema = DFSchema::empty();
    for index in 0..declared.fields().len() {
        // The planner has cast the integers beside a number such as 2.5 to doubles, and given each null a type.
        let has_fraction = rows.iter().any(|row| matches!(row[index], Expr::Literal(ScalarValue::Float64(Some(_)), _)));
        let column = rows.iter_mut().map(|row| match std::mem::take(&mut row[index]) {
            Expr::Cast(cast) if has_fraction && matches!(*cast.expr, Expr::Literal(ScalarValue::Int64(_), _)) => {
                *cast.expr
            }
            Expr::Literal(value, _) if value.is_null() => Expr::Literal(ScalarValue::Null, None),
            other => other,
        });
        let column = column.map(|value| Typed::of(expression::correct(value, &schema, scope)?, &schema));
        let column = unify(column.collect::<Result<_>>()?)?;
        rows.iter_mut().zip(column).for_each(|(row, value)| row[index] = value.expr);
    }
    LogicalPlanBuilder::values(rows)?.build()
}

/// The recursive term was planned to read the columns as DataFusion typed them, so both terms must give those.
fn correct_recursion(query: RecursiveQuery) -> Result<LogicalPlan> {
    let as_declared = |term: Arc<LogicalPlan>| {
        map_columns(Arc::unwrap_or_clone(term), |index, column| {
            let declared = query.schema.field(index);
            if Kind::of(declared.data_type()).is_integer()
                && matches!(column.kind(), Kind::Numeric | Kind::Real | Kind::Double)
            {
                let name = declared.name();
                return plan_err!("give `{name}` one type in both terms of the recursive query, with CAST");
            }
            Ok(column.cast(&normal_type(declared.data_type())?)?.cast_by_arrow(declared.data_type()))
        })
    };
    let (first, rest) =
        (as_declared(query.static_term.clone())?.into(), as_declared(query.recursive_term.clone())?.into());
    let (starts, query) =
        (query.static_term.schema().clone(), RecursiveQuery::try_new(query.name, first, rest, query.is_distinct)?);
    map_columns(LogicalPlan::RecursiveQuery(query), |index, column| match starts.field(index).data_type() {
        DataType::Int32 => column.cast(&DataType::Int32),
        _ => column.normalized(),
    })
}

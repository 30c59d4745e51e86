//! Aggregates and window functions. Each is worked out from those of DataFusion's that are right: its sums wrap, its
//! `min` and `max` pass over NaN, and it works out an argument even for the rows that `FILTER` leaves out.

use std::sync::Arc;

use arrow::datatypes::{DataType, i256};
use datafusion::common::{DFSchema, Result, exec_err, internal_err, plan_err};
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::expr::{
    AggregateFunction, AggregateFunctionParams, WindowFunction, WindowFunctionParams,
};
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{
    Aggregate, AggregateUDF, Expr, GroupingSet, LogicalPlan, Operator, SortExpr, Window, WindowFunctionDefinition, when,
};
use datafusion::prelude::{array_element, ident};

use super::decimal::{self, Decimal};
use super::expression::coerce;
use super::functions::without_decimals;
use super::interval::Interval;
use super::kernel::{binary, ternary, unary};
use super::plan::project;
use super::typed::{INTERVAL, Kind, Typed, canonical, exactly, unify};
use super::{arithmetic, recomputed};

/// Groups `input`, and names the results as `declared` does.
pub(super) fn group(
    input: Arc<LogicalPlan>,
    keys: Vec<Expr>,
    calls: Vec<Expr>,
    declared: &DFSchema,
) -> Result<LogicalPlan> {
    let mut parts = Parts::new(input.schema());
    let calls = calls.into_iter().map(|call| match call {
        Expr::AggregateFunction(call) => parts.aggregate(call, None),
        other => internal_err!("{other} is not an aggregate"),
    });
    let calls = calls.collect::<Result<Vec<_>>>()?;

    let written = Typed::all(distinct_keys(&keys)?, input.schema())?;
    let keys = keys.into_iter().map(|key| parts.grouping_key(key)).collect::<Result<Vec<_>>>()?;
    let compared: Vec<Expr> = grouping_set_to_exprlist(&keys)?.into_iter().cloned().collect();
    let has_sets = keys.iter().any(|key| matches!(key, Expr::GroupingSet(_)));
    let keys = if has_sets { keys } else { compared.clone() };
    // An interval is grouped by its length, and stands for all of that length.
    let examples = written.iter().map(|key| match key.kind() {
        Kind::Interval => parts.extreme(min_udaf(), key.clone(), &Call::default()).map(Some),
        _ => Ok(None),
    });
    let examples = examples.collect::<Result<Vec<_>>>()?;

    let grouped = LogicalPlan::Aggregate(Aggregate::try_new(input.clone(), keys, parts.named())?);
    let columns = Typed::columns(grouped.schema());
    let mut results = Vec::new();
    for (key, example) in written.into_iter().zip(examples) {
        let wanted = key.clone().comparable().expr;
        let column = columns[compared.iter().position(|it| *it == wanted).expect("each key is grouped by")].clone();
        results.push(match example {
            Some(example) => when(column.expr.is_not_null(), example.expr).end()?,
            None => column.cast_by_arrow(&key.data_type).expr,
        });
    }
    results.extend(has_sets.then(|| ident(Aggregate::INTERNAL_GROUPING_ID)));
    results.extend(calls.into_iter().map(|call| call.expr));
    if results.len() != declared.fields().len() {
        return plan_err!("GROUP BY has one key twice, in two forms: leave one out");
    }
    project(grouped, results, declared)
}

fn distinct_keys(keys: &[Expr]) -> Result<Vec<Expr>> {
    Ok(grouping_set_to_exprlist(keys)?.into_iter().cloned().collect())
}

pub(super) fn window(input: Arc<LogicalPlan>, calls: Vec<Expr>, declared: &DFSchema) -> Result<LogicalPlan> {
    let mut parts = Parts::new(input.schema());
    let passed = declared.fields().len() - calls.len();
    let mut results: Vec<Expr> = input.schema().columns().into_iter().take(passed).map(Expr::Column).collect();
    for call in calls {
        let Expr::WindowFunction(call) = call else { return internal_err!("{call} is not a window function") };
        results.push(parts.window(*call)?.expr);
    }
    project(LogicalPlan::Window(Window::try_new(parts.named(), input.clone())?), results, declared)
}

/// A value that Arrow orders as PostgreSQL orders `value`, and from which [`from_sort_key`] gets it back.
pub(super) fn sort_key(value: Typed) -> Typed {
    match value.kind() {
        Kind::Real | Kind::Double => {
            unary("sort_key", value.cast_by_arrow(&DataType::Float64), DataType::Int64, |&x: &f64| {
                Ok(flip_negative(canonical(x).to_bits() as i64))
            })
        }
        Kind::Interval => unary("sort_key", value, decimal::with_scale(0), |it: &_| {
            let interval = Interval::from(it);
            Ok(i128::from(interval.length()?) << 64
                | i128::from(interval.months as u32) << 32
                | i128::from(interval.days as u32))
        }),
        _ => value,
    }
}

pub(super) fn from_sort_key(key: Typed, original: &DataType) -> Result<Typed> {
    Ok(match Kind::of(original) {
        Kind::Real | Kind::Double => {
            unary("from_sort_key", key, DataType::Float64, |&key: &i64| Ok(f64::from_bits(flip_negative(key) as u64)))
                .cast_by_arrow(original)
        }
        Kind::Interval => unary("from_sort_key", key, INTERVAL, |&key: &i128| {
            Interval::with_length(((key >> 32) as i32).into(), (key as i32).into(), (key >> 64) as i64).stored()
        }),
        _ => key,
    })
}

/// A negative double's bits count upward from zero.
fn flip_negative(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

/// All of a call but its function and arguments.
#[derive(Clone)]
struct Call {
    aggregate: AggregateFunctionParams,
    over: Option<WindowFunctionParams>,
}

impl Default for Call {
    fn default() -> Self {
        let aggregate = AggregateFunctionParams {
            args: Vec::new(),
            distinct: false,
            filter: None,
            order_by: Vec::new(),
            null_treatment: None,
        };
        Self { aggregate, over: None }
    }
}

impl Call {
    /// For a function that does not care about order, of the rows where `value` is not null.
    fn without_nulls(&self, value: &Typed) -> Self {
        let mut call = self.clone();
        let conditions = call.aggregate.filter.take().map(|filter| *filter);
        call.aggregate.filter = Some(conditions.into_iter().fold(value.expr.clone().is_not_null(), Expr::and).into());
        call
    }
}

/// DataFusion's calls that a step's results are made from.
struct Parts<'a> {
    schema: &'a DFSchema,
    calls: Vec<Expr>,
}

impl<'a> Parts<'a> {
    fn new(schema: &'a DFSchema) -> Self {
        Self { schema, calls: Vec::new() }
    }

    fn name(index: usize) -> String {
        format!("__part_{index}")
    }

    fn named(&self) -> Vec<Expr> {
        self.calls.iter().enumerate().map(|(index, call)| call.clone().alias(Self::name(index))).collect()
    }

    /// Returns the column that will hold the call's result.
    fn add(&mut self, call: Expr) -> Result<Typed> {
        let Typed { expr: call, data_type } = Typed::of(coerce(call, self.schema)?, self.schema)?;
        let index = self.calls.iter().position(|known| *known == call).unwrap_or_else(|| {
            self.calls.push(call);
            self.calls.len() - 1
        });
        Ok(Typed { expr: ident(Self::name(index)), data_type })
    }

    fn call(&mut self, func: Arc<AggregateUDF>, arguments: Vec<Typed>, call: &Call) -> Result<Typed> {
        let retracts_exactly = matches!(func.name(), "count" | "sum" | "min" | "max")
            && !call.aggregate.distinct
            && !arguments.iter().any(|it| it.kind().is_float());
        let params = AggregateFunctionParams {
            args: arguments.into_iter().map(|it| it.expr).collect(),
            ..call.aggregate.clone()
        };
        let Some(over) = &call.over else {
            return self.add(Expr::AggregateFunction(AggregateFunction { func, params }));
        };
        let Expr::AggregateFunction(AggregateFunction { func, params }) =
            coerce(Expr::AggregateFunction(AggregateFunction { func, params }), self.schema)?
        else {
            return internal_err!("coercion keeps an aggregate");
        };
        let func = if retracts_exactly || over.window_frame.is_ever_expanding() {
            func
        } else {
            recomputed::for_each_frame(func)
        };
        let params = WindowFunctionParams { args: params.args, filter: params.filter, ..over.clone() };
        self.add(WindowFunction { fun: func.into(), params }.into())
    }

    fn comparable(&self, value: Expr) -> Result<Expr> {
        Ok(Typed::of(value, self.schema)?.comparable().expr)
    }

    fn comparable_all(&self, values: Vec<Expr>) -> Result<Vec<Expr>> {
        values.into_iter().map(|value| self.comparable(value)).collect()
    }

    fn order(&self, keys: Vec<SortExpr>) -> Result<Vec<SortExpr>> {
        keys.iter().map(|key| Ok(key.with_expr(self.comparable(key.expr.clone())?))).collect()
    }

    fn grouping_key(&self, key: Expr) -> Result<Expr> {
        let Expr::GroupingSet(sets) = key else { return self.comparable(key) };
        Ok(Expr::GroupingSet(match sets {
            GroupingSet::Rollup(keys) => GroupingSet::Rollup(self.comparable_all(keys)?),
            GroupingSet::Cube(keys) => GroupingSet::Cube(self.comparable_all(keys)?),
            GroupingSet::GroupingSets(sets) => GroupingSet::GroupingSets(
                sets.into_iter().map(|keys| self.comparable_all(keys)).collect::<Result<_>>()?,
            ),
        }))
    }

    fn window(&mut self, WindowFunction { fun, mut params }: WindowFunction) -> Result<Typed> {
        params.partition_by = self.comparable_all(params.partition_by)?;
        params.order_by = self.order(params.order_by)?;
        if let WindowFunctionDefinition::AggregateUDF(func) = fun {
            let (args, filter) = (params.args.clone(), params.filter.clone());
            let aggregate =
                AggregateFunctionParams { args, filter, distinct: params.distinct, ..Call::default().aggregate };
            return self.aggregate(AggregateFunction { func, params: aggregate }, Some(params));
        }
        if let ("lag" | "lead", [value, _, default]) = (fun.name(), &mut params.args[..]) {
            let pair = unify(Typed::all([value.clone(), default.clone()], self.schema)?)?;
            [*value, *default] = exactly(pair).map(|it| it.expr);
        }
        let is_integer = fun.name() == "ntile";
        let result = self.add(WindowFunction { fun, params }.into())?.normalized()?;
        Ok(if is_integer { result.cast_by_arrow(&DataType::Int32) } else { result })
    }

    fn aggregate(
        &mut self,
        AggregateFunction { func, mut params }: AggregateFunction,
        over: Option<WindowFunctionParams>,
    ) -> Result<Typed> {
        let filter = params.filter.clone();
        let guard = |value: Expr| match &filter {
            Some(filter) if value.any_column_refs() && value.try_as_col().is_none() => {
                when(*filter.clone(), value).end()
            }
            _ => Ok(value),
        };
        let mut arguments = Typed::all(
            std::mem::take(&mut params.args).into_iter().map(guard).collect::<Result<Vec<_>>>()?,
            self.schema,
        )?;
        let order = params
            .order_by
            .iter()
            .map(|key| Ok(key.with_expr(guard(key.expr.clone())?)))
            .collect::<Result<Vec<_>>>()?;
        let name = func.name();
        // DataFusion wants a DISTINCT aggregate to be ordered by its very argument.
        params.order_by = if params.distinct || name.starts_with("approx_") { order } else { self.order(order)? };
        if params.distinct && name != "count" && arguments.iter().any(|argument| argument.kind() == Kind::Interval) {
            return plan_err!("{name}(DISTINCT …) does not take an INTERVAL: use extract(epoch FROM …)");
        }
        if (params.distinct && (name == "count" || params.order_by.is_empty())) || name == "grouping" {
            arguments = arguments.into_iter().map(Typed::comparable).collect();
        }
        let call = Call { aggregate: params, over };
        let mut unordered = call.clone();
        unordered.aggregate.order_by.clear();
        match (name, &arguments[..]) {
            // Only this form is answered from the files' statistics.
            ("count", [one]) if one.as_integer() == Some(1) => self.call(func, vec![Typed::literal(1_i64)], &unordered),
            ("sum", [value]) => self.sum(value.clone(), &unordered),
            ("avg", [value]) => self.average(value.clone(), &unordered),
            ("min", [value]) => self.extreme(min_udaf(), value.clone(), &unordered),
            ("max", [value]) => self.extreme(max_udaf(), value.clone(), &unordered),
            ("median", [value]) => self.interpolate(value.clone(), Typed::literal(0.5), &call),
            ("percentile_cont", [value, fraction]) => self.interpolate(value.clone(), fraction.clone(), &call),
            ("percentile_disc", [value, fraction]) => self.pick(value.clone(), fraction.clone(), &call),
            ("count" | "array_agg" | "first_value" | "last_value" | "nth_value" | "any_value" | "grouping", _) => {
                self.call(func, arguments, &call)?.normalized()
            }
            _ => self.call(func, without_decimals(arguments)?, &call)?.normalized(),
        }
    }

    fn extreme(&mut self, function: Arc<AggregateUDF>, value: Typed, call: &Call) -> Result<Typed> {
        let original = value.data_type.clone();
        from_sort_key(self.call(function, vec![sort_key(value)], call)?, &original)
    }

    /// Each sum is taken in a type so wide that it cannot wrap.
    fn sum(&mut self, value: Typed, call: &Call) -> Result<Typed> {
        let scale = value.scale();
        match (value.kind(), &value.data_type) {
            (Kind::Bigint, _) => self.call(sum_udaf(), vec![value.cast(&DataType::Decimal128(19, 0))?], call),
            (Kind::Numeric, DataType::Decimal128(24.., _)) => {
                let total = self.call(sum_udaf(), vec![value.cast_by_arrow(&DataType::Decimal256(60, scale))], call)?;
                Ok(unary("sum", total, decimal::with_scale(scale), move |&units: &i256| {
                    Decimal { units, scale: scale.into() }.units_at(scale)
                }))
            }
            (Kind::Interval, _) => Ok(ternary(
                "sum",
                self.interval_sums(value, call)?,
                INTERVAL,
                |&months: &i128, &days: &i128, &micros: &i128| {
                    Interval { months: months as i64, days: days as i64, micros }.stored()
                },
            )),
            _ => self.call(sum_udaf(), vec![value], call),
        }
    }

    fn interval_sums(&mut self, value: Typed, call: &Call) -> Result<[Typed; 3]> {
        let mut sum_of = |name: &str, part: fn(Interval) -> i128| {
            let part =
                unary(name, value.clone(), DataType::Decimal128(19, 0), move |it: &_| Ok(part(Interval::from(it))));
            self.call(sum_udaf(), vec![part], call)
        };
        Ok([
            sum_of("months", |it| it.months.into())?,
            sum_of("days", |it| it.days.into())?,
            sum_of("micros", |it| it.micros)?,
        ])
    }

    fn average(&mut self, value: Typed, call: &Call) -> Result<Typed> {
        let (count, total) = (self.call(count_udaf(), vec![value.clone()], call)?, self.sum(value, call)?);
        let total = if total.kind().is_integer() { total.numeric()? } else { total };
        arithmetic::apply(total, Operator::Divide, count)
    }

    fn interpolate(&mut self, value: Typed, fraction: Typed, call: &Call) -> Result<Typed> {
        let is_descending = call.aggregate.order_by.first().is_some_and(|key| !key.asc);
        let mut call = call.without_nulls(&value);
        call.aggregate.order_by.clear();
        let numbers = self.call(array_agg_udaf(), vec![value.clone().comparable().double()?], &call)?;
        let name = if is_descending { "percentile_cont desc" } else { "percentile_cont" };
        let result = binary(
            name,
            [numbers, check_fraction(fraction)?],
            DataType::Float64,
            move |numbers: &[f64], &fraction: &f64| {
                let mut numbers = numbers.to_vec();
                let Some(last) = numbers.len().checked_sub(1) else { return Ok(None) };
                let order = |a: &f64, b: &f64| if is_descending { b.total_cmp(a) } else { a.total_cmp(b) };
                let place = fraction * last as f64;
                let [low, high] =
                    [place.floor(), place.ceil()].map(|at| *numbers.select_nth_unstable_by(at as usize, order).1);
                Ok(Some(if place.fract() == 0.0 { low } else { low + place.fract() * (high - low) }))
            },
        );
        Ok(match value.kind() {
            Kind::Interval => unary("as INTERVAL", result, INTERVAL, |micros: &f64| {
                Interval::of_micros(micros.round_ties_even() as i128).in_days().stored()
            }),
            _ => result,
        })
    }

    fn pick(&mut self, value: Typed, fraction: Typed, call: &Call) -> Result<Typed> {
        let call = call.without_nulls(&value);
        let sorted = self.call(array_agg_udaf(), vec![value.clone()], &call)?;
        let count = self.call(
            count_udaf(),
            vec![Typed::literal(1_i64)],
            &Call { aggregate: AggregateFunctionParams { order_by: Vec::new(), ..call.aggregate }, ..call },
        )?;
        let place = binary(
            "percentile_disc",
            [count, check_fraction(fraction)?],
            DataType::Int64,
            |&count: &i64, &fraction: &f64| Ok(((count as f64 * fraction).ceil() as i64).max(1)),
        );
        Ok(Typed { expr: array_element(sorted.expr, place.expr), ..value })
    }
}

fn check_fraction(fraction: Typed) -> Result<Typed> {
    if fraction.expr.any_column_refs() || fraction.kind() == Kind::Other {
        return plan_err!("a percentile's fraction must be one constant: write a call for each");
    }
    Ok(unary("fraction", fraction.double()?, DataType::Float64, |&fraction: &f64| match fraction {
        0.0..=1.0 => Ok(fraction),
        _ => exec_err!("a percentile's fraction must be from 0 to 1, not {fraction}"),
    }))
}

//! What each aggregate becomes. DataFusion's sums wrap, its `min` and `max` pass over NaN, its percentiles lose digits,
//! and it works out an argument even for the rows that `FILTER` leaves out.

use std::sync::Arc;

use arrow::datatypes::{DataType, i256};
use datafusion::common::{Result, exec_err, plan_err};
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::functions_aggregate::regr::{regr_sxx_udaf, regr_sxy_udaf, regr_syy_udaf};
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunctionParams};
use datafusion::logical_expr::{AggregateUDF, Expr, Operator, when};
use datafusion::prelude::array_element;

use super::builtin_calls::{BuiltinCalls, Clauses};
use crate::sql::postgres::arithmetic;
use crate::sql::postgres::cast::Cast;
use crate::sql::postgres::coercion::as_bigint_or_double;
use crate::sql::postgres::comparison::{comparable, double_of_key, from_sort_key, interval_of_key, sort_key};
use crate::sql::postgres::functions::json;
use crate::sql::postgres::kernel::{binary, ternary, unary};
use crate::sql::postgres::typed::{INTERVAL, Kind, Typed};
use crate::sql::postgres::values::decimal::{self, Decimal};
use crate::sql::postgres::values::interval::Interval;

pub(super) fn aggregate(
    builtins: &mut BuiltinCalls,
    AggregateFunction { func, mut params }: AggregateFunction,
    over: Option<WindowFunctionParams>,
) -> Result<Typed> {
    let filter = params.filter.clone();
    let guard = |value: Expr| match &filter {
        Some(filter) if value.any_column_refs() && value.try_as_col().is_none() => when(*filter.clone(), value).end(),
        _ => Ok(value),
    };
    let guarded = std::mem::take(&mut params.args).into_iter().map(guard).collect::<Result<Vec<_>>>()?;
    let mut arguments = Typed::all(guarded, builtins.schema)?;
    let order = params.order_by.iter().map(|key| Ok(key.with_expr(guard(key.expr.clone())?)));
    let order = order.collect::<Result<Vec<_>>>()?;
    let name = func.name();
    params.order_by = match name {
        // PostgreSQL sorts to find the distinct values, and people count on that.
        "array_agg" | "string_agg" if params.distinct && order.is_empty() && over.is_none() => {
            vec![arguments[0].expr.clone().sort(true, false)]
        }
        // DataFusion requires these calls to be ordered by exactly their argument.
        _ if params.distinct || name.starts_with("approx_") => order,
        _ => builtins.order(order)?,
    };
    if params.distinct && name != "count" && arguments.iter().any(|argument| argument.kind() == Kind::Interval) {
        return plan_err!("{name}(DISTINCT …) does not take an INTERVAL: use extract(epoch FROM …)");
    }
    if name == "grouping" {
        let keys = builtins.comparable_all(arguments.into_iter().map(|it| it.expr).collect())?;
        arguments = Typed::all(keys, builtins.schema)?;
    } else if params.distinct && (name == "count" || params.order_by.is_empty()) {
        arguments = arguments.into_iter().map(comparable).collect();
    }
    let call = Clauses { aggregate: params, over };
    let unordered = call.clone().unordered();
    match (name, &arguments[..]) {
        // Only this form is answered from the files' statistics.
        ("count", [one]) if one.as_integer() == Some(1) => builtins.call(func, vec![Typed::literal(1_i64)], &unordered),
        ("sum", [value]) => sum(builtins, value.clone(), &unordered),
        ("avg", [value]) => average(builtins, value.clone(), &unordered),
        ("min", [value]) => extreme(builtins, min_udaf(), value.clone(), &unordered),
        ("max", [value]) => extreme(builtins, max_udaf(), value.clone(), &unordered),
        ("corr" | "regr_r2", [_, _]) => correlation(builtins, name, as_bigint_or_double(arguments)?, &unordered),
        ("median", [value]) => percentile_cont(builtins, value.clone(), Typed::literal(0.5), &call),
        ("percentile_cont", [value, fraction]) => percentile_cont(builtins, value.clone(), fraction.clone(), &call),
        ("percentile_disc", [value, fraction]) => percentile_disc(builtins, value.clone(), fraction.clone(), &call),
        ("count", [value]) => {
            builtins.call(func, vec![json::as_text_if_json(value.clone(), builtins.schema)?], &unordered)
        }
        ("nth_value", [value, place]) if let Some(place) = place.as_integer() => {
            builtins.call(func, vec![value.clone(), Typed::literal(place)], &call)
        }
        ("count" | "array_agg" | "first_value" | "last_value" | "nth_value" | "any_value" | "grouping", _) => {
            builtins.call(func, arguments, &call)?.normalized()
        }
        _ => builtins.call(func, as_bigint_or_double(arguments)?, &call)?.normalized(),
    }
}

pub(super) fn extreme(
    builtins: &mut BuiltinCalls,
    function: Arc<AggregateUDF>,
    value: Typed,
    call: &Clauses,
) -> Result<Typed> {
    let original = value.data_type.clone();
    Ok(from_sort_key(builtins.call(function, vec![sort_key(value)], call)?, &original))
}

/// Each sum is taken in a type so wide that it cannot wrap.
fn sum(builtins: &mut BuiltinCalls, value: Typed, call: &Clauses) -> Result<Typed> {
    let scale = value.scale();
    match (value.kind(), &value.data_type) {
        (Kind::Bigint, _) => builtins.call(sum_udaf(), vec![value.cast(&DataType::Decimal128(19, 0))?], call),
        (Kind::Numeric, DataType::Decimal128(24.., _)) => {
            let total = builtins.call(sum_udaf(), vec![value.cast_by_arrow(&DataType::Decimal256(60, scale))], call)?;
            Ok(unary("sum", total, decimal::with_scale(scale), move |&units: &i256| {
                Decimal { units, scale: scale.into() }.units_at(scale)
            }))
        }
        (Kind::Interval, _) => sum_intervals(builtins, value, call),
        _ => builtins.call(sum_udaf(), vec![value], call),
    }
}

fn sum_intervals(builtins: &mut BuiltinCalls, value: Typed, call: &Clauses) -> Result<Typed> {
    let mut sum_of = |name: &str, part: fn(Interval) -> i128| {
        let part = unary(name, value.clone(), DataType::Decimal128(19, 0), move |it: &_| Ok(part(Interval::from(it))));
        builtins.call(sum_udaf(), vec![part], call)
    };
    let (months, days) = (sum_of("months", |it| it.months.into())?, sum_of("days", |it| it.days.into())?);
    let sums = [months, days, sum_of("micros", |it| it.micros)?];
    Ok(ternary("sum", sums, INTERVAL, |&months: &i128, &days: &i128, &micros: &i128| {
        Interval { months: months as i64, days: days as i64, micros }.stored()
    }))
}

fn average(builtins: &mut BuiltinCalls, value: Typed, call: &Clauses) -> Result<Typed> {
    let (count, total) = (builtins.call(count_udaf(), vec![value.clone()], call)?, sum(builtins, value, call)?);
    let total = if total.kind().is_integer() { total.numeric()? } else { total };
    arithmetic::apply(total, Operator::Divide, count)
}

/// `corr` and `regr_r2`. DataFusion's give null for a NaN, and for a perfect fit with a level line.
fn correlation(builtins: &mut BuiltinCalls, name: &str, pair: Vec<Typed>, call: &Clauses) -> Result<Typed> {
    let [xx, yy, xy] =
        [regr_sxx_udaf(), regr_syy_udaf(), regr_sxy_udaf()].map(|sum| builtins.call(sum, pair.clone(), call));
    let is_squared = name == "regr_r2";
    Ok(ternary(name, [xx?, yy?, xy?], DataType::Float64, move |&xx: &f64, &yy: &f64, &xy: &f64| {
        Ok(match (xx == 0.0, yy == 0.0) {
            (true, _) => None,
            (false, true) => is_squared.then_some(1.0),
            _ => Some(if is_squared { xy * xy / (xx * yy) } else { xy / (xx * yy).sqrt() }),
        })
    }))
}

fn percentile_cont(builtins: &mut BuiltinCalls, value: Typed, fraction: Typed, call: &Clauses) -> Result<Typed> {
    let is_descending = call.aggregate.order_by.first().is_some_and(|key| !key.asc);
    let call = call.without_nulls(&value).unordered();
    let value = if value.kind() == Kind::Interval { value } else { value.double()? };
    let keys = builtins.call(array_agg_udaf(), vec![sort_key(value.clone())], &call)?;
    let name = if is_descending { "percentile_cont desc" } else { "percentile_cont" };
    let arguments = [keys, check_fraction(fraction)?];
    Ok(if value.kind() == Kind::Interval {
        binary(name, arguments, INTERVAL, move |keys: &[i128], &fraction: &f64| {
            let Some((keys, share)) = neighbours(keys, fraction, is_descending) else { return Ok(None) };
            let [low, high] = keys.map(interval_of_key);
            low.plus(high.plus(low.times(-1)).scaled(|part| part * share)?).stored().map(Some)
        })
    } else {
        binary(name, arguments, DataType::Float64, move |keys: &[i64], &fraction: &f64| {
            let Some((keys, share)) = neighbours(keys, fraction, is_descending) else { return Ok(None) };
            let [low, high] = keys.map(double_of_key);
            Ok(Some(if share == 0.0 { low } else { low + share * (high - low) }))
        })
    })
}

fn percentile_disc(builtins: &mut BuiltinCalls, value: Typed, fraction: Typed, call: &Clauses) -> Result<Typed> {
    let call = call.without_nulls(&value);
    let sorted = builtins.call(array_agg_udaf(), vec![value.clone()], &call)?;
    let count = builtins.call(count_udaf(), vec![Typed::literal(1_i64)], &call.unordered())?;
    let position = |&count: &i64, &fraction: &f64| Ok(((count as f64 * fraction).ceil() as i64).max(1));
    let place = binary("percentile_disc", [count, check_fraction(fraction)?], DataType::Int64, position);
    Ok(Typed { expr: array_element(sorted.expr, place.expr), ..value })
}

/// The two keys around that fraction of the way through them all, and how far it lies from the first to the second.
fn neighbours<K: Ord + Copy>(keys: &[K], fraction: f64, is_descending: bool) -> Option<([K; 2], f64)> {
    let (mut keys, last) = (keys.to_vec(), keys.len().checked_sub(1)?);
    let place = fraction * last as f64;
    let key_at = |at: f64| *keys.select_nth_unstable(if is_descending { last - at as usize } else { at as usize }).1;
    Some(([place.floor(), place.ceil()].map(key_at), place.fract()))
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

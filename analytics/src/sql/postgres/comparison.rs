//! Comparing and sorting values as PostgreSQL does.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, make_array};
use arrow::datatypes::{DataType, Float32Type, Float64Type, IntervalMonthDayNanoType};
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::logical_expr::{Expr, Operator, SortExpr, binary_expr};

use super::cast::Cast;
use super::coercion::{coerce, exactly, unify_to_compare};
use super::kernel::{on_column, unary};
use super::typed::{INTERVAL, Kind, Typed};
use super::values::calendar::{DAY, day_of};
use super::values::decimal;
use super::values::interval::Interval;

pub(super) fn compare(left: Typed, operator: Operator, right: Typed, schema: &DFSchema) -> Result<Expr> {
    if [&left, &right].iter().any(|side| matches!(side.data_type, DataType::Union(..))) {
        return plan_err!("what -> gives cannot be compared: write ->> for its text, and CAST that for a number");
    }
    if left.data_type.is_nested() && matches!(operator, Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq) {
        return plan_err!("arrays can only be tested for equality: compare their elements");
    }
    if let Some(by_day) = compare_by_day(&left, operator, &right)? {
        return Ok(by_day);
    }
    let [left, right] = comparable_pair(left, right)?;
    coerce(binary_expr(left.expr, operator, right.expr), schema)
}

/// Compares a date with a constant time as two dates. Casting the column to a time would prevent partition pruning.
fn compare_by_day(date: &Typed, operator: Operator, time: &Typed) -> Result<Option<Expr>> {
    let is_constant = time.kind().is_datetime() && time.kind() != Kind::Date && !time.expr.any_column_refs();
    if date.kind() != Kind::Date || !is_constant || time.expr.contains_outer() {
        return Ok(None);
    }
    let day = |name: &str, offset: i64| {
        unary(name, time.clone(), DataType::Date32, move |time: &i64| Ok(day_of(time + offset)))
    };
    let bound = match operator {
        Operator::Gt | Operator::LtEq => day("midnight before", 0),
        Operator::GtEq | Operator::Lt => day("midnight after", DAY - 1),
        _ => return Ok(None),
    };
    Ok(Some(binary_expr(date.clone().cast(&DataType::Date32)?.expr, operator, bound.expr)))
}

/// What to compare, sort and group by. Arrow orders intervals field by field, so that a day is more than 25 hours,
/// and puts some NaNs first. Behind a function, a float is also safe from files' statistics, which leave NaN out.
pub(super) fn comparable(value: Typed) -> Typed {
    match value.kind() {
        Kind::Real | Kind::Double => {
            let double = value.cast_by_arrow(&DataType::Float64);
            unary("comparable", double, DataType::Float64, |&x: &f64| Ok(canonical(x)))
        }
        Kind::Interval => unary("comparable", value, DataType::Int64, |it: &_| Interval::from(it).length()),
        _ => with_canonical_parts(value),
    }
}

/// An equal value of the same type, in which equal floats and equal intervals have one form, at any depth.
pub(super) fn with_canonical_parts(value: Typed) -> Typed {
    let has_many_forms = holds(&value.data_type, |kind| kind.is_float() || kind == Kind::Interval);
    if has_many_forms { on_column("canonical", value, canonical_column) } else { value }
}

/// Whether a type is of such a kind, or has a part that is.
pub(super) fn holds(data_type: &DataType, is_wanted: fn(Kind) -> bool) -> bool {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            holds(item.data_type(), is_wanted)
        }
        DataType::Struct(fields) => fields.iter().any(|field| holds(field.data_type(), is_wanted)),
        plain => is_wanted(Kind::of(plain)),
    }
}

fn canonical_column(column: &ArrayRef) -> Result<ArrayRef> {
    if let Some(doubles) = column.as_primitive_opt::<Float64Type>() {
        return Ok(Arc::new(doubles.unary::<_, Float64Type>(canonical)));
    }
    if let Some(reals) = column.as_primitive_opt::<Float32Type>() {
        return Ok(Arc::new(reals.unary::<_, Float32Type>(|x| canonical(x.into()) as f32)));
    }
    if let Some(intervals) = column.as_primitive_opt::<IntervalMonthDayNanoType>() {
        let in_days = |length: i64| Interval::with_length(0, length.div_euclid(DAY), length).stored();
        let intervals =
            intervals.try_unary::<_, IntervalMonthDayNanoType, _>(|it| in_days(Interval::from(&it).length()?));
        return Ok(Arc::new(intervals?));
    }
    let data = column.to_data();
    let parts = data.child_data().iter().map(|part| Ok(canonical_column(&make_array(part.clone()))?.to_data()));
    let parts = parts.collect::<Result<_>>()?;
    Ok(make_array(data.into_builder().child_data(parts).build()?))
}

pub(super) fn comparable_pair(left: Typed, right: Typed) -> Result<[Typed; 2]> {
    Ok(exactly(unify_to_compare(vec![left, right])?).map(comparable))
}

/// Maps both zeros to one zero, and every NaN to one NaN, which sorts last.
fn canonical(x: f64) -> f64 {
    if x.is_nan() { f64::NAN } else { x + 0.0 }
}

/// For `min`, `max` and the like: a key that Arrow orders rightly, from which [`from_sort_key`] gets `value` back.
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

pub(super) fn from_sort_key(key: Typed, original: &DataType) -> Typed {
    match Kind::of(original) {
        Kind::Real | Kind::Double => {
            unary("from_sort_key", key, DataType::Float64, |&key: &i64| Ok(double_of_key(key))).cast_by_arrow(original)
        }
        Kind::Interval => unary("from_sort_key", key, INTERVAL, |&key: &i128| interval_of_key(key).stored()),
        _ => key,
    }
}

pub(super) fn double_of_key(key: i64) -> f64 {
    f64::from_bits(flip_negative(key) as u64)
}

pub(super) fn interval_of_key(key: i128) -> Interval {
    Interval::with_length(((key >> 32) as i32).into(), (key as i32).into(), (key >> 64) as i64)
}

/// A negative double's bits count upward from zero.
fn flip_negative(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

/// Drops repeated sort keys, which decide nothing and make DataFusion's ordered aggregates fail.
pub(super) fn without_repeats(keys: Vec<SortExpr>) -> Vec<SortExpr> {
    let is_first = |(index, key): &(usize, &SortExpr)| !keys[..*index].iter().any(|earlier| earlier.expr == key.expr);
    keys.iter().enumerate().filter(is_first).map(|(_, key)| key.clone()).collect()
}

//! Keys to sort by. `min`, `max`, `greatest` and `least` must compare as PostgreSQL does and then give the value itself.

use arrow::datatypes::DataType;

use datafusion::logical_expr::SortExpr;

use super::decimal;
use super::interval::Interval;
use super::kernel::unary;
use super::typed::{INTERVAL, Kind, Typed, canonical};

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

/// A key that an earlier one repeats decides nothing, and makes DataFusion's ordered aggregates fail.
pub(super) fn without_repeats(keys: Vec<SortExpr>) -> Vec<SortExpr> {
    let is_first = |(index, key): &(usize, &SortExpr)| !keys[..*index].iter().any(|earlier| earlier.expr == key.expr);
    keys.iter().enumerate().filter(is_first).map(|(_, key)| key.clone()).collect()
}

//! Which of a query's scalar functions are replaced, and by what.

mod extract;
pub mod json;
mod letter_case;
mod math;
pub mod regexp;
mod time;
mod to_char;

use arrow::datatypes::{DataType, IntervalMonthDayNano};
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::functions_nested::remove::array_remove_all_udf;
use datafusion::functions_nested::replace::array_replace_all_udf;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, Operator, when};
use datafusion::prelude::{encode, greatest, least, lit, nullif};

use super::arithmetic;
use super::cast::Cast;
use super::coercion::{as_bigint_or_double, coerce, exactly, unify};
use super::comparison::{comparable_pair, from_sort_key, holds, sort_key, with_canonical_parts};
use super::kernel::{unary, variadic};
use super::syntax::NAMED_CAST;
use super::typed::{Kind, Typed};
use super::values::decimal::Rounding;
use super::values::interval::Interval;
use crate::delta::utc_timestamp;

pub fn correct(call: ScalarFunction, schema: &DFSchema) -> Result<Typed> {
    let (name, arguments) = (call.func.name(), Typed::all(call.args, schema)?);
    if let Some(replaced) = replace(name, &arguments, schema)? {
        return Ok(replaced);
    }
    let function = match name {
        "coalesce" => datafusion::functions::core::coalesce(),
        // PostgreSQL's functions affect every matching element, and DataFusion's only the first.
        "array_remove" => array_remove_all_udf(),
        "array_replace" => array_replace_all_udf(),
        _ => call.func.clone(),
    };
    let call_with = |arguments: Vec<Typed>| {
        let arguments = arguments.into_iter().map(|argument| argument.expr).collect();
        Typed::of(coerce(Expr::ScalarFunction(ScalarFunction::new_udf(function.clone(), arguments)), schema)?, schema)
    };
    let first = arguments.first().cloned().filter(|first| !first.is_unknown());
    let arguments = adapt_arguments(name, arguments)?;
    let of_integers = arguments.iter().all(|argument| argument.kind() == Kind::Integer);
    let result = call_with(arguments.clone()).or_else(|_| call_with(as_bigint_or_double(arguments)?))?;
    // These are instants, for which DataFusion names no zone.
    let is_instant = name == "now" || name == "from_unixtime" || name.starts_with("to_timestamp");
    let result = comparing_by_value(result, schema)?.normalized()?;
    Ok(match name {
        "array_length" => Typed { expr: nullif(result.expr, lit(0_i64)), ..result }.cast(&DataType::Int32)?,
        "generate_series" if of_integers => result.cast_by_arrow(&DataType::new_list(DataType::Int32, true)),
        // PostgreSQL compares two widths of integer, or two kinds of time, without converting either.
        "nullif" if let Some(first) = first.filter(|_| result.kind().is_integer() || result.kind().is_datetime()) => {
            result.cast(&first.data_type)?
        }
        "factorial" => result.numeric()?,
        "gcd" | "lcm" if of_integers => result.cast(&DataType::Int32)?,
        "cardinality" | "array_position" | "regexp_count" | "regexp_instr" => result.cast(&DataType::Int32)?,
        _ if is_instant => result.cast_by_arrow(&utc_timestamp()),
        _ => result,
    })
}

/// DataFusion compares an array's elements by their bits, so that '1 day' is not '24 hours', nor 0 the same as -0.
fn comparing_by_value(result: Typed, schema: &DFSchema) -> Result<Typed> {
    let Expr::ScalarFunction(call) = &result.expr else { return Ok(result) };
    let Some(name) = call.name().strip_prefix("array_") else { return Ok(result) };
    let searches = matches!(name, "has" | "has_all" | "has_any" | "position" | "positions");
    let edits = name.starts_with("remove") || name.starts_with("replace");
    let selects = matches!(name, "distinct" | "union" | "intersect" | "except" | "sort" | "min" | "max");
    if !(searches || edits || selects) {
        return Ok(result);
    }
    // The result would show '1 month' as '30 days'.
    if holds(&result.data_type, |kind| kind == Kind::Interval) {
        return plan_err!(
            "an array of intervals cannot be edited, sorted or reduced: unnest it, and aggregate its rows"
        );
    }
    let arguments = Typed::all(call.args.clone(), schema)?.into_iter().map(|it| with_canonical_parts(it).expr);
    Ok(Typed { expr: call.func.call(arguments.collect()), ..result })
}

/// Our own version of a function, if there is one for these arguments.
pub fn replace(name: &str, arguments: &[Typed], schema: &DFSchema) -> Result<Option<Typed>> {
    let argument = |index: usize| arguments[index].clone();
    let is_pattern = |index: usize| !arguments[index].as_text().is_some_and(to_char::is_strftime);
    if let Some(operator) = arithmetic::OPERATORS.into_iter().find(|operator| operator.to_string() == name) {
        return arithmetic::apply(argument(0), operator, argument(1)).map(Some);
    }
    Ok(Some(match (name, arguments.len()) {
        (NAMED_CAST, 1) => argument(0),
        ("round", 1) => math::to_whole(name, argument(0), Rounding::Nearest)?,
        ("trunc", 1) => math::to_whole(name, argument(0), Rounding::TowardZero)?,
        ("floor", 1) => math::to_whole(name, argument(0), Rounding::Down)?,
        ("ceil", 1) => math::to_whole(name, argument(0), Rounding::Up)?,
        ("round", 2) => math::to_places(name, argument(0), argument(1), Rounding::Nearest)?,
        ("trunc", 2) => math::to_places(name, argument(0), argument(1), Rounding::TowardZero)?,
        ("sign", 1) => math::sign(argument(0))?,
        ("mod", 2) => arithmetic::apply(argument(0), Operator::Modulo, argument(1))?,
        ("div", 2) => math::div(argument(0), argument(1))?,
        ("power", 2) => math::checked_pair("power", f64::powf, argument(0), argument(1))?,
        ("log", 2) => math::checked_pair("log", math::logarithm, argument(0), argument(1))?,
        (_, 1) if let Some(function) = math::partial_function(name) => math::checked(name, function, argument(0))?,

        ("greatest" | "least", _) => greatest_or_least(name, arguments, schema)?,
        ("nullif", 2) if arguments.iter().any(|it| it.kind().is_float()) => {
            let [value, other] = comparable_pair(argument(0), argument(1))?;
            Typed { expr: nullif(value.expr, other.expr), ..value }
        }
        ("nullif", 2) if arguments.iter().any(|it| it.kind() == Kind::Interval) => {
            let [value, other] = exactly(unify(arguments.to_vec())?);
            let [left, right] = comparable_pair(value.clone(), other)?;
            Typed { expr: when(left.expr.eq(right.expr).is_not_true(), value.expr).end()?, ..value }
        }

        ("date_part", 2) => extract::extract(&arguments[0], argument(1))?,
        ("date_trunc", 2) => time::date_trunc(argument(0), argument(1))?,
        ("date_trunc_in_zone", 3) => time::date_trunc_in_zone(argument(0), argument(1), argument(2))?,
        ("date_bin", 2 | 3) if arguments[1].kind() != Kind::Time => {
            time::date_bin(argument(0), argument(1), arguments.get(2).cloned())?
        }
        ("timezone", 2) => time::at_time_zone(argument(0), argument(1))?,
        ("age", 2) => time::age(argument(0), argument(1))?,
        ("to_char", 2) if arguments[0].kind().is_datetime() || is_pattern(1) => {
            to_char::to_char(argument(0), argument(1))?
        }
        ("to_timestamp", 1) => argument(0).cast(&utc_timestamp())?,
        ("to_timestamp", 2) if is_pattern(1) => to_char::from_char(argument(0), argument(1))?,
        ("to_date", 2) if is_pattern(1) => to_char::from_char(argument(0), argument(1))?.cast(&DataType::Date32)?,

        ("regexp_like", 2 | 3) => regexp::matches(argument(0), argument(1), flags(arguments.get(2))?)?,
        ("regexp_match", 2 | 3) => regexp::groups(argument(0), argument(1), flags(arguments.get(2))?)?,
        ("regexp_replace", 3 | 4) => regexp::replace(argument(0), argument(1), argument(2), flags(arguments.get(3))?)?,
        ("encode", 2) if arguments[1].as_text() == Some("base64") => {
            let padded = Typed::of(coerce(encode(argument(0).expr, lit("base64pad")), schema)?, schema)?;
            regexp::replace(padded, Typed::literal(".{76}"), Typed::literal("\\&\n"), "g")?
        }
        ("convert_from", 2) => match arguments[1].as_text().map(str::to_ascii_uppercase).as_deref() {
            Some("UTF8" | "UTF-8") => argument(0).cast_by_arrow(&DataType::Utf8),
            _ => return plan_err!("convert_from reads only 'UTF8'"),
        },
        ("upper", 1) => letter_case::upper(argument(0).text()?),
        ("lower", 1) => letter_case::lower(argument(0).text()?),
        ("initcap", 1) => letter_case::initcap(argument(0).text()?),
        _ => return json::call(name, arguments, schema),
    }))
}

/// Makes the arguments such that DataFusion's own function gives the right answer.
fn adapt_arguments(name: &str, mut arguments: Vec<Typed>) -> Result<Vec<Typed>> {
    match name {
        "coalesce" | "nvl" | "nullif" if arguments.iter().any(|it| matches!(it.data_type, DataType::Union(..))) => {
            return plan_err!("{name} does not take what -> gives: write ->>");
        }
        "coalesce" | "nvl" | "nullif" | "make_array" => return unify(arguments),
        "concat" | "concat_ws" => return arguments.into_iter().map(printed).collect(),
        "to_hex"
            if let [value] = &mut arguments[..]
                && value.kind() == Kind::Integer =>
        {
            *value = unary("unsigned", value.clone().cast(&DataType::Int32)?, DataType::Int64, |&it: &i32| {
                Ok(i64::from(it as u32))
            });
        }
        "array_dims" => return plan_err!("array_dims is not supported: write array_length"),
        "array_remove" | "array_remove_all" if arguments.iter().any(|argument| argument.kind() == Kind::Null) => {
            return plan_err!("array_remove cannot remove nulls: write array_compact(array)");
        }
        "array_to_string"
            if let Some(DataType::List(item)) = arguments.first().map(|array| &array.data_type)
                && !matches!(
                    Kind::of(item.data_type()),
                    Kind::Null | Kind::Text | Kind::Integer | Kind::Bigint | Kind::Numeric | Kind::Date
                ) =>
        {
            return plan_err!("array_to_string takes text, exact numbers and dates: CAST each value to text first");
        }
        "regexp_count" | "regexp_instr" if arguments.len() > 1 => {
            arguments[1] = regexp::translated(arguments[1].clone(), "")?;
        }
        "json_get" | "json_get_array" | "json_contains" | "json_length" | "json_object_keys" => {
            if let Some(json) = arguments.first_mut().filter(|json| json.kind() == Kind::Text) {
                *json = json::well_formed(json.clone());
            }
        }
        _ => {}
    }
    Ok(arguments)
}

/// As `concat` and `concat_ws` write a value.
fn printed(value: Typed) -> Result<Typed> {
    if value.kind() != Kind::Boolean {
        return value.text();
    }
    let expr = when(value.expr.clone(), lit("t")).when(!value.expr, lit("f")).end()?;
    Ok(Typed { expr, data_type: DataType::Utf8 })
}
fn greatest_or_least(name: &str, arguments: &[Typed], schema: &DFSchema) -> Result<Typed> {
    let values = unify(arguments.to_vec())?;
    let Some(original) = values.first().map(|first| first.data_type.clone()) else {
        return plan_err!("greatest and least need an argument");
    };
    let function = match (Kind::of(&original), name) {
        (Kind::Interval, "least") => return Ok(variadic(name, values, original, |it| shortest(it, 1))),
        (Kind::Interval, _) => return Ok(variadic(name, values, original, |it| shortest(it, -1))),
        (_, "least") => least,
        _ => greatest,
    };
    let keys = values.into_iter().map(|value| sort_key(value).expr).collect();
    Ok(from_sort_key(Typed::of(coerce(function(keys), schema)?, schema)?, &original))
}

/// The shortest interval, or the first of equals such as `1 month` and `30 days`. A `sign` of -1 gives the longest.
fn shortest(intervals: Vec<IntervalMonthDayNano>, sign: i64) -> Result<Option<IntervalMonthDayNano>> {
    let lengths = intervals.iter().map(|it| Interval::from(it).times(sign).length()).collect::<Result<Vec<_>>>()?;
    Ok(intervals.into_iter().zip(lengths).min_by_key(|(_, length)| *length).map(|(interval, _)| interval))
}

fn flags(flags: Option<&Typed>) -> Result<&str> {
    match flags.map(Typed::as_text) {
        None => Ok(""),
        Some(Some(flags)) => Ok(flags),
        Some(None) => plan_err!("a pattern's flags must be constant text, such as 'gi'"),
    }
}

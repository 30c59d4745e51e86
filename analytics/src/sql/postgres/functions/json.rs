//! Members of JSON text. `datafusion-functions-json` gives null for a value of another type than it wants, and for
//! every member after half a surrogate pair. That library still plans every call.

use std::borrow::Cow;
use std::fmt;

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, exec_datafusion_err, plan_err};
use datafusion::logical_expr::Expr;
use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::sql::postgres::cast::{Cast, parse_boolean, parse_double};
use crate::sql::postgres::kernel::{Output, binary, unary};
use crate::sql::postgres::typed::{Kind, Typed};
use crate::sql::postgres::values::decimal::{Decimal, Rounding};

/// `None` if `name` is none of the functions that read one value.
pub fn call(name: &str, arguments: &[Typed], schema: &DFSchema) -> Result<Option<Typed>> {
    let Some((json, path)) = arguments.split_first() else { return Ok(None) };
    let json = json.clone();
    Ok(Some(match name {
        "json_get_json" => read(name, json, path, schema, DataType::Utf8, |raw| Ok(Some(raw.to_owned())))?,
        "json_as_text" | "json_get_str" => {
            read(name, json, path, schema, DataType::Utf8, |raw| Ok(text(raw).map(Cow::into_owned)))?
        }
        "json_get_int" => {
            read(name, json, path, schema, DataType::Int64, |raw| text(raw).map(|it| integer(&it)).transpose())?
        }
        "json_get_float" => {
            read(name, json, path, schema, DataType::Float64, |raw| text(raw).map(|it| parse_double(&it)).transpose())?
        }
        "json_get_bool" => {
            read(name, json, path, schema, DataType::Boolean, |raw| text(raw).map(|it| parse_boolean(&it)).transpose())?
        }
        _ => return Ok(None),
    }))
}

/// The text of what `->` gives, if `value` is that.
fn source_text(value: &Typed, schema: &DFSchema) -> Result<Option<Typed>> {
    match &value.expr {
        Expr::ScalarFunction(get) if get.name() == "json_get" => {
            call("json_get_json", &Typed::all(get.args.clone(), schema)?, schema)
        }
        _ => Ok(None),
    }
}

/// The JSON text of what `->` gives. Any other value stays as it is.
pub fn as_text_if_json(value: Typed, schema: &DFSchema) -> Result<Typed> {
    source_text(&value, schema)?.map_or_else(|| read_whole("json_get_json", value, schema), Ok)
}

/// If `value` is a result of `->`, the text that `->>` would give, ready to cast. Any other value stays as it is.
pub fn scalar_text(value: Typed, schema: &DFSchema) -> Result<Typed> {
    read_whole("json_as_text", value, schema)
}

fn read_whole(function: &str, value: Typed, schema: &DFSchema) -> Result<Typed> {
    match value.data_type {
        DataType::Union(..) => Ok(call(function, std::slice::from_ref(&value), schema)?.unwrap_or(value)),
        _ => Ok(value),
    }
}

/// For the library's other functions: the same text, with U+FFFD for each half of a surrogate pair.
pub fn well_formed(json: Typed) -> Typed {
    unary("well_formed", json, DataType::Utf8, |json: &str| Ok(without_half_pairs(json)))
}

fn read<R: Output>(
    name: &str,
    json: Typed,
    path: &[Typed],
    schema: &DFSchema,
    returns: DataType,
    convert: fn(&str) -> Result<Option<R>>,
) -> Result<Typed> {
    let json = match source_text(&json, schema)? {
        Some(text) => text,
        None if json.kind() == Kind::Other => {
            let expr = datafusion_functions_json::functions::json_union_to_text(json.expr);
            Typed::of(expr, schema)?
        }
        None => json.text()?,
    };
    if path.iter().any(|key| key.kind() == Kind::Other) {
        return plan_err!("give each key of a JSON path as an argument of its own");
    }
    let Some((last, before)) = path.split_last() else {
        return Ok(unary(name, json, returns, move |json: &str| {
            serde_json::from_str::<&RawValue>(json).map_or(Ok(None), |raw| convert(raw.get()))
        }));
    };
    let owner = before
        .iter()
        .try_fold(json, |json, key| step("json_get_json", json, key, DataType::Utf8, |raw| Ok(Some(raw.to_owned()))))?;
    step(name, owner, last, returns, convert)
}

fn step<R: Output>(
    name: &str,
    json: Typed,
    key: &Typed,
    returns: DataType,
    convert: fn(&str) -> Result<Option<R>>,
) -> Result<Typed> {
    Ok(match key.kind() {
        Kind::Text | Kind::Null => binary(name, [json, key.clone().text()?], returns, move |json: &str, key: &str| {
            let is_array = json.trim_start().starts_with('[');
            let found = if is_array { key.parse().ok().and_then(|at| element(json, at)) } else { member(json, key) };
            let converted = found.map_or(Ok(None), convert);
            converted.map_err(|error| exec_datafusion_err!("JSON member '{key}': {}", error.message()))
        }),
        _ => binary(name, [json, key.clone().cast(&DataType::Int64)?], returns, move |json: &str, &at: &i64| {
            element(json, at).map_or(Ok(None), convert)
        }),
    })
}

/// The last member with that key. Text that is not JSON has none.
fn member<'a>(json: &'a str, key: &str) -> Option<&'a str> {
    struct Search<'k>(&'k str);

    impl<'a> Visitor<'a> for Search<'_> {
        type Value = Option<&'a str>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<M: MapAccess<'a>>(self, mut members: M) -> Result<Self::Value, M::Error> {
            let mut found = None;
            while let Some((key, value)) = members.next_entry::<&RawValue, &RawValue>()? {
                if text(key.get()).as_deref() == Some(self.0) {
                    found = Some(value.get());
                }
            }
            Ok(found)
        }
    }

    serde_json::Deserializer::from_str(json).deserialize_map(Search(key)).ok()?
}

/// A negative index counts from the end.
fn element(json: &str, index: i64) -> Option<&str> {
    let elements: Vec<&RawValue> = serde_json::from_str(json).ok()?;
    let index = if index < 0 { index + elements.len() as i64 } else { index };
    Some(elements.get(usize::try_from(index).ok()?)?.get())
}

/// What `->>` gives for a value.
fn text(raw: &str) -> Option<Cow<'_, str>> {
    match raw.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        None => (raw != "null").then_some(raw.into()),
        Some(plain) if !plain.contains('\\') => Some(plain.into()),
        Some(_) => serde_json::from_str::<String>(&without_half_pairs(raw)).ok().map(Cow::Owned),
    }
}

fn integer(text: &str) -> Result<i64> {
    let written_otherwise = || {
        let number = Decimal::parse(text).ok()?;
        let [least, most] = [Rounding::Down, Rounding::Up].map(|way| number.rounded(0, way).ok()?.units.to_i128());
        i64::try_from(least.filter(|_| least == most)?).ok()
    };
    text.parse().ok().or_else(written_otherwise).ok_or_else(|| {
        exec_datafusion_err!("json_get_int cannot give {text} as a BIGINT: use json_get_float, or ->> and TRY_CAST")
    })
}

fn without_half_pairs(json: &str) -> String {
    let unit = |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut repaired, mut at) = (json.to_owned(), 0);
    while let Some(found) = json.as_bytes().iter().skip(at).position(|&byte| byte == b'\\') {
        at += found;
        at += match (unit(at), unit(at + 6)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => 12,
            (Some(0xD800..=0xDFFF), _) => {
                repaired.replace_range(at..at + 6, "\\ufffd");
                6
            }
            _ => 2,
        };
    }
    repaired
}

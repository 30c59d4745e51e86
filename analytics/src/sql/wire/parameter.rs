//! Reads a bound parameter, in text or binary, into the text that a cast takes.

use bytes::Buf;
use datafusion::common::{Result, plan_datafusion_err};

use super::{EPOCH_DAYS, EPOCH_MICROS, PgType, Scalar, numeric};
use crate::sql::postgres::values::calendar::{DAY, clock_text};
use crate::sql::postgres::values::interval::Interval;
use crate::sql::postgres::values::time_text::timestamp_text;
use crate::sql::postgres::{double_text, real_text};

/// `None` is null. Bytes are in hexadecimal.
pub enum BoundValue {
    Scalar(Option<String>),
    Array(Vec<Option<String>>),
}

pub fn decode_parameter(r#type: PgType, is_binary: bool, bytes: Option<&[u8]>) -> Result<BoundValue> {
    let Some(bytes) = bytes else { return Ok(BoundValue::Scalar(None)) };
    let scalar = r#type.scalar;
    let from_texts = || {
        let elements = split_array(str::from_utf8(bytes).ok()?)?.into_iter();
        elements
            .map(|text| text.map_or(Some(None), |text| from_text(scalar, text.as_bytes()).map(Some)))
            .collect::<Option<_>>()
    };
    let value = match (r#type.is_array, is_binary) {
        (false, false) => from_text(scalar, bytes).map(Some).map(BoundValue::Scalar),
        (false, true) => from_binary(scalar, bytes).map(Some).map(BoundValue::Scalar),
        (true, false) => from_texts().map(BoundValue::Array),
        (true, true) => binary_array(scalar, bytes).map(BoundValue::Array),
    };
    value.ok_or_else(|| plan_datafusion_err!("it is not a value of the type {}", r#type.sql_name()))
}

fn from_text(scalar: Scalar, bytes: &[u8]) -> Option<String> {
    let text = str::from_utf8(bytes).ok()?;
    Some(match (scalar, text.rsplit_once(' ')) {
        (Scalar::Bytea, _) => text.strip_prefix(r"\x").map_or_else(|| hex::encode(bytes), str::to_owned),
        // JDBC writes a date with its zone.
        (Scalar::Date, Some((date, zone))) if zone.starts_with(['+', '-']) => date.into(),
        _ => text.into(),
    })
}

fn from_binary(scalar: Scalar, mut bytes: &[u8]) -> Option<String> {
    let rest = &mut bytes;
    let text = match scalar {
        Scalar::Text => return str::from_utf8(bytes).ok().map(str::to_owned),
        Scalar::Bytea => return Some(hex::encode(bytes)),
        Scalar::Numeric => return numeric::decode(bytes),
        Scalar::Bool => (rest.try_get_u8().ok()? != 0).to_string(),
        Scalar::Int2 => rest.try_get_i16().ok()?.to_string(),
        Scalar::Int4 => rest.try_get_i32().ok()?.to_string(),
        Scalar::Int8 => rest.try_get_i64().ok()?.to_string(),
        Scalar::Float4 => real_text(rest.try_get_f32().ok()?),
        Scalar::Float8 => double_text(rest.try_get_f64().ok()?),
        Scalar::Date => timestamp_text((i64::from(rest.try_get_i32().ok()?) + EPOCH_DAYS).checked_mul(DAY)?).ok()?,
        Scalar::Time => clock_text(rest.try_get_i64().ok().filter(|time| (0..=DAY).contains(time))?),
        Scalar::Timestamp | Scalar::Timestamptz => {
            timestamp_text(rest.try_get_i64().ok()?.checked_add(EPOCH_MICROS)?).ok()?
        }
        Scalar::Interval => {
            let (micros, days, months) = (rest.try_get_i64().ok()?, rest.try_get_i32().ok()?, rest.try_get_i32().ok()?);
            Interval { months: months.into(), days: days.into(), micros: micros.into() }.to_string()
        }
    };
    rest.is_empty().then_some(text)
}

/// Its number of dimensions, a flag and its elements' type; each dimension's length and start; then each element.
fn binary_array(scalar: Scalar, mut bytes: &[u8]) -> Option<Vec<Option<String>>> {
    let dimensions = bytes.try_get_i32().ok().filter(|count| (0..=1).contains(count))?;
    bytes.split_off(..8 + 8 * dimensions as usize)?;
    let mut elements = Vec::new();
    while !bytes.is_empty() {
        elements.push(match usize::try_from(bytes.try_get_i32().ok()?) {
            Ok(length) => Some(from_binary(scalar, bytes.split_off(..length)?)?),
            Err(_) => None,
        });
    }
    Some(elements)
}

/// The elements of an array of one dimension, written as `{1,"a b",NULL}`.
pub fn split_array(text: &str) -> Option<Vec<Option<String>>> {
    let inside = text.trim().strip_prefix('{')?.strip_suffix('}')?;
    let (mut elements, mut element, mut characters) = (Vec::new(), String::new(), inside.chars());
    let (mut in_quotes, mut was_quoted) = (false, false);
    while !inside.trim().is_empty() {
        match characters.next() {
            Some('\\') => element.push(characters.next()?),
            Some('"') => (in_quotes, was_quoted) = (!in_quotes, true),
            Some(c) if in_quotes => element.push(c),
            Some('{' | '}') => return None,
            Some(c) if c.is_ascii_whitespace() && (was_quoted || element.is_empty()) => {}
            end @ (Some(',') | None) => {
                let text = std::mem::take(&mut element);
                let plain = || Some(text.trim_end().to_owned()).filter(|text| !text.eq_ignore_ascii_case("null"));
                elements.push(if std::mem::take(&mut was_quoted) { Some(text.clone()) } else { plain() });
                if end.is_none() {
                    break;
                }
            }
            Some(c) => element.push(c),
        }
    }
    (!in_quotes).then_some(elements)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_array_is_split_at_the_commas_outside_its_quotes() {
        let elements = split_array(r#"{a b , "c,\"d ", NULL,"NULL",""}"#).unwrap();
        let elements: Vec<_> = elements.iter().map(Option::as_deref).collect();
        assert_eq!(elements, [Some("a b"), Some(r#"c,"d "#), None, Some("NULL"), Some("")]);
        assert_eq!(split_array("{}"), Some(Vec::new()));
        assert!(["a", "{{1},{2}}", r#"{"a}"#].iter().all(|text| split_array(text).is_none()));
    }
}

//! OTLP's JSON encoding. opentelemetry-proto's reader refuses `"NaN"` and unknown members, which the protocol allows.

use std::str::FromStr;

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::encoding::{Children, Decoder, Encoding, Level};
use super::line::{Attributes, Line, scope_attributes};
use crate::batch::items;
use crate::batch::writer::to_json;
use crate::http::{BYTE_ORDER_MARK, HttpResult, Member, Object, Problem, replace_lone_surrogates};

pub struct Json;

impl Encoding for Json {
    fn media_type(&self) -> &'static str {
        "application/json"
    }

    fn response(&self, partial_success: Option<(usize, String)>) -> Vec<u8> {
        let Some((count, message)) = partial_success else { return b"{}".into() };
        to_json(&json!({"partialSuccess": {"rejectedLogRecords": count.to_string(), "errorMessage": message}}))
    }

    fn status(&self, message: &str) -> Vec<u8> {
        to_json(&json!({ "message": message }))
    }
}

impl Decoder for Json {
    fn open(level: Level, message: &[u8]) -> HttpResult<(Option<&[u8]>, Children<'_>)> {
        let (header, children) = match level {
            Level::Request => ("", "resourceLogs"),
            Level::Resource => ("resource", "scopeLogs"),
            Level::Scope => ("scope", "logRecords"),
        };
        let mut object = Object::parse(message.strip_prefix(BYTE_ORDER_MARK).unwrap_or(message))?;
        let (header, found) = (object.take(header), object.take(children));
        if found.is_none() {
            // The records are likely under a name that is misspelt, and must not be passed over in silence.
            object.take("schemaUrl");
            object.refuse_the_rest(&format!("this object needs `{children}`"))?;
        }
        let array = found.map(Member::array).transpose()?.unwrap_or("[]");
        Ok((header.map(|header| header.json.as_bytes()), Box::new(items::elements(array.as_bytes()))))
    }

    fn attributes(level: Level, header: &[u8]) -> HttpResult<Attributes> {
        let Header { name, version, attributes } = parse(header)?;
        Ok(match level {
            Level::Scope => scope_attributes(name.0, version.0, attributes_of(attributes.0)),
            _ => attributes_of(attributes.0),
        })
    }

    fn line(record: &[u8]) -> HttpResult<Line> {
        let record: Record = parse(record)?;
        Ok(Line {
            time_nanos: record.time_unix_nano.0,
            observed_nanos: record.observed_time_unix_nano.0,
            severity_number: record.severity_number.0,
            severity_text: record.severity_text.0,
            body: record.body.0.into(),
            attributes: attributes_of(record.attributes.0),
            trace_id: hexadecimal("traceId", &record.trace_id.0)?,
            span_id: hexadecimal("spanId", &record.span_id.0)?,
            event_name: record.event_name.0,
        })
    }
}

/// Protobuf's own JSON would have an id in base64, which OTLP does not allow.
fn hexadecimal(name: &str, id: &str) -> HttpResult<String> {
    let is_valid = id.bytes().all(|digit| digit.is_ascii_hexdigit());
    is_valid
        .then(|| id.to_ascii_lowercase())
        .ok_or_else(|| Problem::invalid(format!("`{name}` must be in hexadecimal")))
}

/// serde_json refuses JSON that is nested over 128 deep, which bounds the recursion of values.
fn parse<T: DeserializeOwned>(json: &[u8]) -> HttpResult<T> {
    serde_json::from_str(&replace_lone_surrogates(&String::from_utf8_lossy(json)))
        .map_err(|error| Problem::invalid(error.to_string()))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Header {
    name: OrDefault<String>,
    version: OrDefault<String>,
    attributes: OrDefault<Vec<KeyValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Record {
    time_unix_nano: Integer<u64>,
    observed_time_unix_nano: Integer<u64>,
    severity_number: Integer<i32>,
    severity_text: OrDefault<String>,
    body: OrDefault<AnyValue>,
    attributes: OrDefault<Vec<KeyValue>>,
    trace_id: OrDefault<String>,
    span_id: OrDefault<String>,
    event_name: OrDefault<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct KeyValue {
    key: String,
    value: OrDefault<AnyValue>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = r#"a value such as {"stringValue": "text"}"#)]
struct AnyValue {
    string_value: Option<String>,
    bool_value: Option<bool>,
    int_value: Option<Integer<i64>>,
    /// A number, or text such as `"NaN"`.
    double_value: Option<Value>,
    /// In base64, which it stays in.
    bytes_value: Option<String>,
    array_value: Option<List<AnyValue>>,
    kvlist_value: Option<List<KeyValue>>,
}

#[derive(Deserialize)]
struct List<T> {
    values: Option<Vec<T>>,
}

impl From<AnyValue> for Value {
    fn from(any: AnyValue) -> Self {
        (any.string_value.or(any.bytes_value).map(Value::from))
            .or(any.bool_value.map(Value::from))
            .or(any.int_value.map(|number| number.0.into()))
            .or(any.double_value)
            .or(any.array_value.map(|list| list.values.into_iter().flatten().collect()))
            .or(any.kvlist_value.map(|list| attributes_of(list.values.unwrap_or_default()).into_iter().collect()))
            .unwrap_or_default()
    }
}

fn attributes_of(pairs: Vec<KeyValue>) -> Attributes {
    pairs.into_iter().map(|pair| (pair.key, pair.value.0.into())).collect()
}

/// A member for which `null` is the same as leaving it out.
#[derive(Default)]
struct OrDefault<T>(T);

impl<'de, T: Deserialize<'de> + Default> Deserialize<'de> for OrDefault<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Option::deserialize(deserializer)?.unwrap_or_default()))
    }
}

/// An integer, which may be in quotes.
#[derive(Default)]
struct Integer<T>(T);

impl<'de, T: FromStr + Default> Deserialize<'de> for Integer<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match <&RawValue>::deserialize(deserializer)?.get() {
            "null" => Ok(Self::default()),
            json => json.trim_matches('"').parse().map(Self).map_err(|_| Error::custom("expected an integer")),
        }
    }
}
